"""A prior mean for the loss, built from source studies, parameter defaults and built-in priors.

A source study contributes a model of its ranks, and the defaults contribute a distance penalty.
Each is weighted by how well it has ranked this study's results so far (Feurer et al. 2018).
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from tunekit.history import Array, History, Source
from tunekit.history.ranking import get_refit_count, rank_rows
from tunekit.history.search_space import EncodedSpace
from tunekit.models.gp.kernel import Features, Hyperparameters
from tunekit.models.gp.regression import (
    GaussianProcess,
    Observations,
    fit_hyperparameters,
    single_threaded_blas,
)
from tunekit.models.gp.warping import standardize_values
from tunekit.models.priors.learned import LearnedPriors

PriorMeanFunction = Callable[[Array], Array]

_N_ANCHORS = 60
_MAX_COMPARED = 60
#: The prior rank correlation of a mean function, and its weight as a number of results.
_PRIOR_CORRELATION, _PRIOR_RESULTS = 0.5, 5
_DEFAULTS_WEIGHT = 0.5
#: The mean and the standard deviation of the blend's coefficient in a Gaussian process.
_COEFFICIENT = np.array([[0.7], [0.35]])


class PriorMeanEnsemble:
    def __init__(self, history: History) -> None:
        self._space = space = EncodedSpace.from_history(history)
        self._mean_functions = [_fit_source_mean(history, source) for source in history.sources]
        self._weights = [1.0] * len(self._mean_functions)
        start_params = [params for source in history.sources for params in source.params[:3]]
        start_points = [history.columns.encode_values(params) for params in start_params]
        if history.defaults:
            start_points.append(history.columns.encode_values(history.defaults))
            self._mean_functions.append(_create_defaults_mean(space, start_points[-1]))
            self._weights.append(_DEFAULTS_WEIGHT)
        if history.priors:
            self._mean_functions.append(_create_learned_mean(LearnedPriors.from_history(history)))
            self._weights.append(1.0)
        # Blend the functions at anchor points, so prediction cost is independent of their number.
        starts = np.reshape(start_points, (-1, len(space.params))).clip(0, 1)
        anchors = np.random.default_rng(0).random((_N_ANCHORS + len(starts), len(space.params)))
        np.copyto(anchors[: len(starts)], starts, where=~np.isnan(starts))
        space.scale.snap_points(anchors)
        self._anchors = anchors
        self._anchor_values = np.array([function(anchors) for function in self._mean_functions])
        self._blends: dict[int, PriorMeanFunction] = {}

    @staticmethod
    @single_threaded_blas
    def from_history(history: History) -> PriorMeanEnsemble:
        key = PriorMeanEnsemble, history.knowledge_key
        return history.cached(key, PriorMeanEnsemble)

    def compute_rank_correlations(self, history: History, count: int) -> Array:
        """Return each function's rank correlation with the first `count` results, sources first."""
        rows = rank_rows(history.results, np.arange(min(count, _MAX_COMPARED)))
        if len(rows) < 2:
            return np.zeros(len(self._mean_functions))
        observed = standardize_values(np.arange(len(rows), dtype=float))
        predictions = [function(history.results.points[rows]) for function in self._mean_functions]
        ranks = [np.sign(values[:, None] - values).sum(axis=1) for values in predictions]
        return np.array([standardize_values(r) @ observed / len(rows) for r in ranks])

    def get_prior_mean(self, history: History, count: int) -> PriorMeanFunction:
        """Return the blend as of `count` results. It shrinks to 0 if the results contradict it."""
        count = min(get_refit_count(count), _MAX_COMPARED)
        if count not in self._blends:
            evidence = self.compute_rank_correlations(history, count) * count
            evidence += _PRIOR_CORRELATION * _PRIOR_RESULTS
            reliability = (evidence / (count + _PRIOR_RESULTS)).clip(0)
            shares = reliability**2 / max((reliability**2).sum(), 1e-12)
            weights = shares * self._weights * (reliability / _PRIOR_CORRELATION).clip(max=1.5)
            blend = weights @ self._anchor_values
            hyper = Hyperparameters.from_prior(self._anchors.shape[1], noise=0.02)
            observed = Observations(self._anchors, blend, 0 * blend)
            features = Features(self._space.is_choice, self._anchors)
            self._blends[count] = GaussianProcess(features, hyper, observed).predict_mean
        return self._blends[count]

    def create_features(self, history: History, count: int, known: Array) -> Features:
        """Return features whose trend includes the blend, so the results determine its weight."""
        prior_mean = self.get_prior_mean(history, count)
        return Features(self._space.is_choice, known, lambda x: _COEFFICIENT * prior_mean(x))


def _fit_source_mean(history: History, source: Source) -> PriorMeanFunction:
    points = np.array([history.columns.encode_values(p) for p in source.params]).clip(-1, 2)
    is_shared = ~np.isnan(points).all(axis=0)
    if not is_shared.any():
        return lambda points: np.zeros(len(points))
    points, scores = points[:, is_shared], special.ndtri(source.quantiles)
    observed = Observations(points, scores, 0 * scores)
    features = Features(EncodedSpace.from_history(history).is_choice[is_shared], points)
    model = GaussianProcess(features, fit_hyperparameters(features, observed, 6).hyper, observed)
    return lambda points: model.predict_mean(points[:, is_shared])


def _create_learned_mean(learned: LearnedPriors) -> PriorMeanFunction:
    def compute_mean(points: Array) -> Array:
        means = [prior.evaluate_points(points)[0] for prior in learned.priors]
        return np.asarray((learned.assign_points(points) * means).sum(axis=0))

    return compute_mean


def _create_defaults_mean(space: EncodedSpace, defaults: Array) -> PriorMeanFunction:
    def compute_distance_penalty(points: Array) -> Array:
        offsets = np.nan_to_num(points - defaults)
        squares = np.where(space.is_choice, 0.15 * (np.abs(offsets) > 1e-9), offsets**2)
        return np.asarray(12 * squares.sum(axis=1) / np.sqrt(len(defaults)))

    return compute_distance_penalty
