"""The storage interface: records and a lock, with no knowledge of trial state transitions."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

from tunekit.core.directories import DatabaseIdentity, get_temporary_root
from tunekit.core.records import Record
from tunekit.exceptions import StudyNotFoundError
from tunekit.utils.threads import create_fork_safe_lock

Settings = Mapping[str, Any]


class Cursor(NamedTuple):
    """A reader's position in a study's write history."""

    revision: int
    #: Distinguishes this revision from the same one in another history, such as a restored backup.
    token: int


START = Cursor(0, 0)


class Changes(NamedTuple):
    """The result of `read_changes`."""

    #: Oldest first.
    records: Sequence[Record]
    cursor: Cursor
    #: True if the reader's cursor is not in this history. `records` is then the whole study.
    is_reset: bool = False


#: Takes the changes that the writer has not yet read, and returns the records to store.
BuildRecords = Callable[[Changes], Sequence[Record]]


class BaseStorage(ABC):
    """Base class of storages.

    Study ids are random and never reused. Each written record increments the study's revision.
    """

    #: Whether a pickled copy in another process sees the same studies.
    is_shared = False
    #: The absolute path of its SQLite file, if it has one.
    file_path: Path | None = None
    #: Seconds between calls of `send_heartbeats`.
    heartbeat_interval = 20.0

    def __init__(self) -> None:
        #: Held during any read or write. A child process must not inherit a connection.
        self.lock = create_fork_safe_lock(close_before_fork=self)
        self._identity = DatabaseIdentity(f"memory-{generate_token():x}")
        #: A write that is postponed until the next access to any trial. Only a storage that is not
        #: shared may have one, since no reader can then tell the difference.
        self.deferred_write: Callable[[], None] | None = None

    def run_deferred_write(self) -> None:
        """Call this with `lock` held, before reading or writing records."""
        if (write := self.deferred_write) is not None:
            self.deferred_write = None
            with suppress(StudyNotFoundError):  # It is no error of the caller's study.
                write()

    @abstractmethod
    def list_studies(self) -> dict[str, int]:
        """Return the study ids by name, oldest first, without creating a file or tables."""

    @abstractmethod
    def create_study(
        self, name: str, settings: Settings, records: Sequence[Record] = (), study_id: int = 0
    ) -> int:
        """Atomically store a study and return its id, which is generated if `study_id` is 0.

        Raises `DuplicatedStudyError` if `name` already exists.
        """

    @abstractmethod
    def delete_study(self, study_id: int) -> None: ...

    @abstractmethod
    def read_settings(self, study_id: int) -> Settings: ...

    @abstractmethod
    def edit_settings(self, study_id: int, edit: Callable[[Settings], Settings]) -> None: ...

    @abstractmethod
    def read_attrs(self, study_id: int) -> dict[str, Any]:
        """Return the user attributes, including the "user_attrs" passed to `create_study`."""

    @abstractmethod
    def write_attr(self, study_id: int, key: str, value: Any) -> None: ...

    def read_study(self, study_id: int) -> tuple[Settings, Sequence[Record]]:
        """Return the `settings` and `records` that `create_study` needs to copy the study."""
        settings = {**self.read_settings(study_id), "user_attrs": self.read_attrs(study_id)}
        with self.lock:
            self.run_deferred_write()
            return settings, self.read_changes(study_id, START).records

    @abstractmethod
    def read_changes(self, study_id: int, since: Cursor) -> Changes:
        """Return the records that were written after `since`."""

    @abstractmethod
    def write_records(self, study_id: int, since: Cursor, build_records: BuildRecords) -> Cursor:
        """Lock the study, store the result of `build_records`, and return the new cursor.

        This is the only way to write a record, and `build_records` always receives the changes
        after `since`. A worker therefore writes only to the study and history that it has read.

        After a failure `build_records` may be called again, but only the result of its last call
        is stored, and only once. Trial numbers must be contiguous.
        """

    def get_directory_root(self) -> Path | None:
        """Return the default root of trial directories, or None for a database server."""
        return get_temporary_root()

    def get_identity(self) -> DatabaseIdentity:
        """Return the identity that distinguishes this storage from its copies. Read it first."""
        return self._identity

    def send_heartbeats(self, study_id: int, numbers: Collection[int]) -> None:
        """Record a heartbeat for each trial in `numbers`."""
        return

    def get_heartbeat_ages(
        self, study_id: int, numbers: Collection[int]
    ) -> tuple[dict[int, float], list[int]]:
        """Return the seconds since each trial's last heartbeat, and the expired trials' numbers."""
        return {}, []

    def share_with_processes(self) -> AbstractContextManager[None]:
        """Return a context in which a pickle of `get_shared_storage()` works in other processes."""
        return nullcontext()

    def get_shared_storage(self) -> BaseStorage:
        return self

    def close(self) -> None:
        """Close any open connection. The next use reconnects."""
        return

    def describe_contents(self) -> str:
        """Return a sentence that lists the study names, for not-found error messages."""
        names = list(self.list_studies())
        listed = ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")
        return f"It contains {listed or 'no studies'}."


def generate_token() -> int:
    """Return a random nonzero integer that fits a signed 64-bit column."""
    return int.from_bytes(os.urandom(8)) >> 1 | 1
