"""Storage backends for studies."""

import os
from typing import TYPE_CHECKING

from tunekit.storages.base import BaseStorage
from tunekit.storages.memory import InMemoryStorage
from tunekit.utils.optuna_compat import create_missing_name_error

__all__ = ["BaseStorage", "InMemoryStorage", "RDBStorage", "StorageLike", "get_storage"]

StorageLike = str | os.PathLike[str] | BaseStorage


def get_storage(storage: StorageLike | None) -> BaseStorage:
    """Return the storage for a SQLAlchemy URL or SQLite path, or an in-memory one for None."""
    if storage is None:
        return InMemoryStorage()
    if isinstance(storage, BaseStorage):
        return storage
    from tunekit.storages.rdb import RDBStorage

    return RDBStorage(storage)


if TYPE_CHECKING:
    from tunekit.storages.rdb import RDBStorage
else:

    def __getattr__(name: str) -> object:
        # SQLAlchemy is slow to import, and in-memory studies do not need it.
        if name == "RDBStorage":
            from tunekit.storages.rdb import RDBStorage

            return RDBStorage
        raise create_missing_name_error(__name__, name)
