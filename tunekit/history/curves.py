"""Learning curves of finished trials, indexed by step."""

from array import array
from bisect import insort
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from math import isnan

from tunekit.core.records import PRUNED, Record
from tunekit.history.report_direction import infer_report_sign

#: Selects the trials to compare with. It must be hashable, as equal cohorts share an index.
Cohort = Callable[[Record], bool]


@dataclass(slots=True)
class _StepIndex:
    losses: array[float]
    n_read: int = 0


class Curves:
    def __init__(self, sign: float) -> None:
        #: The maximum step count of any completed trial.
        self.longest = 0
        #: Whether completed trials have run different numbers of steps, as with early stopping.
        self.has_unequal_lengths = False
        #: The feasible completed trials with at least one non-NaN report.
        self.completed: list[Record] = []
        self.n_ending_in_nan = 0
        self._sign = sign
        #: The cached `inferred_sign`, and the length of `completed` when it was computed.
        self._inferred = sign, 0
        #: The uids of the trials pruned while the report direction was opposite to the objective's.
        self._reversed_uids: set[int] = set()
        self._finished: list[Record] = []
        self._indexes: dict[tuple[int, Cohort], _StepIndex] = {}
        self._has_constraints = False
        self._size = 0
        self._max_size = 1_000_000

    def add_record(self, record: Record) -> None:
        """Add a finished trial that has valid reports."""
        if record.state is PRUNED and (record.report_sign or self.inferred_sign) == -self._sign:
            self._reversed_uids.add(record.uid)
        self._finished.append(record)
        self.n_ending_in_nan += isnan(record.reports.values[-1])
        self._max_size += 4 * len(record.reports.steps)
        if record.values:
            self.has_unequal_lengths |= self.longest not in (0, record.reports.n_steps_run)
            self.longest = max(self.longest, record.reports.n_steps_run)
        if record.values and record.is_feasible and not all(map(isnan, record.reports.values)):
            self.completed.append(record)
        if record.constraints and not self._has_constraints:
            self._has_constraints, self._indexes, self._size = True, {}, 0

    @property
    def inferred_sign(self) -> float:
        """1 if lower reports are better, -1 if higher, 0 if unclear, from the completed trials."""
        if self._inferred[1] < len(self.completed):
            self._inferred = infer_report_sign(self.completed, self._sign), len(self.completed)
        return self._inferred[0]

    def get_sign_when_pruned(self, record: Record) -> float:
        """Return the report sign when `record` was pruned. Later trials do not change it."""
        return -self._sign if record.uid in self._reversed_uids else self._sign

    def copy(self) -> Curves:
        duplicate = copy(self)
        duplicate._finished, duplicate._indexes, duplicate._size = self._finished.copy(), {}, 0
        duplicate.completed = self.completed.copy()
        duplicate._reversed_uids = self._reversed_uids.copy()
        return duplicate

    def finished_at(self, step: int, cohort: Cohort) -> Sequence[float]:
        """Return the sorted losses at `step` of the finished, comparable trials in `cohort`."""
        index = self._indexes.get((step, cohort))
        if index is None:
            # Bound memory use, which would grow if every trial reported at different steps.
            if self._size > self._max_size:
                self._indexes, self._size = {}, 0
            self._size += 32
            index = self._indexes[step, cohort] = _StepIndex(array("d"))
        if index.n_read < len(self._finished):
            new = list(self.iterate_losses(step, cohort, self._finished[index.n_read :]))
            index.n_read = len(self._finished)
            self._size += len(new)
            if len(new) > 64:
                index.losses = array("d", sorted([*index.losses, *new]))
            else:
                for loss in new:
                    insort(index.losses, loss)
        return index.losses

    def iterate_losses(
        self, step: int, cohort: Cohort, records: Iterable[Record]
    ) -> Iterator[float]:
        for record in records:
            value = record.reports.interpolate_value(step)
            if value is None or isnan(value):  # NaN cannot be ranked.
                continue
            if cohort(record) and self._is_comparable(record):
                yield (record.report_sign or self._sign) * value

    def _is_comparable(self, record: Record) -> bool:
        """Return False for restarted steps, or if the trial is or may be infeasible.

        A trial that stopped before it set the study's constraints may violate them.
        """
        if record.has_restarted_steps:
            return False
        if record.constraints:
            return record.is_feasible
        return record.values is not None or not self._has_constraints
