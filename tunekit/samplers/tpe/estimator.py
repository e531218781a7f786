"""TPE's density estimates for the good results and for the rest.

The constants were tuned on the `core` and `more` suites of `benchmarks.efficiency`.
"""

import math
from functools import cache, lru_cache

import numpy as np
from numpy.random import Generator

from tunekit.history import Array, Indices, Mask, Status
from tunekit.samplers.context import SamplingContext

MAX_GOOD = 25
#: The number of results at which the prior mean has half its initial weight.
_PRIOR_HALF_LIFE = 30
#: Shrinkage of the good kernels' centres toward their mean, which averages out noise.
_SHRINKAGE = 0.4
#: The weight of a failed trial, high enough to keep the search away from failing regions.
_FAILURE_WEIGHT = 15.0
_LOG_ROOT_TAU = math.log(2 * math.pi) / 2


class Estimator:
    def __init__(
        self, context: SamplingContext, rows: Indices, n_results: int, n_good: float
    ) -> None:
        """Fit to `rows`, a subset of `n_results` results that is sorted best first."""
        space, self._context = context.space, context
        n_scored = int(context.results.statuses[rows].searchsorted(Status.FAILED))
        n_good = self._n_good = max(1, min(math.ceil(n_good), n_scored, MAX_GOOD))
        points = context.results.points[rows]
        # Pending trials count as bad results, so parallel workers sample different regions.
        self._centres = context.fill_inactive(np.concatenate([points, context.pending]))
        n_bad, n_failed = len(rows) - n_good, len(rows) - n_scored
        self._bad_weights = _get_bad_weights(n_bad, n_failed, len(context.pending))

        good, weights = self._centres[:n_good], _get_good_weights(n_good)[0]
        offsets = (good - weights @ good) * space.is_ordered
        good -= _SHRINKAGE * offsets
        # Scott's rule with two floors: one decays with n_results, one spans to the next grid value.
        widths = np.sqrt(weights @ (offsets * offsets)) * n_good ** (-1 / (context.width + 4))
        floor = max(0.02, min(0.3, 0.7 / n_results**0.55))
        self._widths = np.maximum(widths, np.maximum(0.3 / space.sizes, floor))
        self._widths[space.is_choice] = min(0.9, 0.15 + 2 / n_results)
        self._kernel = Kernel(self._widths, space.is_choice, space.sizes)

    def sample_candidates(self, count: int, is_joint: bool) -> Array:
        """Sample the good density. Unless `is_joint`, each coordinate draws its own kernel."""
        context, thresholds = self._context, _get_good_weights(self._n_good)[1]
        if is_joint:
            parents = self._centres[thresholds.searchsorted(context.rng.random(count))]
        else:
            parent_draws = thresholds.searchsorted(context.rng.random((count, context.width)))
            parents = np.take_along_axis(self._centres, parent_draws, axis=0)
        return context.snap_points(self._kernel.perturb_centres(parents, context.rng))

    def compute_log_ratio(self, points: Array, columns: Indices | None) -> Array:
        """Return log(good density / bad density) over `columns`, or all columns if None."""
        if columns is None:
            logs = self._kernel.compute_log_density(points, self._centres)
        else:
            space = self._context.space
            kernel = Kernel(self._widths[columns], space.is_choice[columns], space.sizes[columns])
            logs = kernel.compute_log_density(points[:, columns], self._centres[:, columns])
        n_good, weights = self._n_good, _get_good_weights(self._n_good)[0]
        good = compute_log_mixture(logs[:n_good], weights, uniform_weight=0.3 / n_good)
        return good - compute_log_mixture(logs[n_good:], self._bad_weights, uniform_weight=5)

    def compute_penalty(self, points: Array) -> Array | float:
        """Return the cost and prior-mean terms to subtract from `compute_log_ratio`."""
        history, penalty = self._context.history, self._context.compute_cost_penalty(points)
        if history.has_prior_knowledge:
            from tunekit.models.priors.ensemble import PriorMeanEnsemble

            count = len(history.results)
            prior_mean = PriorMeanEnsemble.from_history(history).get_prior_mean(history, count)
            penalty = penalty + prior_mean(points) * _PRIOR_HALF_LIFE / (_PRIOR_HALF_LIFE + count)
        return penalty


@cache
def _get_good_weights(count: int) -> tuple[Array, Array]:
    """Return normalised weights that decrease with rank, and their cumulative thresholds."""
    weights = math.log(count + 0.5) - np.log(np.arange(1, count + 1))
    weights /= weights.sum()
    return weights, weights.cumsum()[:-1]


@lru_cache(maxsize=256)
def _get_bad_weights(count: int, n_failed: int, n_pending: int) -> Array:
    """Return weights that increase with rank, so worse results repel the search more."""
    weights = np.linspace(0.3, 1.7, count)
    weights[max(0, count - n_failed) :] = _FAILURE_WEIGHT
    return np.concatenate([weights, np.full(n_pending, 1.7)])


class Kernel:
    """A product kernel, with densities relative to the uniform density.

    An ordered column has a Gaussian with standard deviation `widths`. A categorical column keeps
    its value, except that it is resampled uniformly with probability `widths`.
    """

    def __init__(self, widths: Array, is_choice: Mask, sizes: Array) -> None:
        self._widths = widths
        self._inverse_widths = ~is_choice / widths
        #: Per categorical parameter: its column, its width, and the log density a match adds.
        self._choices = [
            (column, float(widths[column]), math.log1p((1 / widths[column] - 1) * sizes[column]))
            for column in is_choice.nonzero()[0].tolist()
        ]
        # The log density at zero distance with every categorical value mismatched.
        self._log_offset = sum(2 * math.log(width) + _LOG_ROOT_TAU for _, width, _ in self._choices)
        self._log_offset -= sum(map(math.log, widths.tolist())) + len(widths) * _LOG_ROOT_TAU

    def compute_log_density(self, points: Array, centres: Array) -> Array:
        """Return log densities of shape (n_centres, n_points)."""
        a, b = centres * self._inverse_widths, points * self._inverse_widths
        logs: Array = a @ b.T
        logs += self._log_offset - 0.5 * np.vecdot(b, b)
        logs -= 0.5 * np.vecdot(a, a)[:, None]
        for column, _, match_log_density in self._choices:
            logs += match_log_density * (centres[:, column, None] == points[:, column])
        return logs

    def perturb_centres(self, centres: Array, rng: Generator) -> Array:
        """Add Laplace noise, which gives more very short and very long steps than a Gaussian."""
        points: Array = centres + rng.laplace(0, 0.9, centres.shape) * self._widths
        for column, width, _ in self._choices:
            uniforms = rng.random(len(centres)) / width
            points[:, column] = np.where(uniforms < 1, uniforms, centres[:, column])
        return points


def compute_log_mixture(log_kernels: Array, weights: Array, uniform_weight: float) -> Array:
    """Return the log of the weighted sum of the kernels (one per row) and the uniform density."""
    max_log = log_kernels.max(axis=0, initial=0)
    # The floor avoids subnormal floats, which are about 100 times slower.
    densities = np.exp(np.maximum(log_kernels - max_log, -600))
    logs: Array = np.log(weights @ densities + uniform_weight * np.exp(-max_log)) + max_log
    return logs
