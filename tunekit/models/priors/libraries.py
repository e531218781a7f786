"""The libraries that have a built-in prior, and their recognition from parameter names."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from importlib import resources
from numbers import Real
from typing import Any, NamedTuple

from tunekit.distributions import BaseDistribution, CategoricalDistribution
from tunekit.distributions import FloatDistribution as Float
from tunekit.distributions import IntDistribution as Int


class Hyperparameter(NamedTuple):
    distribution: BaseDistribution
    #: The value in range that the prior assumes when a study does not tune the parameter.
    neutral: Any
    aliases: str = ""
    #: Whether the built-in space tunes it. The prior covers the others for hand-written spaces.
    is_tuned: bool = True


def _create_learning_rate(aliases: str) -> Hyperparameter:
    return Hyperparameter(Float(0.005, 0.5, log=True), 0.1, f"lr {aliases}")


def _create_round_count(aliases: str = "") -> Hyperparameter:
    return Hyperparameter(Int(50, 1000, log=True), 400, aliases, is_tuned=False)


_L1, _L2 = Float(0.01, 30, log=True), Float(0.01, 100, log=True)
_MAX_DEPTH = Hyperparameter(Int(2, 24, log=True), 24, is_tuned=False)

#: The order of the libraries breaks ties in recognition. That of the parameters is the order of
#: the prior's inputs.
LIBRARIES = {
    "xgboost": {
        "learning_rate": _create_learning_rate("eta"),
        "max_depth": Hyperparameter(Int(1, 12), 6),
        "min_child_weight": Hyperparameter(Float(0.1, 100, log=True), 1.0),
        "colsample_bytree": Hyperparameter(Float(0.15, 1), 1.0),
        "subsample": Hyperparameter(Float(0.25, 1), 1.0),
        "reg_alpha": Hyperparameter(_L1, 0.01, "alpha"),
        "reg_lambda": Hyperparameter(_L2, 1.0, "lambda"),
        "gamma": Hyperparameter(Float(0.01, 10, log=True), 0.01, "min_split_loss"),
        "colsample_bynode": Hyperparameter(Float(0.15, 1), 1.0),
        "n_estimators": _create_round_count("num_boost_round"),
    },
    "lightgbm": {
        "learning_rate": _create_learning_rate("eta shrinkage_rate"),
        "num_leaves": Hyperparameter(Int(2, 256, log=True), 31, "num_leaf"),
        "min_child_samples": Hyperparameter(
            Int(1, 200, log=True), 20, "min_data_in_leaf min_data_per_leaf min_data"
        ),
        "colsample_bytree": Hyperparameter(Float(0.15, 1), 1.0, "feature_fraction sub_feature"),
        "subsample": Hyperparameter(Float(0.25, 1), 1.0, "bagging_fraction sub_row"),
        "reg_alpha": Hyperparameter(_L1, 0.01, "lambda_l1"),
        "reg_lambda": Hyperparameter(_L2, 0.01, "lambda_l2"),
        "extra_trees": Hyperparameter(CategoricalDistribution([False, True]), False, "extra_tree"),
        "feature_fraction_bynode": Hyperparameter(Float(0.2, 1), 1.0, "colsample_bynode"),
        "path_smooth": Hyperparameter(Float(0.1, 300, log=True), 0.1),
        "max_depth": _MAX_DEPTH,
        "n_estimators": _create_round_count("num_boost_round num_iterations num_round num_trees"),
    },
    "catboost": {
        "learning_rate": _create_learning_rate("eta"),
        "depth": Hyperparameter(Int(1, 10), 6, "max_depth"),
        "l2_leaf_reg": Hyperparameter(Float(0.1, 100, log=True), 3.0, "reg_lambda"),
        "random_strength": Hyperparameter(Float(0.01, 20, log=True), 1.0),
        "subsample": Hyperparameter(Float(0.2, 1), 0.8),
        "colsample_bylevel": Hyperparameter(Float(0.1, 1), 1.0, "rsm"),
        "n_estimators": _create_round_count("iterations num_boost_round num_trees"),
    },
    "random_forest": {
        "max_features": Hyperparameter(Float(0.05, 1), 0.5),
        "min_samples_leaf": Hyperparameter(Int(1, 64, log=True), 1),
        "min_samples_split": Hyperparameter(Int(2, 128, log=True), 2),
        "max_samples": Hyperparameter(Float(0.1, 1), 1.0),
        "max_depth": Hyperparameter(Int(2, 40, log=True), 40),
    },
    "hist_gradient_boosting": {
        "learning_rate": _create_learning_rate(""),
        "max_leaf_nodes": Hyperparameter(Int(2, 128, log=True), 31),
        "min_samples_leaf": Hyperparameter(Int(1, 200, log=True), 20),
        "l2_regularization": Hyperparameter(_L2, 0.01),
        "max_features": Hyperparameter(Float(0.05, 1), 1.0),
        "max_bins": Hyperparameter(Int(8, 255, log=True), 255),
        "max_depth": _MAX_DEPTH,
        "max_iter": _create_round_count(),
    },
}
#: Settings without which `subsample` has no effect, or is an error.
CONSTANTS: Mapping[str, Mapping[str, Any]] = {
    "lightgbm": {"subsample_freq": 1},
    "catboost": {"bootstrap_type": "Bernoulli"},
}
#: Settings under which a library rejects a tuned parameter.
CONFLICTS: Mapping[tuple[str, Any], str] = {
    ("bootstrap", False): "max_samples",
    ("bootstrap_type", "Bayesian"): "subsample",
    ("bootstrap_type", "No"): "subsample",
    ("boosting", "goss"): "subsample",
    ("boosting_type", "goss"): "subsample",
    ("data_sample_strategy", "goss"): "subsample",
}
#: Names that also occur outside tree models. They score 1 in recognition, and the others 2.
_GENERIC_NAMES = frozenset({
    "learning_rate", "lr", "eta", "alpha", "lambda", "gamma", "depth", "max_depth", "subsample",
    "max_features", "max_samples", "max_bins", "n_estimators", "iterations", "max_iter",
    "num_round", "min_data", "reg_alpha", "reg_lambda", "rsm",
})  # fmt: skip
_MIN_SCORE = 4
_PREFIX_SEPARATORS = "", "_", ".", "/", ":", "-"


@cache
def get_canonical_names(library: str) -> dict[str, str]:
    """Map each name and alias of `library`'s parameters to the name."""
    entries = LIBRARIES[library].items()
    return {alias: name for name, entry in entries for alias in (name, *entry.aliases.split())}


