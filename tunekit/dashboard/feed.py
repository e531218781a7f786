"""Polling of a storage's studies, and incremental updates for each client."""

import os
import time
from collections.abc import Set
from itertools import compress, count, islice, takewhile
from operator import is_not
from threading import Lock
from typing import Any, NamedTuple

from tunekit.core.records import RUNNING
from tunekit.dashboard import views
from tunekit.dashboard.background import BackgroundJob
from tunekit.dashboard.cells import TableEncoder
from tunekit.dashboard.views import Snapshot
from tunekit.storages import BaseStorage, RDBStorage
from tunekit.study import Study

#: The first response is small, so that the page can show the best trial immediately.
_FIRST_BATCH_SIZE, _BATCH_SIZE = 500, 10_000
#: How long a request waits for the database, and how long a read takes before the page warns.
_REQUEST_TIMEOUT_SECONDS, _DELAY_WARNING_SECONDS = 1.0, 3.0


class ClientVersions(NamedTuple):
    """The versions that a client has received. The client sends them with its next request."""

    #: A random ID that changes when the server restarts or the study is recreated.
    epoch: int = 0
    trials: int = 0
    columns: int = 0
    overview: int = 0
    analysis: int = 0


class _Versioned:
    def __init__(self) -> None:
        self.value: Any = None
        self.version = 0

    def set_value(self, value: Any) -> None:
        if value != self.value:
            self.value, self.version = value, self.version + 1


class StudyFeed:
    def __init__(self, storage: BaseStorage, study_id: int, name: str) -> None:
        self._study_args = storage, study_id, name
        self._study: Study | None = None
        self._lock, self._read_lock = Lock(), Lock()
        #: A snapshot's models are built lazily, which is not thread-safe.
        self._model_lock = Lock()
        self._epoch = int.from_bytes(os.urandom(6))
        self.snapshot: Snapshot | None = None
        self._table: TableEncoder | None = None
        #: The version of each trial by trial number, in order of modification.
        self._versions: dict[int, int] = {}
        self._version = 0
        self._columns, self._overview, self._analysis = _Versioned(), _Versioned(), _Versioned()
        self._analysis_key: object = None
        self._summary: dict[str, Any] = {"name": name}
        self._summary_key: object = None
        #: Reports have no timestamp. A running trial last changed after `_last_report_time`.
        self._last_report_time = self._last_read_time = 0.0
        self._snapshot_job = BackgroundJob(self.read_snapshot, cpu_fraction=0.05, max_sleep=0.5)
        self._analysis_job = BackgroundJob(self._update_analysis, cpu_fraction=0.02, max_sleep=60)

    def read_snapshot(self) -> Snapshot:
        with self._read_lock:
            self._study = self._study or Study(*self._study_args)
            snapshot = Snapshot.from_study(self._study)
            history, context = snapshot.history, snapshot.context
            old, new = self.snapshot.history.records if self.snapshot else (), history.records
            replaced = compress(count(), map(is_not, old, new, strict=False))
            changed = [*replaced, *range(len(old), len(new))]
            if any(new[number].state is RUNNING for number in changed):
                self._last_report_time = self._last_read_time
            self._last_read_time = time.time()
            with self._lock:
                if len(new) < len(old):
                    self._versions = {n: v for n, v in self._versions.items() if n < len(new)}
                self._table = self._table or TableEncoder(len(history.signs), context)
                if self._table.context != context:  # The unit of cost has changed.
                    self._table.context, changed = context, [*range(len(new))]
                self._table.add_columns([new[number] for number in changed])
                for number in changed:
                    self._versions.pop(number, None)
                    self._version = self._versions[number] = self._version + 1
                if changed or self.snapshot is None:
                    self._columns.set_value(self._table.describe_columns())
                self._overview.set_value(views.build_overview(snapshot))
                self.snapshot = snapshot
            return snapshot

    def _update_analysis(self) -> None:
        assert self.snapshot
        history = (snapshot := self.snapshot).history
        # Running trials change often but do not affect the analysis, so they are not in the key.
        cache_key = history.finished, history.abandoned, snapshot.metric_names
        if cache_key != self._analysis_key:
            with self._model_lock:
                self._analysis.set_value(views.build_analysis(snapshot))
            self._analysis_key = cache_key

    def update_summary(self) -> None:
        """Update the study's row in the list. An error is stored so that other rows still load."""
        try:
            snapshot = self.read_snapshot()
            cache_key = snapshot.history.records, snapshot.orphaned, snapshot.metric_names
            if cache_key != self._summary_key:
                with self._model_lock:
                    self._summary = views.build_study_summary(snapshot)
                self._summary_key = cache_key
        except Exception as error:
            self._summary, self._summary_key = self._summary | {"error": str(error)}, None

    def get_summary(self) -> dict[str, Any]:
        """Return the study's row in the list. It has only a name until `update_summary` ends."""
        return self._summary | {"lastReport": self._last_report_time}

    def compute_metrics(self, selected: Set[int]) -> dict[str, Any] | None:
        with self._model_lock:
            return self.snapshot and views.compute_metrics(self.snapshot.history, selected)

    def get_changes(self, seen: ClientVersions) -> dict[str, Any]:
        """Return the changes since `seen`, which is the "seen" entry of the previous result."""
        seen = seen if seen.epoch == self._epoch else ClientVersions()
        self._snapshot_job.refresh_value(_REQUEST_TIMEOUT_SECONDS)
        error = self._snapshot_job.get_error(_DELAY_WARNING_SECONDS * (1 if self.snapshot else 10))
        if self.snapshot is None or self._table is None:
            return {"error": error, "isLoading": True}
        parts = {"columns": self._columns, "overview": self._overview, "analysis": self._analysis}
        with self._lock:
            newest_first = reversed(self._versions.items())
            unseen = list(takewhile(lambda pair: pair[1] > seen.trials, newest_first))
            batch = list(islice(reversed(unseen), _BATCH_SIZE if seen.epoch else _FIRST_BATCH_SIZE))
            cells = self._table.encode_cells([self.snapshot.history.records[n] for n, _ in batch])
            if len(batch) == len(unseen):
                self._analysis_job.refresh_value(0)
            versions = {key: part.version for key, part in parts.items()}
            changed = {
                k: part.value for k, part in parts.items() if versions[k] != getattr(seen, k)
            }
        return changed | {
            "seen": ClientVersions(self._epoch, batch[-1][1] if batch else seen.trials, **versions),
            "isReset": not seen.epoch,
            "hasMore": len(batch) < len(unseen),
            "cells": cells if batch else None,
            "error": error,
            "analysisError": self._analysis_job.get_error(float("inf")),
        }


