"""A single attempt of the objective, and the interface between the loop and its workers."""

import gc
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import CoroutineType
from typing import Any, NamedTuple

from tunekit.core import transitions
from tunekit.core.records import FAIL, PRUNED, Record, TrialKey
from tunekit.core.transitions import Outcome
from tunekit.exceptions import RuleNotMet, StorageError, TrialPruned
from tunekit.logging import get_logger
from tunekit.running.signals import Terminated, find_causing_interrupt, get_interrupt_since
from tunekit.trial import Trial
from tunekit.trial.attempt import Attempt, AttemptStatus
from tunekit.trial.handle import StudyHandle
from tunekit.trial.journal import AttemptObserver, synchronize_directory
from tunekit.trial.outcome import (
    SHUTDOWN_TIMEOUT_SECONDS,
    TrialResult,
    convert_exception,
    convert_result,
    create_failure,
    finish_trial,
)
from tunekit.trial.trial import adjust_outcome
from tunekit.utils.threads import call_with_timeout

_logger = get_logger(__name__)
POLL_SECONDS = 0.1
ErrorTypes = tuple[type[BaseException], ...]


class AttemptReport(NamedTuple):
    """The result of one attempt, as reported to the loop."""

    trial: TrialKey
    #: An exception that ends the run.
    fatal_error: BaseException | None = None
    #: Whether `fatal_error` came from the objective rather than from this study's storage.
    is_objective_error: bool = False
    is_stop_requested: bool = False
    #: The record and the reason, if the trial's number was vacated.
    vacated: tuple[Record, str] | None = None
    #: The failure to store if the trial is not retried, after an error in `retry`.
    transient_failure: Outcome | None = None


@dataclass(frozen=True)
class Job:
    objective: Callable[[Trial], Any]
    study: Any
    handle: StudyHandle
    catch: ErrorTypes
    gc_after_trial: bool
    retry: ErrorTypes = ()
    #: The results that this process's threads are waiting to store.
    unsaved_results: dict[TrialKey, TrialResult] = field(default_factory=dict)

    def run_attempt(
        self, record: Record, worker_index: int, observers: Sequence[AttemptObserver] = ()
    ) -> AttemptReport:
        start = time.monotonic()
        if record.interruptions or record.queued is not None:
            record = synchronize_directory(self.handle.directories, record)
        attempt = Attempt(self.handle, record, observers)
        trial = Trial(self.study, attempt, worker_index)
        try:
            # Check the status, because the objective may have caught the exception.
            outcome, fatal_error = self._call_objective(trial, record, start)
            while attempt.status is AttemptStatus.RESTARTING:
                attempt.status = AttemptStatus.RUNNING
                outcome, fatal_error = self._call_objective(trial, record, start)
        except BaseException:
            # Save the trial so that its rerun uses the same parameters.
            call_with_timeout(SHUTDOWN_TIMEOUT_SECONDS, self.handle.flush)
            attempt.saves.mark_saved()
            raise
        if outcome.is_transient and attempt.status is not AttemptStatus.VACATED:
            attempt.saves.flush()
            return AttemptReport(record.key, transient_failure=outcome)
        record = attempt.close()
        if attempt.status is AttemptStatus.VACATED:
            keys = [(record.key, record.lease)]
            self.handle.repository.update_running(keys, transitions.vacate_trial)
            return AttemptReport(record.key, vacated=(record, attempt.vacate_reason))
        result = TrialResult(record.key, outcome, record)
        for observer in observers:
            observer.on_result(result)
        self._store_result(result)
        if isinstance(interrupt := get_interrupt_since(start), Terminated):
            raise interrupt  # The objective caught it.
        if self.gc_after_trial:
            gc.collect()
        return AttemptReport(record.key, fatal_error, is_objective_error=True)

    def _store_result(self, result: TrialResult) -> None:
        self.unsaved_results[result.key] = result
        try:
            stored = finish_trial(self.handle.repository, result)
        finally:
            self.unsaved_results.pop(result.key, None)
        if stored is None:
            message = "Trial %d was finished by another worker, so this result is dropped: %s"
            _logger.warning(message, result.key.number, result.outcome)

    def _call_objective(
        self, trial: Trial, record: Record, start: float
    ) -> tuple[Outcome, BaseException | None]:
        """Return the outcome and any uncaught exception of the objective.

        Interrupts and errors of this study's storage propagate, so that the trial is rerun.
        """
        outer_error, repository = sys.exception(), self.handle.repository
        try:
            if type(result := self.objective(trial)) is CoroutineType:
                result = _run_coroutine(result)
        except BaseException as error:
            if isinstance(error, StorageError) and error.storage_name == str(repository.storage):
                raise
            if _is_pruning(error):
                return Outcome(PRUNED), None
            if interrupt := find_causing_interrupt(error, start, outer_error):
                raise interrupt from None
            if _matches_error(error, self.retry, (TrialPruned,)):
                return convert_exception(error)._replace(is_transient=True), None
            is_preset = bool(record.queued) or record.is_requeued
            is_caught = is_preset and isinstance(error, RuleNotMet)
            is_caught |= _matches_error(error, self.catch, (TrialPruned, *self.retry))
            return convert_exception(error), None if is_caught else error
        if type(result) is Outcome:  # A task exceeded `trial_timeout`.
            return result, None
        try:
            outcome = convert_result(result, len(repository.signs))
        except ValueError as error:
            outcome = create_failure("InvalidResult", str(error))
        if outcome.state is FAIL and (interrupt := get_interrupt_since(start)):
            raise interrupt  # The objective caught it and returned no result.
        return adjust_outcome(trial, outcome), None