def _score_name(name: str) -> int:
    return 1 if name in _GENERIC_NAMES else 2


@lru_cache(maxsize=16384)
def match_name(name: str) -> tuple[tuple[str, str, int], ...]:
    """Return the library, the prefix (as in "model__") and the score of each match of `name`."""
    matches = []
    for library in LIBRARIES:
        prefixes = [name[: -len(a)] for a in get_canonical_names(library) if name.endswith(a)]
        if prefixes := [prefix for prefix in prefixes if prefix[-1:] in _PREFIX_SEPARATORS]:
            prefix = min(prefixes, key=len)
            matches.append((library, prefix, _score_name(name.removeprefix(prefix))))
    return tuple(matches)


@lru_cache(maxsize=1024)
def recognize_library(names: tuple[str, ...]) -> tuple[str, str] | None:
    """Return the library and the prefix that `names` match best, if they are distinctive."""
    scores: dict[tuple[str, str], list[int]] = {}
    for library, prefix, score in (match for name in names for match in match_name(name)):
        scores.setdefault((library, prefix), []).append(score)
    eligible = [key for key, each in scores.items() if sum(each) >= _MIN_SCORE and max(each) > 1]
    order = list(LIBRARIES).index
    return max(eligible, key=lambda key: (sum(scores[key]), -order(key[0])), default=None)


def encode_value(value: Any, axis: Sequence[float], neutral: float) -> float:
    """Return `value` as an input of a prior. None, text and -1 mean the library's default."""
    if not isinstance(value, Real) or not float(value) >= 0:
        return neutral
    origin, span, is_log = axis
    code = math.log(max(float(value), 1e-300)) if is_log else float(value)
    return min(max((code - origin) / span, 0), 1)


def load_prior(
    library: str, prefix: str, constants: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Return a self-contained copy of `library`'s prior, for a study to store.

    `constants` is None for a hand-written space. For the built-in space, it has the values of the
    parameters that are not tuned.
    """
    text = resources.files(__package__).joinpath(f"data/{library}.json").read_text("utf-8")
    data, entries = json.loads(text), LIBRARIES[library]
    axes = [list(entry.distribution.axis[:3]) for entry in entries.values()]
    neutral = [entry.distribution.to_unit(entry.neutral) for entry in entries.values()]
    # During the first trial, the parameters that are not suggested yet will get their best values.
    assumed = neutral.copy() if constants is None else data["best"]
    indexes = {alias: list(entries).index(n) for alias, n in get_canonical_names(library).items()}
    for alias, value in (constants or {}).items():
        if (index := indexes.get(alias)) is not None:
            assumed[index] = encode_value(value, axes[index], neutral[index])
    return {
        "library": library,
        "names": {prefix + alias: [index, _score_name(alias)] for alias, index in indexes.items()},
        "min_score": _MIN_SCORE if constants is None else 1,
        "axes": axes,
        "neutral": neutral,
        "assumed": assumed,
        **data["model"],
    }


def select_built_in_priors(priors: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of `priors` that `load_prior` made for a built-in space."""
    return {key: prior for key, prior in priors.items() if prior["min_score"] < _MIN_SCORE}
