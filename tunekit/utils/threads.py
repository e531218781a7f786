"""Fork-safe locks and function calls with a timeout."""

import os
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from threading import RLock, Thread
from typing import Any
from weakref import WeakKeyDictionary, ref

#: Each lock's creation index, and an optional resource to close before a fork.
_LOCKS: WeakKeyDictionary[RLock, tuple[int, ref[Any] | None]] = WeakKeyDictionary()
_lock_counter = count()
_held_locks: list[RLock] = []


def call_with_timeout[T](seconds: float, function: Callable[[], T]) -> T | None:
    """Return `function()`, or None if it raises or times out. A timed-out call keeps running."""
    results: list[T] = []

    def store_result() -> None:
        with suppress(Exception):
            results.append(function())

    thread = Thread(target=store_result, name="tunekit", daemon=True)
    thread.start()
    thread.join(seconds)
    return results[0] if results else None


def create_fork_safe_lock(close_before_fork: Any = None) -> RLock:
    """Return a reentrant lock that is held during any fork, after `close_before_fork.close()`.

    To avoid deadlock, acquire multiple locks in creation order, as the fork handler does.
    """
    lock = RLock()
    _LOCKS[lock] = next(_lock_counter), close_before_fork and ref(close_before_fork)
    return lock


def _acquire_all() -> None:
    for lock, (_, reference) in sorted(_LOCKS.copy().items(), key=lambda item: item[1][0]):
        lock.acquire()
        _held_locks.append(lock)
        if reference and (resource := reference()):
            resource.close()


def _release_all() -> None:
    locks, _held_locks[:] = _held_locks[:], []
    for lock in locks:
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all
    )
