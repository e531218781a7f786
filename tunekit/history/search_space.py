"""The encoded search space of a study, and the set of points already tried."""

from bisect import bisect_left, insort
from collections import Counter

import numpy as np

from tunekit.core.records import FAIL, RUNNING, Record
from tunekit.distributions import CategoricalDistribution, ChoiceDistribution
from tunekit.history.branches import Branches
from tunekit.history.history import History
from tunekit.history.results import Results
from tunekit.history.scale import Array, Scale

#: The maximum number of pending points passed to models, which bounds the cost of a large batch.
_MAX_PENDING = 64
_MAX_NEW_CHOICES = 20


class EncodedSpace:
    def __init__(self, history: History) -> None:
        self.params = list(history.params)
        distributions = [param.distribution for param in self.params]
        self.scale = Scale(distributions)
        #: The number of values in each column; infinite if it is continuous.
        self.sizes = np.array([d.size for d in distributions], dtype=float)
        #: Whether each column is categorical.
        self.is_choice = np.array([isinstance(d, CategoricalDistribution) for d in distributions])
        self.is_ordered = ~self.is_choice
        self.branches = Branches(self.is_choice, self.sizes, [p.name for p in self.params])
        #: The rows of the points that failed on their only evaluation, by point hash.
        self.failed_once: dict[int, int] = {}
        #: (column, unit coordinate) of each choice that an edit added and that has no result yet.
        self.new_choices = _list_added_choices(history)
        self._finished: set[int] = set()
        self._started = Counter[int]()
        #: The points of low-fidelity trials, which a full run may still repeat.
        self._low_fidelity: set[int] = set()
        self._multipliers = np.random.default_rng(0).integers(2**63, size=len(self.params)) | 1
        #: The point and the hash of each pending trial, and their sorted numbers.
        self._pending: dict[int, tuple[Array, int]] = {}
        self._pending_numbers: list[int] = []
        self._n_changes_read: int | None = None
        self._own_number = -1
        self._n_read = 0

    @staticmethod
    def from_history(history: History) -> EncodedSpace:
        space, results = history.cached(EncodedSpace, EncodedSpace), history.results
        if space._n_read < len(results):
            space.branches.add_results(results)
            space._add_finished(results)
        return space

    def _add_finished(self, results: Results) -> None:
        for row, key in enumerate(self._hash_points(results.points[self._n_read :]), self._n_read):
            if results.records[row].fidelity < 1:
                self._low_fidelity.add(key)
                continue
            self.failed_once.pop(key, None)
            if results.records[row].state is FAIL and key not in self._finished:
                self.failed_once[key] = row
            self._finished.add(key)
        latest = results.points[self._n_read :]
        self.new_choices = [
            (column, unit)
            for column, unit in self.new_choices
            if not np.isclose(latest[:, column], unit).any()
        ]
        self._n_read = len(results)

    def is_tried(self, points: Array) -> list[bool]:
        """Return whether each of `points` belongs to a finished or running trial."""
        return [key in self._finished or key in self._started for key in self._hash_points(points)]

    def is_tried_at_low_fidelity(self, points: Array) -> list[bool]:
        return [key in self._low_fidelity for key in self._hash_points(points)]

    @property
    def n_tried(self) -> int:
        """A lower bound on the number of distinct points tried."""
        return max(len(self._finished), len(self._started))

    def _hash_points(self, points: Array) -> list[int]:
        """Return a hash of each point, quantised so that rounding errors are ignored."""
        quantized = np.rint(np.fmax(points, -1) * 2**36).astype(np.int64)
        keys: list[int] = (quantized @ self._multipliers).tolist()
        return keys

    def get_pending_points(self, history: History, own_number: int) -> Array:
        """Return the known coordinates of the running trials other than `own_number`."""
        log, records = history.change_log, history.records
        if self._n_changes_read is None:
            changed = {record.number for record in history.under_way}
        else:
            changed = {*log[self._n_changes_read :], self._own_number}
        self._n_changes_read, self._own_number = len(log), own_number
        for number in self._pending.keys() & {*changed, own_number}:
            key = self._pending.pop(number)[1]
            del self._pending_numbers[bisect_left(self._pending_numbers, number)]
            if count := self._started.pop(key) - 1:
                self._started[key] = count
        others = [records[n] for n in changed if n != own_number and 0 <= n < len(records)]
        if others := list(filter(_is_pending, others)):
            points = history.columns.encode_planned_points(others).clip(0, 1)
            self.scale.snap_points(points)
            for record, point, key in zip(others, points, self._hash_points(points), strict=True):
                self._pending[record.number] = point, key
                self._started[key] += 1
                insort(self._pending_numbers, record.number)
        latest = [self._pending[number][0] for number in self._pending_numbers[-_MAX_PENDING:]]
        return np.array(latest).reshape(len(latest), len(self.params))


def _is_pending(record: Record) -> bool:
    # A point whose retries all failed has no result, but must not be proposed again and again.
    is_open = record.state is RUNNING or (record.state is FAIL and record.has_exhausted_retries)
    return is_open and bool(record.plan or record.space or record.presets)


def _list_added_choices(history: History) -> list[tuple[int, float]]:
    added = []
    for column, param in enumerate(history.params):
        current, previous = param.distribution, history.columns.get_range_before_edit(param.name)
        if previous and isinstance(current, ChoiceDistribution):
            values = [v for v in current.choices if not previous.contains(v)]
            added += [(column, current.to_unit(value)) for value in values[:_MAX_NEW_CHOICES]]
    return added
