"""The default sampler's choice between a cheap run and a full one."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from tunekit.core.params import find_fidelities
from tunekit.core.records import DISCARDED, Record
from tunekit.history import EncodedSpace, History
from tunekit.samplers.base import Proposal
from tunekit.samplers.context import SamplingContext

#: The fraction of `high` for a cheap run, if `low` allows it.
_CHEAP_FRACTION = 1 / 9
#: A lower fidelity is not worth using if it costs more than this fraction of a full run.
_MAX_RELATIVE_COST = 0.5
#: The spending on cheap runs after the first full run, in full runs. It is lost if they mislead, so
#: it bounds the cost of using a fidelity.
_FIRST_BUDGET = 1.2
#: Pairs of a minimum correlation between the levels, and the spending after each later full run.
_LATER_BUDGETS = (0.9, 1.0), (0.75, 0.45)
#: Very cheap runs are counted at this cost, which bounds their number.
_MIN_RELATIVE_COST = 0.05


def can_use_fidelity(history: History) -> bool:
    # A built-in prior already knows what cheap runs would teach, and they would distort it.
    if len(history.signs) > 1 or history.priors:
        return False
    # Before a result, the objective may have a fidelity that no trial has saved yet.
    return not history.finished or bool(find_fidelities(tuple(history.params)))


def choose_fidelity(history: History, uses_durations: bool) -> float:
    """Return the fraction of `high` for the next trial."""
    fidelities = find_fidelities(tuple(history.params))
    fidelity = math.prod(d.compute_amount(_CHEAP_FRACTION) / d.high for _, d in fidelities)
    fidelity = fidelity if fidelities else _CHEAP_FRACTION
    if not any(r.values or not r.state.is_finished() for r in _iterate_full_runs(history)):
        return 1  # Any budget must end with a full result.
    latest, *earlier = islice(_iterate_full_runs(history), 2)
    cost = _estimate_relative_cost(history, fidelity, uses_durations)
    spent = (len(history.records) - latest.number - 0.5) * max(cost, _MIN_RELATIVE_COST)
    if cost > _MAX_RELATIVE_COST or spent > _FIRST_BUDGET:
        return 1
    correlation = _estimate_correlation(history)
    if not earlier:
        return _CHEAP_FRACTION if correlation else 1
    is_allowed = any(correlation >= low and spent <= budget for low, budget in _LATER_BUDGETS)
    return _CHEAP_FRACTION if is_allowed else 1


def _iterate_full_runs(history: History) -> Iterator[Record]:
    """Yield the full runs, and the unfinished trials that are planned as such, latest first."""
    for record in reversed(history.records):
        is_planned_cheap = record.planned_fidelity < 1 and not record.state.is_finished()
        is_full = record.fidelity == 1 and not is_planned_cheap
        if is_full and record.start_time and record.state is not DISCARDED:
            yield record


def is_tried_at_low_fidelity(plan: Proposal, history: History) -> bool:
    point = np.array([[plan.get(param, np.nan) for param in history.params]])
    return bool(plan) and EncodedSpace.from_history(history).is_tried_at_low_fidelity(point)[0]


def needs_full_design(context: SamplingContext, n_startup: int) -> bool:
    """Return whether the initial design ran only at a low fidelity that does not predict."""
    if not context.results.n_partial or context.fidelity < 1:
        return False
    fidelities = context.results.fidelities
    n_full = np.sum(fidelities == 1)
    is_due = 0 < n_full <= n_startup and n_full < len(fidelities)
    return bool(is_due) and not _estimate_correlation(context.history)


def _estimate_relative_cost(history: History, fidelity: float, uses_durations: bool) -> float:
    """Return a cheap run's cost in full runs. It is `fidelity` until the trials show better."""
    results = history.results
    is_complete = np.array([record.values is not None for record in results.records], dtype=bool)
    is_measured = is_complete & (results.costs > 0) & (uses_durations or history.has_set_costs)
    cheap, full = (
        results.costs[is_measured & np.isclose(results.fidelities, f)] for f in (fidelity, 1)
    )
    return float(np.median(cheap) / np.median(full)) if len(cheap) > 2 and len(full) else fidelity


def _estimate_correlation(history: History) -> float:
    """Return the correlation of cheap results with full ones, or 0 if the model ignores them."""
    from tunekit.models.estimates import estimate_losses
    from tunekit.models.gp.regression import single_threaded_blas
    from tunekit.models.gp.surrogate import select_modelled_rows

    if not (history.results.fidelities < 1).any():
        return 1
    with single_threaded_blas:
        levels = estimate_losses(history, select_modelled_rows(history)).levels
    return levels.correlation if levels else 0
