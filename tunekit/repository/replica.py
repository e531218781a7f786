"""The in-process replica of a stored study."""

import time
from collections.abc import Callable, Mapping, Sequence
from itertools import count

from tunekit.core.records import DISCARDED, FINISHED, RUNNING, Record, TrialKey
from tunekit.core.transitions import InvalidTransitionError, renumber_trial
from tunekit.exceptions import SearchExhausted
from tunekit.history import TrialIndex
from tunekit.history.history import Cache
from tunekit.logging import get_logger
from tunekit.storages.base import START, BaseStorage, Changes
from tunekit.utils.threads import create_fork_safe_lock

_logger = get_logger(__name__)
#: With more running trials than this, a replica over 1 s old is refreshed before a write.
_MANY_RUNNING = 32


class Replica:
    """Stays in sync with the storage by reading the records that changed.

    `lock` guards the in-memory state and is never held while waiting for the storage, so a trial
    can still suggest parameters and call its pruner during an outage.
    """

    def __init__(self, storage: BaseStorage, study_id: int, signs: Sequence[float]) -> None:
        self.lock = create_fork_safe_lock()
        self._storage, self._study_id, self._signs = storage, study_id, signs
        #: The stored records by number, in write order.
        self._stored: dict[int, Record] = {}
        self._cursor, self._read_time = START, 0.0
        #: The records read before the storage was rolled back. The next write restores them.
        self._records_before_reset: list[Record] = []
        #: Derived from `_stored`. None when it must be rebuilt.
        self._index: TrialIndex | None = None
        #: Working state of the samplers and pruners, which is reset with the index.
        self.cache = Cache()
        self._n_previewed = 0
        # Lookups that stay valid when an edit invalidates the index. The first is built on demand.
        self._numbers_by_uid: dict[int, int] | None = None
        self._repeats: dict[int, set[int]] = {}
        self._finish_positions: dict[int, int] = {}
        self._costed_numbers: set[int] = set()

    @property
    def has_declared_costs(self) -> bool:
        """Whether any trial has called `set_cost`, which then defines the study's cost unit."""
        return bool(self._costed_numbers)

    def read_cached[T](self, query: Callable[[TrialIndex], T]) -> T:
        """Call `query` on the index as of the last read or write."""
        with self.lock:
            try:
                if self._index is None:
                    self.cache = Cache()
                    self._index = TrialIndex(self._signs, self._stored.values())
                return query(self._index)
            except InvalidTransitionError, SearchExhausted:
                raise
            except BaseException:
                self._index = None  # The exception may have left a partial update.
                raise

    def list_running(self) -> list[Record]:
        """Return the running trials without waiting for `lock`, which a slow sampler may hold."""
        return [*(self._index or self.read_cached(lambda index: index)).running.values()]

    def synchronize(self) -> None:
        """Read and apply the changes since the last read or write."""
        with self._storage.lock:
            self._storage.run_deferred_write()
            changes = self._storage.read_changes(self._study_id, self._cursor)
            self._apply_changes(changes)
            if changes.is_reset and (lost := self._find_lost_records()):
                _logger.warning(
                    f"{self._storage} was rolled back and is missing {len(lost)} trial(s) that "
                    "this process has read. They will be restored on the next write or on close()."
                )

    def restore_lost_records(self) -> None:
        with self._storage.lock:
            if self._records_before_reset and self._find_lost_records():
                self.write_records(list)

    def find_record(self, key: TrialKey) -> Record | None:
        """Return the record for `key` as of the last read or write, without building the index."""
        with self.lock:
            if (record := self._stored.get(key.number)) and key.matches_record(record):
                return record
            number = self.get_numbers_by_uid().get(key.uid, -1) if key.uid else -1
            record = self._stored.get(number)
            return record if record and key.matches_record(record) else None

    def get_numbers_by_uid(self) -> Mapping[int, int]:
        if self._numbers_by_uid is None:
            self._numbers_by_uid = {record.uid: number for number, record in self._stored.items()}
        return self._numbers_by_uid

    def get_repeats(self, original: Record) -> list[Record]:
        records = (self._stored[number] for number in sorted(self._repeats.get(original.uid, ())))
        return [r for r in records if r.repeat_of and r.repeat_of.uid == original.uid]

    def get_finish_position(self, record: Record) -> int | None:
        """Return the index of `record` in finish order. Edits preserve it, so it is cached."""
        if record.finish_position is not None or not record.has_finish_position:
            return record.finish_position
        known = self._finish_positions
        if record.number not in known:
            order = self.read_cached(lambda index: index.finish_order)
            known.update(zip(order[len(known) :], count(len(known))))
        return known[record.number]

    def write_records(self, build_records: Callable[[], Sequence[Record]]) -> Sequence[Record]:
        """Store the records that `build_records` returns, and return them.

        `build_records` runs on an up-to-date replica with the study locked, which makes budgets
        exact and prevents duplicate results. It is called again if the transaction is retried.
        """
        records: Sequence[Record] = ()
        is_restoring = False

        def build_write(changes: Changes) -> Sequence[Record]:
            nonlocal records, is_restoring
            with self.lock:
                self._drop_previews()  # Left by a failed try of this transaction.
                if changes.cursor != self._cursor:
                    self._apply_changes(changes)
                records = self._find_lost_records() if self._records_before_reset else ()
                if not (is_restoring := bool(records)):
                    self._records_before_reset = []
                    records = build_records()
            return records

        with self._storage.lock:
            self._storage.run_deferred_write()
            if self._is_stale():
                self.synchronize()  # Do a long read before locking out the other workers.
            try:
                while True:
                    cursor = self._storage.write_records(self._study_id, self._cursor, build_write)
                    self._apply_changes(Changes(records, cursor), self._n_previewed)
                    self._n_previewed = 0
                    if not is_restoring:
                        return records
                    _logger.warning(
                        f"{self._storage} was rolled back, for example by a failover or a backup "
                        f"restore. Restored {len(records)} trial(s) from this process's memory."
                    )
            except BaseException:
                self._drop_previews()
                raise

    def _is_stale(self) -> bool:
        is_busy = self._index is not None and len(self._index.running) > _MANY_RUNNING
        return self._cursor == START or (is_busy and time.monotonic() - self._read_time > 1)

    def _find_lost_records(self) -> list[Record]:
        """Return the pre-rollback records that are missing or newer, renumbered without gaps."""
        stored = {record.uid: record for record in self._stored.values()}
        lost, next_number = {}, max(self._stored, default=-1) + 1
        for record in sorted(self._records_before_reset, key=lambda record: record.number):
            known = stored.get(record.uid)
            if known is None:
                number, next_number = next_number, next_number + 1
            elif _is_newer(record, known):
                number = known.number
            else:
                continue
            stored[record.uid] = lost[number] = renumber_trial(
                record, TrialKey(number, record.uid), lambda uid: (r := stored.get(uid)) and r.key
            )
        return list(lost.values())

    def preview_record(self, record: Record) -> None:
        """Index `record` before it is stored. Call this only within `build_records`."""
        self._n_previewed += 1
        self.read_cached(lambda index: index.apply_records([record]))

    def _drop_previews(self) -> None:
        if self._n_previewed:
            with self.lock:
                self._index, self._n_previewed = None, 0

    def _apply_changes(self, changes: Changes, n_indexed: int = 0) -> None:
        with self.lock:
            index, self._index = self._index, None  # Stays None if this is interrupted.
            if changes.is_reset:
                self._records_before_reset += self._stored.values()
                index, self._stored, self._numbers_by_uid = None, {}, None
                self._repeats, self._finish_positions, self._costed_numbers = {}, {}, set()
            for record in changes.records:
                self._stored.pop(record.number, None)
                self._stored[record.number] = record
                if record.declared_cost is not None and record.state is not DISCARDED:
                    self._costed_numbers.add(record.number)
                elif self._costed_numbers:
                    self._costed_numbers.discard(record.number)
            if self._numbers_by_uid is not None:
                self._numbers_by_uid.update((r.uid, r.number) for r in changes.records)
            records = [self._link_repeat(r) if r.repeat_of else r for r in changes.records]
            self._cursor, self._read_time = changes.cursor, time.monotonic()
            if index is not None and index.apply_records(records[n_indexed:]):
                self._index = index

    def _link_repeat(self, repeat: Record) -> Record:
        key = repeat.repeat_of or TrialKey(-1)
        if not key.uid and key.number in self._stored:  # Format 0002 stored only the number.
            key = self._stored[key.number].key
            repeat = self._stored[repeat.number] = repeat._replace(repeat_of=key)
        self._repeats.setdefault(key.uid, set()).add(repeat.number)
        return repeat


def _is_newer(record: Record, other: Record) -> bool:
    """Return whether `record` is a later version of the same trial than `other`."""
    rank = _rank_running_version if record.state is other.state is RUNNING else _rank_version
    return rank(record) > rank(other)


def _rank_running_version(record: Record) -> tuple[float, ...]:
    entries = record.codes, record.reports.steps, record.user_attrs, record.constraints
    return record.start_time or 0, sum(map(len, entries))


def _rank_version(record: Record) -> tuple[float, ...]:
    is_finished, has_started = record.state in FINISHED, record.start_time is not None
    return len(record.edits), is_finished and not record.is_abandoned, is_finished, has_started
