"""Handling of the draws that `Trial.require` rejects."""

from collections.abc import Mapping
from itertools import chain

from tunekit.core import transitions
from tunekit.core.params import Param, intern_space, is_discrete
from tunekit.core.records import Record, Rejection
from tunekit.exceptions import RuleNotMet
from tunekit.history import TrialIndex
from tunekit.utils.values import format_entries

MAX_REJECTIONS = 1000
#: The number of rejected continuous draws kept per trial, as training data for models.
_MAX_STORED_REJECTIONS = 20


def reject_values(record: Record, codes: Mapping[Param, float], is_grid: bool) -> Record:
    """Clear the values and record a rejection. Raise `RuleNotMet` if resampling is futile."""
    rejection = Rejection(intern_space(tuple(codes)), tuple(codes.values()), record.assigned)
    queued = record.queued or {}
    is_at_limit = record.n_rejections + 1 >= MAX_REJECTIONS and not is_grid
    # A grid reassigns a rejected point only if no other point matches the enqueued values.
    is_reassigned = queued and record.assigned in (r.assigned or None for r in record.rejections)
    if queued and (is_at_limit or is_reassigned or all(p.name in queued for p in codes)):
        raise RuleNotMet(f"require() rejected the enqueued values: {format_entries(queued)}.")
    if not codes:
        raise RuleNotMet("require() got a false condition before any parameter was suggested.")
    if is_at_limit:
        raise RuleNotMet(
            f"require() rejected {MAX_REJECTIONS:,} consecutive draws; the last was "
            f"{format_entries(rejection.params)}. Check the condition, or derive one parameter "
            "from the others."
        )
    # A discrete point can be drawn again, so all discrete rejections are kept.
    keeps_all = is_grid or is_discrete(codes)
    previous = record.rejections if keeps_all else record.rejections[1 - _MAX_STORED_REJECTIONS :]
    return clear_values(record)._replace(rejections=(*previous, rejection))


def clear_values(record: Record) -> Record:
    """Clear the values and increment `n_rejections`, which selects a new random stream."""
    record = transitions.prepare_rerun(record, has_same_values=False)
    return record._replace(n_rejections=record.n_rejections + 1)


def has_discrete_point(record: Record) -> bool:
    return is_discrete((*record.space, *record.plan))


def has_concurrent_duplicate(index: TrialIndex, record: Record) -> bool:
    """Return whether a trial that ran concurrently with `record` has the same point."""
    others = chain(index.running.values(), index.finished[record.n_finished_at_start :])
    point = _get_point(record)
    return any(other.uid != record.uid and _get_point(other) == point for other in others)


def _get_point(record: Record) -> dict[Param, float]:
    planned = {param: param.distribution.unit_to_code(unit) for param, unit in record.plan.items()}
    return planned | dict(zip(record.space, record.codes, strict=True))
