"""The per-process state of an open study."""

import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from tunekit.core.directories import Directories
from tunekit.core.presentation import DisplayContext
from tunekit.core.records import Record
from tunekit.core.table import ColumnKey, KeyOrder, build_columns
from tunekit.history import History
from tunekit.repository import Scheduler, StudyRepository
from tunekit.repository.recovery import OrphanRecovery
from tunekit.trial.frozen import FrozenTrial, freeze_record
from tunekit.trial.journal import inspect_files
from tunekit.trial.save_policy import PendingSaves


class StudyHandle:
    """A study's components, with this process's unsaved trials and active `optimize` calls."""

    def __init__(
        self, repository: StudyRepository, scheduler: Scheduler, directories: Directories
    ) -> None:
        self.repository, self.scheduler, self.directories = repository, scheduler, directories
        self.recovery = OrphanRecovery(repository, partial(inspect_files, directories))
        self.pending_saves = PendingSaves(repository)
        self._stop_callbacks: list[Callable[[], None]] = []
        self._warned_topics: set[str] = set()

    def flush(self) -> StudyRepository:
        """Save all unsaved trial progress, and return the repository for subsequent reads."""
        if self.pending_saves.policies:
            self.pending_saves.flush()
        return self.repository

    @contextmanager
    def register_run(self, on_stop: Callable[[], None]) -> Iterator[None]:
        """Make `stop_runs` call `on_stop` for the duration of the context."""
        self._stop_callbacks.append(on_stop)
        try:
            yield
        finally:
            self._stop_callbacks.remove(on_stop)

    def stop_runs(self) -> None:
        if not self._stop_callbacks:
            raise RuntimeError("stop() can only be called while optimize() is running.")
        for on_stop in self._stop_callbacks.copy():
            on_stop()

    def read_history(self) -> History:
        self.flush()
        return self.scheduler.read_history()

    def get_display_context(self) -> DisplayContext:
        """Return the display context as of the last read or write."""
        return DisplayContext(self.directories, self.repository.replica.has_declared_costs)

    def find_orphaned_trials(self, history: History) -> Collection[int]:
        """Return the numbers of the running trials whose workers have died."""
        return self.recovery.find_orphans(history.running).keys()

    def build_table(
        self, records: Sequence[Record], attrs: Iterable[str], order: KeyOrder = list
    ) -> dict[ColumnKey, list[Any]]:
        n_objectives = len(self.repository.signs)
        names = self.repository.read_settings()["metric_names"]
        return build_columns(records, attrs, n_objectives, names, self.get_display_context(), order)

    def freeze_record(self, record: Record) -> FrozenTrial:
        return freeze_record(record, self.get_display_context())

    def warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned_topics:
            self._warned_topics.add(topic)
            warnings.warn(message, stacklevel=4)

    def __reduce__(self) -> tuple[Any, ...]:
        return StudyHandle, (self.flush(), self.scheduler, self.directories)
