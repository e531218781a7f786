"""A fair lock for a SQLite file.

SQLite's busy handler polls, which starves some workers indefinitely when there are dozens. A
blocking lock on a separate file queues them in the kernel. It provides only fairness: where it is
unavailable, SQLite's own locks still guarantee consistency.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def acquire_file_lock(lock_path: str, is_write: bool) -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            import fcntl

            # Readers do not create the lock file, so a read has no side effects.
            descriptor = os.open(lock_path, os.O_RDWR | (os.O_CREAT if is_write else 0), 0o666)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX if is_write else fcntl.LOCK_SH)
        yield
