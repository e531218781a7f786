"""Trial state transitions, as pure functions from one record to the next."""

import os
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tunekit.core.records import (
    DISCARDED,
    FAIL,
    MAX_LOST_WORKERS,
    NO_ENTRIES,
    RUNNING,
    WAITING,
    Interruption,
    Lease,
    Record,
    TrialEdit,
    TrialError,
    TrialKey,
    TrialState,
)

#: The fields that hold one set of parameter values and the objective's output for them.
VALUE_FIELDS = (
    *("space", "codes", "assigned", "plan", "is_baseline"),
    *("reports", "case_values", "metrics", "n_inherited_reports", "cleared_step", "report_sign"),
    *("has_restarted_steps", "user_attrs", "constraints", "declared_cost"),
)
#: All the fields that an attempt writes.
ATTEMPT_FIELDS = (
    *VALUE_FIELDS,
    *("defaults", "priors", "rejections", "n_rejections", "directory", "added_cost"),
)
#: Changed files may be only logs, so they stop counting as progress after this many interruptions.
_MAX_FILE_PROGRESS_ATTEMPTS = 30

# A private generator, so that the user's global random state is not affected.
_random = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


#: Changes a record in the transaction that stores its result.
type Amendment = Callable[[Record], Record]


class InvalidTransitionError(ValueError):
    """The trial's state does not allow the requested change. The study is left unchanged."""


class Outcome(NamedTuple):
    """The final state of a trial, with its values or error."""

    state: TrialState
    values: tuple[float, ...] | None = None
    error: TrialError | None = None
    #: Whether the error is one of `retry`. Such an outcome is stored only after the last retry.
    is_transient: bool = False

    def __str__(self) -> str:
        if self.values is None:
            return str(self.error or self.state.name.lower())
        return repr(self.values[0] if len(self.values) == 1 else list(self.values))


def generate_uid() -> int:
    """Return a random odd uid. Even uids are reserved for trials of format 0001."""
    return _random.getrandbits(53) | 1


def start_trial(record: Record, lease: Lease | None, now: float, **fields: Any) -> Record:
    """Start the first attempt of a new or enqueued trial. `fields` come from the sampler."""
    uid = record.uid if record.queued is not None and record.uid else generate_uid()
    fields["queued_attrs"] = record.user_attrs
    return record._replace(state=RUNNING, uid=uid, start_time=now, lease=lease, **fields)


def restart_trial(record: Record, lease: Lease | None, now: float) -> Record:
    """Start another attempt of a requeued trial."""
    # The caller of `ask` may suggest other parameters than the objective did.
    if lease is None and not record.is_requeued:
        record = record._replace(space=(), codes=(), assigned=record.presets | record.params)
    return record._replace(state=RUNNING, start_time=now, lease=lease)


def prepare_rerun(record: Record, has_same_values: bool) -> Record:
    """Return `record` for a rerun. Clear `VALUE_FIELDS` unless `has_same_values` is true."""
    if has_same_values:
        return record._replace(n_inherited_reports=len(record.reports.steps))
    cleared: dict[str, Any] = {name: Record._field_defaults[name] for name in VALUE_FIELDS}
    cleared |= {"user_attrs": record.queued_attrs, "declared_cost": record.added_cost or None}
    interruptions = tuple(item._replace(seconds=0.0) for item in record.interruptions)
    return record._replace(**cleared, interruptions=interruptions, progress=None)


def copy_attempt(source: Record, target: Record) -> Record:
    """Return `target` with the `ATTEMPT_FIELDS` of `source`, another version of the trial."""
    return target._replace(**{name: getattr(source, name) for name in ATTEMPT_FIELDS})


def requeue_trial(record: Record, stop_time: float, is_lost: bool = False) -> Record:
    """End the running attempt without a result, and set the state to `WAITING`."""
    started = record.start_time or stop_time
    seconds = max(0.0, stop_time - started)
    interruptions = *record.interruptions, Interruption(started, seconds, is_lost)
    record = prepare_rerun(record, has_same_values=True)
    return record._replace(state=WAITING, lease=None, interruptions=interruptions)


def retry_trial(record: Record, now: float, delay: float) -> Record:
    """End the running attempt, and keep the lease for the next one, which starts after `delay`."""
    waiting = requeue_trial(record, now)._replace(n_retries=record.n_retries + 1)
    return restart_trial(waiting, record.lease, now + delay)


