"""Vectorised conversion to unit coordinates."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from tunekit.distributions import BaseDistribution

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


class Scale:
    """The axes of several distributions. Arrays have shape (n_points, n_params)."""

    def __init__(self, distributions: Iterable[BaseDistribution]) -> None:
        axes = np.array([d.axis for d in distributions], dtype=float).reshape(-1, 4)
        self._origin, self._span, log, gap = axes.T.copy()
        self._log = np.flatnonzero(log)
        self._linear = np.flatnonzero((gap > 0) & (log == 0))
        self._log_int = np.flatnonzero((gap > 0) & (log > 0))
        self._cells = np.rint(self._span[self._linear] / gap[self._linear])

    def to_units(self, codes: Array) -> Array:
        """Convert `codes` to unit coordinates in place, and return the array."""
        if len(self._log):
            codes[:, self._log] = np.log(np.maximum(codes[:, self._log], 5e-324))
        codes -= self._origin
        codes /= self._span
        return codes

    def get_cell_widths(self, points: Array) -> Array:
        """Return the width of the unit interval of each coordinate's value, or 0 if continuous."""
        widths = np.zeros_like(points)
        widths[..., self._linear] = 1 / self._cells
        if len(self._log_int):
            origin, span = self._origin[self._log_int], self._span[self._log_int]
            widths[..., self._log_int] = np.exp(-origin - points[..., self._log_int] * span) / span
        return widths

    def snap_points(self, points: Array) -> None:
        """Round each discrete coordinate of `points`, in place, to the coordinate of its value."""
        if len(self._linear):
            cell = np.minimum(np.floor(points[:, self._linear] * self._cells), self._cells - 1)
            points[:, self._linear] = (cell + 0.5) / self._cells
        if len(self._log_int):
            origin, span = self._origin[self._log_int], self._span[self._log_int]
            interior = points[:, self._log_int] * (1 - 2e-12) + 1e-12
            codes = np.rint(np.exp(origin + interior * span))
            points[:, self._log_int] = (np.log(codes) - origin) / span
