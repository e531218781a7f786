"""Applies state transitions to stored trials, each in one read-modify-write transaction."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from tunekit.core import transitions
from tunekit.core.params import require_param_count
from tunekit.core.records import DISCARDED, FINISHED, RUNNING, WAITING, Lease, Record, TrialKey
from tunekit.core.transitions import Amendment, InvalidTransitionError, Outcome
from tunekit.history import TrialIndex
from tunekit.repository.queued import KnownValues
from tunekit.repository.replica import Replica
from tunekit.storages.base import BaseStorage, Settings

#: A running trial, and the function that builds its next version from the stored one.
ProgressUpdate = tuple[TrialKey, Callable[[Record], Record]]


class StudyRepository:
    """The thread-safe interface for all reads and writes of a study's trials."""

    def __init__(self, storage: BaseStorage, study_id: int, signs: Sequence[float]) -> None:
        self.storage, self.study_id, self.signs = storage, study_id, signs
        self.replica = Replica(storage, study_id, signs)
        #: Like `read`, but as of the last read or write, so it never waits for the storage.
        self.read_cached = self.replica.read_cached

    def __reduce__(self) -> tuple[Any, ...]:
        return StudyRepository, (self.storage, self.study_id, self.signs)

    def read[T](self, query: Callable[[TrialIndex], T]) -> T:
        """Synchronize, then return `query(index)`. `query` must not keep a reference to it."""
        self.replica.synchronize()
        return self.read_cached(query)

    def get_record(self, key: TrialKey) -> Record:
        """Return the record for `key` as of the last read or write."""
        if record := self.replica.find_record(key):
            return record
        count, uid = self.read_cached(lambda index: len(index.trials)), f" with uid={key.uid:x}"
        raise InvalidTransitionError(
            f"There is no trial {key.number}{uid * bool(key.uid)} in this study of {count} trials."
        )

    def read_settings(self) -> Settings:
        return self.storage.read_settings(self.study_id)

    def update_settings(self, changes: Settings) -> None:
        self.storage.edit_settings(self.study_id, lambda settings: {**settings, **changes})

    def save_progress(self, updates: Sequence[ProgressUpdate]) -> None:
        """Store each updated record, unless another attempt has taken over its trial."""

        def build_records() -> Iterator[Record]:
            for key, build_record in updates:
                record = build_record(stored := self.get_record(key))
                is_current = stored.state is RUNNING and stored.lease == record.lease
                is_current &= len(stored.interruptions) <= len(record.interruptions)  # Not retried.
                if not is_current and record.lease is None:
                    raise InvalidTransitionError(f"Cannot update finished trial {key.number}.")
                # This worker was presumed dead, but no other worker has started the rerun.
                is_reclaimed = stored.state is WAITING and stored.start_time is not None
                is_reclaimed &= len(stored.interruptions) == len(record.interruptions) + 1
                if is_current or (is_reclaimed and stored.interruptions[-1].is_lost):
                    yield _keep_identity(record, stored)

        self.replica.write_records(lambda: list(build_records()))

    def finish_trial(
        self, key: TrialKey, outcome: Outcome, record: Record | None, amend: Amendment | None = None
    ) -> Record | None:
        """Finish `record`, or the stored version if None. Return None if already finished."""

        def build_records() -> list[Record]:
            stored = self.get_record(key)
            if stored.state in FINISHED and not stored.is_abandoned:
                return []
            if record is None and stored.state is WAITING:
                raise InvalidTransitionError(f"Trial {key.number} is WAITING. Start it with ask().")
            finished = transitions.finish_trial(record or stored, outcome, time.time())
            return [_keep_identity(amend(finished) if amend else finished, stored)]

        written = self.replica.write_records(build_records)
        return written[0] if written else None

    def update_running(
        self, keys: Iterable[tuple[TrialKey, Lease | None]], transition: Callable[[Record], Record]
    ) -> Sequence[Record]:
        """Apply `transition` to each trial in `keys` that is still running under its lease."""

        def build_records() -> list[Record]:
            found = [(self.replica.find_record(key), lease) for key, lease in leases.items()]
            owned = [r for r, lease in found if r and r.state is RUNNING and r.lease == lease]
            return list(map(transition, owned))

        leases = dict(keys)
        return self.replica.write_records(build_records)

    def requeue_leased(self, lease: Lease) -> None:
        """Requeue all trials that are running under `lease`."""

        def build_records() -> list[Record]:
            return [transitions.requeue_trial(r, time.time()) for r in self.get_leased(lease)]

        self.replica.write_records(build_records)

    def get_leased(self, lease: Lease) -> list[Record]:
        return self.read_cached(lambda i: [r for r in i.running.values() if r.lease == lease])

    def send_heartbeat(self, lease: Lease) -> None:
        running = self.replica.list_running()
        if numbers := [record.number for record in running if record.lease == lease]:
            self.storage.send_heartbeats(self.study_id, numbers)

    def discard_trials(self, keys: Sequence[TrialKey], reason: str | None) -> None:
        """Discard the trials in `keys` and their repeats."""
        discard = partial(transitions.discard_trial, reason=reason, now=time.time())
        self._edit_trials(keys, discard, lambda *_: True)

    def restore_trials(self, keys: Sequence[TrialKey]) -> None:
        """Restore the trials in `keys`, and the repeats that were discarded with them."""

        def includes_repeat(original: Record, repeat: Record) -> bool:
            is_discarded = original.state is repeat.state is DISCARDED
            return is_discarded and original.edits[-1].time == repeat.edits[-1].time

        restore = transitions.restore_trial
        self._edit_trials(keys, lambda record: restore(record, time.time()), includes_repeat)

    def correct_trial(self, key: TrialKey, outcome: Outcome, amend: Amendment) -> Record:
        correct = transitions.correct_trial
        return self._edit_trials([key], lambda r: amend(correct(r, outcome, time.time())))[0]

    def update_trials(self, keys: Sequence[TrialKey], transition: Amendment) -> Sequence[Record]:
        """Apply `transition` to all the trials in `keys`, or to none. Return those that changed."""
        return self._edit_trials(keys, transition)

    def _edit_trials(
        self,
        keys: Sequence[TrialKey],
        transition: Callable[[Record], Record],
        includes_repeat: Callable[[Record, Record], bool] = lambda *_: False,
    ) -> Sequence[Record]:
        """Apply `transition` to the trials atomically, preserving their finish positions."""

        def build_records() -> list[Record]:
            records = {record.number: record for record in map(self.get_record, keys)}
            for original in list(records.values()):
                repeats = self.replica.get_repeats(original)
                records |= {r.number: r for r in repeats if includes_repeat(original, r)}
            return [
                edited._replace(finish_position=self.replica.get_finish_position(record))
                for record in records.values()
                if (edited := transition(record)) is not record
            ]

        return self.replica.write_records(build_records)

    def add_trials(
        self,
        records: Sequence[Record],
        select: Callable[[Sequence[Record]], Sequence[Record]] | None = None,
    ) -> Sequence[Record]:
        """Append `records` with new trial numbers, or those that `select(stored)` returns."""

        def build_records() -> list[Record]:
            known = self.replica.get_numbers_by_uid() if has_uids else {}
            count = self.read_cached(lambda index: len(index.trials))
            selected = self.read_cached(lambda index: select(index.trials)) if select else records
            return transitions.append_trials(selected, count, known)

        if names := {p.name for space in {record.space for record in records} for p in space}:
            columns = self.read_cached(TrialIndex.get_columns)
            require_param_count(len(names.union(param.name for param in columns.params)))
        has_uids = any(record.uid for record in records)
        return self.replica.write_records(build_records)

    def enqueue_trial(self, record: Record, skip_if_exists: bool) -> None:
        def build_records(index: TrialIndex) -> list[Record]:
            known = self.replica.cache.get_entries(None).setdefault(KnownValues, KnownValues())
            if skip_if_exists and known.has_params(record.presets, index):
                return []
            return transitions.append_trials([record], len(index.trials), {})

        self.replica.write_records(lambda: self.read_cached(build_records))


def _keep_identity(record: Record, stored: Record) -> Record:
    """Return `record` with the fields that a failover or a requeue may have changed in `stored`."""
    identity = stored.number, stored.repeat_of, stored.edits
    if (record.number, record.repeat_of, record.edits) == identity:
        return record
    names = "number", "repeat_of", "edits", "finish_position"
    return record._replace(**{name: getattr(stored, name) for name in names})
