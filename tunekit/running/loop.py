"""The loop of one `optimize` call. It starts trials and holds their lease on every backend."""

import inspect
import math
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from threading import Event, Thread
from typing import Any

from tunekit.core import transitions
from tunekit.core.records import FAIL, FINISHED, RUNNING, Lease, Record, TrialKey
from tunekit.core.transitions import InvalidTransitionError, Outcome
from tunekit.exceptions import SearchExhausted, StorageError, StudyNotFoundError, TunekitError
from tunekit.history import TrialIndex
from tunekit.logging import get_logger
from tunekit.repository import acquire_lease
from tunekit.repository.scheduler import TrialSelector
from tunekit.running.display import ProgressBar, log_trial
from tunekit.running.execution import ExecutionConfig, is_async_objective
from tunekit.running.heartbeat import run_heartbeat
from tunekit.running.job import AttemptReport, Job, Workers
from tunekit.running.limits import Limits
from tunekit.running.retention import remove_surplus_directories
from tunekit.running.retries import RetrySchedule
from tunekit.running.signals import INTERRUPTS, Terminated, get_interrupt_since, handle_signals
from tunekit.trial.frozen import FrozenTrial
from tunekit.trial.outcome import SHUTDOWN_TIMEOUT_SECONDS, TrialResult, finish_trial
from tunekit.utils.labels import escape_controls
from tunekit.utils.validation import require_integer

Callback = Callable[[Any, FrozenTrial], object]

_logger = get_logger(__name__)
_MAX_INITIAL_FAILURES = 20
_REQUEUE_RETRY_SECONDS = 5
_IDLE_LOG_SECONDS = 5
_STORAGE_ERRORS = StorageError, StudyNotFoundError


@dataclass(frozen=True)
class RunOptions:
    """Options of a run, other than its limits and execution backend."""

    callbacks: Iterable[Callback] | None = None
    show_progress_bar: bool = False
    keep_directories: int | None = None
    selector: TrialSelector | None = None
    max_retries: int = 5

    def __post_init__(self) -> None:
        require_integer("keep_directories", self.keep_directories, 0, optional=True)
        require_integer("max_retries", self.max_retries, 0)


def run_trials(job: Job, limits: Limits, execution: ExecutionConfig, options: RunOptions) -> None:
    handle, repository = job.handle, job.handle.repository
    if is_async_objective(job.objective):
        execution = replace(execution, is_async=True)
    with ExitStack() as stack:
        stack.enter_context(handle_signals())
        if execution.uses_processes:
            stack.enter_context(handle.flush().storage.share_with_processes())
        if options.keep_directories is not None:
            handle.directories.require_root()
        handle.recovery.requeue_orphans()
        repository.replica.restore_lost_records()
        lease = stack.enter_context(acquire_lease(repository.storage))
        run = _Run(job, limits, options, lease, is_remote=execution.uses_processes)
        run.remove_surplus_directories()
        if run.is_finished():
            return
        stack.enter_context(handle.register_run(on_stop=run.stop))
        stack.push(lambda _, error, __: run.requeue_unfinished(is_interrupted=error is not None))
        stack.enter_context(run_heartbeat(handle, lease))
        if options.show_progress_bar:
            run.progress_bar = stack.enter_context(closing(ProgressBar(repository, limits)))
        run.run_until_finished(stack.enter_context(closing(execution.start_workers(job))))


