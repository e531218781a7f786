"""Runs the objective in one rank, and ends it when it has ended in another."""

import builtins
import math
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Lock, Thread, main_thread
from typing import TYPE_CHECKING, Any

from tunekit.exceptions import DrawRejected, TrialPruned
from tunekit.integration.distributed.errors import wrap_error
from tunekit.integration.distributed.messages import (
    AttemptCancelled,
    AttemptMessages,
    Failure,
    RankStatus,
)
from tunekit.integration.distributed.trial import DistributedTrial, RemoteStudy
from tunekit.logging import get_logger
from tunekit.running.signals import INTERRUPTS, find_causing_interrupt
from tunekit.trial.attempt import Attempt

if TYPE_CHECKING:
    from tunekit.integration.distributed.process_group import ProcessGroups

_logger = get_logger(__name__)
#: After a failure, a rank has this long to end by itself before its operations are aborted.
GRACE_SECONDS = 2.0
#: If the abort does not end the objective within this time either, the process exits.
EXIT_TIMEOUT_SECONDS = 60.0
_WATCHDOG_INTERVAL_SECONDS = 0.2


class TimeoutError(builtins.TimeoutError):
    """`trial_timeout` has expired. The stored error type is the same as under `optimize`."""


class RankRunner:
    def __init__(
        self, groups: ProcessGroups, objective: Callable[[Any], Any], trial_timeout: float | None
    ) -> None:
        self._groups, self._channel, self._objective = groups, groups.channel, objective
        self._trial_timeout = trial_timeout or math.inf
        self.attempt_count = 0
        #: The messages of the current attempt, until it has ended in all ranks.
        self.messages: AttemptMessages | None = None
        self._is_in_objective = False
        self._abort_time = math.inf
        #: Keeps the watchdog from acting on an attempt while it ends.
        self._lock = Lock()

    def run_attempt(self, study: Any, attempt: Attempt) -> tuple[Any, BaseException | None]:
        """Return this rank's result and the trial's error, once all ranks have ended."""
        messages = self.messages = AttemptMessages(self._channel, self.attempt_count)
        self.attempt_count += 1
        result, error = self._call_objective(DistributedTrial(study, attempt, messages))
        rank, failure = self._channel.rank, None
        if error is not None:
            error = find_causing_interrupt(error, messages.start_time, None) or error
            messages.send_failure(failure := Failure(rank, wrap_error(error, rank)))
        is_stopped = isinstance(study, RemoteStudy) and study.is_stop_requested
        with self._lock:
            counts = self._groups.count_operations()
            messages.send_status(RankStatus(failure, messages.is_aborted, counts, is_stopped))
        if isinstance(error, INTERRUPTS):
            raise error
        self._channel.wait_until(messages.have_all_ended)
        with self._lock:
            self.messages, self._abort_time = None, math.inf
        statuses = messages.read_statuses()
        self._channel.delete_old_messages()
        if any(status.is_stop_requested for status in statuses):
            study.stop()
        if (first := messages.find_failure()) is None:
            return result, None
        cause = _select_cause(first, statuses)
        if isinstance(cause.error, INTERRUPTS):
            raise cause.error
        if any(s.is_aborted or s.operation_counts != counts for s in statuses):
            self._groups.reset_default_group()
        is_own = cause.rank == rank and type(cause.error) is not TimeoutError
        return None, error if is_own else cause.error

    def _call_objective(self, trial: DistributedTrial) -> tuple[Any, BaseException | None]:
        try:
            try:
                self._is_in_objective = True
                return self._objective(trial), None
            finally:
                self._is_in_objective = False
        except AttemptCancelled:
            return None, None
        except BaseException as error:
            return None, error

    @contextmanager
    def run_watchdog(self) -> Iterator[None]:
        def cancel_objective(*_: object) -> None:
            if self._is_in_objective:
                self._channel.require_all_ranks()
                raise AttemptCancelled

        def check_periodically() -> None:
            while not stopped.wait(_WATCHDOG_INTERVAL_SECONDS):
                try:
                    self._channel.exchange_heartbeats()
                    with self._lock:
                        self._check_attempt()
                except RuntimeError:  # The store is unreachable, and rank 0's machine hosts it.
                    self._channel.lost_rank = 0
                    self._abort_objective()
                    return

        stopped, thread = Event(), Thread(target=check_periodically, name="tunekit", daemon=True)
        # SIGURG is ignored by default, and training frameworks do not use it.
        previous_handler = signal.signal(signal.SIGURG, cancel_objective)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join(GRACE_SECONDS)
            signal.signal(signal.SIGURG, previous_handler)

    def _check_attempt(self) -> None:
        if (messages := self.messages) is None or not self._is_in_objective:
            return
        now = time.monotonic()
        if messages.is_aborted:
            if now > self._abort_time + EXIT_TIMEOUT_SECONDS:
                message = "The objective in rank %d did not end %g s after it was aborted. Exiting."
                _logger.critical(message, self._channel.rank, EXIT_TIMEOUT_SECONDS)
                os._exit(1)
            return
        if now - messages.start_time > self._trial_timeout:
            error = TimeoutError(
                f"the trial exceeded trial_timeout={self._trial_timeout:g} seconds"
            )
            messages.send_failure(Failure(self._channel.rank, error))
        if messages.is_cancelled() or self._channel.lost_rank is not None:
            self._abort_time = min(self._abort_time, now + GRACE_SECONDS)
        if now >= self._abort_time:
            messages.is_aborted = True
            self._abort_objective()

    def _abort_objective(self) -> None:
        """End the objective, whether it is running Python code or waiting for another rank."""
        signal.pthread_kill(main_thread().ident or 0, signal.SIGURG)
        self._groups.abort_operations()


def _select_cause(first: Failure, statuses: list[RankStatus]) -> Failure:
    """Return an interrupt, else the first error, else the pruning or rejection."""
    failures = [first, *(status.failure for status in statuses if status.failure)]
    causes = [failure for failure in failures if isinstance(failure.error, INTERRUPTS)]
    if not any(status.is_aborted for status in statuses):  # An abort causes further errors.
        causes += [f for f in failures if not isinstance(f.error, TrialPruned | DrawRejected)]
    return causes[0] if causes else first
