"""A stable `worker_index` for each process of an executor, which provides none itself."""

import sqlite3
import tempfile
from itertools import count
from pathlib import Path
from threading import Lock

#: For each pool, this process's index and the connection whose lock reserves it.
_claims: dict[str, tuple[int, sqlite3.Connection]] = {}
_lock = Lock()


def claim_worker_index(pool_name: str) -> int:
    """Return the lowest index that no other live process of the pool has on this machine."""
    with _lock:
        indexes = count()
        while pool_name not in _claims:
            directory, index = Path(tempfile.gettempdir(), pool_name), next(indexes)
            for item in (directory.parent, directory):
                item.mkdir(0o700, exist_ok=True)
            # SQLite's file lock is portable, and is released when the process dies.
            connection = sqlite3.connect(directory / str(index), 0, check_same_thread=False)
            try:
                connection.execute("BEGIN IMMEDIATE")
                _claims[pool_name] = index, connection
            except sqlite3.OperationalError as error:
                connection.close()
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
        return _claims[pool_name][0]
