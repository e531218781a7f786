"""The root directories of a study's trials, as stored in its settings."""

import os
from collections.abc import Sequence
from pathlib import Path

from tunekit.storages import BaseStorage
from tunekit.storages.base import Settings


def add_root(
    stored: Sequence[str], directory: str | os.PathLike[str], storage: BaseStorage
) -> list[str]:
    """Return `stored` with `directory` prepended. Existing trials stay under their old roots.

    A root that is relative, or under a SQLite file's directory, is stored relative to that file and
    moves with it. Its absolute path is stored next, in case only the file is copied.
    """
    argument = Path(directory).expanduser()
    path, roots = argument.parent.resolve() / argument.name, []
    file = storage.file_path
    if file and (not argument.is_absolute() or path.is_relative_to(file.parent)):
        roots.append(os.path.relpath(path, file.parent))
    return list(dict.fromkeys([*roots, str(path), *stored]))


def resolve_roots(settings: Settings, storage: BaseStorage) -> list[Path]:
    """Return the roots, newest first. Format 0002 stored one absolute path, as "directory"."""
    paths = [*settings.get("directories", ()), *filter(None, [settings.get("directory")])]
    file, stored = storage.file_path, map(Path, paths)
    roots = [Path(os.path.normpath(file.parent / root)) if file else root for root in stored]
    return [root for root in (*roots, storage.get_directory_root()) if root and root.is_absolute()]
