"""The Gaussian process prior that the built-in priors imply for a study's standardised losses."""

import math

import numpy as np

from tunekit.history import Array, History
from tunekit.history.search_space import EncodedSpace
from tunekit.models.gp.kernel import NOISE_PRIOR, Features, HyperparameterPrior, Prior
from tunekit.models.priors.learned import LearnedPriors

#: The factor on the generic trend in the columns that a prior covers, and in the others.
_COVERED_TREND_SCALE, _UNCOVERED_TREND_SCALE = 0.1, 1.5
#: The standard deviation of each log hyperparameter around its learned value.
_LENGTHSCALE_STD, _VARIANCE_STD = 0.4, 0.8
#: With a fixed seed, nearby points share their noise, so most of it belongs to the rough term.
_ROUGH_SHARE = 0.8
#: A new data set fits the basis functions less well than those that they were learned from.
_RESIDUAL_FACTOR = 2


class InformedModel:
    def __init__(self, history: History, observed_points: Array) -> None:
        """Scale the priors so that their expected variance at `observed_points` is 1."""
        self._learned = LearnedPriors.from_history(history)
        self._is_choice = EncodedSpace.from_history(history).is_choice
        priors, masks = self._learned.priors, self._learned.assign_points(observed_points)
        shares = (masks.sum(axis=1) + 1e-9) / (masks.sum() + 1e-9 * len(priors))
        self._residual = float(shares @ [prior.residual_variance for prior in priors])
        self._noise = float(shares @ [prior.noise_variance for prior in priors])
        self._lengthscales = np.fmin.reduce([prior.lengthscales for prior in priors])
        pairs = zip(priors, masks, strict=True)
        outputs = [prior.evaluate_points(observed_points[mask]) for prior, mask in pairs]
        self._offsets = [output[0].mean() if output.size else 0.0 for output in outputs]
        variances = [output.var(axis=1).sum() if output.size else 0.0 for output in outputs]
        self._scale = 1 / math.sqrt(shares @ variances + self._residual / 2 + self._noise)

    def _evaluate_priors(self, points: Array) -> Array:
        means, bases = np.zeros((1, len(points))), []
        priors, masks = self._learned.priors, self._learned.assign_points(points)
        for prior, offset, mask in zip(priors, self._offsets, masks, strict=True):
            output = prior.evaluate_points(points) * (self._scale * mask)
            means += output[0] - offset * self._scale * mask
            bases += [output[1:], mask[None]]  # The level of each choice of model is unknown.
        return np.concatenate([means, *bases])

    def create_features(self, known: Array) -> Features:
        is_covered = ~np.isnan(self._lengthscales)
        trend_scales = np.where(is_covered, _COVERED_TREND_SCALE, _UNCOVERED_TREND_SCALE)
        return Features(self._is_choice, known, self._evaluate_priors, trend_scales)

    def create_hyperparameter_prior(self, noise: Prior) -> HyperparameterPrior:
        generic = HyperparameterPrior.from_dimension(len(self._is_choice), noise, NOISE_PRIOR)
        smooth, noise_variance = (
            _RESIDUAL_FACTOR * self._residual * self._scale**2,
            self._noise * self._scale**2,
        )
        rough, white = _ROUGH_SHARE * noise_variance, (1 - _ROUGH_SHARE) * noise_variance
        learned = np.log([*self._lengthscales, smooth, rough, 1, white])
        means = np.where(np.isnan(learned), generic.means, learned).clip(
            generic.lows, generic.highs
        )
        stds = np.repeat([_LENGTHSCALE_STD, _VARIANCE_STD], [len(self._lengthscales), 4])
        return generic._replace(means=means, precisions=np.diag(stds**-2.0))
