"""Evolutionary maximisation of the acquisition function."""

from collections.abc import Callable
from functools import cache

import numpy as np

from tunekit.history import Array
from tunekit.models.gp.regression import single_threaded_blas
from tunekit.models.gp.surrogate import select_modelled_rows
from tunekit.samplers.base import Proposal
from tunekit.samplers.context import SamplingContext
from tunekit.samplers.exploration import explore_branch
from tunekit.samplers.gp.acquisition import Acquisition

#: From this many results on, this fraction of trials explores a non-incumbent branch.
_MIN_RESULTS_TO_EXPLORE, _EXPLORATION_RATE = 30, 0.25
_PARENTS_PER_OBJECTIVE = 10
_N_SURVIVORS = 4
#: Uniformly random points in the first round, and mutants in the first and in each later round.
_N_RANDOM, _N_FIRST_MUTANTS, _N_LATER_MUTANTS = 60, 160, 80


@single_threaded_blas
def maximize_acquisition(context: SamplingContext, is_noiseless: bool) -> Proposal:
    """Propose the best point found by mutation, which needs no gradients.

    Integer, categorical and conditional parameters therefore need no special handling.
    """
    results, branches = context.results, context.space.branches
    rows = select_modelled_rows(context.history)
    can_explore = len(branches.parent_columns) and len(results) >= _MIN_RESULTS_TO_EXPLORE
    if can_explore and len(context.history.signs) == 1 and context.rng.random() < _EXPLORATION_RATE:
        # Use the branch's own incumbent: against the global one, its improvement is negligible.
        branch = explore_branch(context, rows[0])
        rows = rows[(np.isnan(results.points[rows]) == np.isnan(branch)).all(axis=1)]
        if len(rows) < 3:
            return context.propose_untried(branch[None])
        context.restrict_to_branch(branch)
    best = results.points[rows[: _PARENTS_PER_OBJECTIVE * len(context.history.signs)]]
    scores = np.full(len(best), -np.inf)  # Already evaluated, so they serve only as parents.
    best = search_candidates(context, Acquisition(context, rows, is_noiseless), best, scores)
    return context.propose_untried(best[:1])


def search_candidates(
    context: SamplingContext, score_points: Callable[[Array], Array], best: Array, scores: Array
) -> Array:
    """Return the highest-scoring few of `best`, which have `scores`, and their untried mutants."""
    mutations = Mutations(context)
    for round_ in mutations.rounds:
        new = mutations.mutate_parents(best, round_)
        new_scores = score_points(new)
        new_scores[context.is_tried(new) | context.predict_rejected(new)] = -np.inf
        points, scores = np.concatenate([new, best]), np.concatenate([new_scores, scores])
        kept = (-scores).argsort(kind="stable")[:_N_SURVIVORS]
        best, scores = points[kept], scores[kept]
    return best


class Mutations:
    """The random numbers of all rounds, drawn in one batch to reduce NumPy call overhead."""

    def __init__(self, context: SamplingContext) -> None:
        self._context, rng, space = context, context.rng, context.space
        self.rounds, min_sizes, max_sizes = _build_schedule(min(4 + context.width // 12, 8))
        parent_draws, sizes, rates = rng.random((3, len(min_sizes), 1))
        uniforms, self._random_points = rng.random((2, len(min_sizes), context.width))
        # Each mutant has its own step size and mutation rate.
        sizes, rates = min_sizes * (max_sizes / min_sizes) ** sizes, context.width**-rates
        lowest = uniforms.min(axis=1, keepdims=True)
        self._parent_draws = parent_draws[:, 0] ** 1.5
        self._steps = rng.standard_normal(uniforms.shape) * np.maximum(sizes, 0.6 / space.sizes)
        self._steps *= (uniforms <= np.maximum(rates, lowest)) & space.is_ordered
        # A categorical change is a large step, so it is rarer unless it is the only mutation.
        is_mutated = uniforms <= np.maximum(rates * sizes, lowest * (rates < 0.5))
        self._is_redrawn = is_mutated & space.is_choice
        self._is_redrawn[:_N_RANDOM] = True

    def mutate_parents(self, parents: Array, rows: slice) -> Array:
        """Return the repaired mutants of the round `rows`. Earlier `parents` get more mutants."""
        indices = (self._parent_draws[rows] * len(parents)).astype(np.intp)
        moved = parents[indices] + self._steps[rows]
        is_redrawn = self._is_redrawn[rows] | np.isnan(moved)
        return self._context.repair_points(np.where(is_redrawn, self._random_points[rows], moved))


@cache
def _build_schedule(n_later: int) -> tuple[list[slice], Array, Array]:
    """Return each round's slice of rows, and each row's minimum and maximum step size."""
    counts = [_N_RANDOM + _N_FIRST_MUTANTS, *[_N_LATER_MUTANTS] * n_later]
    ends = np.cumsum(counts).tolist()
    min_sizes = [0.005, *np.geomspace(0.03, 0.003, n_later)]
    max_sizes = [0.4, *np.geomspace(0.4, 0.15, n_later)]
    rounds = [slice(end - count, end) for end, count in zip(ends, counts, strict=True)]
    return rounds, np.repeat(min_sizes, counts)[:, None], np.repeat(max_sizes, counts)[:, None]
