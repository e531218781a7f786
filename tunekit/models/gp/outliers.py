"""Detection of losses that say little about the objective near their points."""

import numpy as np
from scipy import spatial

from tunekit.history import Array, Indices, Mask

#: Results are outliers above a gap of this many times the range of all better results.
_OUTLIER_GAP = 5
#: A result is an isolated outlier if its neighbours are this many standard deviations better.
_ISOLATED_OUTLIER_GAP = 1.2
_N_NEIGHBOURS = 3


def find_placeholders(losses: Array, is_infeasible: Mask) -> Mask:
    """Find the constants that an objective returns in place of training an infeasible model."""
    values, counts = np.unique(losses[is_infeasible], return_counts=True)
    constants = values[(counts > max(1, is_infeasible.sum() / 3)) | (values == 0)]
    return is_infeasible & np.isin(losses, constants)


def find_outliers(losses: Array, rows: Indices) -> Mask:
    """Flag penalties, placeholders and diverged runs, which are as uninformative as failures."""
    chronological = losses[rows.argsort()]
    chronological = chronological[~np.isnan(chronological)].clip(-1e300, 1e300)
    if len(chronological) < 4:
        return np.isposinf(losses)
    # Later trials cluster around the incumbent, so the first ones define the typical range.
    reference_loss, ordered = np.sort(chronological[:8])[2], np.sort(chronological)
    below, above = ordered[:-1], ordered[1:]
    is_gap = (above - below > _OUTLIER_GAP * (below - ordered[0])) & (below > ordered[0])
    if len(ordered) > 5 and ordered[-3] == ordered[-1]:  # A placeholder repeats exactly.
        is_gap |= (below < above) & (above == ordered[-1])
    limits = below[is_gap & (below >= reference_loss)]
    return np.asarray(losses > limits[0]) if len(limits) else np.isposinf(losses)


def find_isolated_outliers(x: Array, values: Array, has_failed: Mask) -> Mask:
    """Flag poor results surrounded by much better ones, such as runs that diverged by chance.

    A result is not flagged if it lies beyond all better results along a feature or along the linear
    trend, or if its neighbours are also poor: it may indicate a poor region.
    """
    centred = x - x.mean(axis=0)
    slope = np.linalg.solve(centred.T @ centred + 1e-3 * np.eye(x.shape[1]), centred.T @ values)
    thresholds = np.where(has_failed, values - 1e-9, values - _ISOLATED_OUTLIER_GAP)
    ranking, positions = values.argsort(), np.column_stack([x, x @ slope])
    n_better = values[ranking].searchsorted(thresholds)
    rows = np.flatnonzero(n_better > _N_NEIGHBOURS)
    lows = np.minimum.accumulate(positions[ranking])[n_better[rows] - 1]
    highs = np.maximum.accumulate(positions[ranking])[n_better[rows] - 1]
    rows = rows[((lows <= positions[rows]) & (positions[rows] <= highs)).all(axis=1)]
    is_isolated = np.zeros(len(values), dtype=bool)
    if not len(rows):
        return is_isolated
    nearest = spatial.distance.cdist(x[rows], x).argsort(axis=1)[:, 1 : _N_NEIGHBOURS + 1]
    n_better_neighbours = (values[nearest] < thresholds[rows, None]).sum(axis=1)
    is_isolated[rows] = n_better_neighbours > _N_NEIGHBOURS / 2
    return is_isolated
