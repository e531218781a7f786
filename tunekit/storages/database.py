"""Transactions that are retried after lock conflicts, server restarts and disconnects."""

import signal
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from threading import RLock, current_thread, main_thread
from typing import Any

import sqlalchemy as sa

from tunekit.exceptions import StorageError, StudyNotFoundError
from tunekit.storages.dialects import Dialect
from tunekit.storages.watchdog import Wait, Watchdog

_DRIVER_PACKAGES = {
    "psycopg": '"psycopg[binary]"',
    "psycopg2": "psycopg2-binary",
    "pymysql": '"pymysql[rsa]"',
    "MySQLdb": "mysqlclient",
    "mysql": "mysql-connector-python",
}


class Database:
    def __init__(
        self, dialect: Dialect, engine_kwargs: Mapping[str, Any], lock: RLock, stall_seconds: float
    ) -> None:
        self.dialect = dialect
        #: End time of the last transaction that took longer than `stall_seconds`.
        self.last_stall_time = -float("inf")
        self._stall_seconds = stall_seconds
        self._lock = lock
        self._connection: sa.Connection | None = None
        self._has_connected = False
        self._name, self._watchdog = str(dialect), Watchdog()
        # Connections are returned with no open transaction, so a rollback would waste a round trip.
        options = dialect.get_engine_options() | {"pool_reset_on_return": None}
        connect_args = options["connect_args"] | engine_kwargs.get("connect_args", {})
        options |= {**engine_kwargs, "connect_args": connect_args}
        try:
            self._engine = sa.create_engine(dialect.url, **options)
        except ModuleNotFoundError as error:
            package = _DRIVER_PACKAGES.get(str(error.name), error.name)
            raise StorageError(f"{dialect} requires a driver: pip install {package}") from None
        except sa.exc.ArgumentError as error:
            raise StorageError(f"Cannot open {dialect}: {error}") from None
        sa.event.listen(self._engine, "connect", lambda raw, _: dialect.configure_connection(raw))
        weakref.finalize(self, self._engine.dispose)

    def run_read[T](self, operation: Callable[[sa.Connection], T]) -> T:
        return self._run_with_retries(operation, is_write=False)

    def run_write[T](self, operation: Callable[[sa.Connection], T]) -> T:
        """Run `operation` in a transaction. It must be idempotent: a commit reply can be lost."""
        return self._run_with_retries(operation, is_write=True)

    def close(self) -> None:
        with self._lock:
            if self.dialect.is_shared:
                self._engine.dispose()

    def pause_for_computation(self) -> AbstractContextManager[None]:
        """Return a context for a slow part of an operation that does not use the connection."""
        connection, wait = self._connection, self._watchdog.wait
        assert connection and wait
        return wait.pause_for_computation(lambda: self.dialect.keep_alive(connection))

    def create_error(self, message: str) -> StorageError:
        error = StorageError(message)
        error.storage_name = self._name
        return error

    def create_deleted_error(self) -> StudyNotFoundError:
        return StudyNotFoundError(f"The study was deleted from {self}, or replaced.")

    def _run_with_retries[T](self, operation: Callable[[sa.Connection], T], is_write: bool) -> T:
        with self._lock:
            if self._connection is not None:
                return operation(self._connection)
            wait = Wait(self._name, lambda: self.dialect.list_lock_holders(self._engine))
            backoff = 0.02
            try:
                self._watchdog.monitor_wait(wait)
                while True:
                    try:
                        return self._run_transaction(operation, is_write)
                    except sa.exc.DBAPIError as error:
                        waited = time.monotonic() - wait.start_time
                        wait.cause = self._describe_transient_error(error, waited, is_write)
                    time.sleep(backoff)
                    backoff = min(2 * backoff, 1)
            finally:
                self._watchdog.wait = None
                if time.monotonic() - wait.start_time > self._stall_seconds:
                    self.last_stall_time = time.monotonic()

    def _run_transaction[T](self, operation: Callable[[sa.Connection], T], is_write: bool) -> T:
        try:
            if self.dialect.is_replaced():
                self._engine.dispose()
        except FileNotFoundError:  # Connecting would create an empty file.
            if self._has_connected:
                raise self.create_deleted_error() from None
        with (
            _defer_ctrl_z(),
            self.dialect.acquire_queue_lock(is_write),
            self._engine.connect() as connection,
        ):
            self._has_connected = True
            try:
                self._connection = connection
                if is_write:
                    self.dialect.begin_write(connection)
                result = operation(connection)
                connection.commit()
                return result
            except sa.exc.DBAPIError:
                # The transaction may still be open, or the server may have been demoted.
                connection.invalidate()
                raise
            except KeyboardInterrupt, SystemExit:
                if self.dialect.is_shared:  # Within a commit, SQLAlchemy would skip the rollback.
                    connection.invalidate()
                raise
            finally:
                self._connection = None

    def _describe_transient_error(
        self, error: sa.exc.DBAPIError, waited: float, is_write: bool
    ) -> str:
        # SQLAlchemy's own message would quote the statement, with the user's data in it.
        driver_error, oversize = error.orig or error, self.dialect.describe_oversize(error.params)
        cause = oversize or " ".join(str(driver_error).split())
        is_transient = error.connection_invalidated or self.dialect.is_transient(driver_error)
        if oversize or not is_transient:
            verb = "write to" if is_write else "read" if self._has_connected else "open"
            raise self.create_error(f"Cannot {verb} {self}: {cause}.") from None
        if waited > self.dialect.retry_timeouts[self._has_connected]:
            raise self.create_error(f"Cannot reach {self} after {waited:.0f} s: {cause}") from None
        return cause

    def __str__(self) -> str:
        return self._name


@contextmanager
def _defer_ctrl_z() -> Iterator[None]:
    """Defer SIGTSTP, as a suspended transaction keeps its lock. A second signal is not deferred."""
    sigtstp = getattr(signal, "SIGTSTP", None)
    is_main = current_thread() is main_thread()
    if not (sigtstp and is_main and signal.getsignal(sigtstp) == signal.SIG_DFL):
        yield
        return
    signals_received: list[int] = []

    def record_signal(number: int, _: object) -> None:
        signals_received.append(number)
        if len(signals_received) > 1:
            signals_received.clear()
            signal.raise_signal(signal.SIGSTOP)

    signal.signal(sigtstp, record_signal)
    try:
        yield
    finally:
        signal.signal(sigtstp, signal.SIG_DFL)
        if signals_received:
            signal.raise_signal(sigtstp)
