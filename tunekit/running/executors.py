"""Running trials on a user-supplied executor, such as a thread pool, process pool or Dask."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from itertools import count

from tunekit.core.directories import get_temporary_root
from tunekit.core.records import Record
from tunekit.running.job import POLL_SECONDS, AttemptReport, Job, Workers
from tunekit.running.remote import PickledJob, TrialTask
from tunekit.running.signals import defer_signals, wait_for_interrupt
from tunekit.trial.outcome import finish_trials_with_timeout


def _count_workers(executor: Executor) -> int:
    """Return the worker count from private attributes, as `Executor` does not expose it."""
    if client := getattr(executor, "_client", None):  # Dask
        return max(1, sum(client.nthreads().values()))
    return getattr(executor, "_max_workers", None) or os.cpu_count() or 1


class ExecutorWorkers(Workers):
    def __init__(self, job: Job, executor: Executor, n_jobs: int | None, is_local: bool) -> None:
        self._handle, self._unsaved_results = job.handle, job.unsaved_results
        self._job = job if is_local else PickledJob(job)
        self._executor = executor
        self._n_jobs = n_jobs
        # Dask creates a new executor for each call, so its client identifies the pool.
        pool_id = id(getattr(executor, "_client", executor))
        self._pool_name = "" if is_local else f"{get_temporary_root().name}/pool-{pool_id:x}"
        self._has_waited = False
        self.size, self._size_check_time = 0, -float("inf")
        self._tasks: dict[Future[AttemptReport], TrialTask] = {}

    def has_capacity(self) -> bool:
        if time.monotonic() - self._size_check_time > 1:  # A cluster can be resized.
            self.size = self._n_jobs or _count_workers(self._executor)
            self._size_check_time = time.monotonic()
        return self.n_running < self.size

    def submit_trial(self, record: Record) -> None:
        used_indexes = {task.worker_index for task in self._tasks.values()}
        index = self._pool_name or next(i for i in count() if i not in used_indexes)
        task = TrialTask(self._job, record.key, record.lease, index)
        with defer_signals():
            self._tasks[self._executor.submit(task)] = task
        self.n_running += 1

    def collect_reports(self) -> Sequence[AttemptReport]:
        if not self._tasks:
            time.sleep(POLL_SECONDS)
        with defer_signals():
            completed, _ = wait(self._tasks, POLL_SECONDS, FIRST_COMPLETED)
        self.n_running -= len(completed)
        return [self._get_report(future, self._tasks.pop(future)) for future in completed]

    def _get_report(self, future: Future[AttemptReport], task: TrialTask) -> AttemptReport:
        try:
            return future.result()
        except Exception as error:
            # Tasks return the objective's errors, so this error comes from the executor.
            is_pool_alive = type(error).__name__ == "KilledWorker"
            if is_pool_alive or isinstance(error, BrokenExecutor):
                # A worker stopped by a signal is not a lost worker, which could fail the trial.
                if interrupt := not self._has_waited and wait_for_interrupt(time.monotonic()):
                    raise interrupt from None
                self._has_waited = not is_pool_alive
                record = self._handle.repository.get_record(task.trial)
                self._handle.recovery.requeue_trials([record._replace(lease=task.lease)], {})
            return AttemptReport(task.trial, None if is_pool_alive else error)

    def close(self) -> None:
        for future in self._tasks:
            future.cancel()
        finish_trials_with_timeout(self._handle.repository, list(self._unsaved_results.values()))
