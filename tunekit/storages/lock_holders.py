"""Identification of the processes that hold the lock that a worker is waiting for."""

import os
from pathlib import Path

import sqlalchemy as sa

_POSTGRESQL_BLOCKERS = sa.text(
    """SELECT application_name, pid, client_addr FROM pg_stat_activity
    WHERE cardinality(pg_blocking_pids(pid)) = 0 AND pid IN (
        SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity
        WHERE datname = current_database())"""
)
_MYSQL_BLOCKERS = sa.text(
    """SELECT id, host FROM information_schema.processlist
    JOIN information_schema.innodb_trx ON trx_mysql_thread_id = id
    WHERE db = DATABASE() AND trx_state = 'RUNNING' AND trx_rows_locked > 0"""
)


def list_file_holders(database_path: Path) -> list[str]:
    """Describe the other processes that lock `database_path` or its lock file. Linux only.

    /proc/locks lists each lock as "1: POSIX ADVISORY READ pid major:minor:inode ...".
    """
    paths = database_path, Path(f"{database_path}.lock")
    inodes = tuple(f":{path.stat().st_ino}" for path in paths if path.exists())
    locks = [line.split() for line in Path("/proc/locks").read_text().splitlines()]
    # Lines with "->" are waiters, not holders.
    pids = {int(lock[4]) for lock in locks if lock[1] != "->" and lock[5].endswith(inodes)}
    return [_describe_process(pid) for pid in sorted(pids - {os.getpid()})]


def list_postgresql_holders(engine: sa.Engine) -> list[str]:
    with engine.connect() as connection:
        rows = connection.execute(_POSTGRESQL_BLOCKERS).all()
    return [f"{name or 'a client'} (session {pid}, from {host})" for name, pid, host in rows]


def list_mysql_holders(engine: sa.Engine) -> list[str]:
    """Describe the sessions that hold row locks. Requires the PROCESS privilege."""
    import psutil

    with engine.connect() as connection:
        rows = connection.execute(_MYSQL_BLOCKERS).all()
    sockets = [item for item in psutil.net_connections("tcp") if item.pid and item.raddr]
    pids_by_port = {str(socket.laddr[1]): socket.pid for socket in sockets if socket.laddr}
    holders = []
    for session, host in rows:
        pid = pids_by_port.get(host.rpartition(":")[2])
        client = _describe_process(pid) if pid else "a client"
        holders.append(f"{client} (session {session}, from {host})")
    return holders


def _describe_process(pid: int) -> str:
    import psutil

    process = psutil.Process(pid)
    is_suspended = process.status() == psutil.STATUS_STOPPED
    # Omit the command line, which may contain a password.
    return f"process {pid} ({process.name()}{', suspended' if is_suspended else ''})"
