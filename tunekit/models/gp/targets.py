"""Regression targets: objective and constraint values transformed for a Gaussian process."""

from typing import NamedTuple

import numpy as np

from tunekit.core.records import NO_ENTRIES
from tunekit.history import Array, History, Indices, Status
from tunekit.models.estimates import clean_losses, estimate_losses
from tunekit.models.gp.kernel import Features
from tunekit.models.gp.outliers import find_isolated_outliers, find_placeholders
from tunekit.models.gp.regression import Observations
from tunekit.models.gp.warping import Warp, standardize_values

#: The variance added to an isolated outlier, which leaves it almost no weight.
_ISOLATED_OUTLIER_NOISE = 5.0
_PLACEHOLDER_NOISE = 30.0


class Target(NamedTuple):
    #: An objective's index, or a constraint's name.
    key: int | str
    observed: Observations
    #: For a constraint, the feasibility threshold in transformed units. None for an objective.
    limit: float | None = None


def select_usable_rows(history: History, rows: Indices) -> Indices:
    """Return `rows` without the low-fidelity results that do not predict the full ones."""
    is_usable = history.results.fidelities[rows] == 1
    return rows if is_usable.all() else rows[estimate_losses(history, rows).is_usable]


def build_targets(history: History, rows: Indices, features: Features, warp: Warp) -> list[Target]:
    """Return the objective targets, then the constraint targets, for `rows` (best first).

    An objective target has a value for each of `select_usable_rows`.
    """
    results, targets, estimates = history.results, [], estimate_losses(history, rows)
    rows = rows[estimates.is_usable]
    points, is_infeasible = results.points[rows], results.statuses[rows] == Status.INFEASIBLE
    fidelities = results.fidelities[rows]
    for index in range(len(history.signs)):
        is_placeholder = find_placeholders(results.losses[rows, index], is_infeasible)
        if index == 0:
            losses = estimates.losses[estimates.is_usable]
            noise = estimates.variances[estimates.is_usable]
        else:
            losses, noise = clean_losses(history, rows, index), np.zeros(len(rows))
        values = _warp_losses(losses, warp)
        x = features.transform_points(points)[0].T
        is_outlier = np.zeros(len(rows), dtype=bool)
        for fidelity in np.unique(fidelities):  # Levels differ systematically, so each has its own.
            is_at_level = fidelities == fidelity
            is_outlier[is_at_level] = find_isolated_outliers(
                x[is_at_level], values[is_at_level], np.isnan(losses[is_at_level])
            )
        noise[is_outlier] = noise[is_outlier].clip(_ISOLATED_OUTLIER_NOISE)
        # Treat the objective as unknown here. The constraint models steer the search away.
        values[is_placeholder], noise[is_placeholder] = 0, _PLACEHOLDER_NOISE
        targets.append(Target(index, Observations(points, values, noise, estimates.levels)))
    # A constraint's value at a low fidelity, such as a latency, need not hold at the full one.
    records = [results.records[row] for row in rows.tolist()]
    constraints = [
        r.constraints if r.constraints and r.fidelity == 1 else NO_ENTRIES for r in records
    ]
    for name in sorted(set().union(*constraints)):
        violations = np.array([constraint.get(name, np.nan) for constraint in constraints])
        is_known = ~np.isnan(violations)
        values, limit = _transform_constraint(violations[is_known])
        targets.append(Target(name, Observations(points[is_known], values, 0 * values), limit))
    return targets


def _warp_losses(losses: Array, warp: Warp) -> Array:
    """Warp and standardise `losses`. NaN becomes the worst value, so failures are avoided."""
    is_known = ~np.isnan(losses)
    if not is_known.any():  # Only the ranking is known.
        return standardize_values(np.arange(len(losses), dtype=float))
    known = standardize_values(warp(losses[is_known]))
    values = np.full(len(losses), max(known.max(), 1))
    values[is_known] = known
    return standardize_values(values)


def _transform_constraint(violations: Array) -> tuple[Array, float]:
    """Return transformed constraint values and the transformed feasibility threshold.

    The transform is linear near zero, where precision matters, and logarithmic far from it.
    """
    sizes = np.abs(violations[np.isfinite(violations) & (violations != 0)])
    scale = float(np.median(sizes)) if len(sizes) else 1.0
    values = np.arcsinh(violations.clip(-1e6 * scale, 1e6 * scale) / scale)
    # A constraint that is 0 wherever it is satisfied reports no slack, so move those values to -1.
    values[violations == 0] = -1 if violations.min() == 0 else 0
    centre, spread = values.mean(), values.std() or 1
    return (values - centre) / spread, float(-centre / spread)
