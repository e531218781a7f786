"""A background thread that logs what a slow transaction is waiting for."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Lock, Thread

from tunekit.logging import get_logger
from tunekit.utils.threads import call_with_timeout

_logger = get_logger(__name__)
_POLL_SECONDS = 0.25
_FIRST_WARNING_SECONDS, _WARNING_INTERVAL_SECONDS = 2.0, 30.0
_KEEP_ALIVE_INTERVAL_SECONDS = 10.0


class Wait:
    """One database operation, including its retries."""

    def __init__(self, database: str, list_holders: Callable[[], list[str]]) -> None:
        self.start_time = time.monotonic()
        #: The message of the latest error, if any.
        self.cause = ""
        self._database, self._list_holders = database, list_holders
        self._next_warning_time = self.start_time + _FIRST_WARNING_SECONDS
        self._keep_alive: Callable[[], None] | None = None
        self._next_keep_alive = 0.0
        self._connection_lock = Lock()

    @contextmanager
    def pause_for_computation(self, keep_alive: Callable[[], None]) -> Iterator[None]:
        """Suspend wait warnings, and call `keep_alive` periodically on the idle connection."""
        start = time.monotonic()
        self._next_keep_alive, self._keep_alive = start + _KEEP_ALIVE_INTERVAL_SECONDS, keep_alive
        try:
            yield
        finally:
            with self._connection_lock:
                self._next_warning_time += time.monotonic() - start
                self._keep_alive = None

    def check_timers(self) -> None:
        now = time.monotonic()
        with self._connection_lock:
            if self._keep_alive is not None:
                if now > self._next_keep_alive:
                    self._next_keep_alive = now + _KEEP_ALIVE_INTERVAL_SECONDS
                    with suppress(Exception):  # The caller's next statement raises it.
                        self._keep_alive()
                return
        if now > self._next_warning_time:
            self._next_warning_time = now + _WARNING_INTERVAL_SECONDS
            holders = call_with_timeout(1.5, self._list_holders)
            lock_note = f" Its lock is held by {', '.join(holders)}." if holders else ""
            cause = self.cause.rstrip(".") or "no response yet"
            _logger.warning("Waiting for %s: %s.%s", self._database, cause, lock_note)


class Watchdog:
    """Polls the current `Wait` in a thread, which exits after an idle poll interval."""

    def __init__(self) -> None:
        self.wait: Wait | None = None
        self._thread: Thread | None = None
        self._has_been_used = False

    def monitor_wait(self, wait: Wait) -> None:
        self.wait, self._has_been_used = wait, True
        if self._thread is None or not self._thread.is_alive():  # Threads do not survive a fork.
            self._thread = Thread(target=self._poll_waits, name="tunekit", daemon=True)
            self._thread.start()

    def _poll_waits(self) -> None:
        while self.wait or self._has_been_used:
            self._has_been_used = False
            time.sleep(_POLL_SECONDS)
            if wait := self.wait:
                wait.check_timers()
        self._thread = None
        if wait := self.wait:  # It started just now and saw this thread still running.
            self.monitor_wait(wait)
