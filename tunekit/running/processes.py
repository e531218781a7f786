"""Worker processes that are managed by `optimize`."""

import math
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

from tunekit.core.records import Record
from tunekit.exceptions import TunekitError
from tunekit.running.job import POLL_SECONDS, AttemptReport, Job, Workers, create_timeout_failure
from tunekit.running.remote import PickledJob
from tunekit.running.signals import create_interrupt, defer_signals
from tunekit.running.worker_main import BOOTSTRAP, ParentState, kill_process_group
from tunekit.trial.attempt_state import AttemptState, Event
from tunekit.trial.outcome import (
    TrialResult,
    create_failure,
    finish_trial,
    finish_trials_with_timeout,
)

_THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("BLIS_NUM_THREADS", "NUMBA_NUM_THREADS", "NUMEXPR_NUM_THREADS"),
    "LOKY_MAX_CPU_COUNT",  # LightGBM and joblib read their core count from this.
)
_EXIT_TIMEOUT_SECONDS = 3


class WorkerExited(Exception):
    """The process died, or was killed after `trial_timeout`."""


class _WorkerProcess:
    """Its blocking methods run in a thread, so timeouts fire while the loop waits for a lock."""

    def __init__(self, environment: dict[str, str]) -> None:
        self._connection, child_end = Pipe()
        with child_end:
            handle = child_end.fileno()
            options: dict[str, Any] = {"stdin": subprocess.DEVNULL, "env": environment}
            if sys.platform == "win32":
                os.set_handle_inheritable(handle, True)
                options |= {"close_fds": False}
            else:  # With its own process group, one signal kills the worker and its descendants.
                options |= {"pass_fds": [handle], "process_group": 0}
            command = [sys.executable, "-c", BOOTSTRAP, str(handle), *map(str, sys.path)]
            self._process = subprocess.Popen(command, **options)
        self.has_timed_out = False
        #: The running trial as of its last reset, and the events since.
        self.record: Record | None = None
        self._events: list[Event] = []
        #: Set once the objective has ended.
        self.result: TrialResult | None = None

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def load_job(self, job: PickledJob) -> None:
        self._send_request((ParentState.from_current_process(), job), math.inf)

    def run_trial(self, record: Record, worker_index: int, timeout: float) -> AttemptReport:
        self.record, self._events, self.result = record, [], None
        reply = self._send_request((record.key, record.lease, worker_index), timeout)
        report: AttemptReport = pickle.loads(reply)
        self.record = self.result = None
        return report

    def _send_request(self, request: object, timeout: float) -> bytes:
        """Send `request` and return the reply. Only objective time counts toward `timeout`."""
        is_timed, has_started, last_time = False, False, time.monotonic()
        with suppress(EOFError, OSError):
            self._connection.send(request)
            # A child of the worker may keep the connection open after the worker has died.
            while (has_message := self._connection.poll(POLL_SECONDS)) or self.exit_code is None:
                timeout -= is_timed * (time.monotonic() - last_time)
                last_time = time.monotonic()
                if timeout <= 0 and is_timed and not self.has_timed_out:
                    self.has_timed_out = True
                    kill_process_group(self._process.pid)
                match self._connection.recv() if has_message else None:
                    case "done", bytes() | None as reply if not self.has_timed_out:
                        return reply or b""
                    case "reset", Record() as record:
                        is_timed |= not has_started
                        has_started = True
                        self.record, self._events = record, []
                    case "event", event:
                        self._events.append(event)
                    case "wait", is_waiting:
                        is_timed = not is_waiting
                    case "result", TrialResult() as result:
                        self.result, is_timed = result, False
        raise WorkerExited

    def rebuild_record(self) -> Record:
        """Return the running trial's record, rebuilt from the worker's events."""
        assert self.record
        state = AttemptState(self.record, {})
        for event in self._events:
            state.apply_event(event)
        return state.to_record()

    def stop(self, is_idle: bool) -> int:
        """Stop the process and return its exit code. If `is_idle`, let it flush files and exit."""
        with suppress(OSError, subprocess.TimeoutExpired):
            if is_idle:
                self._connection.send(None)
                self._process.wait(_EXIT_TIMEOUT_SECONDS)  # Leftover threads may block the exit.
        kill_process_group(self._process.pid)
        return self._process.wait()

    def close(self) -> None:
        self._connection.close()