class StorageFeed:
    def __init__(self, storage: BaseStorage) -> None:
        self._storage = storage
        self._feeds: dict[int, StudyFeed] = {}
        self._catalog_job = BackgroundJob(self._read_catalog, cpu_fraction=0.002, max_sleep=3)
        self._summaries_job = BackgroundJob(self._read_summaries, cpu_fraction=0.02, max_sleep=10)

    def _read_catalog(self) -> dict[str, StudyFeed]:
        ids = self._storage.list_studies()
        path = self._storage.file_path if isinstance(self._storage, RDBStorage) else None
        if not ids and path and not path.exists():
            raise LookupError(self._storage.describe_contents())
        self._feeds = {
            study_id: self._feeds.get(study_id) or StudyFeed(self._storage, study_id, name)
            for name, study_id in ids.items()
        }
        return {name: self._feeds[study_id] for name, study_id in ids.items()}

    def _read_summaries(self) -> None:
        for feed in list(self._feeds.values()):
            feed.update_summary()

    def get_study_feed(self, name: str) -> StudyFeed | None:
        is_unknown = name not in (self._catalog_job.value or {})
        timeout = _REQUEST_TIMEOUT_SECONDS if is_unknown else 0
        return (self._catalog_job.refresh_value(timeout, is_urgent=is_unknown) or {}).get(name)

    def list_studies(self, with_summaries: bool) -> dict[str, Any]:
        """Return the list of studies. `with_summaries` also refreshes their rows."""
        feeds = self._catalog_job.refresh_value(_REQUEST_TIMEOUT_SECONDS) or {}
        if with_summaries:
            self._summaries_job.refresh_value(_REQUEST_TIMEOUT_SECONDS / 3)
        return {
            "storage": str(self._storage),
            "studies": [feed.get_summary() for feed in feeds.values()],
            "error": self._catalog_job.get_error(_DELAY_WARNING_SECONDS),
        }
