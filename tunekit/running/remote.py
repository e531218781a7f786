"""Running one trial in another thread, process or machine."""

import io
import os
import pickle
import platform
import sys
import time
import traceback
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from types import FunctionType
from typing import Any

import cloudpickle

from tunekit.core.records import RUNNING, Lease, TrialKey
from tunekit.core.transitions import prepare_rerun
from tunekit.logging import get_verbosity, set_verbosity
from tunekit.running.heartbeat import run_heartbeat
from tunekit.running.job import AttemptReport, Job
from tunekit.running.signals import handle_signals
from tunekit.running.worker_index import claim_worker_index
from tunekit.storages import BaseStorage, get_storage
from tunekit.trial.journal import AttemptObserver, synchronize_directory


class _JobPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        #: The classes and functions of `__main__` that have been pickled by value.
        self.main_definitions: dict[str, object] = {}

    def reducer_override(self, item: object) -> Any:
        # Pickling an in-memory storage normally copies its studies. Share its file instead.
        if isinstance(item, BaseStorage) and item.get_shared_storage() is not item:
            return get_storage, (item.get_shared_storage(),)
        if isinstance(item, type | FunctionType) and item.__module__ == "__main__":
            name = item.__qualname__.partition(".")[0]
            outermost = vars(sys.modules["__main__"]).get(name)
            if isinstance(outermost, type | FunctionType):
                self.main_definitions[name] = outermost
        return super().reducer_override(item)


class PickledJob:
    """A job serialised for another process. Supports closures and notebook functions."""

    def __init__(self, job: Job) -> None:
        self._id, self._process = uuid.uuid4(), (platform.node(), os.getpid())
        pickler = _JobPickler(stream := io.BytesIO())
        try:
            pickler.dump((job, get_verbosity()))
            pickler.dump(pickler.main_definitions.copy())  # Reuses the first dump's memo.
        except (TypeError, pickle.PicklingError) as error:
            raise TypeError(
                f"The objective cannot be pickled for a worker process: {error}. Create that "
                "object inside the objective, or pass executor=ThreadPoolExecutor(...)."
            ) from error
        self._payload = stream.getvalue()

    @lru_cache(maxsize=2)  # noqa: B019 - Cached so that a worker opens the study only once.
    def load_job(self) -> Job:
        unpickler = pickle.Unpickler(io.BytesIO(self._payload))
        contents: tuple[Job, int] = unpickler.load()
        job, verbosity = contents
        set_verbosity(verbosity)
        # The standard pickle sends these by name to the objective's own child processes.
        if self._process != (platform.node(), os.getpid()):
            vars(sys.modules["__main__"]).update(unpickler.load())
        return job

    def __hash__(self) -> int:
        return hash(self._id)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PickledJob) and other._id == self._id


@dataclass(frozen=True)
class TrialTask:
    """A callable that runs a trial that the loop has started."""

    job: Job | PickledJob
    trial: TrialKey
    lease: Lease | None
    #: The index, or the name of a pool in which each process claims an index.
    worker_index: int | str
    #: Prevents Dask from returning a cached result for an equal task, such as a rerun.
    nonce: uuid.UUID = field(default_factory=uuid.uuid4)

    def __call__(self, observers: Sequence[AttemptObserver] = ()) -> AttemptReport:
        try:
            with handle_signals():
                job = self.job.load_job() if isinstance(self.job, PickledJob) else self.job
                report = self._run_attempt(job, observers)
        except BaseException as error:
            report = AttemptReport(self.trial, error)
        sys.stdout.flush()  # The process may be killed before it exits by itself.
        if report.fatal_error is not None and isinstance(self.job, PickledJob):
            return report._replace(fatal_error=_make_picklable(report.fatal_error))
        return report

    def _run_attempt(self, job: Job, observers: Sequence[AttemptObserver]) -> AttemptReport:
        handle, index = job.handle, self.worker_index
        record = handle.repository.read(lambda index: index.find_record(self.trial))
        if record is None or record.state is not RUNNING or record.lease != self.lease:
            return AttemptReport(self.trial)
        if isinstance(index, str):
            index = claim_worker_index(index)
            # Dask retries a task whose worker died, and the first attempt may have saved progress.
            record = synchronize_directory(handle.directories, record)
        record = prepare_rerun(record, has_same_values=True)._replace(start_time=time.time())
        stops: list[None] = []
        with handle.register_run(lambda: stops.append(None)), run_heartbeat(handle, lease=None):
            return job.run_attempt(record, index, observers)._replace(is_stop_requested=bool(stops))


def _make_picklable(error: BaseException) -> BaseException:
    """Return `error`, or a `RuntimeError` if it is unpicklable, with its traceback as a note."""
    text = "".join(traceback.format_exception(error))
    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"In the worker:\n{text}")
    return error
