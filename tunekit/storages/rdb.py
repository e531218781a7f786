"""Storage in SQLite, PostgreSQL, MariaDB or MySQL."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from tunekit.core.directories import DatabaseIdentity
from tunekit.core.records import Record
from tunekit.core.transitions import release_leases
from tunekit.exceptions import (
    DuplicatedStudyError,
    NewerFormatError,
    StorageError,
    StudyNotFoundError,
)
from tunekit.storages import backup, legacy, migrate, schema
from tunekit.storages.base import (
    START,
    BaseStorage,
    BuildRecords,
    Changes,
    Cursor,
    Settings,
    generate_token,
)
from tunekit.storages.database import Database
from tunekit.storages.dialects import SQLite
from tunekit.storages.head import Head, read_head
from tunekit.storages.paging import read_changes
from tunekit.storages.rows import RowCodec, StaleReadError
from tunekit.storages.schema import studies, trials
from tunekit.storages.trial_table import TrialWriter
from tunekit.storages.urls import create_dialect
from tunekit.utils.optuna_compat import reject_optuna_arguments
from tunekit.utils.validation import require_number
from tunekit.utils.values import from_json, to_json

_MAX_READ_ATTEMPTS = 20


class RDBStorage(BaseStorage):
    """Stores studies in SQLite, PostgreSQL, MariaDB or MySQL.

    The file and tables are created with the first study.

    Args:
        url: A SQLAlchemy URL, or the path of a SQLite file.
        engine_kwargs: Keyword arguments for SQLAlchemy's `create_engine`.
        heartbeat_interval: Seconds between a worker's heartbeats, 20 by default.
        grace_period: Seconds without a heartbeat after which a worker is presumed dead. Defaults
            to three times `heartbeat_interval`.

    Raises:
        ValueError: `url` is invalid.
        StorageError: The database driver is not installed.
    """

    @reject_optuna_arguments
    def __init__(
        self,
        url: str | os.PathLike[str] | sa.URL,
        engine_kwargs: Mapping[str, Any] | None = None,
        *,
        heartbeat_interval: float | None = None,
        grace_period: float | None = None,
    ) -> None:
        require_number("heartbeat_interval", heartbeat_interval, 0.01, optional=True)
        require_number("grace_period", grace_period, heartbeat_interval or 0.03, optional=True)
        self.heartbeat_interval = float(heartbeat_interval or min(20, (grace_period or 60) / 3))
        self.grace_period = float(grace_period or 3 * self.heartbeat_interval)
        dialect = create_dialect(url)
        self.is_shared = dialect.is_shared
        self._engine_kwargs = dict(engine_kwargs or {})
        self.file_path = dialect.path if isinstance(dialect, SQLite) else None
        #: The last format read. An older format is not migrated until the first write.
        self._format: str | None = None
        #: For each study, a codec and the cursor that it is valid at.
        self._codecs: dict[int, tuple[Cursor, RowCodec]] = {}
        self._now: sa.ColumnElement[float] = sa.literal_column(f"({dialect.now})", sa.Double)
        self._alive_until = sa.literal_column(f"{dialect.now} + {self.grace_period}", sa.Double)
        self._writer = TrialWriter(self._alive_until)
        super().__init__()
        self._database = Database(dialect, self._engine_kwargs, self.lock, self.grace_period / 3)

    def list_studies(self) -> dict[str, int]:
        with self.lock:
            self._format = migrate.read_format(self._database)
            if self._format is None:
                return {}
            uid = legacy.STUDY_UID if self._is_first_format else studies.c.uid
            query = sa.select(studies.c.name, uid).order_by(studies.c.id)
            rows = self._database.run_read(lambda connection: connection.execute(query).all())
        return {from_json(name): study_id for name, study_id in rows}

    def create_study(
        self, name: str, settings: Settings, records: Sequence[Record] = (), study_id: int = 0
    ) -> int:
        digest, uid = _compute_digest(name), study_id or generate_token()
        row = {"name": to_json(name), "name_digest": digest, "revision": 0, "next_number": 0}
        duplicate_error = DuplicatedStudyError(f"A study named {name!r} already exists in {self}.")

        def run_statements(connection: sa.Connection) -> None:
            existing_uid = connection.scalar(sa.select(studies.c.uid).filter_by(name_digest=digest))
            if existing_uid == uid:
                return  # An earlier attempt committed, but its reply was lost.
            if existing_uid is not None:
                raise duplicate_error
            try:
                connection.execute(studies.insert(), row | {"uid": uid, "checked_revision": 0})
            except sa.exc.IntegrityError:
                raise duplicate_error from None
            head = self._read_head(connection, uid)
            body = {"study_id": head.row_id, "body": to_json({**settings, "user_attrs": {}})}
            connection.execute(schema.settings.insert(), body)
            for key, value in settings.get("user_attrs", {}).items():
                _store_attr(connection, head.row_id, key, value)
            if records:
                self._writer.write_records(connection, head, records, RowCodec(head))

        if (file := self.file_path) and not file.parent.is_dir():
            raise StorageError(f"Cannot create {file}: directory {file.parent} does not exist.")
        with self.lock:
            migrate.upgrade_database(self._database)
            self._format = schema.REVISION
            self._database.run_write(run_statements)
        return uid

    def delete_study(self, study_id: int) -> None:
        def run_statements(connection: sa.Connection) -> None:
            if head := read_head(connection, study_id, START, lock=True):
                connection.execute(studies.delete().filter_by(id=head.row_id))
                for table in set(schema.metadata.tables.values()) - {studies}:
                    connection.execute(table.delete().filter_by(study_id=head.row_id))

        self._run_write(run_statements)

    def read_settings(self, study_id: int) -> Settings:
        def run_statements(connection: sa.Connection) -> Any:
            row_id = self._select_row_id(study_id)
            return connection.scalar(sa.select(schema.settings.c.body).filter_by(study_id=row_id))

        if (body := self._run_read(run_statements)) is None:
            raise self._database.create_deleted_error()
        stored: Settings = from_json(body)
        return stored

    def edit_settings(self, study_id: int, edit: Callable[[Settings], Settings]) -> None:
        def run_statements(connection: sa.Connection) -> None:
            row_id = self._read_head(connection, study_id, lock=True).row_id
            body = to_json(edit(self.read_settings(study_id)))
            connection.execute(schema.settings.update().filter_by(study_id=row_id), {"body": body})

        self._run_write(run_statements)

    def read_attrs(self, study_id: int) -> dict[str, Any]:
        def run_statements(connection: sa.Connection) -> Sequence[str]:
            if self._is_first_format:
                return ()
            query = sa.select(schema.attrs.c.body).filter_by(study_id=self._select_row_id(study_id))
            return connection.scalars(query.order_by(schema.attrs.c.id)).all()

        initial_attrs = self.read_settings(study_id)["user_attrs"]
        return {**initial_attrs, **dict(map(from_json, self._run_read(run_statements)))}

    def write_attr(self, study_id: int, key: str, value: Any) -> None:
        def run_statements(connection: sa.Connection) -> None:
            row_id = self._read_head(connection, study_id, lock=True).row_id
            _store_attr(connection, row_id, key, value)

        self._run_write(run_statements)

    def read_changes(self, study_id: int, since: Cursor) -> Changes:
        with self.lock:
            for _ in range(_MAX_READ_ATTEMPTS):
                with suppress(StaleReadError):
                    changes, codec = self._read_pages(study_id, since)
                    self._codecs[study_id] = changes.cursor, codec
                    return changes
        raise StorageError(f"A trial in {self} is corrupt: a part of its row is missing.")

    def write_records(self, study_id: int, since: Cursor, build_records: BuildRecords) -> Cursor:
        sent: Cursor | None = None

        def run_statements(connection: sa.Connection) -> tuple[Cursor, RowCodec]:
            nonlocal since, sent
            head = self._read_head(connection, study_id, since, lock=True)
            if sent and self._read_head(connection, study_id, sent).has_cursor(sent):
                return sent, RowCodec(head)  # An earlier attempt committed, but its reply was lost.
            changes, codec = self._read_pages(study_id, since, head)
            since, sent = changes.cursor, None
            with self._database.pause_for_computation():
                records = build_records(changes)
            if records:
                sent = self._writer.write_records(connection, head, records, codec)
            return sent or since, codec

        with self.lock:
            self._codecs[study_id] = self._run_write(run_statements)
            return self._codecs[study_id][0]

    def _read_pages(
        self, study_id: int, since: Cursor, locked_head: Head | None = None
    ) -> tuple[Changes, RowCodec]:
        """Return the changes after `since`, and a codec that is valid at their cursor.

        Within a write, `locked_head` is the study's row. Otherwise each page is a transaction. The
        codec is removed from `_codecs`, so it is dropped unless the call succeeds.
        """
        codec_cursor, codec = self._codecs.pop(study_id, (None, None))
        codec = codec if codec_cursor == since else None

        def read_head_at(connection: sa.Connection, cursor: Cursor) -> Head:
            if locked_head and cursor is since:
                return locked_head
            return self._read_head(connection, study_id, cursor)

        try:
            return read_changes(self._run_read, read_head_at, since, codec)
        except StudyNotFoundError:
            raise
        except NewerFormatError as error:
            raise migrate.create_upgrade_error(self._database, error) from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise self._database.create_error(f"A trial in {self} is corrupt: {error!r}") from None

    def send_heartbeats(self, study_id: int, numbers: Collection[int]) -> None:
        def run_statements(connection: sa.Connection) -> None:
            row_id = self._read_head(connection, study_id).row_id
            query = trials.update().filter_by(study_id=row_id).where(trials.c.number.in_(numbers))
            connection.execute(query.values(alive_until=self._alive_until))

        self._run_write(run_statements)

    def get_heartbeat_ages(
        self, study_id: int, numbers: Collection[int]
    ) -> tuple[dict[int, float], list[int]]:
        def run_statements(connection: sa.Connection) -> dict[int, float]:
            query = sa.select(trials.c.number, self._now - trials.c.alive_until)
            query = query.where(trials.c.study_id == self._select_row_id(study_id))
            rows = connection.execute(query.where(trials.c.number.in_(numbers)))
            return {number: float(seconds) for number, seconds in rows}

        overdue = self._run_read(run_statements)
        # A stall here also stalled other workers, so allow them time to send a heartbeat.
        can_expire = time.monotonic() - self._database.last_stall_time > self.grace_period
        heartbeat_ages = {n: max(0, seconds + self.grace_period) for n, seconds in overdue.items()}
        return heartbeat_ages, [n for n, seconds in overdue.items() if seconds > 0 and can_expire]

    def get_directory_root(self) -> Path | None:
        if not self.is_shared:
            return super().get_directory_root()
        return self.file_path and self.file_path.with_name(f"{self.file_path.name}.trials")

    def get_identity(self) -> DatabaseIdentity:
        return self._database.dialect.get_identity() if self.is_shared else super().get_identity()

    def write_backup(self, path: Path) -> None:
        """Copy a consistent snapshot of all studies to the new SQLite file `path`, unmigrated."""
        target = RDBStorage(path)
        backup.copy_database(self._database, target._database)
        study_ids = target.list_studies().values()
        for study_id in study_ids if target._format == schema.REVISION else ():
            target.write_records(study_id, START, _release_leases)
        target.close()
        if self.file_path:
            shutil.copymode(self.file_path, path)

    def close(self) -> None:
        if hasattr(self, "_database"):
            self._database.close()

    def describe_contents(self) -> str:
        if self.file_path is None or self.file_path.exists():
            return super().describe_contents()
        directory = self.file_path.parent
        if not directory.is_dir():
            return f"There is no such file, and directory {directory} does not exist."
        suffixes = {".db", ".sqlite", ".sqlite3", self.file_path.suffix} - {""}
        names = sorted(path.name for path in directory.iterdir() if path.suffix in suffixes)
        return f"There is no such file. Databases next to it: {', '.join(names[:20]) or 'none'}."

    def _run_read[T](self, operation: Callable[[sa.Connection], T]) -> T:
        with self.lock:
            if self._format != schema.REVISION:  # Another process may have migrated it.
                self._format = migrate.read_format(self._database)
            if self._format is None:
                raise self._database.create_deleted_error()
            return self._database.run_read(operation)

    def _run_write[T](self, operation: Callable[[sa.Connection], T]) -> T:
        with self.lock:
            if self._format != schema.REVISION:
                self._run_read(lambda _: None)  # Only `create_study` may create the tables.
                migrate.upgrade_database(self._database)
                self._format = schema.REVISION
            return self._database.run_write(operation)

    @property
    def _is_first_format(self) -> bool:
        return self._format == legacy.FIRST_FORMAT

    def _select_row_id(self, study_id: int) -> sa.ScalarSelect[int]:
        match = legacy.match_study(study_id) if self._is_first_format else studies.c.uid == study_id
        return sa.select(studies.c.id).where(match).scalar_subquery()

    def _read_head(
        self, connection: sa.Connection, study_id: int, since: Cursor = START, lock: bool = False
    ) -> Head:
        """Return the study's row. All trial access starts here, so none reaches another study."""
        if self._is_first_format:
            head = legacy.read_head(connection, study_id, since)
        else:
            head = read_head(connection, study_id, since, lock)
        if head is None:
            raise self._database.create_deleted_error()
        if head.format > schema.REVISION:
            raise migrate.create_upgrade_error(self._database, f"format {head.format}")
        return head

    def __getstate__(self) -> dict[str, Any]:
        if not self.is_shared:
            raise TypeError("A SQLite :memory: database cannot be pickled. Use storage=None.")
        timing = {"heartbeat_interval": self.heartbeat_interval, "grace_period": self.grace_period}
        return {"url": self._database.dialect.url, "engine_kwargs": self._engine_kwargs, **timing}

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        RDBStorage.__init__(self, **arguments)

    def __str__(self) -> str:
        return str(self._database)

    def __repr__(self) -> str:
        return f"RDBStorage({str(self)!r})"


def _release_leases(changes: Changes) -> list[Record]:
    return release_leases([record for record in changes.records if record.lease], time.time())


def _compute_digest(text: str) -> str:
    return hashlib.sha256(to_json(text).encode()).hexdigest()


def _store_attr(connection: sa.Connection, row_id: int, key: str, value: Any) -> None:
    where = {"study_id": row_id, "key_digest": _compute_digest(key)}
    body = {"body": to_json([key, value])}
    if not connection.execute(schema.attrs.update().filter_by(**where), body).rowcount:
        connection.execute(schema.attrs.insert(), where | body)
