"""The check of a point that was proposed without the study lock against concurrent proposals."""

from collections.abc import Iterable

import numpy as np

from tunekit.core.records import Record
from tunekit.history import Array, EncodedSpace, History

#: A new point collides within this fraction of the distance to the nearest earlier point.
_COLLISION_RATIO = 0.5
_N_RECENT_RESULTS = 500


class CollisionCheck:
    def __init__(self, planned: Record, history: History, vacant: Iterable[Record]) -> None:
        """Record the trials whose points can still change, and the distance to the known points."""
        space, self._columns = EncodedSpace.from_history(history), history.columns
        self._scale, self._record_count = space.scale, len(history.records)
        self._unfinished = [*history.under_way, *vacant]
        self._point = self._encode_points([planned])
        pending = space.get_pending_points(history, planned.number)
        known = np.concatenate([history.results.points[-_N_RECENT_RESULTS:], pending])
        self._radius = _COLLISION_RATIO * self._measure_distance(known) + 1e-9

    def has_collision(self, history: History) -> bool:
        """Return whether `history` has a new point that is too close to the proposed one."""
        records = history.records
        if history.columns != self._columns or len(records) < self._record_count:
            return True
        new = [
            records[old.number]
            for old in self._unfinished
            if old.number < len(records) and records[old.number] is not old
        ]
        new += records[self._record_count :]
        new = [record for record in new if record.plan or record.space or record.presets]
        return bool(new) and self._measure_distance(self._encode_points(new)) <= self._radius

    def _encode_points(self, records: list[Record]) -> Array:
        points = self._columns.encode_planned_points(records)
        self._scale.snap_points(points)
        return points

    def _measure_distance(self, points: Array) -> float:
        """Return the distance to the nearest of `points`, over the parameters that both have."""
        squares = np.nansum((points - self._point) ** 2, axis=1)
        return float(np.sqrt(squares.min(initial=np.inf)))