class _Run:
    def __init__(
        self, job: Job, limits: Limits, options: RunOptions, lease: Lease, is_remote: bool
    ) -> None:
        self.progress_bar: ProgressBar | None = None
        self._job, self._handle, self._repository = job, job.handle, job.handle.repository
        self._limits, self._options, self._lease = limits, options, lease
        callbacks = options.callbacks
        self._callbacks = [callbacks] if callable(callbacks) else list(callbacks or ())
        if any(map(inspect.iscoroutinefunction, self._callbacks)):
            raise TypeError(f"callbacks must not be async functions; got {callbacks=}.")
        self._is_remote, self._retries = is_remote, RetrySchedule(options.max_retries)
        self._n_remaining = math.inf if limits.n_trials is None else limits.n_trials
        self._deadline = math.inf if limits.timeout is None else time.monotonic() + limits.timeout
        self._is_stopped = self._is_exhausted = False
        self._n_failures = 0
        #: When to log that no trial can start.
        self._idle_log_time = time.monotonic() + _IDLE_LOG_SECONDS
        #: Errors to raise once the running trials have finished.
        self._errors: list[BaseException] = []
        self._storage_errors: list[BaseException] = []

    def run_until_finished(self, workers: Workers) -> None:
        try:
            self._run_trials(workers)
        except BaseException:
            for error in self._errors:  # They may contain unsaved results.
                _logger.critical("%s", error)
            raise
        if self._errors:
            raise self._combine_errors()

    def _combine_errors(self) -> BaseException:
        """Return the first error, or after a storage failure one that lists all unsaved results."""
        errors, storage_errors = self._errors, self._storage_errors
        if len(errors) == 1 or not storage_errors:
            return errors[0]
        combined = type(storage_errors[0])("\n".join(dict.fromkeys(map(str, storage_errors))))
        combined.__context__ = next((e for e in errors if e not in storage_errors), None)
        return combined

    def _run_trials(self, workers: Workers) -> None:
        start = time.monotonic()
        while True:
            # Python discards an exception that a signal raises inside a finalizer.
            if isinstance(interrupt := get_interrupt_since(start), Terminated):
                raise interrupt
            if workers.has_capacity() and (record := self._select_trial(workers)):
                workers.submit_trial(record)
                if workers.has_capacity():
                    continue
            elif not workers.n_running and (self._errors or not self._retries):
                if self.is_finished():
                    return
                self._log_if_idle()
            reports = workers.collect_reports()
            for report in reports:
                if (error := report.fatal_error) is not None and not isinstance(error, INTERRUPTS):
                    self._stop_with_error(error, report.is_objective_error)
            for report in reports:
                self._handle_report(report)

    def _log_if_idle(self) -> None:
        if time.monotonic() > self._idle_log_time:
            self._idle_log_time = math.inf
            running = self._repository.read_cached(lambda index: list(index.running.values()))
            if leases := [record.lease for record in running if record.lease]:
                _logger.info(
                    "No trial can start. Waiting for %d running trial(s), e.g. in pid %d on %s.",
                    *(len(leases), leases[0].pid, leases[0].host),
                )

    def _stop_with_error(self, error: BaseException, is_objective_error: bool = False) -> None:
        self._errors.append(error)
        if isinstance(error, _STORAGE_ERRORS) and not is_objective_error:
            self._storage_errors.append(error)
        self.stop()

    def stop(self) -> None:
        self._is_stopped = True

    def _can_start_trial(self) -> bool:
        return self._n_remaining > 0 and not self._is_stopped and time.monotonic() < self._deadline

    def is_finished(self) -> bool:
        return not self._can_start_trial() or self._repository.read_cached(self._is_study_done)

    def _is_study_done(self, index: TrialIndex) -> bool:
        if self._limits.is_goal_reached(index):
            return True
        # With no trial to start, wait for other workers, to rerun their trials if they die.
        is_exhausted = self._is_exhausted or self._limits.is_budget_spent(index)
        return is_exhausted and not index.n_leased

    def requeue_unfinished(self, is_interrupted: bool) -> None:
        """Requeue the trials under this run's lease, retrying in the background on errors.

        The process may keep running, as in a notebook, and other workers would wait for its trials.
        """
        attempted = Event()

        def requeue_with_retries() -> None:
            with suppress(StudyNotFoundError):
                while True:
                    try:
                        self._repository.requeue_leased(self._lease)
                        break
                    except StorageError:
                        attempted.set()
                        time.sleep(_REQUEUE_RETRY_SECONDS)
            attempted.set()

        # An interrupt may arrive after a trial's start is committed but before it is cached.
        if is_interrupted or self._repository.get_leased(self._lease):
            Thread(target=requeue_with_retries, name="tunekit", daemon=True).start()
            attempted.wait(SHUTDOWN_TIMEOUT_SECONDS)

    def _select_trial(self, workers: Workers) -> Record | None:
        """Return a trial whose retry is due, or else start one."""
        while not self._errors and (key := self._retries.pop_due()):
            record = self._repository.replica.find_record(key)
            if record and record.state is RUNNING and record.lease == self._lease:
                return record
        # A waiting trial occupies its own slot and one more, which reduces the load on a service.
        has_slot = workers.n_running + 2 * len(self._retries) < workers.size
        return self._start_trial() if has_slot else None

    def _schedule_retry(self, key: TrialKey, failure: Outcome) -> bool:
        """Schedule the trial's next attempt. At `max_retries`, store `failure` and return False."""
        if self._is_remote:
            self._repository.replica.synchronize()
        if (delay := self._retries.schedule_retry(self._repository.get_record(key))) is None:
            finish_trial(self._repository, TrialResult(key, failure))
            return False
        retry = partial(transitions.retry_trial, now=time.time(), delay=delay)
        self._repository.update_running([(key, self._lease)], retry)
        cause = failure.error and escape_controls(failure.error.cause)
        _logger.info("Trial %d will be retried in %.1f s. %s", key.number, delay, cause)
        return True

    def _start_trial(self) -> Record | None:
        if not self._can_start_trial():
            return None
        self._is_exhausted, started = False, None
        try:
            self._handle.recovery.requeue_if_due(has_lease=True)
            started = self._handle.scheduler.start_trials(
                1,
                self._lease,
                self._limits.allows_trial,
                is_budgeted=self._limits.total_cost is not None,
                selector=self._options.selector,
                is_remote=self._is_remote,
            )
        except SearchExhausted:
            self._is_exhausted = True
        except (*_STORAGE_ERRORS, InvalidTransitionError) as error:
            self._stop_with_error(error)
        self._n_remaining -= bool(started)
        return started[0] if started else None

    def _get_finished_record(self, report: AttemptReport) -> Record | None:
        """If the attempt left its trial unfinished, requeue it and return None."""
        if self._is_remote:
            self._repository.replica.synchronize()
        record = self._repository.replica.find_record(report.trial)
        if record and record.state in FINISHED:
            return record
        self._repository.update_running(
            [(report.trial, self._lease)], lambda r: transitions.requeue_trial(r, time.time())
        )
        return None

    def _handle_report(self, report: AttemptReport) -> None:
        if isinstance(report.fatal_error, INTERRUPTS):
            raise report.fatal_error
        if report.is_stop_requested:
            self.stop()
        if report.vacated and self._options.selector:
            self._options.selector.exclude_candidate(*report.vacated)
        if self._storage_errors:
            return
        try:
            failure = report.transient_failure
            if failure and self._schedule_retry(report.trial, failure):
                return
            record = self._get_finished_record(report)
        except (*_STORAGE_ERRORS, InvalidTransitionError) as error:
            self._stop_with_error(error)
            return
        if record is None:
            self._n_remaining += 1  # A rerun does not count toward `n_trials`.
            return
        if self.progress_bar:
            self.progress_bar.add_trial(record)
        else:
            log_trial(record, self._repository)
        if report.fatal_error is None:
            for callback in self._callbacks:
                callback(self._job.study, self._handle.freeze_record(record))
        self.remove_surplus_directories()
        if record.state is FAIL:
            self._stop_if_all_trials_failed(record)

    def remove_surplus_directories(self) -> None:
        if (n_kept := self._options.keep_directories) is not None:
            remove_surplus_directories(self._handle, n_kept)

    def _stop_if_all_trials_failed(self, latest: Record) -> None:
        self._n_failures += 1

        def have_all_failed(index: TrialIndex) -> bool:
            is_at_limit = _MAX_INITIAL_FAILURES in (self._n_failures, len(index.finished))
            return is_at_limit and all(record.state is FAIL for record in index.finished)

        if self._repository.read_cached(have_all_failed):
            message = f"The first {_MAX_INITIAL_FAILURES} trials all failed."
            error = TunekitError(f"{message} Last error: {latest.error}")
            if latest.error and latest.error.traceback:
                error.add_note(latest.error.traceback)
            self._stop_with_error(error)
