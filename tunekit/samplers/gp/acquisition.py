"""The acquisition function: expected improvement, or expected hypervolume improvement."""

import math

import numpy as np
from numpy.random import Generator
from scipy import spatial, special

from tunekit.history import Array, Indices, Status
from tunekit.models.gp.surrogate import build_surrogates
from tunekit.models.gp.targets import select_usable_rows
from tunekit.models.gp.warping import warp_half_rank, warp_logarithmic
from tunekit.samplers.context import SamplingContext

#: (warp, minimum improvement) pairs. Trials alternate between them, because each warp stalls on
#: problems that the other solves. Only every second trial may refine the incumbent.
_WARP_SCHEDULE = ((warp_half_rank, 0.1), (warp_logarithmic, 0.0))
#: Maximum log penalty for being closer to a bound than the incumbent. Users choose ranges wider
#: than the good values, so the bounds are less promising than extrapolation predicts.
_BOUND_PENALTY = 0.7
#: A point within this Chebyshev distance of a result must be predicted to beat the incumbent.
_MIN_DISTANCE = 0.01
#: A built-in prior starts near the optimum, where small gains are mostly noise.
_INFORMED_MIN_IMPROVEMENT = 0.35
#: Predicted deviations grow by this multiple of the share of pruned trials.
_CURVE_EXPLORATION, _CASE_EXPLORATION = 0.5, 1.0
_N_RAYS = 192


class Acquisition:
    """The log of the expected improvement times the probability of feasibility."""

    def __init__(self, context: SamplingContext, rows: Indices, is_noiseless: bool) -> None:
        """Fit surrogates to `rows` of the results, which are sorted best first."""
        warp, min_improvement = _WARP_SCHEDULE[context.number % len(_WARP_SCHEDULE)]
        models = build_surrogates(
            context.history, rows, context.pending, warp, is_noiseless, context.fidelity
        )
        rows = select_usable_rows(context.history, rows)
        statuses, n_pending = context.results.statuses[rows], len(context.pending)
        is_cheap = context.results.fidelities[rows] < 1
        # Pruning makes poor trials cheap, so explore more.
        has_cases = bool(context.results.records[rows[0]].case_values)
        weight = _CASE_EXPLORATION if has_cases else _CURVE_EXPLORATION
        self._exploration = 1 + weight * np.mean((statuses == Status.PRUNED) & ~is_cheap)
        if context.fidelity < 1 or is_cheap.all():  # A cheap run must beat the other cheap ones.
            statuses[is_cheap & (statuses == Status.PRUNED)] = Status.FEASIBLE
        self._objectives = [model for target, model, _ in models if target.limit is None]
        self._constraints = [(m, t.limit) for t, m, _ in models if t.limit is not None]
        # The baseline for improvement includes the predicted results of pending trials.
        is_feasible = np.concatenate([statuses == Status.FEASIBLE, np.ones(n_pending, bool)])
        for model, limit in self._constraints:
            is_feasible[len(rows) :] &= model.fitted[len(model.fitted) - n_pending :] <= limit
        fitted = np.transpose([model.fitted for model in self._objectives])
        # Until a result is feasible, maximise only the probability of feasibility.
        is_constrained = any(isinstance(target.key, str) for target, _, _ in models)
        baseline = fitted[is_feasible] if is_feasible.any() or is_constrained else fitted
        self._cost_penalty = context.compute_cost_penalty
        self._is_ordered = context.space.is_ordered
        if models[0].is_informed:  # A built-in prior has learned which bounds are good.
            self._is_ordered = np.zeros_like(self._is_ordered)
            min_improvement = _INFORMED_MIN_IMPROVEMENT
        self._tried = np.nan_to_num(context.results.points[rows], nan=-1)
        self._incumbent_proximity = self._measure_bound_proximity(context.results.points[rows[:1]])
        self._best = baseline.min() - min_improvement if len(baseline) else None
        has_front = len(self._objectives) > 1 and len(baseline)
        self._gain = HypervolumeGain(baseline, fitted, context.rng) if has_front else None

    def __call__(self, points: Array) -> Array:
        scores = np.zeros(len(points)) - self._cost_penalty(points)
        for model, limit in self._constraints:
            means, deviations = model.predict(points)
            scores += special.log_ndtr((limit - means) / deviations)
        predictions = np.array([model.predict(points) for model in self._objectives])
        means, deviations = predictions[:, 0], predictions[:, 1] * self._exploration
        if self._gain is not None:
            scores += self._gain.compute_log_expected_gain(means, deviations)
        elif self._best is not None:
            scores += compute_log_expected_improvement(means[0], deviations[0], self._best)
            excess_proximity = self._measure_bound_proximity(points) - self._incumbent_proximity
            scores -= _BOUND_PENALTY * excess_proximity.clip(0).sum(axis=1)
            distances = spatial.distance.cdist(np.fmax(points, -1), self._tried, "chebyshev")
            is_duplicate = (distances.min(axis=1) < _MIN_DISTANCE) & (means[0] >= self._best)
            scores[is_duplicate] -= 1e12
        return scores

    def _measure_bound_proximity(self, points: Array) -> Array:
        """Return, per ordered coordinate, 1 at a bound and nearly 0 over the middle half."""
        squares = np.fmax((2 * points[:, self._is_ordered] - 1) ** 2, 0)
        return np.asarray(squares * squares * squares)


