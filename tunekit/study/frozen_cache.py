"""The frozen trials that `get_trials(deepcopy=False)` shares among its callers."""

from itertools import compress, count
from operator import is_not
from typing import Any

from tunekit.core.presentation import DisplayContext
from tunekit.core.records import Record
from tunekit.history import TrialIndex
from tunekit.trial.frozen import FrozenTrial
from tunekit.trial.handle import StudyHandle


class FrozenTrialCache:
    def __init__(self, handle: StudyHandle) -> None:
        self._handle = handle
        self._records: list[Record] = []
        self._trials: list[FrozenTrial] = []
        self._context = DisplayContext()

    def get_trials(self, index: TrialIndex) -> list[FrozenTrial]:
        records, trials = index.trials, self._trials
        context, self._context = self._context, self._handle.get_display_context()
        if context != self._context:
            self._records = []
        del trials[min(len(records), len(self._records)) :]
        for number in compress(count(), map(is_not, self._records, records, strict=False)):
            trials[number] = self._handle.freeze_record(records[number])
        trials += map(self._handle.freeze_record, records[len(trials) :])
        self._records = records.copy()
        return trials.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenTrialCache, (self._handle,)