def _run_coroutine(coroutine: CoroutineType[Any, Any, Any]) -> Any:
    import asyncio

    from tunekit.utils.event_loops import run_event_loop

    with run_event_loop() as loop:
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()


def create_timeout_failure(trial_timeout: float) -> Outcome:
    return create_failure("TimeoutError", f"the trial exceeded {trial_timeout=:g} seconds")


def _matches_error(error: BaseException, types: ErrorTypes, others: ErrorTypes = ()) -> bool:
    """Return whether `error` is one of `types`, or a group of those and `others`."""
    if isinstance(error, types) or not isinstance(error, BaseExceptionGroup):
        return isinstance(error, types)
    return error.subgroup(types) is not None and error.split((*types, *others))[1] is None


def _is_pruning(error: BaseException) -> bool:
    """Return whether `error` is `TrialPruned`, or Optuna's class of that name from a callback."""
    classes = {(cls.__module__.partition(".")[0], cls.__name__) for cls in type(error).__mro__}
    return _matches_error(error, (TrialPruned,)) or ("optuna", "TrialPruned") in classes


class Workers(ABC):
    #: How many trials have been submitted and not yet collected.
    n_running = 0
    #: How many trials can run at once.
    size = 1

    @abstractmethod
    def has_capacity(self) -> bool: ...

    @abstractmethod
    def submit_trial(self, record: Record) -> None: ...

    @abstractmethod
    def collect_reports(self) -> Sequence[AttemptReport]:
        """Return the attempts that have ended. If there are none, wait up to `POLL_SECONDS`."""

    def close(self) -> None:
        """Stop the running attempts, and store or log any results that they produced."""
        return


class InlineWorker(Workers):
    """Runs the objective in the loop's own thread."""

    _record: Record

    def __init__(self, job: Job) -> None:
        self._job = job

    def has_capacity(self) -> bool:
        return not self.n_running

    def submit_trial(self, record: Record) -> None:
        self._record, self.n_running = record, 1

    def collect_reports(self) -> Sequence[AttemptReport]:
        if not self.n_running:
            time.sleep(POLL_SECONDS)
            return ()
        self.n_running = 0
        return (self._job.run_attempt(self._record, 0),)
