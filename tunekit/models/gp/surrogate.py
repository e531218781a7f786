"""Gaussian process surrogates for a study's objectives and constraints."""

from typing import NamedTuple

import numpy as np

from tunekit.history import Array, History, Indices
from tunekit.history.ranking import TrainingSubset, get_refit_count
from tunekit.history.search_space import EncodedSpace
from tunekit.models.gp.kernel import (
    NOISE_PRIOR,
    NOISELESS_PRIOR,
    Features,
    HyperparameterPrior,
    Hyperparameters,
    Prior,
)
from tunekit.models.gp.regression import GaussianProcess, fit_hyperparameters
from tunekit.models.gp.targets import Target, build_targets, select_usable_rows
from tunekit.models.gp.warping import Warp
from tunekit.models.priors.ensemble import PriorMeanEnsemble
from tunekit.models.priors.informed import InformedModel

#: Enough results to fit the few hyperparameters. The fit's cost is cubic in this number.
_MAX_FITTED = 110
#: An approximate optimum is sufficient for sampling.
_MAX_EVALUATIONS = 10
#: The log prior odds that a built-in prior suits the objective.
_INFORMED_LOG_ODDS = 1.0


def select_modelled_rows(history: History) -> Indices:
    """Return up to about 350 rows of the results, best first."""
    subset = history.cached(select_modelled_rows, lambda _: _create_training_subset())
    return subset.select_rows(history.results, range(len(history.results)))


class Surrogate(NamedTuple):
    target: Target
    model: GaussianProcess
    #: Whether the model has a built-in prior's mean, basis functions and hyperparameters.
    is_informed: bool


def build_surrogates(
    history: History, rows: Indices, pending: Array, warp: Warp, is_noiseless: bool, fidelity: float
) -> list[Surrogate]:
    """Fit a model for each target to `rows` of the results, which are sorted best first."""
    known = np.concatenate([history.results.points[select_usable_rows(history, rows)], pending])
    noise = NOISELESS_PRIOR if is_noiseless else NOISE_PRIOR
    key = _FitCache, warp, noise, history.knowledge_key
    cache, surrogates = history.cached(key, lambda _: _FitCache(warp, noise)), []
    for target, candidates in _list_models(history, rows, known, warp, len(history.results), noise):
        index, hyper = cache.get_fit(target, history) or (0, None)
        features, prior = candidates[index]
        hyper = hyper or Hyperparameters.from_logs(prior.means)  # A new target has no fit yet.
        model = GaussianProcess(features, hyper, target.observed, pending, fidelity)
        surrogates.append(Surrogate(target, model, is_informed=index > 0))
    return surrogates


def _list_models(
    history: History, rows: Indices, known: Array, warp: Warp, count: int, noise: Prior
) -> list[tuple[Target, list[tuple[Features, HyperparameterPrior]]]]:
    """Pair each target with its candidate models, as of `count` results.

    Only objectives use prior knowledge. Their first model has just the blended prior mean, with a
    weight that can shrink to 0. With built-in priors, the second one relies on them.
    """
    features = Features(EncodedSpace.from_history(history).is_choice, known)
    generic = HyperparameterPrior.from_dimension(features.n_params, noise)
    models = objective_models = [(features, generic)]
    if history.has_prior_knowledge:
        ensemble = PriorMeanEnsemble.from_history(history)
        objective_models = [(ensemble.create_features(history, count, known), generic)]
    if history.priors:
        informed = InformedModel(history, history.results.points[select_usable_rows(history, rows)])
        prior = informed.create_hyperparameter_prior(noise)
        objective_models.append((informed.create_features(known), prior))
    targets = build_targets(history, rows, features, warp)
    return [(t, objective_models if t.limit is None else models) for t in targets]


def _create_training_subset() -> TrainingSubset:
    return TrainingSubset(n_best=64, n_latest=100, n_older=100)


class _FitCache:
    """Each target's model and hyperparameters, refitted whenever the result count grows by 25%.

    Fixed refit counts and a fixed initial point make them a pure function of the history.
    """

    def __init__(self, warp: Warp, noise: Prior) -> None:
        self._warp, self._noise = warp, noise
        self._count = 0
        self._by_key: dict[int | str, tuple[int, Hyperparameters]] = {}

    def get_fit(self, target: Target, history: History) -> tuple[int, Hyperparameters] | None:
        """Return the index of the most probable candidate model, and its hyperparameters."""
        results = history.results
        if (count := get_refit_count(len(results), 4)) != self._count:
            self._count, self._by_key = count, {}
            rows = _create_training_subset().select_rows(results, range(count))
            kept = np.linspace(0, len(rows) - 1, min(len(rows), _MAX_FITTED))
            rows = rows[kept.round().astype(int)]
            known = results.points[select_usable_rows(history, rows)]
            for t, models in _list_models(history, rows, known, self._warp, count, self._noise):
                fits = [fit_hyperparameters(f, t.observed, _MAX_EVALUATIONS, p) for f, p in models]
                scores = [fit.log_posterior + i * _INFORMED_LOG_ODDS for i, fit in enumerate(fits)]
                best = int(np.argmax(scores))
                self._by_key[t.key] = best, fits[best].hyper
        return self._by_key.get(target.key)
