"""Distributions for categorical parameters, which the Gaussian cannot model."""

import numpy as np
from numpy.random import Generator

from tunekit.history import Array

_LEARNING_RATE = 0.2


class CategoricalModel:
    """One distribution per categorical parameter, updated toward the parents' values."""

    def __init__(self, sizes: Array, popsize: int) -> None:
        self._probabilities = [np.full(int(size), 1 / size) for size in sizes]
        # Uniform mixture weight, set so that about one value per generation is drawn uniformly.
        self._margin = min(0.25, 1 / (popsize * max(1, len(sizes))))
        self._update_thresholds()

    def sample_choices(self, count: int, rng: Generator) -> Array:
        units = rng.random((count, len(self._probabilities)))
        for column, cdf in enumerate(self._thresholds):
            units[:, column] = (cdf.searchsorted(units[:, column]) + 0.5) / (len(cdf) + 1)
        return units

    def update_probabilities(self, parents: Array, weights: Array) -> None:
        for p, units in zip(self._probabilities, parents.T, strict=True):
            is_active = ~np.isnan(units)
            cells = (units[is_active] * len(p)).astype(np.intp)
            counts = np.bincount(cells, weights[is_active], len(p))
            p += _LEARNING_RATE * (counts - counts.sum() * p)
        self._update_thresholds()

    def _update_thresholds(self) -> None:
        mixed = [(1 - self._margin) * p + self._margin / len(p) for p in self._probabilities]
        self._thresholds = [p.cumsum()[:-1] for p in mixed]
