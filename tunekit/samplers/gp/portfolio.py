"""The first trials under a built-in prior: a greedy portfolio within the study's own ranges."""

import numpy as np

from tunekit.history import Array, History
from tunekit.models.gp.regression import single_threaded_blas
from tunekit.models.priors.learned import LearnedPriors
from tunekit.samplers.base import Proposal
from tunekit.samplers.context import SamplingContext
from tunekit.samplers.gp.search import search_candidates

PORTFOLIO_SIZE = 3
_N_SAMPLED_OBJECTIVES = 64
#: Smooths the improvement, as the sampled objectives omit the residual and the noise.
_SMOOTHING = 0.1
_N_SEARCHES = 4


def count_startup_trials(history: History, default: int) -> int:
    """Return the size of the initial design. The portfolio suffices if priors cover the space."""
    if not history.priors:
        return default
    is_covered = sum(prior.scores for prior in LearnedPriors.from_history(history).priors) > 0
    is_constant = np.array([param.distribution.size == 1 for param in history.params])
    # The extra trial completes the first Latin hypercube, which tries each choice of model.
    return PORTFOLIO_SIZE if (is_covered | is_constant).all() else default + 1


@single_threaded_blas
def insert_portfolio_member(context: SamplingContext, proposal: Proposal) -> Proposal:
    """Replace the values that a prior covers, if `proposal` is among the first in its branch.

    The new values maximise the expected improvement over the points tried so far, on objectives
    drawn from the prior. That needs no results, so it also suits parallel workers.
    """
    learned = LearnedPriors.from_history(context.history)
    point = np.array([[proposal.get(param, np.nan) for param in context.space.params]])
    tried = np.concatenate([context.results.points, context.pending])
    indexes = np.flatnonzero(learned.assign_points(point))
    if not len(indexes):
        return proposal
    prior, tried = learned.priors[indexes[0]], tried[learned.assign_points(tried)[indexes[0]]]
    if len(tried) >= PORTFOLIO_SIZE:
        return proposal
    outputs = prior.evaluate_points(tried)
    draws = context.rng.standard_normal((_N_SAMPLED_OBJECTIVES, len(outputs) - 1))
    weights = np.column_stack([np.ones(2 * len(draws)), np.concatenate([draws, -draws])])

    def compute_log_gain(points: Array) -> Array:
        losses = weights @ prior.evaluate_points(points)
        if not len(tried):
            return np.asarray(-losses.mean(axis=0) / _SMOOTHING)
        gains = (weights @ outputs).min(axis=1, keepdims=True) - losses
        return np.asarray(np.log(np.logaddexp(0, gains / _SMOOTHING).mean(axis=0) + 1e-300))

    def score_points(points: Array) -> Array:
        points[:] = np.where((prior.scores > 0) & ~np.isnan(points + point), points, point)
        return compute_log_gain(points) - context.compute_cost_penalty(points)

    context.restrict_to_branch(point[0])
    best = point
    for _ in range(_N_SEARCHES):
        best = search_candidates(context, score_points, best, score_points(best))
    return context.propose_untried(best)
