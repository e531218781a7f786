"""The journal of a trial directory: a snapshot of the attempt, followed by a log of its events.

After a kill or a backup restore, the database may be older than the objective's checkpoint. The
journal never is, so a rerun reads the trial's values, reports and constraints from it.
"""

import json
import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from tunekit.core import transitions
from tunekit.core.directories import (
    Directories,
    compute_file_checksum,
    get_journal_path,
    read_journal,
    rename_stale_directory,
)
from tunekit.core.params import Param, Space, intern_space
from tunekit.core.records import RUNNING, Record
from tunekit.core.serialization import RecordCodec, decode_param, encode_param
from tunekit.trial.attempt_state import AttemptState, Event, EventType
from tunekit.trial.outcome import TrialResult
from tunekit.utils.values import compact_json, tag_types, untag_types

_MAX_REJECTIONS = 1000


class AttemptObserver:
    """Receives the changes of an attempt, which suffice to rebuild its state after a crash."""

    def on_reset(self, record: Record) -> None:
        """Handle the replacement of the attempt's state by `record`."""

    def on_event(self, event: Event) -> None:
        """Handle `event`, which has just been applied."""

    def on_wait(self, is_waiting: bool) -> None:
        """Handle the start or end of a wait for the sampler or the storage."""

    def on_result(self, result: TrialResult) -> None:
        """Handle the objective's `result`, before it is stored."""


class Journal(AttemptObserver):
    def __init__(self, directories: Directories, path: Path) -> None:
        self._directories, self._path = directories, path
        self._file = get_journal_path(path)
        #: Tags this attempt's lines, as a worker that was presumed dead may still be appending.
        self._token = ""

    def on_reset(self, record: Record) -> None:
        ids: dict[Param, int] = {}
        codec = RecordCodec(
            lambda space: " ".join(str(ids.setdefault(param, len(ids))) for param in space),
            lambda _: (),
        )
        body = codec.encode_record(record._replace(rejections=record.rejections[-_MAX_REJECTIONS:]))
        self._token = os.urandom(4).hex()
        line = compact_json([self._token, [*map(_encode_param, ids)], body])
        self._directories.write_journal(self._path, f"{line}\n")

    def on_event(self, event: Event) -> None:
        if not self._token:
            return
        try:
            # Closing flushes to a network file system's server, as it does for the checkpoint.
            with self._file.open("a", encoding="ascii") as file:
                file.write(compact_json([self._token, *_encode_event(event)]) + "\n")
        except OSError:  # A full disk must not fail the trial or leave a stale journal.
            self._token = ""
            with suppress(OSError), self._file.open("rb+") as file:
                file.truncate(len(file.readline()))


@lru_cache(maxsize=1024)
def _encode_param(param: Param) -> Any:
    return tag_types(encode_param(param))


def _encode_event(event: Event) -> list[Any]:
    kind, *arguments = event
    if kind is EventType.VALUE:
        return [kind, _encode_param(arguments[0]), arguments[1]]
    if kind is EventType.PLAN:
        return [kind, [[_encode_param(param), unit] for param, unit in arguments[0].items()]]
    return [kind, *tag_types(arguments)]


def _decode_event(name: str, *arguments: Any) -> Event:
    kind, values = EventType(name), untag_types(list(arguments))
    if kind is EventType.VALUE:
        return kind, decode_param(values[0]), values[1]
    if kind is EventType.PLAN:
        return kind, {decode_param(param): unit for param, unit in values[0]}
    return kind, *values


def load_journal(path: Path, number: int) -> Record | None:
    """Replay the journal of `path`. Return the record, or None without a readable snapshot."""

    def decode_space(ids: str) -> Space:
        return intern_space(tuple(decode_param(untag_types(params[int(i)])) for i in ids.split()))

    snapshot, *lines = read_journal(path).split("\n")
    try:
        token, params, body = json.loads(snapshot)
    except ValueError:
        return None
    fields = RecordCodec(lambda _: "", decode_space).decode_fields(body)
    state = AttemptState(Record(number, RUNNING, **fields), {})
    for line in lines:
        with suppress(ValueError):  # A kill may have truncated the line.
            if (entry := json.loads(line))[0] == token:
                state.apply_event(_decode_event(*entry[1:]))
    return state.to_record()


def inspect_files(directories: Directories, record: Record) -> tuple[Record | None, int]:
    """Return the journaled version of `record`, if any, and a checksum of its directory."""
    if not directories.study_directories:
        return None, 0
    path = directories.find_writable_directory(record.directory_name)
    return load_journal(path, record.number), compute_file_checksum(path)


def synchronize_directory(directories: Directories, record: Record) -> Record:
    """Reconcile `record` with its directory at the start of an attempt, and return it."""
    if (source := directories.find_directory(record.directory_name)) is None:
        return record
    path = directories.find_writable_directory(record.directory_name)
    if record.interruptions and path != source:
        directories.copy_directory(source, path)
    journaled = load_journal(path, record.number) if record.lease else None
    if journaled and record.is_requeued and len(journaled.edits) != len(record.edits):
        journaled = None  # It predates the stored result, which the user may have corrected.
    # Dask retries a task whose worker died, under the same lease.
    if journaled and (record.interruptions or journaled.lease == record.lease):
        record = transitions.prepare_rerun(transitions.copy_attempt(journaled, record), True)
    if not record.directory:  # Files may remain from an attempt that a backup restore rolled back.
        rename_stale_directory(path)
        return record
    if not record.lease and path.exists():  # A trial from `ask` saves every change immediately.
        directories.write_journal(path, "")
    return record._replace(directory=path.name)
