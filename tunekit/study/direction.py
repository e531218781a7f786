"""Optimisation directions."""

from collections.abc import Sequence
from enum import IntEnum

from tunekit.utils.validation import require_one_of

MAX_OBJECTIVES = 30


class StudyDirection(IntEnum):
    """The optimisation direction of an objective."""

    MINIMIZE = 1
    MAXIMIZE = 2

    @property
    def sign(self) -> float:
        """The factor that converts an objective value to a loss."""
        return 1.0 if self is StudyDirection.MINIMIZE else -1.0

    def __str__(self) -> str:
        return f"StudyDirection.{self.name}"

    __repr__ = __str__


DirectionLike = str | StudyDirection


def parse_directions(
    direction: DirectionLike | None, directions: Sequence[DirectionLike] | None
) -> list[str] | None:
    """Return the stored form of `direction` or `directions`, or None if both are None."""
    if direction is not None and directions is not None:
        raise ValueError(f"Pass either direction or directions; got {direction=}, {directions=}.")
    if directions is None:
        return None if direction is None else [_parse_direction(direction)]
    if isinstance(directions, str) or not 1 <= len(directions) <= MAX_OBJECTIVES:
        raise ValueError(f"directions must list 1 to {MAX_OBJECTIVES} items; got {directions=}.")
    return [_parse_direction(item) for item in directions]


def _parse_direction(direction: DirectionLike) -> str:
    name = direction.name.lower() if isinstance(direction, StudyDirection) else direction
    require_one_of("direction", name, ["minimize", "maximize"])
    return name
