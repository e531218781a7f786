"""Fallback sampling for when `require` keeps rejecting the sampler's own draws."""

import numpy as np
from numpy.random import Generator

from tunekit.core.params import Param
from tunekit.history import Array, History, Status, TrialView, rank_rows
from tunekit.samplers.base import BaseSampler, Proposal
from tunekit.samplers.context import SamplingContext

#: Rejections after which `redraw_point` replaces a model-based sampler, and any other sampler. The
#: second limit is higher because users choose those samplers for their distribution.
_MAX_MODEL_DRAWS, _MAX_OTHER_DRAWS = 10, 500
#: From this many rejections on, an accepted point is reused.
_MAX_NEW_DRAWS = 900
#: The number of rejections that halves the step size around an accepted point.
_STEP_HALF_LIFE = 40
_N_RECENT_RESULTS = 50


def needs_fallback(sampler: BaseSampler, trial: TrialView) -> bool:
    limit = _MAX_MODEL_DRAWS if sampler.is_model_based else _MAX_OTHER_DRAWS
    return trial.n_rejections >= limit and not sampler.is_exhaustive


def redraw_point(param: Param, trial: TrialView, history: History, rng: Generator) -> Proposal:
    """Propose a point, alternating between perturbing an accepted result and a global draw."""
    context, count = SamplingContext(param, trial, history, rng), trial.n_rejections
    rows = np.flatnonzero(context.results.statuses != Status.FAILED)[-_N_RECENT_RESULTS:]
    if not len(rows) or (count % 2 == 0 and count < _MAX_NEW_DRAWS):
        return context.propose_untried(context.repair_points(_draw_structured(context)))
    rows = rank_rows(context.results, rows)[(len(rows) * rng.random(2) ** 3).astype(int)]
    parent, partner = context.fill_inactive(context.results.points[rows])
    if count >= _MAX_NEW_DRAWS:
        return context.to_proposal(context.repair_points(parent[None])[0])
    # The segment between two accepted points satisfies any convex constraint.
    step = rng.random() * 0.5 ** (count % _MAX_OTHER_DRAWS / _STEP_HALF_LIFE)
    moved = parent + rng.random() * (partner - parent) + 0.3 * step * rng.normal(size=context.width)
    moved = np.where(context.space.is_choice, rng.random(context.width), moved)
    is_kept = rng.random(context.width) < np.where(context.space.is_choice, 1 - step / 2, 0.3)
    return context.propose_untried(context.repair_points(np.where(is_kept, parent, moved)[None]))


def _draw_structured(context: SamplingContext) -> Array:
    """Return a uniform point, or one biased toward a sum, ordering or near-equality constraint.

    Under such constraints the feasible fraction of the space shrinks factorially with dimension.
    """
    rng, uniform = context.rng, context.rng.random(context.width)
    scale, ascending = 100 ** -rng.random(), np.sort(uniform)
    patterns = [scale * uniform, 1 - scale * uniform, ascending, ascending[::-1]]
    patterns += [scale * uniform + (1 - scale) * rng.random(), uniform, uniform]
    return np.where(context.space.is_choice, uniform, patterns[rng.integers(len(patterns))])[None]
