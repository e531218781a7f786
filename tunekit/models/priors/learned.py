"""The built-in priors as functions of a study's unit coordinates.

A prior is a Gaussian process that was fitted to many data sets (as in Wang et al. 2024). A small
network gives its mean and a few basis functions, which span the ways in which data sets differ.
A rational quadratic kernel and noise describe the rest. benchmarks/tables/learn.py trains it.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tunekit.distributions import BaseDistribution
from tunekit.history import Array, History, Mask
from tunekit.history.ranges import get_moving_column
from tunekit.models.priors.libraries import LIBRARIES, encode_value

_GRID = np.linspace(0, 1, 129)


def evaluate_network(layers: Sequence[Array], inputs: Array) -> list[Array]:
    """Return each layer's input, then the output. The last row of a layer is its bias."""
    activations = [2 * inputs - 1]
    for index, layer in enumerate(layers, 1):
        values = activations[-1] @ layer[:-1] + layer[-1]
        activations.append(values if index == len(layers) else np.tanh(values))
    return activations


@lru_cache(maxsize=1024)
def _tabulate_inputs(
    distribution: BaseDistribution, axis: tuple[float, ...], neutral: float
) -> Array:
    values = [distribution.decode(distribution.unit_to_code(unit)) for unit in _GRID.tolist()]
    return np.array([encode_value(value, axis, neutral) for value in values])


class LearnedPrior:
    def __init__(self, stored: Mapping[str, Any], history: History) -> None:
        """Bind the `stored` result of `load_prior` to the columns of `history`."""
        self.library: str = stored["library"]
        self.min_score: int = stored["min_score"]
        self.residual_variance: float = stored["residual_variance"]
        self.noise_variance: float = stored["noise_variance"]
        self._layers = [np.array(layer) for layer in stored["layers"]]
        self._assumed = np.array(stored["assumed"], dtype=float)
        #: Each column's score in recognition, which is 0 if the prior does not cover it.
        self.scores = np.zeros(len(history.params))
        #: The residual's lengthscale in each covered column.
        self.lengthscales = np.full(len(history.params), np.nan)
        self._conversions: list[tuple[int, int, Array]] = []
        for column, param in enumerate(history.params):
            if param.name in stored["names"] and param is not get_moving_column(param.name):
                index, self.scores[column] = stored["names"][param.name]
                axis, neutral = tuple(stored["axes"][index]), stored["neutral"][index]
                table = _tabulate_inputs(param.distribution, axis, neutral)
                self._conversions.append((column, index, table))
                self.lengthscales[column] = stored["lengthscales"][index] / max(np.ptp(table), 0.2)

    def evaluate_points(self, points: Array) -> Array:
        """Return the mean and then each basis function, with shape (1 + rank, n_points)."""
        inputs = np.tile(self._assumed, (len(points), 1))
        for column, index, table in self._conversions:
            values = np.interp(points[:, column], _GRID, table)
            np.copyto(inputs[:, index], values, where=~np.isnan(values))
        return evaluate_network(self._layers, inputs)[-1].T


class LearnedPriors:
    """A study's priors. At most one applies to a point, as each belongs to a choice of model."""

    def __init__(self, history: History) -> None:
        priors = [LearnedPrior(stored, history) for _, stored in sorted(history.priors.items())]
        order = {library: index for index, library in enumerate(LIBRARIES)}
        self.priors = sorted(priors, key=lambda p: (p.min_score, order.get(p.library, 0)))
        self._scores = np.array([prior.scores for prior in self.priors])
        self._min_scores = np.array([[prior.min_score] for prior in self.priors])

    @staticmethod
    def from_history(history: History) -> LearnedPriors:
        return history.cached((LearnedPriors, *sorted(history.priors)), LearnedPriors)

    def assign_points(self, points: Array) -> Mask:
        """Return whether each prior applies to each point, with shape (n_priors, n_points)."""
        scores = self._scores @ ~np.isnan(points.T)
        is_eligible = scores >= self._min_scores
        winners = (scores * is_eligible).argmax(axis=0)
        return np.asarray(is_eligible & (winners == np.arange(len(scores))[:, None]))
