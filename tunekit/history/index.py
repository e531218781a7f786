"""A study's records, indexed by state."""

import time
from bisect import bisect_left, insort
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from heapq import heappop, heappush
from itertools import chain, islice
from typing import Any

import numpy as np

from tunekit.core.params import Space
from tunekit.core.records import (
    COMPLETE,
    DISCARDED,
    FAIL,
    RUNNING,
    WAITING,
    Record,
    Rejection,
    TrialKey,
)
from tunekit.history.budget import CostTracker
from tunekit.history.columns import Columns, ColumnTracker
from tunekit.history.curves import Curves
from tunekit.utils.values import get_identity_key


class TrialIndex:
    """An in-memory index of a study's records. Only the repository updates it.

    Its state is determined by the latest version of each record and by the finish order.
    """

    def __init__(self, signs: Sequence[float], records: Iterable[Record] = ()) -> None:
        #: For each objective, 1 if it is minimised and -1 if it is maximised.
        self.signs = signs
        #: All trials, ordered by number.
        self.records: list[Record] = []
        self.waiting: dict[int, Record] = {}
        self.running: dict[int, Record] = {}
        #: The sorted numbers of the running trials, grouped by the parameters suggested so far.
        self._numbers_by_space: dict[Space, list[int]] = {}
        self._running_defaults: dict[int, Mapping[str, Any]] = {}
        #: The number of each record that was indexed, so that a cache can follow the changes.
        self.change_log: list[int] = []
        #: The number of running trials that a worker owns.
        self.n_leased = 0
        self.vacant: dict[int, Record] = {}
        #: The numbers of the waiting trials that have run before.
        self._interrupted: set[int] = set()
        #: Trials that failed from worker deaths or retries. A late result can replace the failure.
        self.abandoned: dict[int, Record] = {}
        #: In finish order, excluding `abandoned`.
        self.finished: list[Record] = []
        #: The numbers of `finished`, including the trials that were later discarded or requeued.
        self.finish_order: list[int] = []
        #: The draws that the finished trials rejected.
        self.rejections: list[Rejection] = []
        self.n_complete = 0
        #: Whether any trial without enqueued values has started.
        self.has_sampled = False
        self.costs = CostTracker()
        self._defaults: dict[str, Any] = {}
        #: The study's copy of each built-in prior, from the first trial that used it.
        self.priors: dict[str, Any] = {}
        self._prior_numbers: dict[str, int] = {}
        self.curves = Curves(signs[0])
        self._columns = ColumnTracker()
        self._queue: list[int] = []
        self._front: list[int] = []
        self._n_ranked = 0
        self._index_records(_sort_by_finish_order(records), is_initial=True)

    def apply_records(self, records: Sequence[Record]) -> bool:
        """Apply `records`. Return False if an edit requires the index to be rebuilt."""
        for record in records:
            if record.edits and self._is_newly_edited(record):
                return False
        return self._index_records(records)

    def _is_newly_edited(self, record: Record) -> bool:
        is_known = record.number < len(self.records)
        if record.finish_position is not None and record.has_finish_position:
            return True  # A requeued trial finishes at its earlier position.
        return not is_known or len(self.records[record.number].edits) != len(record.edits)

    def _index_records(self, records: Iterable[Record], is_initial: bool = False) -> bool:
        for record in records:
            number, state = record.number, record.state
            self.change_log.append(number)
            if number == len(self.records):
                self.records.append(record)
            else:
                # Fill gaps with vacant records. A new trial reuses one if its record was lost.
                while len(self.records) <= number:
                    self._index_records([Record(len(self.records), WAITING)])
                if number in self.running:
                    self._remove_running(number)
                elif not any(
                    g.pop(number, None) for g in (self.waiting, self.vacant, self.abandoned)
                ):
                    return False
                self.records[number] = record
                self._interrupted.discard(number)
            for key, prior in record.priors.items():
                if number <= self._prior_numbers.get(key, number):
                    self.priors[key], self._prior_numbers[key] = prior, number
            if is_initial and record.finish_position is not None and not record.has_finish_position:
                self.finish_order.append(number)
            if state is RUNNING:
                self.running[number] = record
                self.n_leased += record.lease is not None
                insort(self._numbers_by_space.setdefault(record.space, []), number)
                if record.defaults:
                    self._running_defaults[number] = record.defaults
            elif state is WAITING and record.is_vacant:
                self.vacant[number] = record
            elif state is WAITING:
                self.waiting[number] = record
                heappush(self._queue, number)
                if record.start_time is not None:
                    self._interrupted.add(number)
            elif state is DISCARDED:
                continue
            elif state is FAIL and record.is_abandoned:
                self.abandoned[number] = record
            else:
                self._add_finished(record)
            self.has_sampled |= bool(record.start_time and not record.queued)
        return True

    def _remove_running(self, number: int) -> None:
        record = self.running.pop(number)
        self.n_leased -= record.lease is not None
        self._running_defaults.pop(number, None)
        numbers = self._numbers_by_space[record.space]
        del numbers[bisect_left(numbers, number)]
        if not numbers:
            del self._numbers_by_space[record.space]

    def _add_finished(self, record: Record) -> None:
        self.finished.append(record)
        self.finish_order.append(record.number)
        self.rejections += record.rejections
        self.n_complete += record.state is COMPLETE
        self.costs.add_finished(record)
        self._defaults.update(record.defaults)
        if record.has_valid_reports:
            self.curves.add_record(record)

    @property
    def trials(self) -> list[Record]:
        """`records` without trailing vacant numbers."""
        count = len(self.records)
        while count - 1 in self.vacant:
            count -= 1
        return self.records if count == len(self.records) else self.records[:count]

    @property
    def unfinished(self) -> Iterable[Record]:
        """The started trials that can still get a result."""
        waiting = (self.waiting[number] for number in self._interrupted)
        return chain(self.running.values(), waiting, self.abandoned.values())

    @property
    def has_interrupted(self) -> bool:
        return bool(self._interrupted)

    @property
    def n_budgeted(self) -> int:
        """The number of trials that count toward `total_trials`."""
        return len(self.finished) + len(self.abandoned) + len(self.running)

    def compute_spent(self) -> float:
        return self.costs.compute_spent([*self.unfinished], time.time())

    def find_record(self, key: TrialKey) -> Record | None:
        if 0 <= key.number < len(self.records) and key.matches_record(self.records[key.number]):
            return self.records[key.number]
        return next(filter(key.matches_record, reversed(self.records)), None)

    @property
    def defaults(self) -> dict[str, Any]:
        """The latest default of each parameter that has one."""
        defaults = self._defaults.copy()
        for number in sorted(self._running_defaults):
            defaults.update(self._running_defaults[number])
        return defaults

    def is_default_new(self, name: str, value: Any) -> bool:
        known = self._defaults
        return name not in known or get_identity_key(known[name]) != get_identity_key(value)

    def get_unused_record(self) -> Record:
        return self.vacant[min(self.vacant)] if self.vacant else Record(len(self.records), WAITING)

    def get_next_record(self) -> Record:
        """Return the next record to start: interrupted first, then enqueued, then unused."""
        if self._interrupted:
            return self.waiting[min(self._interrupted)]
        if not self.waiting:
            return self.get_unused_record()
        while self._queue[0] not in self.waiting:
            heappop(self._queue)
        return self.waiting[self._queue[0]]

    def has_finished_with(self, name: str) -> bool:
        """Return whether any finished trial has the parameter `name`."""
        return bool(self._columns.get_columns(self.finished, ()).get_indexes(name))

    def get_columns(self, asking: tuple[int, Space] | None = None) -> Columns:
        """Return the columns of the finished and running trials, and of the `asking` trial."""
        columns = self._columns.get_columns(self.finished, ())
        own_number = asking[0] if asking else -1
        pending = [
            (numbers[-2 if numbers[-1] == own_number else -1], space)
            for space, numbers in self._numbers_by_space.items()
            if space and numbers != [own_number] and not columns.covers_space(space)
        ]
        pending += [asking] if asking else []
        return self._columns.get_columns(self.finished, sorted(pending)) if pending else columns

    @property
    def front(self) -> Sequence[int]:
        """The sorted indexes in `finished` of the feasible, non-dominated results."""
        new = range(self._n_ranked, len(self.finished))
        rows = [row for row in new if self.finished[row].values and self.finished[row].is_feasible]
        if rows:
            rows = self._front + rows
            losses = np.array([self.finished[row].values for row in rows]) * self.signs
            if len(self.signs) == 1:
                self._front = [rows[losses.argmin()]]
            else:
                self._front = [rows[i] for i in np.flatnonzero(_is_nondominated(losses))]
        self._n_ranked = len(self.finished)
        return self._front

    def copy(self) -> TrialIndex:
        """Return a snapshot that later updates of this index do not affect."""
        len(self.front)  # Update the front first, or every copy would recompute it from scratch.
        duplicate = copy(self)
        duplicate.change_log = []  # A snapshot has its own cache.
        for name, value in vars(duplicate).items():
            if hasattr(value, "copy"):
                setattr(duplicate, name, value.copy())
        duplicate._numbers_by_space = {k: v.copy() for k, v in self._numbers_by_space.items()}
        return duplicate


def _sort_by_finish_order(records: Iterable[Record]) -> list[Record]:
    """Convert write order to finish order, moving each edited trial to its `finish_position`."""
    records = list(records)
    if not (edited := [r for r in records if r.finish_position is not None]):
        return records
    others = [record for record in records if record.finish_position is None]
    ordered = [record for record in others if record.has_finish_position]
    merged: list[Record] = []
    unedited = iter(ordered)
    for record in sorted(edited, key=lambda record: record.finish_position or 0):
        merged += islice(unedited, max(0, (record.finish_position or 0) - len(merged)))
        merged.append(record)
    return [*merged, *unedited, *(record for record in others if not record.has_finish_position)]


def _is_nondominated(losses: Any) -> Any:
    import moocore

    largest = np.finfo(float).max
    return moocore.is_nondominated(losses.clip(-largest, largest), keep_weakly=True)
