"""The search space that the command line stores with a study."""

from tunekit.repository import StudyRepository
from tunekit.space.declared import DeclaredSpace
from tunekit.space.toml_file import parse_space

#: The user attribute that holds the space file's table.
SPACE_ATTR = "tunekit:space"


def read_stored_space(repository: StudyRepository) -> DeclaredSpace | None:
    table = repository.storage.read_attrs(repository.study_id).get(SPACE_ATTR)
    return parse_space(table) if isinstance(table, dict) else None


class StoredSpaceReader:
    """Reads the current space for `ask`. A study without one pays for a single query."""

    def __init__(self, repository: StudyRepository) -> None:
        self._repository, self._is_absent = repository, False

    def read_space(self) -> DeclaredSpace | None:
        space = None if self._is_absent else read_stored_space(self._repository)
        self._is_absent = space is None
        return space
