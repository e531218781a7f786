"""The full loss of each result, estimated with a variance where the evaluation was partial.

Learning curves, cases and low fidelities all reach the Gaussian process through this module.
"""

from typing import NamedTuple

import numpy as np

from tunekit.core.records import PRUNED
from tunekit.history import Array, EncodedSpace, History, Indices, Mask, Status
from tunekit.models.cases import get_case_model
from tunekit.models.fidelity import PRIOR_CORRELATION, align_levels, estimate_correlation
from tunekit.models.gp.levels import Levels
from tunekit.models.gp.outliers import find_outliers, find_placeholders
from tunekit.models.gp.regression import Observations
from tunekit.models.pruned import impute_pruned_losses

_MAX_CACHED = 4
#: Low fidelities are ignored below this correlation, or if this many results all fail or tie.
_MIN_CORRELATION, _MAX_UNINFORMATIVE = 0.35, 5


class Estimates(NamedTuple):
    #: The first objective's losses, with NaN for a failure or a placeholder. With a low fidelity
    #: among them, each is relative to the best of its level.
    losses: Array
    #: The variance of each estimate, relative to that of the losses.
    variances: Array
    #: False for the results of low fidelities that do not predict the full one.
    is_usable: Mask
    #: The fidelities of the usable results, or None if they are all full.
    levels: Levels | None = None


def estimate_losses(history: History, rows: Indices) -> Estimates:
    """Return the estimates for `rows` of the results, from those rows alone."""
    cache: dict[bytes, Estimates] = history.cached(Estimates, lambda _: {})
    if (key := rows.tobytes()) not in cache:
        if len(cache) >= _MAX_CACHED:
            del cache[next(iter(cache))]
        losses, variances = estimate_pruned_losses(history, rows, clean_losses(history, rows, 0))
        cache[key] = _estimate_from_fidelities(history, rows, losses, variances)
    return cache[key]


def clean_losses(history: History, rows: Indices, objective: int) -> Array:
    """Return an objective's losses, with NaN in place of placeholders and penalties."""
    losses: Array = history.results.losses[rows, objective]
    losses[find_placeholders(losses, history.results.statuses[rows] == Status.INFEASIBLE)] = np.nan
    losses[find_outliers(losses, rows)] = np.nan
    return losses


def estimate_pruned_losses(history: History, rows: Indices, losses: Array) -> tuple[Array, Array]:
    """Return `losses` with the pruned trials estimated from curves or cases, and the variances."""
    losses, variances = impute_pruned_losses(history, rows, losses)
    records = {i: history.results.records[rows[i]] for i in rows.argsort().tolist()}
    records = {i: r for i, r in records.items() if r.case_values and r.has_valid_reports}
    model = get_case_model(history, [r for r in records.values() if r.values])
    if model is None:
        return losses, variances
    pruned = {i: model.estimate_finished(r) for i, r in records.items() if r.state is PRUNED}
    if estimates := {i: e for i, e in pruned.items() if e and e.loss < 1e90}:
        indexes = list(estimates)
        losses[indexes] = [estimate.loss for estimate in estimates.values()]
        spread = np.subtract(*np.nanquantile(losses, [0.84, 0.16])) / 2
        relative = np.array([estimate.variance for estimate in estimates.values()])
        variances[indexes] = relative / max(spread**2, 1e-300, 1e-2 * relative.max())
    return losses, variances


def _estimate_from_fidelities(
    history: History, rows: Indices, losses: Array, variances: Array
) -> Estimates:
    results, is_usable = history.results, np.ones(len(rows), dtype=bool)
    fidelities = results.fidelities[rows]
    if not (is_cheap := fidelities < 1).any():
        return Estimates(losses, variances, is_usable)
    scores = results.scores[rows]
    scores[(results.statuses[rows] == Status.FAILED) | np.isinf(scores)] = np.nan
    losses, variances[is_cheap] = align_levels(np.where(is_cheap, scores, losses), fidelities), 0
    if len(np.unique(losses[is_cheap & np.isfinite(losses)])) > 1:
        observed = Observations(results.points[rows], losses, variances)
        is_choice = EncodedSpace.from_history(history).is_choice
        correlation = estimate_correlation(is_choice, observed, fidelities)
    elif is_cheap.sum() < _MAX_UNINFORMATIVE or is_cheap.all():
        correlation = PRIOR_CORRELATION
    else:
        correlation = 0
    if correlation < _MIN_CORRELATION and not is_cheap.all():
        return Estimates(losses, variances, ~is_cheap)
    return Estimates(losses, variances, is_usable, Levels(fidelities, correlation))
