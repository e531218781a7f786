"""Small datasets, on which one training run takes tens of milliseconds.

The non-synthetic ones ship with scikit-learn and statsmodels. docs/benchmarks.md credits them.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sklearn import datasets
from sklearn.preprocessing import scale

_MAX_TRAIN_ROWS, _MAX_VALID_ROWS = 600, 400


class Split(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_valid: np.ndarray
    y_valid: np.ndarray
    #: 0 for regression.
    n_classes: int


def _load_statsmodels_dataset(
    name: str, transform_target: Callable[[Any], Any]
) -> tuple[np.ndarray, np.ndarray]:
    import statsmodels.api

    data = getattr(statsmodels.api.datasets, name).load_pandas()
    return data.exog.to_numpy(float), np.asarray(transform_target(data.endog))


def _generate_blobs(
    n_features: int, n_classes: int, **options: Any
) -> tuple[np.ndarray, np.ndarray]:
    return datasets.make_classification(
        2000, n_features, n_classes=n_classes, random_state=1, **options
    )


def _generate_hastie() -> tuple[np.ndarray, np.ndarray]:
    X, y = datasets.make_hastie_10_2(2000, random_state=1)
    return X, (y > 0).astype(int)


def _load_odd_digits() -> tuple[np.ndarray, np.ndarray]:
    X, y = datasets.load_digits(return_X_y=True)
    return X[:, ::2], y % 2


#: An integer target means classification, and a float target means regression.
_LOADERS: dict[str, Callable[[], tuple[np.ndarray, np.ndarray]]] = {
    "cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
    "diabetes": lambda: datasets.load_diabetes(return_X_y=True),
    "digits": lambda: datasets.load_digits(return_X_y=True),
    "odd-digits": _load_odd_digits,
    "wine": lambda: datasets.load_wine(return_X_y=True),
    "affairs": lambda: _load_statsmodels_dataset("fair", lambda y: (y > 0).astype(int)),
    "doctor-visits": lambda: _load_statsmodels_dataset("randhie", np.log1p),
    "party": lambda: _load_statsmodels_dataset("anes96", lambda y: np.digitize(y, [2, 5])),
    "travel": lambda: _load_statsmodels_dataset("modechoice", lambda y: y.astype(int)),
    "friedman1": lambda: datasets.make_friedman1(2000, 10, noise=1, random_state=1),
    "friedman3": lambda: datasets.make_friedman3(2000, noise=0.1, random_state=1),
    "hastie": _generate_hastie,
    "blobs": lambda: _generate_blobs(20, 3, n_informative=8, flip_y=0.03),
    "wide-blobs": lambda: _generate_blobs(50, 2, n_informative=12, n_clusters_per_class=3),
    "shells": lambda: datasets.make_gaussian_quantiles(
        n_samples=2000, n_features=6, n_classes=3, random_state=1
    ),
}


@cache
def load_split(name: str, seed: int) -> Split:
    """Return a train/validation split of dataset `name`, sampled with `seed`."""
    X, y = _LOADERS[name]()
    is_regression = y.dtype.kind == "f"
    X, y = np.float32(scale(X)), np.float32(scale(y)) if is_regression else y
    rows = np.random.default_rng(seed).permutation(len(y))
    n_train = min(_MAX_TRAIN_ROWS, len(y) * 3 // 5)
    train, valid = rows[:n_train], rows[n_train : n_train + _MAX_VALID_ROWS]
    return Split(X[train], y[train], X[valid], y[valid], 0 if is_regression else y.max() + 1)
