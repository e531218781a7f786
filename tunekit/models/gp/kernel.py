"""The covariance function and the prior on its hyperparameters.

The kernel is the sum of a constant and three terms: a smooth and a rough rational quadratic term,
and a quadratic trend in each parameter that extrapolates to unexplored regions. docs/benchmarks.md
describes how the constants were tuned.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from tunekit.history import Array, Mask

Prior = tuple[float, ...]
#: Maps points to a prior mean followed by basis functions, with shape (1 + rank, n_points).
PriorFunction = Callable[[Array], Array]

#: The prior variance of the constant term, for standardised values.
CONSTANT_VARIANCE = 1.0
#: The factor on the squared distance in the rough term.
ROUGH_SCALE = 60.0
# Priors on the log noise variance: (mean, standard deviation, lower bound, upper bound).
NOISE_PRIOR = (-5.5, 2.5, -17.0, 1.0)
NOISELESS_PRIOR = (-16.0, 0.1, -16.0, -16.0)
#: The prior on the rough term's log variance. A larger variance would explain a new incumbent as a
#: narrow spike, and confine the search to its neighbourhood.
ROUGH_PRIOR = (-2.8, 1.4, -11.0, -2.8)
#: Puts two different categories about a third of an ordered range apart.
_CHOICE_DISTANCE = 0.25
# The prior standard deviations of the trend coefficients.
_LINEAR_STD, _QUADRATIC_STD, _QUADRATIC_SUM_STD, _CHOICE_STD = 1.3, 1.6, 0.5, 0.7


class Features:
    """One feature per ordered parameter, and a one-hot encoding of the categories in `known`."""

    def __init__(
        self,
        is_choice: Mask,
        known: Array,
        prior: PriorFunction | None = None,
        trend_scales: Array | None = None,
    ) -> None:
        """Add the basis functions of `prior` to the trend, and scale each column's own trend."""
        self._prior = prior
        self.n_params = len(is_choice)
        self._ordered = np.flatnonzero(~is_choice)
        self._choices = np.flatnonzero(is_choice)
        values = [sorted(set(np.fmax(known[:, column], -1).tolist())) for column in self._choices]
        counts = np.array([len(value) for value in values], dtype=np.intp)
        self._columns = np.repeat(self._choices, counts)
        self._values = np.concatenate([[], *values])[:, None]
        self._starts = counts.cumsum() - counts
        #: Each feature's parameter. A categorical's last feature represents any unseen value.
        self.param_indices = np.concatenate([self._ordered, self._columns, self._choices])
        self._trend_scales: Array | float = self.n_params**-0.5
        if trend_scales is not None:
            ordered, one_hot = np.split(trend_scales[self.param_indices], [len(self._ordered)])
            by_feature = np.concatenate([ordered, ordered, [trend_scales.min()], one_hot])
            self._trend_scales *= by_feature[:, None]

    def transform_points(self, points: Array) -> tuple[Array, Array, Array | float]:
        """Return the distance and trend features, each (n_features, n_points), and the mean."""
        centred = points.T[self._ordered] - 0.5
        quadratics = 6 * centred * centred - 0.5  # The second Legendre polynomial.
        if (is_inactive := np.isnan(centred)).any():
            centred[is_inactive] = quadratics[is_inactive] = 0
        # This shared term learns from few results whether the centre or the bounds are better.
        shared = _QUADRATIC_SUM_STD * quadratics.sum(axis=0, keepdims=True)
        trends = [2 * _LINEAR_STD * centred, _QUADRATIC_STD * quadratics, shared]
        if len(self._choices):
            matches = np.fmax(points.T[self._columns], -1) == self._values
            one_hot = np.concatenate([matches, ~np.logical_or.reduceat(matches, self._starts)])
            centred = np.concatenate([centred, _CHOICE_DISTANCE * one_hot])
            trends.append(_CHOICE_STD * one_hot)
        trend = np.concatenate(trends) * self._trend_scales
        if self._prior is None:
            return centred, trend, 0.0
        prior = self._prior(points)
        return centred, np.concatenate([trend, prior[1:]]), prior[0]


class Hyperparameters(NamedTuple):
    lengthscales: Array
    # The variances of the three kernel terms and of the noise.
    smooth: float
    rough: float
    trend: float
    noise: float

    @classmethod
    def from_logs(cls, logs: Array) -> Self:
        values = np.exp(logs)
        return cls(values[:-4], *values[-4:].tolist())

    def to_logs(self) -> Array:
        return np.asarray(np.log([*self.lengthscales, *self[1:]]))

    @classmethod
    def from_prior(cls, n_params: int, noise: float) -> Self:
        """Return the prior's median hyperparameters, with the noise variance set to `noise`."""
        prior = HyperparameterPrior.from_dimension(n_params)
        return cls.from_logs(prior.means)._replace(noise=noise)


class HyperparameterPrior(NamedTuple):
    """A truncated normal distribution over the log hyperparameters."""

    means: Array
    precisions: Array
    lows: Array
    highs: Array

    @classmethod
    def from_dimension(
        cls, n_params: int, noise: Prior = NOISE_PRIOR, rough: Prior = ROUGH_PRIOR
    ) -> Self:
        """Build a prior whose lengthscales grow as sqrt(`n_params`) (Hvarfner et al. 2024).

        Distances grow at the same rate. The lengthscales are positively correlated, so a few
        results cannot single out one parameter.
        """
        log_scale = math.log(0.5 * math.sqrt(n_params))
        lengthscale = (log_scale, 0.75, log_scale - 4, log_scale + 4)
        smooth = trend = (0.8, 1.2, -4, 5)
        rows = [*[lengthscale] * n_params, smooth, rough, trend, noise]
        means, deviations, lows, highs = np.array(rows).T
        precisions = np.diag(deviations**-2)
        precisions[:-4, :-4] -= 0.85 * precisions[0, 0] / n_params
        return cls(means, precisions, lows, highs)


def compute_distance_terms(a: Array, b: Array, hyper: Hyperparameters) -> tuple[Array, Array]:
    """Return smooth / (1 + r^2) and rough / (1 + ROUGH_SCALE r^2) between columns of `a`, `b`."""
    squares = (-2 * a.T) @ b
    squares += np.vecdot(a.T, a.T)[:, None]
    squares += np.vecdot(b.T, b.T)
    rough = squares + 1 / ROUGH_SCALE
    squares += 1
    np.divide(hyper.rough / ROUGH_SCALE, rough, out=rough)
    return np.divide(hyper.smooth, squares, out=squares), rough
