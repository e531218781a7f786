"""A nearest-neighbour classifier for the draws that `require` rejects."""

from collections.abc import Sequence

import numpy as np

from tunekit.core.records import Rejection
from tunekit.history import Array, History, Indices, Mask
from tunekit.history.search_space import EncodedSpace

_MAX_POINTS = 400
#: Added to the squared distance for each differing discrete value. A constraint such as `width %
#: heads == 0` implies nothing about the neighbours of a rejected value.
_MISMATCH_PENALTY = 0.25


class RejectionModel:
    def __init__(self, history: History, trial_rejections: Sequence[Rejection]) -> None:
        """Fit to the rejections in `history` and the current trial's `trial_rejections`."""
        self._is_discrete = np.isfinite(EncodedSpace.from_history(history).sizes)
        draws = [*history.rejections[-_MAX_POINTS:], *trial_rejections[-_MAX_POINTS:]]
        self._rejected = _encode_rejections(history, draws)
        self._accepted = history.results.points[-_MAX_POINTS:]
        self._study_points = history.cached(_RejectedPoints, lambda _: _RejectedPoints())
        self._study_points.add_rejections(history, history.rejections)
        self._trial_points = _RejectedPoints()
        self._trial_points.add_rejections(history, trial_rejections)

    def is_rejected(self, points: Array) -> Mask:
        """Return whether each point exactly matches a rejected draw."""
        return self._study_points.contains(points) | self._trial_points.contains(points)

    def predict_rejected(self, points: Array, distance_ratio: float) -> Mask:
        """Return whether distance to rejected <= `distance_ratio` * distance to accepted points."""
        # A constraint can depend only on the parameters requested before its `require` call.
        columns = np.flatnonzero(~np.isnan(self._rejected).all(axis=0))
        if not len(columns) or not len(self._accepted):
            return np.zeros(len(points), dtype=bool)
        to_rejected = self._compute_min_distances(points, self._rejected, columns)
        to_accepted = self._compute_min_distances(points, self._accepted, columns)
        return to_rejected <= distance_ratio**2 * to_accepted

    def _compute_min_distances(self, points: Array, known: Array, columns: Indices) -> Array:
        """Return the squared distance over `columns` from each point to the nearest of `known`."""
        squares = np.zeros((len(points), len(known)), dtype=np.float32)
        left, right = (np.fmax(x.T[columns], -1).astype(np.float32) for x in (points, known))
        for a, b, is_discrete in zip(left, right, self._is_discrete[columns], strict=True):
            gaps = np.square(a[:, None] - b)
            squares += (
                gaps + np.float32(_MISMATCH_PENALTY) * (gaps > 1e-12) if is_discrete else gaps
            )
        return np.asarray(squares.min(axis=1))


class _RejectedPoints:
    """A set of rejected draws. Each has only the parameters that preceded its `require`."""

    def __init__(self) -> None:
        self._keys_by_columns: dict[tuple[int, ...], set[bytes]] = {}
        self._n_read = 0

    def add_rejections(self, history: History, rejections: Sequence[Rejection]) -> None:
        """Add the new entries of `rejections`, which must always be the same append-only list."""
        points = _encode_rejections(history, rejections[self._n_read :])
        self._n_read = len(rejections)
        for point in points:
            columns = np.flatnonzero(~np.isnan(point))
            keys = self._keys_by_columns.setdefault(tuple(columns.tolist()), set())
            keys.update(_compute_keys(point[None, columns]))

    def contains(self, points: Array) -> Mask:
        is_member = np.zeros(len(points), dtype=bool)
        for columns, keys in self._keys_by_columns.items():
            is_member |= [key in keys for key in _compute_keys(points[:, columns])]
        return is_member


def _encode_rejections(history: History, rejections: Sequence[Rejection]) -> Array:
    columns = history.columns
    return columns.encode_points([r for r in rejections if columns.covers_space(r.space)])


def _compute_keys(points: Array) -> list[bytes]:
    return [row.tobytes() for row in np.rint(np.fmax(points, -1) * 2**36).astype(np.int64)]
