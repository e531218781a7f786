"""Background execution of slow work, so that it does not block HTTP requests."""

import time
from collections.abc import Callable
from threading import Lock, Thread


class BackgroundJob[T]:
    """Runs `job` on demand in a background thread and caches its latest result.

    After each run it waits up to `max_sleep` seconds, to limit its CPU use to `cpu_fraction` of a
    core and leave the rest to the workers.
    """

    def __init__(self, job: Callable[[], T], cpu_fraction: float, max_sleep: float) -> None:
        self.value: T | None = None
        self._job, self._cpu_fraction, self._max_sleep = job, cpu_fraction, max_sleep
        self._error = ""
        self._lock, self._thread = Lock(), Thread()
        self._start_time = self._next_run_time = self._last_duration = 0.0

    def refresh_value(self, timeout: float, is_urgent: bool = False) -> T | None:
        """Start the job if due or `is_urgent`, wait up to `timeout` s, and return its result."""
        with self._lock:
            is_due = is_urgent or time.monotonic() >= self._next_run_time
            if is_due and not self._thread.is_alive():
                self._start_time = time.monotonic()
                self._thread = Thread(target=self._run_job, name="tunekit", daemon=True)
                self._thread.start()
        if self._thread.is_alive():
            self._thread.join(timeout)
        return self.value

    def _run_job(self) -> None:
        cpu_start = time.thread_time()
        try:
            self.value, self._error = self._job(), ""
        except Exception as error:
            self._error = str(error) or repr(error)
        # Use the shorter of the last two runs: the first includes imports and a full study read.
        previous, self._last_duration = self._last_duration, time.thread_time() - cpu_start
        delay = min(previous, self._last_duration) / self._cpu_fraction
        self._next_run_time = time.monotonic() + min(delay, self._max_sleep)

    def get_error(self, timeout: float) -> str:
        """Return the last error, a message if the current run exceeds `timeout` seconds, or ""."""
        elapsed = time.monotonic() - self._start_time if self._thread.is_alive() else 0
        return self._error or (f"No response for {elapsed:.0f} s." if elapsed > timeout else "")
