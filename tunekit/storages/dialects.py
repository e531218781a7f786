"""Database-specific behaviour of SQLite, PostgreSQL and MariaDB or MySQL."""

import os
import platform
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from tunekit.core.directories import DatabaseIdentity
from tunekit.storages import lock_holders
from tunekit.storages.file_lock import acquire_file_lock
from tunekit.utils.values import measure_escaped_size

#: Limits how long a worker that hangs or disconnects during a write holds its study's lock.
IDLE_TRANSACTION_SECONDS = 60


class Dialect(ABC):
    #: SQL expression for the current Unix time in seconds.
    now: str
    #: Seconds to retry transient errors, before and after the first successful connection.
    retry_timeouts: tuple[float, float] = (15, 600)
    is_shared = True

    def __init__(self, url: sa.URL) -> None:
        self.url = url
        self._database_name = url.database or ""

    @abstractmethod
    def get_engine_options(self) -> dict[str, Any]: ...

    @abstractmethod
    def is_transient(self, error: BaseException) -> bool:
        """Return whether a retry may resolve the driver's `error`."""

    @abstractmethod
    def acquire_migration_lock(self, connection: sa.Connection) -> AbstractContextManager[None]: ...

    @abstractmethod
    def list_lock_holders(self, engine: sa.Engine) -> list[str]:
        """Return a description of each process or session that is known to block others."""

    def configure_connection(self, driver_connection: Any) -> None:
        return

    def acquire_queue_lock(self, is_write: bool) -> AbstractContextManager[None]:
        return nullcontext()

    def begin_write(self, connection: sa.Connection) -> None:
        return

    def begin_snapshot(self, connection: sa.Connection) -> None:
        """Make all statements of this transaction read the same snapshot."""
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")

    def get_identity(self) -> DatabaseIdentity:
        """Return the database's identity. It omits the host, which a failover or proxy changes."""
        return DatabaseIdentity(self._database_name)

    def keep_alive(self, connection: sa.Connection) -> None:
        """Prevent the server from timing out a transaction that waits for a slow sampler."""
        connection.execute(sa.select(1))

    def describe_oversize(self, parameters: Any) -> str:
        """Return an error message if `parameters` exceed the server's size limit, or else ""."""
        return ""

    def exists(self) -> bool:
        return True

    def create_file(self) -> None:
        return

    def is_replaced(self) -> bool:
        """Return whether the database at the URL has been replaced since the last call."""
        return False

    def __str__(self) -> str:
        # Omit the query, which may also contain a password.
        return self.url.set(query={}).render_as_string(hide_password=True)


class SQLite(Dialect):
    now = "(julianday('now') - 2440587.5) * 86400.0"
    retry_timeouts = (float("inf"), float("inf"))  # Only lock conflicts are transient.

    def __init__(self, url: sa.URL) -> None:
        self.is_shared = url.database not in (None, "", ":memory:")
        self.path: Path | None = None
        if self.is_shared and "uri" not in url.query:
            # Made absolute now, as an objective may change the working directory.
            self.path = Path(str(url.database)).expanduser().resolve()
            url = url.set(database=str(self.path))
        self._inode: int | None = None
        super().__init__(url)

    def get_engine_options(self) -> dict[str, Any]:
        # A short driver timeout keeps Ctrl-C responsive. `Database` retries.
        options: dict[str, Any] = {"connect_args": {"timeout": 1, "check_same_thread": False}}
        return options if self.is_shared else options | {"poolclass": sa.StaticPool}

    def configure_connection(self, driver_connection: Any) -> None:
        driver_connection.isolation_level = None  # `begin_write` begins transactions.
        driver_connection.execute("PRAGMA synchronous = FULL")
        # Truncating the journal is faster than deleting it. WAL is faster still, but it fails on
        # network file systems, and a copy of the main file alone would lack trials.
        if driver_connection.execute("PRAGMA journal_mode").fetchone()[0] == "delete":
            driver_connection.execute("PRAGMA journal_mode = TRUNCATE").fetchall()

    def is_transient(self, error: BaseException) -> bool:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        return code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)

    def acquire_migration_lock(self, connection: sa.Connection) -> AbstractContextManager[None]:
        return nullcontext()  # Any write locks the whole file.

    def acquire_queue_lock(self, is_write: bool) -> AbstractContextManager[None]:
        return acquire_file_lock(f"{self.path}.lock", is_write) if self.path else nullcontext()

    def begin_write(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def begin_snapshot(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    def get_identity(self) -> DatabaseIdentity:
        return DatabaseIdentity(str(self.path), self._inode or 0)

    def keep_alive(self, connection: sa.Connection) -> None:
        return

    def list_lock_holders(self, engine: sa.Engine) -> list[str]:
        return lock_holders.list_file_holders(self.path) if self.path else []

    def exists(self) -> bool:
        return self.path is None or self.path.exists()

    def create_file(self) -> None:
        # Closing the file by any other means would drop this process's locks on it.
        if not self.exists():
            with suppress(sqlite3.Error):  # The write that follows reports it.
                sqlite3.connect(str(self.path)).close()

    def is_replaced(self) -> bool:
        # A connection to a deleted file would share its journal with the new one, and corrupt it.
        previous, self._inode = self._inode, self.path.stat().st_ino if self.path else None
        return previous not in (None, self._inode)

    def __str__(self) -> str:
        return str(self.path) if self.path else super().__str__()


class PostgreSQL(Dialect):
    """Keeps no session state behind a pooler, which may run each transaction in any session."""

    now = "CAST(EXTRACT(EPOCH FROM clock_timestamp()) AS double precision)"
    #: From the manual's appendix A.
    _TRANSIENT = (
        "08",  # Any connection exception. PgBouncer's own errors are 08P01.
        *("40001", "40003", "40P01"),  # Serialization failure, unknown outcome, deadlock.
        *("53200", "53300"),  # Out of memory, too many connections.
        *("55P03", "57014"),  # lock_timeout; statement_timeout or a cancelled query.
        *("25P03", "25P04", "57P05"),  # A transaction or a session timed out.
        *("57P01", "57P02", "57P03"),  # Shutting down, crashed, starting up.
        "25006",  # Read-only, as a standby is until it is promoted.
    )
    #: Connection errors have no SQLSTATE, so permanent ones are recognised by their message.
    _PERMANENT = ("authentication", "does not exist", "no such database", "pg_hba", "no password")
    _SETTINGS = (
        "SELECT set_config('idle_in_transaction_session_timeout', %(idle)s, %(is_local)s), "
        "set_config('application_name', %(name)s, %(is_local)s)"
    )
    _is_pooled = False

    def get_engine_options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"connect_timeout": 10, "tcp_user_timeout": 60_000}
        options |= {"keepalives_idle": 30, "keepalives_interval": 10}
        options |= {"client_encoding": "utf8"}  # From SQL_ASCII, psycopg would return bytes.
        unset = {key: value for key, value in options.items() if key not in self.url.query}
        return {"isolation_level": "READ COMMITTED", "connect_args": unset}

    def configure_connection(self, driver_connection: Any) -> None:
        with driver_connection.cursor() as cursor:
            # A pooler sends a synthetic backend pid in the connection handshake.
            cursor.execute("SELECT pg_backend_pid(), current_database()")
            pid, self._database_name = cursor.fetchone()
            self._is_pooled = pid != driver_connection.info.backend_pid
            if not self._is_pooled:
                cursor.execute(self._SETTINGS, self._get_session_settings())
            elif hasattr(driver_connection, "prepare_threshold"):
                driver_connection.prepare_threshold = None
        driver_connection.commit()

    def begin_write(self, connection: sa.Connection) -> None:
        if self._is_pooled:
            connection.exec_driver_sql(self._SETTINGS, self._get_session_settings())

    def _get_session_settings(self) -> dict[str, Any]:
        name = f"tunekit process {os.getpid()} on {platform.node()}"
        return {"idle": f"{IDLE_TRANSACTION_SECONDS}s", "name": name, "is_local": self._is_pooled}

    def is_transient(self, error: BaseException) -> bool:
        if code := getattr(error, "sqlstate", None) or getattr(error, "pgcode", None):
            return bool(code.startswith(self._TRANSIENT))
        is_permanent = any(text in str(error) for text in self._PERMANENT)
        return type(error).__name__ in ("OperationalError", "InterfaceError") and not is_permanent

    def list_lock_holders(self, engine: sa.Engine) -> list[str]:
        return lock_holders.list_postgresql_holders(engine)

    @contextmanager
    def acquire_migration_lock(self, connection: sa.Connection) -> Iterator[None]:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(int.from_bytes(b"tunekit"))))
        yield


