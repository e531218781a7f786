"""The TPE sampler, which selects a branch and then a point within it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from tunekit.core.params import Param
from tunekit.history import Array, History, Indices, TrainingSubset, TrialView
from tunekit.samplers.base import ModelBasedSampler, Proposal
from tunekit.samplers.context import SamplingContext
from tunekit.samplers.exploration import explore_branch, sample_initial_design
from tunekit.samplers.tpe.estimator import MAX_GOOD, Estimator
from tunekit.utils.validation import require_integer, require_number

#: The fraction of trials that explore a non-incumbent branch.
_EXPLORATION_RATE = 0.15
#: A branch with fewer results models its shared parameters on the results of all branches.
_MIN_BRANCH_RESULTS = 6


@dataclass(frozen=True, kw_only=True)
class TPESampler(ModelBasedSampler):
    """The tree-structured Parzen estimator, which is fast for any study size and search space.

    Args:
        n_startup_trials: The number of results to collect before fitting the model.
        n_ei_candidates: The number of candidates scored per trial.
        multivariate: Whether to model the parameters jointly instead of independently.
        gamma: The fraction of results that count as good, or a function from the number of results
            to the number of good ones. The number is capped at 25.
        seed: The random seed. Overrides the study's seed.
    """

    n_startup_trials: int = 5
    n_ei_candidates: int = 32
    multivariate: bool = True
    gamma: float | Callable[[int], int] = 0.15

    def __post_init__(self) -> None:
        super().__post_init__()
        require_integer("n_startup_trials", self.n_startup_trials, 0)
        require_integer("n_ei_candidates", self.n_ei_candidates, 1)
        if not callable(self.gamma):
            require_number("gamma", self.gamma, 0, 1)

    def sample(self, param: Param, trial: TrialView, history: History, rng: Generator) -> Proposal:
        context = SamplingContext(param, trial, history, rng)
        n_results, branches = len(context.results), context.space.branches
        if n_results < self.n_startup_trials or not context.results.n_scored:
            return sample_initial_design(context, n_strata=6, coverage=0.7)
        rows = _select_training_rows(context, None, range(n_results))
        if branches.is_flat:
            estimator, points = self._fit_and_sample(context, rows, n_results)
            return context.propose_untried(self._sort_candidates(estimator, points, None))
        branch = self._select_branch(context, rows)
        branch_rows = branches.rows.get(key := branches.get_branch_key(branch), [])
        if len(branch_rows) >= _MIN_BRANCH_RESULTS:
            rows, n_results = _select_training_rows(context, key, branch_rows), len(branch_rows)
        else:
            n_results = min(n_results, 2 * _MIN_BRANCH_RESULTS)
        estimator, points = self._fit_and_sample(context, rows, n_results)
        context.restrict_to_branch(branch)
        points = context.fill_inactive(context.repair_points(points))
        points = self._sort_candidates(estimator, points, np.flatnonzero(~np.isnan(branch)))
        return context.propose_untried(context.repair_points(points))

    def _select_branch(self, context: SamplingContext, rows: Indices) -> Array:
        """Return a repaired point that identifies the branch to sample."""
        switches = context.space.branches.parent_columns
        if not len(switches) or context.rng.random() < _EXPLORATION_RATE:
            return explore_branch(context, rows[0])
        estimator, points = self._fit_and_sample(context, rows, len(context.results))
        points = self._sort_candidates(estimator, points, switches)
        return np.asarray(context.repair_points(points[:1])[0])

    def _fit_and_sample(
        self, context: SamplingContext, rows: Indices, n_results: int
    ) -> tuple[Estimator, Array]:
        """Return an estimator fitted to `rows`, and candidates from its good density."""
        n_good = self.gamma(n_results) if callable(self.gamma) else self.gamma * n_results
        estimator = Estimator(context, rows, n_results, n_good)
        return estimator, estimator.sample_candidates(self.n_ei_candidates, self.multivariate)

    def _sort_candidates(
        self, estimator: Estimator, points: Array, columns: Indices | None
    ) -> Array:
        """Sort `points` by descending density ratio over `columns`, or all columns if None."""
        if self.multivariate:
            scores = estimator.compute_log_ratio(points, columns)
            scores -= estimator.compute_penalty(points)
            return points[(-scores).argsort(kind="stable")]
        for column in range(points.shape[1]) if columns is None else columns:
            ratios = estimator.compute_log_ratio(points, np.array([column]))
            points[:, column] = points[(-ratios).argsort(kind="stable"), column]
        return points


def _select_training_rows(
    context: SamplingContext, branch_key: bytes | None, rows: Sequence[int]
) -> Indices:
    key = TrainingSubset, branch_key
    subset = context.history.cached(key, lambda _: TrainingSubset(MAX_GOOD, 40, 40))
    return subset.select_rows(context.results, rows)
