"""An attempt: one execution of the objective for a trial."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from tunekit.core.directories import rename_stale_directory
from tunekit.core.params import Param
from tunekit.core.records import Record
from tunekit.trial.attempt_state import AttemptState, Event, EventType
from tunekit.trial.handle import StudyHandle
from tunekit.trial.journal import AttemptObserver, Journal
from tunekit.trial.save_policy import BufferedSaves, ImmediateSaves
from tunekit.utils.threads import create_fork_safe_lock


class AttemptStatus(Enum):
    RUNNING = auto()
    #: The values were replaced, and the objective must restart.
    RESTARTING = auto()
    #: A callback stopped the training, so the objective's return value is not a result.
    PRUNED = auto()
    #: There are no valid values to run, so the trial's number is released.
    VACATED = auto()


class BlockingCaller(Protocol):
    def __call__[T](self, func: Callable[..., T], /, *args: Any) -> T: ...


class Attempt:
    """Thread-safe. Locks are acquired in this order: storage, replica, attempt."""

    def __init__(
        self, handle: StudyHandle, record: Record, observers: Sequence[AttemptObserver] = ()
    ) -> None:
        self.handle, self.key, self.lease = handle, record.key, record.lease
        self.lock = create_fork_safe_lock()
        self.status = AttemptStatus.RUNNING
        #: The reason for the `VACATED` status.
        self.vacate_reason = ""
        self.state = AttemptState(record, handle.scheduler.sampler.fixed)
        policy = BufferedSaves if record.lease else ImmediateSaves
        self.saves = policy(handle.pending_saves, self)
        #: Makes a call that may wait for the sampler or the storage. An async run replaces it.
        self.call_blocking: BlockingCaller = operator.call
        #: This attempt's events while `state` includes data from earlier attempts, otherwise None.
        self.own_events: list[Event] | None = [] if record.interruptions else None
        self.has_used_directory = False
        self._directory: Path | None = None
        self._last_saved, self._observers = record, list(observers)
        for observer in observers:
            observer.on_reset(record)
        if record.directory and record.lease and handle.directories.study_directories:
            self._open_directory()  # The journal must not fall behind the database.

    def record_event(self, event: Event) -> bool:
        """Apply and save `event`. Return False if it is a duplicate report of a step."""
        with self.lock:
            if not self.apply_event(event):
                return False
            entry_count = self.state.count_entries(event[0])
        self.saves.mark_changed(entry_count)
        return True

    def apply_event(self, event: Event) -> bool:
        """Apply `event` without saving it. The caller must hold `lock`."""
        if not self.state.apply_event(event):
            return False
        for observer in self._observers:
            observer.on_event(event)
        if self.own_events is not None and event[0] is not EventType.PLAN:
            self.own_events.append(event)
        return True

    def assign_code(self, param: Param) -> float | None:
        """Assign and return the inherited, preset or planned code, if any, without saving it."""
        with self.lock:
            suggestions = self.state.suggestions
            if param.name in suggestions.suggested:  # Another thread suggested it.
                return suggestions.get_code(param)
            if (code := suggestions.find_code(param)) is not None:
                suggestions.set_code(param, code)
                for observer in self._observers:
                    observer.on_event((EventType.VALUE, param, code))
            return code

    def add_cost(self, amount: float) -> None:
        with self.lock:
            self._apply_cost(amount)
        self.saves.mark_changed()

    def _apply_cost(self, amount: float) -> None:
        # Events hold totals, so that replaying one twice is harmless.
        added, declared = map(self.state.get_field, ("added_cost", "declared_cost"))
        self.apply_event((EventType.ADDED_COST, added + amount))
        self.apply_event((EventType.COST, (declared or 0.0) + amount))

    def replace_state(self, record: Record) -> None:
        """Replace the state with `record`, renaming the directory written for the old values."""
        with self.lock:
            if record.directory and self.handle.directories.study_directories:
                rename_stale_directory(path := self._open_directory())
                path.mkdir(exist_ok=True)
            state = AttemptState(record, self.handle.scheduler.sampler.fixed)
            self.state, self.own_events, self.status = state, None, AttemptStatus.RESTARTING
            self.saves.defer_save()
            for observer in self._observers:
                observer.on_reset(record)

    def should_prune(self) -> bool:
        with self.handle.repository.replica.lock, self.lock:
            should_stop, cleared_step = self.state.should_prune(self.handle.scheduler.should_prune)
            if cleared_step is not None:  # Saved with the next change.
                self.apply_event((EventType.CLEARED_STEP, cleared_step))
        return should_stop

    def get_directory(self) -> Path:
        with self.lock:
            is_new, path = not self.state.get_field("directory"), self._open_directory()
            self.has_used_directory = True
        path.mkdir(parents=True, exist_ok=True)  # The objective may have removed it.
        if is_new:
            self.saves.mark_changed()
        return path

    def _open_directory(self) -> Path:
        if self._directory is None:
            directories = self.handle.directories
            path = directories.find_writable_directory(self.state.base.directory_name)
            directories.create_directory(path)
            self.state.changes["directory"] = path.name
            if self.lease:
                self._observers.append(Journal(directories, path))
            for observer in self._observers:
                observer.on_reset(self.state.to_record())
            self._directory = path
        return self._directory

    @contextmanager
    def pause_timeout(self) -> Iterator[None]:
        """Exclude the time spent waiting for the sampler or the storage from `trial_timeout`."""
        try:
            for observer in self._observers:
                observer.on_wait(True)
            yield
        finally:
            for observer in self._observers:
                observer.on_wait(False)

    def save_record(self, change_state: Callable[[], None] | None = None) -> None:
        """Store the trial. `change_state` runs first, while the study is locked."""
        build_record = partial(self.build_record, change_state=change_state)
        self.handle.repository.save_progress([(self.key, build_record)])

    def build_record(
        self, stored: Record, change_state: Callable[[], None] | None = None
    ) -> Record:
        with self.lock:
            if not self.lease and stored != self._last_saved:
                if (added_elsewhere := stored.added_cost - self._last_saved.added_cost) > 0:
                    self._apply_cost(added_elsewhere)
                self.state.merge_stored(stored)
            if change_state:
                change_state()
            return self.take_snapshot()

    def take_snapshot(self) -> Record:
        """Return the record that the caller is about to store."""
        with self.lock:
            self.saves.mark_saved()
            self._last_saved = self.state.to_record()
            return self._last_saved

    def to_record(self) -> Record:
        with self.lock:
            return self.state.to_record()

    def close(self) -> Record:
        """Return the final record.

        Values from earlier attempts that this attempt did not suggest are kept only if it resumed
        their work. Otherwise the objective no longer has those parameters.
        """
        with self.lock:
            if inherited := self.state.suggestions.inherited:
                is_continued = self.has_used_directory or self.state.reports.is_continued
                if self.own_events is None or not is_continued:
                    for name in list(inherited):
                        self.state.suggestions.remove_value(name)
            return self.take_snapshot()

    def __reduce__(self) -> tuple[Any, ...]:
        return Attempt, (self.handle, self.to_record())
