"""The retention policy of `keep_directories`."""

import heapq

from tunekit.core.directories import Directories
from tunekit.core.records import Record
from tunekit.history import TrialIndex
from tunekit.trial.handle import StudyHandle


def remove_surplus_directories(handle: StudyHandle, n_kept: int) -> None:
    def get_retention(index: TrialIndex) -> _Retention:
        # An edit clears the cache, so the next call restarts from the first trial.
        entries = handle.repository.replica.cache.get_entries(None)
        retention: _Retention = entries.setdefault((_Retention, n_kept), _Retention(n_kept))
        retention.add_finished(index, handle.directories)
        return retention

    if handle.repository.read_cached(get_retention).surplus:
        # Read again, as a discard or a correction may have changed which trials are the best.
        surplus = handle.repository.read(get_retention).surplus
        while surplus:
            handle.directories.remove_directory(surplus.pop().directory)


class _Retention:
    """Keeps the best non-repeat trials or the Pareto front, and each candidate's best repeat."""

    def __init__(self, n_kept: int) -> None:
        self.surplus: list[Record] = []
        self._n_kept, self._n_read = n_kept, 0
        #: Max-heaps of kept trials by rank. Key: the candidate's uid for repeats, otherwise 0.
        self._heaps: dict[int, list[tuple[bool, float, int, Record]]] = {}
        self._front_rows: set[int] = set()

    def add_finished(self, index: TrialIndex, directories: Directories) -> None:
        front = set(index.front) if len(index.signs) > 1 else set()
        self.surplus += [index.finished[row] for row in self._front_rows - front]
        self._front_rows &= front
        for row, record in enumerate(index.finished[self._n_read :], self._n_read):
            if not record.directory or not (path := directories.find_directory(record.directory)):
                continue
            if row in front:
                self._front_rows.add(row)
            elif not record.values or front or not path.exists():
                self.surplus.append(record)
            else:
                heap = self._heaps.setdefault(record.repeat_of.uid if record.repeat_of else 0, [])
                loss = index.signs[0] * record.value
                heapq.heappush_max(heap, (not record.is_feasible, loss, row, record))
                if len(heap) > (1 if record.repeat_of else self._n_kept):
                    self.surplus.append(heapq.heappop_max(heap)[-1])
        if front:  # Drop the infeasible trials that were kept while the front was empty.
            self.surplus += [entry[-1] for entry in self._heaps.pop(0, ())]
        self._n_read = len(index.finished)
