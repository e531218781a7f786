"""Trial directories. This is the only module that deletes trial files."""

import atexit
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self
from zlib import crc32

from tunekit.logging import get_logger

_logger = get_logger(__name__)
_SAMPLED_BYTES = 65536


@cache
def get_temporary_root() -> Path:
    """Return the root directory for in-memory studies, created lazily and removed at exit."""
    root, pid = Path(tempfile.gettempdir(), f"tunekit-{os.urandom(12).hex()}"), os.getpid()

    @atexit.register
    def remove_root() -> None:
        if os.getpid() == pid:  # A forked child must not remove it.
            shutil.rmtree(root, ignore_errors=True)

    return root


class DatabaseIdentity(NamedTuple):
    """Distinguishes a database from its copies."""

    #: A SQLite file's absolute path, or the name of a database on a server.
    location: str
    #: A SQLite file's inode, which a rename preserves. 0 for other storages.
    inode: int = 0

    @property
    def checksum(self) -> int:
        return crc32(ascii(self.location).encode())


class Directories(NamedTuple):
    """Locates the directories of one study's trials, and tracks which database owns each.

    Copies of a database can share a study directory. The first line of a trial directory's
    journal names its owner, and only the owner writes to that directory or removes it.
    """

    #: The study's directory under each current or former root. New trials use the first.
    study_directories: tuple[Path, ...] = ()
    owner: DatabaseIdentity = DatabaseIdentity("")

    @classmethod
    def from_roots(
        cls, roots: Iterable[Path], study_name: str, study_id: int, owner: DatabaseIdentity
    ) -> Self:
        """Build the paths from `study_id`, for uniqueness, and a sanitized `study_name` label."""
        name = "-".join([*re.findall("[A-Za-z0-9]+", study_name[:40]), f"{study_id:016x}"])
        return cls(tuple(root / name for root in dict.fromkeys(roots)), owner)

    def find_directory(self, name: str) -> Path | None:
        """Return the path of directory `name`, which may not exist, or None without a root."""
        # `name` comes from the database, so sanitize it to prevent path traversal.
        paths = [parent / re.sub(r"[^\w-]", "_", name) for parent in self.study_directories]
        if len(paths) > 1:
            paths = [path for path in paths if _is_in_use(path)] or paths
        return paths[0] if paths else None

    def require_root(self) -> None:
        if not self.study_directories:
            raise ValueError(
                "Trial directories require a root when the storage is a database server. Pass a "
                "path that every worker can access as create_study(directory=...)."
            )

    def find_writable_directory(self, name: str) -> Path:
        """Return `find_directory(name)`, or an alternative path if another database owns it."""
        self.require_root()
        path = self.find_directory(name)
        assert path
        if _is_in_use(path) and not self.is_owner(path):
            return self.study_directories[0] / f"{path.name}-{self.owner.checksum:08x}"
        return path

    def create_directory(self, path: Path) -> None:
        """Create `path`, from `find_writable_directory`. The caller must write the journal next."""
        root = path.parents[1]
        is_temporary = root.parent == Path(tempfile.gettempdir())
        root.mkdir(0o700 if is_temporary else 0o777, parents=True, exist_ok=True)
        get_journal_path(path).parent.mkdir(parents=True, exist_ok=True)
        if not get_journal_path(path).exists():  # Written first, so every directory has an owner.
            self.write_journal(path, "")
        path.mkdir(exist_ok=True)

    def write_journal(self, path: Path, text: str) -> None:
        """Atomically replace the journal of `path` with the owner line followed by `text`."""
        journal = get_journal_path(path)
        temporary_path = journal.with_name(f"{journal.name}.{os.urandom(4).hex()}")
        temporary_path.write_text(f"{json.dumps(self._describe_owner(path))}\n{text}", "ascii")
        temporary_path.replace(journal)

    def is_owner(self, path: Path) -> bool:
        """Return whether this database created `path`, or was moved or copied together with it."""
        if path.parent.resolve().parent == Path(f"{self.owner.location}.trials"):
            return True
        try:
            with get_journal_path(path).open() as journal:
                location, inode = json.loads(journal.readline())
        except OSError, ValueError:
            # Format 0002 did not record an owner, and any SQLite file may be a copy.
            return not self.owner.inode
        return bool(location == self._describe_owner(path)[0] or 0 != inode == self.owner.inode)

    def _describe_owner(self, path: Path) -> tuple[str, int]:
        location, inode = self.owner
        return os.path.relpath(location, path.parent.resolve()) if inode else location, inode

    def copy_directory(self, source: Path, target: Path) -> None:
        """Copy another database's trial directory `source` to `target`, unless `target` exists."""
        if source.is_dir() and not target.exists():
            temporary_path = target.with_name(f"{target.name}.partial")
            shutil.copytree(source, temporary_path, symlinks=True, dirs_exist_ok=True)
            # Copy the journal last, so that it is at least as recent as the files.
            get_journal_path(target).parent.mkdir(exist_ok=True)
            self.write_journal(target, read_journal(source))
            temporary_path.rename(target)

    def remove_directory(self, name: str) -> None:
        """Remove directory `name` if this database owns it. Symlinks are not followed."""
        path = self.find_directory(name)
        if path is None or not os.path.lexists(path) or not self.is_owner(path):
            return
        try:
            if path.parent.is_symlink():
                raise OSError(f"{path.parent} is a symlink")
            path.unlink() if path.is_symlink() else shutil.rmtree(path)
            get_journal_path(path).unlink(missing_ok=True)
            # Leave an empty journal if the name would otherwise resolve to another database's copy.
            if self.find_directory(name) != path:
                get_journal_path(path).parent.mkdir(exist_ok=True)
                self.write_journal(path, "")
        except FileNotFoundError:
            pass  # Another worker is removing it concurrently.
        except OSError as error:
            _logger.warning("Failed to remove trial directory %s: %s.", path, error)


def get_journal_path(directory: Path) -> Path:
    """Return the journal's path. It is outside `directory`, which only the objective writes to."""
    return directory.parent / ".journals" / f"{directory.name}.jsonl"


def read_journal(directory: Path) -> str:
    """Return the journal of `directory` without the owner line, or "" if it is unreadable."""
    try:
        return get_journal_path(directory).read_text("ascii", "replace").partition("\n")[2]
    except OSError:
        return ""


def rename_stale_directory(path: Path) -> None:
    """Rename `path` if it is not empty, to keep files written for other parameter values."""
    if path.exists() and any(path.iterdir()):
        path.rename(path.with_name(f"{path.name}.outdated-{os.urandom(3).hex()}"))


def compute_file_checksum(directory: Path | None) -> int:
    """Return a checksum of each file's name, size, head and tail, excluding stdout and stderr."""
    checksum = 0
    for path in sorted(directory.rglob("*")) if directory else ():
        if path.is_file() and not path.name.startswith(("stdout.txt", "stderr.txt")):
            with suppress(OSError), path.open("rb") as file:
                head, size = file.read(_SAMPLED_BYTES), file.seek(0, os.SEEK_END)
                file.seek(max(0, size - _SAMPLED_BYTES))
                checksum = crc32(ascii((path.name, size)).encode() + head + file.read(), checksum)
    return checksum


def _is_in_use(path: Path) -> bool:
    return os.path.lexists(path) or get_journal_path(path).exists()