class MySQL(Dialect):
    now = "UNIX_TIMESTAMP(NOW(6))"
    #: From the error references of MariaDB and MySQL.
    _TRANSIENT = (
        *(0, 2002, 2003, 2006, 2013, 2014, 2055),  # Connection lost or server unreachable.
        *(1053, 1152, 1927, 4031),  # The server is shutting down, or ended the connection.
        *(1158, 1159, 1160, 1161),  # The server could not read or write a packet.
        *(1040, 1135, 1203, 1226),  # Too many connections or threads, or user quota exceeded.
        *(1205, 1213),  # Lock wait timeout, deadlock.
        *(1317, 1969, 3024),  # The query was interrupted or timed out.
        1047,  # A Galera node is not ready.
        *(1290, 1836),  # Read-only, as a replica is until it is promoted.
    )
    _max_packet = 2**30

    def get_engine_options(self) -> dict[str, Any]:
        return {"isolation_level": "READ COMMITTED", "connect_args": {"read_timeout": 600}}

    def configure_connection(self, driver_connection: Any) -> None:
        with driver_connection.cursor() as cursor:
            # In UTC, `now` is not affected by daylight saving time.
            cursor.execute(f"SET wait_timeout = {IDLE_TRANSACTION_SECONDS}, time_zone = '+00:00'")
            cursor.execute("SELECT @@max_allowed_packet")
            self._max_packet = cursor.fetchone()[0]

    def is_transient(self, error: BaseException) -> bool:
        return bool(error.args) and error.args[0] in self._TRANSIENT

    def describe_oversize(self, parameters: Any) -> str:
        # The server drops the connection on an oversized packet, which looks like an outage.
        rows = parameters if isinstance(parameters, list | tuple) else [parameters]
        texts = [v for row in rows if isinstance(row, dict) for v in row.values() if type(v) is str]
        size = max((measure_escaped_size(text) for text in texts), default=0)
        if size + 1000 < self._max_packet:
            return ""
        return f"{size:,} bytes exceed the server's max_allowed_packet={self._max_packet}"

    def list_lock_holders(self, engine: sa.Engine) -> list[str]:
        return lock_holders.list_mysql_holders(engine)

    @contextmanager
    def acquire_migration_lock(self, connection: sa.Connection) -> Iterator[None]:
        while not connection.scalar(sa.select(sa.func.get_lock("tunekit_migration", 60))):
            pass
        try:
            yield
            connection.commit()  # The next holder of the lock must see the new version.
        finally:
            if not connection.invalidated:
                connection.execute(sa.select(sa.func.release_lock("tunekit_migration")))
