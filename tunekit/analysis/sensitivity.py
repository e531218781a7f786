"""Sobol indices of a Gaussian process fitted to the results."""

import numpy as np

from tunekit.history import Array
from tunekit.history.search_space import EncodedSpace
from tunekit.models.gp.kernel import Features
from tunekit.models.gp.regression import (
    GaussianProcess,
    Observations,
    fit_hyperparameters,
    single_threaded_blas,
)
from tunekit.models.gp.warping import rescale_finite, standardize_values

_MAX_FITTED = 130
#: A result is an outlier if it is this many typical ranges from the centre of the typical range.
_OUTLIER_RANGES = 10
#: Outliers are clipped to this distance: still the most extreme, but not dominating the variance.
_CLIPPED_RANGES = 3


@single_threaded_blas
def compute_total_indices(
    space: EncodedSpace, points: Array, values: Array, is_local: bool = False
) -> Array:
    """Return each column's total Sobol index, using Jansen's estimator.

    The indices cover the whole space, or with `is_local` only the region that `points` span.
    """
    values = standardize_values(rescale_finite(clip_outliers(values)))
    width = points.shape[1]
    if not values.any():
        return np.zeros(width)
    observed = Observations(points, values, np.zeros(len(values)))
    features = Features(space.is_choice, points)
    stride = -(-len(values) // _MAX_FITTED)
    subset = observed.select_rows(slice(None, None, stride))
    model = GaussianProcess(features, fit_hyperparameters(features, subset, 60).hyper, observed)

    def predict_values(units: Array) -> Array:
        space.scale.snap_points(units)
        space.branches.mask_inactive(units, np.zeros(width, dtype=bool))
        return model.predict_mean(units)

    # Latin hypercubes, so that each category is sampled equally often.
    rng, count = np.random.default_rng(0), int(np.clip(6000 // width, 200, 2000))
    strata = np.broadcast_to((np.arange(count)[:, None] + 0.5) / count, (2, count, width))
    first, second = (rng.permuted(part, axis=0) for part in strata)
    if is_local:
        first, second = (_restrict_to_observed(points, space.sizes, x) for x in (first, second))
    baseline = predict_values(first.copy())
    indices = np.empty(width)
    for column in range(width):
        redrawn = first.copy()
        redrawn[:, column] = second[:, column]
        indices[column] = np.mean((predict_values(redrawn) - baseline) ** 2) / 2
    return indices / max(float(baseline.var()), 1e-12)


def _restrict_to_observed(points: Array, sizes: Array, units: Array) -> Array:
    """Map `units` into the ranges of `points`, or onto their values in discrete columns."""
    moved = np.full_like(units, np.nan)
    for column, size in enumerate(sizes):
        observed, unit = np.unique(points[~np.isnan(points[:, column]), column]), units[:, column]
        if len(observed) and np.isinf(size):
            moved[:, column] = observed[0] + unit * (observed[-1] - observed[0])
        elif len(observed):
            moved[:, column] = observed[(unit * len(observed)).astype(int)]
    return moved


def clip_outliers(values: Array) -> Array:
    """Clip outliers if there are only a few, keeping them extreme enough to show their cause."""
    bounded = values.clip(-1e300, 1e300)
    # Later trials cluster around the incumbent, so the first ones also define the typical range.
    typical = [np.quantile(part, [0.1, 0.9], method="nearest") for part in (bounded, bounded[:12])]
    centre, span = (np.min(typical) + np.max(typical)) / 2, np.ptp(typical)
    is_outlier = np.abs(bounded - centre) > (_OUTLIER_RANGES * span or np.inf)
    if is_outlier.sum() > 1 + len(values) // 50 or is_outlier.all():
        return values
    inliers = bounded[~is_outlier]
    limit = _CLIPPED_RANGES * span
    return values.clip(min(inliers.min(), centre - limit), max(inliers.max(), centre + limit))
