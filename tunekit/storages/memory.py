"""In-memory storage, which lasts for the lifetime of the process."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import wraps
from itertools import takewhile
from pathlib import Path
from typing import Any, cast

from tunekit.core.records import Record
from tunekit.core.transitions import release_leases
from tunekit.exceptions import DuplicatedStudyError, StudyNotFoundError
from tunekit.storages.base import (
    START,
    BaseStorage,
    BuildRecords,
    Changes,
    Cursor,
    Settings,
    generate_token,
)


@dataclass
class _Study:
    name: str
    settings: Settings
    attrs: dict[str, Any]
    revision: int = 0
    token: int = field(default_factory=generate_token)
    #: Each trial's revision and record, in order of revision.
    trials: dict[int, tuple[int, Record]] = field(default_factory=dict)


class _Studies(dict[int, _Study]):
    def __missing__(self, study_id: int) -> _Study:
        raise StudyNotFoundError("The study has been deleted.")


def _delegate_to_file[F: Callable[..., Any]](method: F) -> F:
    """Wrap `method` to hold the lock, and to delegate to the temporary file if there is one."""

    @wraps(method)
    def call_method(self: InMemoryStorage, *arguments: Any) -> Any:
        with self.lock:
            if self._file is None:
                return method(self, *arguments)
            return getattr(self._file, method.__name__)(*arguments)

    return cast(F, call_method)


class InMemoryStorage(BaseStorage):
    """Stores studies in this process. This is the default storage.

    While worker processes run one of its studies, all its studies are kept in a temporary file.
    """

    def __init__(self) -> None:
        super().__init__()
        self._studies = _Studies()
        self._file: BaseStorage | None = None
        self._directory = ""
        self._share_count = 0

    @_delegate_to_file
    def list_studies(self) -> dict[str, int]:
        return {study.name: study_id for study_id, study in self._studies.items()}

    @_delegate_to_file
    def create_study(
        self, name: str, settings: Settings, records: Sequence[Record] = (), study_id: int = 0
    ) -> int:
        if name in self.list_studies():
            raise DuplicatedStudyError(f"A study named {name!r} already exists in {self}.")
        study_id = study_id or generate_token()
        self._studies[study_id] = _Study(name, settings, dict(settings.get("user_attrs", {})))
        self.write_records(study_id, START, lambda _: records)
        return study_id

    @_delegate_to_file
    def delete_study(self, study_id: int) -> None:
        self._studies.pop(study_id, None)

    @_delegate_to_file
    def read_settings(self, study_id: int) -> Settings:
        return self._studies[study_id].settings

    @_delegate_to_file
    def edit_settings(self, study_id: int, edit: Callable[[Settings], Settings]) -> None:
        study = self._studies[study_id]
        study.settings = edit(study.settings)

    @_delegate_to_file
    def read_attrs(self, study_id: int) -> dict[str, Any]:
        return self._studies[study_id].attrs.copy()

    @_delegate_to_file
    def write_attr(self, study_id: int, key: str, value: Any) -> None:
        self._studies[study_id].attrs[key] = value

    @_delegate_to_file
    def read_changes(self, study_id: int, since: Cursor) -> Changes:
        return _list_changes(self._studies[study_id], since)

    @_delegate_to_file
    def write_records(self, study_id: int, since: Cursor, build_records: BuildRecords) -> Cursor:
        study = self._studies[study_id]
        for record in build_records(_list_changes(study, since)):
            study.revision += 1
            study.trials.pop(record.number, None)
            study.trials[record.number] = study.revision, record
        return Cursor(study.revision, study.token)

    @contextmanager
    def share_with_processes(self) -> Iterator[None]:
        import shutil
        import tempfile

        from tunekit.storages.rdb import RDBStorage

        with self.lock:
            if self._file is None:
                self._directory = tempfile.mkdtemp(prefix="tunekit-")
                self._file = _copy_studies(self, RDBStorage(Path(self._directory, "studies.db")))
            self._share_count += 1
        try:
            yield
        finally:
            with self.lock:
                self._share_count -= 1
                if not self._share_count:
                    self._studies = _copy_studies(self._file, InMemoryStorage())._studies
                    self._file.close()
                    self._file = None
                    shutil.rmtree(self._directory)

    def get_shared_storage(self) -> BaseStorage:
        return self._file or self

    def __reduce__(self) -> tuple[Any, ...]:
        duplicate = _copy_studies(self, InMemoryStorage(), keep_leases=False)
        return type(self), (), {"_studies": duplicate._studies}

    def __str__(self) -> str:
        return "memory"

    def __repr__(self) -> str:
        return "InMemoryStorage()"


def _copy_studies[S: BaseStorage](source: BaseStorage, target: S, keep_leases: bool = True) -> S:
    """Copy all studies to `target` and return it. Ids are preserved so workers can continue."""
    with source.lock:
        for name, study_id in source.list_studies().items():
            settings, records = source.read_study(study_id)
            records = records if keep_leases else release_leases(records, time.time())
            target.create_study(name, settings, records, study_id)
    return target


def _list_changes(study: _Study, since: Cursor) -> Changes:
    if since == (study.revision, study.token):
        return Changes((), since)
    is_reset = since != START and since.token != study.token
    last_revision = 0 if is_reset else since.revision
    newer = takewhile(lambda entry: entry[0] > last_revision, reversed(study.trials.values()))
    records = [record for _, record in newer][::-1]
    return Changes(records, Cursor(study.revision, study.token), is_reset)
