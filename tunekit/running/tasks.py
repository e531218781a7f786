"""Running async objectives as tasks on an event loop.

Each attempt has a thread, which runs it like any other and makes all its blocking calls. Only the
objective's own code runs on the event loop. It runs in a greenlet, so that a synchronous method
such as `suggest_float` can suspend the task while that thread calls the sampler.
"""

import asyncio
import contextvars
import inspect
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import count
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from greenlet import getcurrent

from tunekit.core.records import Record
from tunekit.running.heartbeat import join_heartbeat
from tunekit.running.job import POLL_SECONDS, AttemptReport, Job, Workers, create_timeout_failure
from tunekit.running.signals import defer_signals, get_interrupt_since, handle_signals
from tunekit.trial import Trial
from tunekit.trial.handle import StudyHandle
from tunekit.trial.outcome import SHUTDOWN_TIMEOUT_SECONDS, finish_trials_with_timeout
from tunekit.trial.trial import get_attempt
from tunekit.utils.event_loops import await_in_greenlet, call_in_greenlet, run_event_loop


class Cancelled(KeyboardInterrupt):
    """The interrupt for a cancelled `optimize_async` call or trial task."""


class TaskObjective:
    """A synchronous objective that runs `func` as a task on `loop`, and waits for it."""

    #: Marks this class for `is_async_objective`.
    is_async = True

    def __init__(self, func: Callable[[Trial], Any], loop: asyncio.AbstractEventLoop) -> None:
        self._func, self._loop, self._context = func, loop, contextvars.copy_context()
        self._tasks: set[asyncio.Task[Any]] = set()
        self.is_cancelled = False
        self.trial_timeout: float | None = None

    def __call__(self, trial: Trial) -> Any:
        calls: SimpleQueue[Callable[[], None] | asyncio.Task[Any]] = SimpleQueue()

        def start_task() -> None:
            coroutine = self._evaluate_trial(trial, calls.put)
            self._tasks.add(task := self._loop.create_task(coroutine, context=self._context.copy()))
            task.add_done_callback(self._tasks.discard)
            task.add_done_callback(calls.put)

        self._loop.call_soon_threadsafe(start_task)
        while not isinstance(item := calls.get(), asyncio.Task):
            item()
        result, error = (None, Cancelled()) if item.cancelled() else item.result()
        if error is not None:
            # An error that is raised while the task is being cancelled does not fail the trial.
            raise Cancelled if item.cancelling() else error
        return result

    async def _evaluate_trial(
        self, trial: Trial, submit_call: Callable[[Callable[[], None]], None]
    ) -> tuple[Any, BaseException | None]:
        """Return the result or the error, as a `SystemExit` in a task would stop the loop."""
        timeout, own_greenlet = asyncio.timeout(self.trial_timeout), None

        def call_blocking[T](func: Callable[..., T], /, *args: Any) -> T:
            if getcurrent() is not own_greenlet:  # Another thread or task has the trial.
                return func(*args)
            future: Future[T] = Future()
            submit_call(partial(_resolve_future, future, func, *args))
            deadline, start = None if timeout.expired() else timeout.when(), self._loop.time()
            if deadline is not None:
                timeout.reschedule(None)
            try:
                return await_in_greenlet(asyncio.wrap_future(future))
            finally:
                if deadline is not None:
                    timeout.reschedule(deadline + self._loop.time() - start)

        def call_objective() -> Any:
            nonlocal own_greenlet
            own_greenlet, get_attempt(trial).call_blocking = getcurrent(), call_blocking
            result = self._func(trial)
            return await_in_greenlet(result) if inspect.isawaitable(result) else result

        orphans: list[asyncio.Future[Any]] = []
        try:
            if self.is_cancelled:
                raise Cancelled
            async with timeout:
                return await call_in_greenlet(call_objective, orphans), None
        except BaseException as error:
            if isinstance(error, TimeoutError) and timeout.expired():
                return create_timeout_failure(self.trial_timeout or 0), None
            return None, error
        finally:  # They would spend money that the trial can no longer record.
            if cancelled := [task for task in orphans if task.cancel()]:
                await asyncio.wait(cancelled)

    def cancel_tasks(self) -> None:
        """Cancel the running tasks, and start no more. Any thread may call this."""
        if not self.is_cancelled:
            self.is_cancelled = True
            with suppress(RuntimeError):  # The loop is closed.
                self._loop.call_soon_threadsafe(lambda: [task.cancel() for task in self._tasks])