def reopen_trial(record: Record, now: float) -> Record:
    """Requeue a finished trial, or one from `ask`, at the user's request."""
    if record.state is WAITING:
        return record
    if record.state is DISCARDED or record.lease:
        problem = "is running" if record.lease else "is discarded, so restore it first"
        raise InvalidTransitionError(f"Trial {record.number} {problem}. Nothing was requeued.")
    stop_time = record.end_time or record.start_time or now
    record = _append_edit(record, "requeue", now)._replace(
        start_time=record.start_time or stop_time
    )
    cleared = "end_time", "values", "error", "n_lost_workers", "has_exhausted_retries"
    fields: dict[str, Any] = {name: Record._field_defaults[name] for name in cleared}
    return requeue_trial(record._replace(**fields), stop_time)


def requeue_orphan(record: Record, stop_time: float, now: float, file_checksum: int) -> Record:
    """Requeue a trial whose worker died, or fail it after repeated deaths without progress."""
    step = record.reports.steps[-1] if record.reports.steps else -1
    last_step, last_checksum = record.progress or (step, file_checksum)
    has_new_files = file_checksum != last_checksum
    has_new_files &= len(record.interruptions) < _MAX_FILE_PROGRESS_ATTEMPTS
    n_lost = 0 if step > last_step or has_new_files else record.n_lost_workers + 1
    record = record._replace(n_lost_workers=n_lost, progress=(max(step, last_step), file_checksum))
    record = requeue_trial(record, stop_time, is_lost=True)
    if n_lost < MAX_LOST_WORKERS:
        return record
    error = TrialError("WorkerLost", f"{n_lost} workers died without progress on this trial")
    return record._replace(state=FAIL, start_time=now, end_time=now, error=error, plan=NO_ENTRIES)


def release_leases(records: Iterable[Record], now: float) -> list[Record]:
    """Requeue the leased trials in `records`, for a copy of the study that has no workers."""
    return [requeue_trial(record, now) if record.lease else record for record in records]


def vacate_trial(record: Record) -> Record:
    """Free the number of `record` for reuse. Keep its rejections so that a grid skips them."""
    return Record(record.number, WAITING, uid=record.uid, rejections=record.rejections)


def finish_trial(record: Record, outcome: Outcome, now: float) -> Record:
    # The sampler needs the whole point of a trial that failed between two suggestions.
    plan = record.plan if outcome.state is FAIL else NO_ENTRIES
    return record._replace(
        state=outcome.state,
        values=outcome.values,
        error=outcome.error,
        has_exhausted_retries=outcome.is_transient,
        end_time=now,
        lease=None,
        n_lost_workers=0,
        plan=plan,
    )


def discard_trial(record: Record, reason: str | None, now: float) -> Record:
    if record.state is RUNNING:
        raise InvalidTransitionError(f"Trial {record.number} is running. Nothing was discarded.")
    if record.state is DISCARDED:
        return record
    return _append_edit(record, "discard", now, reason)._replace(state=DISCARDED, values=None)


def restore_trial(record: Record, now: float) -> Record:
    if record.state is not DISCARDED:
        return record
    edit = record.edits[-1]
    return _append_edit(record, "restore", now)._replace(state=edit.state, values=edit.values)


def correct_trial(record: Record, outcome: Outcome, now: float) -> Record:
    if record.state is DISCARDED:
        raise InvalidTransitionError(f"Trial {record.number} is discarded. Restore it first.")
    return finish_trial(_append_edit(record, "overwrite", now), outcome, record.end_time or now)


def _append_edit(record: Record, action: str, now: float, reason: str | None = None) -> Record:
    edit = TrialEdit(action, now, record.state, record.values, record.error, reason)
    return record._replace(edits=(*record.edits, edit))


def append_trials(
    records: Sequence[Record], first_number: int, known: Mapping[int, int]
) -> list[Record]:
    """Renumber `records` from `first_number`. `known` maps the study's uids to trial numbers.

    A trial keeps its uid unless it is in use, so that repeats added later can refer to it.
    """
    added: dict[int, TrialKey] = {}
    keys = []
    for number, record in enumerate(records, first_number):
        is_free = record.uid and record.uid not in known and record.uid not in added
        keys.append(TrialKey(number, record.uid if is_free else generate_uid()))
        added.setdefault(record.uid, keys[-1])

    def find_key(uid: int) -> TrialKey | None:
        return added.get(uid) or (TrialKey(known[uid], uid) if uid in known else None)

    result = []
    for record, key in zip(records, keys, strict=True):
        added[record.uid] = key  # If a trial is added twice, repeats refer to the last copy.
        result.append(renumber_trial(record, key, find_key))
    return result


def renumber_trial(
    record: Record, key: TrialKey, find_key: Callable[[int], TrialKey | None]
) -> Record:
    """Return `record` under `key`, relinking `repeat_of` through `find_key` or clearing it."""
    original = find_key(record.repeat_of.uid) if record.repeat_of else None
    return record._replace(number=key.number, uid=key.uid, repeat_of=original)