class ProcessWorkers(Workers):
    def __init__(self, job: Job, n_jobs: int, core_count: int, trial_timeout: float | None) -> None:
        self._repository, self._job = job.handle.repository, PickledJob(job)
        self._trial_timeout = trial_timeout or math.inf
        n_threads = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
        n_threads = n_threads or str(max(1, core_count // n_jobs))
        self._environment = dict.fromkeys(_THREAD_VARIABLES * (n_jobs > 1), n_threads) | os.environ
        self.size, self._threads = n_jobs, ThreadPoolExecutor(n_jobs, "tunekit")
        self._workers: dict[int, _WorkerProcess] = {}
        #: The futures of the workers that are starting or running a trial, by worker index.
        self._futures: dict[int, Future[AttemptReport | None]] = {}
        for index in range(n_jobs):
            self._start_worker(index)

    def _start_worker(self, index: int) -> None:
        with defer_signals():
            worker = self._workers[index] = _WorkerProcess(self._environment)
            self._futures[index] = self._threads.submit(worker.load_job, self._job)

    def has_capacity(self) -> bool:
        for index in self._workers.keys() - self._futures.keys():
            if self._workers[index].exit_code is not None:
                self._replace_worker(index)
        return len(self._futures) < len(self._workers)

    def submit_trial(self, record: Record) -> None:
        index = min(self._workers.keys() - self._futures.keys())
        run_trial, timeout = self._workers[index].run_trial, self._trial_timeout
        with defer_signals():
            self._futures[index] = self._threads.submit(run_trial, record, index, timeout)
        self.n_running += 1

    def collect_reports(self) -> Sequence[AttemptReport]:
        if not self._futures:
            time.sleep(POLL_SECONDS)
        with defer_signals():
            wait(self._futures.values(), POLL_SECONDS, FIRST_COMPLETED)
        completed = [index for index, future in self._futures.items() if future.done()]
        reports = list(filter(None, map(self._get_report, completed)))
        self.n_running -= len(reports)
        return reports

    def _get_report(self, index: int) -> AttemptReport | None:
        worker = self._workers[index]
        with suppress(WorkerExited):
            return self._futures.pop(index).result()
        exit_code = worker.stop(is_idle=True)
        for number in (signal.SIGINT, signal.SIGTERM):
            if exit_code in (-number, 128 + number):
                raise create_interrupt(number)
        cause = _describe_exit(exit_code)
        if worker.record is None:
            raise TunekitError(f"A worker process failed to start, with {cause}.")
        failure = create_failure("WorkerCrashed", f"the worker process died with {cause}")
        if worker.has_timed_out:
            failure = create_timeout_failure(self._trial_timeout)
        result = worker.result or TrialResult(worker.record.key, failure, worker.rebuild_record())
        self._replace_worker(index)
        try:
            finish_trial(self._repository, result)
        except TunekitError as error:
            return AttemptReport(result.key, error)
        return AttemptReport(result.key)

    def _replace_worker(self, index: int) -> None:
        self._workers[index].stop(is_idle=False)
        self._workers[index].close()
        self._start_worker(index)

    def close(self) -> None:
        for index in self._futures:
            self._workers[index].stop(is_idle=False)
        for index in self._workers.keys() - self._futures.keys():
            self._threads.submit(self._workers[index].stop, is_idle=True)
        self._threads.shutdown()
        for worker in self._workers.values():
            worker.close()
        results = [worker.result for worker in self._workers.values() if worker.result]
        finish_trials_with_timeout(self._repository, results)


def _describe_exit(exit_code: int) -> str:
    if -exit_code not in signal.Signals:
        return f"exit code {exit_code}"
    name = signal.Signals(-exit_code).name
    return name + " (possibly out of memory)" * (name == "SIGKILL")