def _resolve_future[T](future: Future[T], func: Callable[..., T], *args: Any) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(func(*args))
        except BaseException as error:
            future.set_exception(error)


class TaskWorkers(Workers):
    def __init__(self, job: Job, n_jobs: int, trial_timeout: float | None) -> None:
        self._stack, objective = ExitStack(), job.objective
        if not isinstance(objective, TaskObjective):
            objective = TaskObjective(objective, self._stack.enter_context(run_event_loop()))
        objective.trial_timeout = trial_timeout
        self._objective, self._job = objective, replace(job, objective=objective)
        self.size, self._start_time = n_jobs, time.monotonic()
        self._threads: dict[int, Thread] = {}
        self._reports: SimpleQueue[tuple[int, AttemptReport]] = SimpleQueue()

    def has_capacity(self) -> bool:
        if self._objective.is_cancelled:
            raise Cancelled
        if interrupt := get_interrupt_since(self._start_time):
            raise interrupt
        # Reports come first, so that a long run of starts delays no callback, retry or stop.
        return self.n_running < self.size and self._reports.empty()

    def submit_trial(self, record: Record) -> None:
        def run_attempt() -> None:
            try:
                report = self._job.run_attempt(record, index)
            except BaseException as error:
                report = AttemptReport(record.key, error)
            self._reports.put((index, report))

        index = next(i for i in count() if i not in self._threads)
        with defer_signals():  # An interrupt within `start` would corrupt the thread's lock.
            (thread := Thread(target=run_attempt, name="tunekit", daemon=True)).start()
            self._threads[index] = thread
            self.n_running += 1

    def collect_reports(self) -> Sequence[AttemptReport]:
        ended: dict[int, AttemptReport] = {}
        with suppress(Empty):
            while True:
                ended.update([self._reports.get(block=not ended, timeout=POLL_SECONDS)])
        for index in ended:
            self._threads.pop(index).join()
        self.n_running -= len(ended)
        return list(ended.values())

    def close(self) -> None:
        with self._stack:
            self._objective.cancel_tasks()
            with suppress(Empty):  # Wait for as long as attempts keep ending.
                while self._threads:
                    index, _ = self._reports.get(timeout=2 * SHUTDOWN_TIMEOUT_SECONDS)
                    if thread := self._threads.pop(index, None):
                        thread.join()
            unsaved = list(self._job.unsaved_results.values())
            finish_trials_with_timeout(self._job.handle.repository, unsaved)


async def run_on_current_loop(
    func: Callable[[Trial], Any], optimize: Callable[[TaskObjective], None], handle: StudyHandle
) -> None:
    """Call `optimize` in a thread, with an objective that runs `func` on the current loop."""
    objective, finished = TaskObjective(func, asyncio.get_running_loop()), Future[None]()

    def run_trials() -> None:
        try:
            optimize(objective)
        finally:
            join_heartbeat(handle)

    thread = Thread(
        target=_resolve_future, args=(finished, run_trials), name="tunekit", daemon=True
    )
    with handle_signals():
        thread.start()
        waiter = asyncio.wrap_future(finished)
        try:
            while not waiter.done():  # Jupyter handles an interrupt only when its loop next wakes.
                await asyncio.wait([waiter], timeout=POLL_SECONDS)
        except asyncio.CancelledError:
            objective.cancel_tasks()
            await asyncio.wait([waiter])  # The trials are requeued, unless it is cancelled again.
            waiter.exception()
            raise
        finally:
            if finished.done():
                thread.join()
    if isinstance(waiter.exception(), Cancelled):
        raise asyncio.CancelledError
    waiter.result()