def compute_log_expected_improvement(mean: Array, deviation: Array, best: float) -> Array:
    """Return log EI, which still ranks points where EI underflows (Ament et al. 2023)."""
    z = ((best - mean) / deviation).clip(-1e5, 1e5)
    abs_z = np.abs(z)
    mills_ratio = math.sqrt(math.pi / 2) * special.erfcx(abs_z / math.sqrt(2))
    # Log EI at -|z|. EI at +|z| is larger by exactly z.
    logs = np.log1p(-abs_z * mills_ratio) - (z * z + math.log(2 * math.pi)) / 2
    is_above = z > 0
    logs[is_above] = np.log(np.exp(logs[is_above]) + z[is_above])
    return np.asarray(np.log(deviation) + logs)


class HypervolumeGain:
    """Monte Carlo hypervolume improvement for any number of objectives (Zhang and Golovin 2020).

    Along a random ray from the reference point, a result dominates up to some distance. The
    hypervolume is proportional to the mean over rays of the maximum such distance, raised to the
    number of objectives.
    """

    def __init__(self, baseline: Array, all_values: Array, rng: Generator) -> None:
        import moocore

        front = baseline[moocore.is_nondominated(baseline)]
        worst = np.maximum(front.max(axis=0), np.quantile(all_values, 0.75, axis=0))
        spans = worst - front.min(axis=0) + 0.01
        self._reference = (worst + 0.1 * spans)[:, None]
        rays = np.abs(rng.standard_normal((len(spans), _N_RAYS)))
        self._ray_scales = np.linalg.norm(rays, axis=0) / (rays * spans[:, None])
        self._noise = rng.standard_normal(rays.shape)
        self._baseline = self._compute_distances(front.T, np.zeros_like(front.T)).max(axis=0)

    def _compute_distances(self, means: Array, deviations: Array) -> Array:
        """Return dominated distances of shape (n_points, n_rays), one posterior sample per ray."""
        noise = deviations[..., None] * self._noise[:, None]
        margins = (self._reference - means)[..., None] - noise
        return np.asarray((margins * self._ray_scales[:, None]).min(axis=0))

    def compute_log_expected_gain(self, means: Array, deviations: Array) -> Array:
        """Return one score per point. Both arguments have shape (n_objectives, n_points)."""
        distances, power = self._compute_distances(means, deviations), len(means)
        gains = np.maximum(distances, self._baseline) ** power - self._baseline**power
        # Rank points with no gain in any sample by their distance from the front.
        proximity = np.minimum((distances - self._baseline).max(axis=1), 0)
        return np.asarray(np.log(np.maximum(gains.mean(axis=1), 1e-15)) + proximity)
