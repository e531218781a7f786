"""Monotone output warping, which makes losses easier for a Gaussian process to fit."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from tunekit.history import Array

Warp = Callable[[Array], Array]

_GOOD_QUANTILE = 0.62


def rescale_finite(values: Array) -> Array:
    """Min-max scale `values` to [0, 1], clipping infinities and avoiding overflow."""
    finite = values[np.isfinite(values)]
    largest = np.abs(finite).max(initial=0)
    if not largest:
        return np.asarray((np.sign(values) + 1) / 2)
    finite, values = finite / largest, values / largest
    margin = np.ptp(finite) or 1
    values = values.clip(finite.min() - margin, finite.max() + margin)
    return np.asarray((values - values.min()) / (np.ptp(values) or 1))


def standardize_values(values: Array) -> Array:
    offsets = values - values.sum() / len(values)
    return np.asarray(offsets / (_compute_root_mean_square(offsets) or 1))


def _compute_root_mean_square(values: Array) -> float:
    return math.sqrt(values @ values / len(values))


def warp_half_rank(values: Array) -> Array:
    """Keep the spacing of the better values, and only the ranks of the rest (Song et al. 2024).

    The magnitude of a poor result matters little, and one diverged trial would compress the others.
    """
    ordered = np.sort(values)
    pivot = ordered[int(_GOOD_QUANTILE * (len(values) - 1))]
    is_good = values <= pivot
    twice_ranks = ordered.searchsorted(values) + ordered.searchsorted(values, "right")
    scores = special.ndtri(np.append(twice_ranks, 2 * is_good.sum() - 1) / (2 * len(values)))
    result = 1.3 * (scores[:-1] - scores[-1])
    good_values = rescale_finite(values[is_good])
    good_values -= good_values.max()
    result[is_good] = good_values / (_compute_root_mean_square(good_values) or 1)
    return np.asarray(result)


def warp_logarithmic(values: Array) -> Array:
    """Warp `values` almost linearly up to the median, and logarithmically above it."""
    scaled = rescale_finite(values)
    ordered, last = np.sort(scaled), len(scaled) - 1
    # When most trials cluster at the optimum, a knee at the median would magnify tiny differences.
    knee = max(ordered[last // 2], 0.1 * ordered[last * 9 // 10]) or 0.1
    # Even on a log scale, an uncapped diverged trial would compress the other values.
    return np.asarray(np.log(np.minimum(scaled, 1000 * knee) + 1.2 * knee))
