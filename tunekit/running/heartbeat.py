"""The background thread that saves running trials and sends their heartbeats."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from threading import Thread
from weakref import WeakKeyDictionary

from tunekit.core.records import Lease
from tunekit.logging import get_logger
from tunekit.trial.handle import StudyHandle
from tunekit.trial.save_policy import SAVE_INTERVAL_SECONDS
from tunekit.utils.threads import create_fork_safe_lock

_logger = get_logger(__name__)
#: Limit for all workers of a study together. Each save takes the lock that proposals need.
_SAVES_PER_SECOND = 20
#: Each handle's thread, and the leases of the runs that it is serving.
_threads: WeakKeyDictionary[StudyHandle, tuple[Thread, list[Lease | None]]] = WeakKeyDictionary()
_threads_lock = create_fork_safe_lock()


@contextmanager
def run_heartbeat(handle: StudyHandle, lease: Lease | None) -> Iterator[None]:
    """Run the heartbeat thread. Consecutive runs share it: a start costs more than a fast trial."""
    with _threads_lock:
        if handle not in _threads or not _threads[handle][0].is_alive():  # Dead after a fork.
            leases: list[Lease | None] = []
            thread = Thread(target=_run_loop, args=(handle, leases), name="tunekit", daemon=True)
            _threads[handle] = thread, leases
            thread.start()
        leases = _threads[handle][1]
        leases.append(lease)
    try:
        yield
    finally:
        leases.remove(lease)


def join_heartbeat(handle: StudyHandle) -> None:
    """Wait for the heartbeat thread to end, unless it still serves a run or is blocked."""
    thread, leases = _threads.get(handle, (None, None))
    if thread and not leases:
        thread.join(2 * SAVE_INTERVAL_SECONDS)


def _run_loop(handle: StudyHandle, leases: list[Lease | None]) -> None:
    repository, interval = handle.repository, handle.repository.storage.heartbeat_interval
    last_heartbeat = last_save = time.monotonic()
    has_warned = False
    while True:
        time.sleep(min(SAVE_INTERVAL_SECONDS, interval / 2))
        with _threads_lock:
            if not leases:
                del _threads[handle]
                return
        tasks: list[Callable[[], object]] = []
        if n_unsaved := len(handle.pending_saves.policies):
            # Assume that each process saves as many trials in one transaction as this one does.
            n_savers = repository.read_cached(lambda index: index.n_leased) / n_unsaved
            if time.monotonic() - last_save >= n_savers / _SAVES_PER_SECOND:
                last_save = time.monotonic()
                tasks.append(handle.flush)
        if time.monotonic() - last_heartbeat >= interval:
            last_heartbeat = time.monotonic()
            tasks += [partial(repository.send_heartbeat, lease) for lease in leases.copy() if lease]
        for task in tasks:
            try:
                task()
            except Exception as error:
                # Trials continue, as the storage may recover before they finish.
                if not has_warned:
                    _logger.warning("Failed to save a running trial's progress. %s", error)
                has_warned = True
