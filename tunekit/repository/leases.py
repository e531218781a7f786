"""Leases, and liveness checks for the processes that hold them."""

import hashlib
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from tunekit.core.records import Lease, Record
from tunekit.storages.base import BaseStorage

_active_leases: set[Lease] = set()


@cache
def _get_machine_id() -> str:
    """Return an id for this boot and PID namespace, since containers may share a host name."""
    parts = [platform.node()]
    with suppress(OSError):
        parts.append(Path("/proc/sys/kernel/random/boot_id").read_text())
        parts.append(str(Path("/proc/self/ns/pid").readlink()))
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:12]


@contextmanager
def acquire_lease(storage: BaseStorage) -> Iterator[Lease]:
    token, host = int.from_bytes(os.urandom(6)), platform.node()
    lease = Lease(_get_machine_id(), os.getpid(), token, host, *_identify_database(storage))
    _active_leases.add(lease)
    try:
        yield lease
    finally:
        _active_leases.discard(lease)


def _identify_database(storage: BaseStorage) -> tuple[int, int]:
    identity = storage.get_identity()
    return (identity.checksum, identity.inode) if storage.is_shared else (0, 0)


def is_inherited(record: Record, storage: BaseStorage) -> bool:
    """Return whether the trial was leased on another database, of which `storage` is a copy."""
    if (lease := record.lease) is None:
        return False
    checksum, inode = _identify_database(storage)
    is_same_file = 0 != lease.inode == inode
    return lease.location_checksum not in (0, checksum) and not is_same_file


def has_own_lease(record: Record, storage: BaseStorage) -> bool:
    is_active = record.lease in _active_leases and record.lease.pid == os.getpid()
    return is_active and not is_inherited(record, storage)


def is_known_dead(record: Record) -> bool:
    """Return whether the lease holder is dead. False on other machines, which use heartbeats."""
    if (lease := record.lease) is None or lease.machine != _get_machine_id():
        return False
    is_own_pid = lease.pid == os.getpid()
    return lease not in _active_leases if is_own_pid else not is_process_alive(lease.pid)


def is_known_running(record: Record) -> bool:
    """Return whether the lease holder is a running process on this machine.

    Such a process may send no heartbeats while C code holds the GIL.
    """
    import psutil

    if record.lease is None or record.lease.machine != _get_machine_id():
        return False
    try:
        process = psutil.Process(record.lease.pid)
        # PIDs are reused, so the process must be older than the attempt.
        is_same = process.create_time() < (record.start_time or 0) + 1
        return is_same and process.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


def is_process_alive(pid: int) -> bool:
    import psutil

    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)
