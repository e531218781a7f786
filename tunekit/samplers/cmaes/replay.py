"""Reconstruction of the CMA-ES state by replaying the results in order of completion."""

from bisect import bisect_right
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from tunekit.history import Array, EncodedSpace, History, Indices, Results, Scale, rank_rows
from tunekit.samplers.cmaes.bounds import (
    find_nearest_image,
    fold_points,
    select_first_inside,
    unfold_points,
)
from tunekit.samplers.cmaes.categorical import CategoricalModel
from tunekit.samplers.cmaes.restarts import RestartSchedule, StoppingCriteria
from tunekit.samplers.cmaes.strategy import Strategy, get_default_popsize

_MAX_FULL_DIMENSION = 100
DEFAULT_SIGMA = 0.2
_BLOCK_SIZE = 64
_N_ALTERNATIVES = 12
#: The lower edge, centre and upper edge of a discrete value's cell, in half widths.
_SIDES = np.array([-1, 0, 1])[:, None, None]
# Step-size corrections for delayed results, tuned with `benchmarks.evolution pending`.
_DRIFT_WEIGHT = 0.25
_LAG_DAMPING = 0.05


class InitialState(NamedTuple):
    """The first run's search distribution, over all columns."""

    mean: Array
    sigma: float
    #: The covariance matrix in units of sigma, or its diagonal.
    covariance: Array
    #: The first row to replay. Earlier results only determined the initial state.
    first_row: int = 0


class Replay:
    def __init__(
        self,
        history: History,
        initial: InitialState,
        popsize: int | None,
        restart_strategy: str | None,
        is_separable: bool | None,
    ) -> None:
        space = EncodedSpace.from_history(history)
        self.width = len(space.params)
        #: If True, draws need no rounding, masking or duplicate check.
        self.is_continuous = bool(np.isinf(space.sizes).all())
        self._choices = np.flatnonzero(space.is_choice)
        self._choice_sizes = space.sizes[self._choices]
        # If all columns are categorical, the Gaussian runs unused on column 0 (no special case).
        self._ordered = np.array([0]) if space.is_choice.all() else np.flatnonzero(~space.is_choice)
        self._scale = Scale(space.params[column].distribution for column in self._ordered)
        is_high_dimensional = len(self._ordered) > _MAX_FULL_DIMENSION
        self._is_separable = is_high_dimensional if is_separable is None else is_separable
        popsize = popsize or get_default_popsize(self.width)
        self._schedule = restart_strategy and RestartSchedule(popsize, restart_strategy == "bipop")
        self._seed, self._rng = history.seed, np.random.default_rng(history.seed)
        self._blocks: dict[int, Array] = {}
        self._n_read = initial.first_row
        self._batch: list[int] = []
        self._next_update = 0
        cov = initial.covariance[self._ordered]
        cov = cov if cov.ndim == 1 else cov[:, self._ordered]
        self._start_run(initial.mean[self._ordered], initial.sigma, cov, popsize, offset=0)

    def _start_run(self, mean: Array, sigma: float, cov: Array, popsize: int, offset: int) -> None:
        """Start a run whose first generation begins after `offset` finished trials."""
        self._strategy = Strategy(unfold_points(mean), sigma, cov, popsize, self._is_separable)
        self._popsize = popsize
        self._categorical = CategoricalModel(self._choice_sizes, popsize)
        self._criteria = StoppingCriteria(len(mean), popsize)
        #: Minimum standard deviation of a discrete coordinate, in cells (Hamano et al. 2022).
        self._margin = 0.5 / NormalDist().inv_cdf(1 - 0.5 / (popsize * (len(mean) + 1)))
        #: Per generation: the finished-trial count at its start, and its (mean, spread).
        self._generation_starts: list[int] = []
        self._distributions: list[tuple[Array, Array]] = []
        #: The previous generation's results in the Gaussian's space, by row.
        self._previous_centres: dict[int, Array] = {}
        self._start_generation(offset)

    def _start_generation(self, n_finished: int) -> None:
        strategy = self._strategy
        self._spread = np.full(len(strategy.mean), strategy.sigma)
        if not self.is_continuous:
            floor = self._margin * self._scale.get_cell_widths(fold_points(strategy.mean))
            self._spread = np.maximum(self._spread, floor / np.sqrt(strategy.covariance.variances))
        self._generation_starts.append(n_finished)
        self._distributions.append((strategy.mean, self._spread))

    def _get_normals(self, number: int) -> Array:
        """Return the normal vectors of trial `number`, seeded by it so a replay reproduces them."""
        block, position = divmod(number, _BLOCK_SIZE)
        if block not in self._blocks:
            if len(self._blocks) > 8:
                self._blocks.clear()
            rng = np.random.default_rng([self._seed, block, 1])
            shape = _BLOCK_SIZE, _N_ALTERNATIVES, len(self._ordered)
            self._blocks[block] = rng.standard_normal(shape)
        return np.asarray(self._blocks[block][position])

    def _transform_normals(self, normals: Array, means: Array, spreads: Array) -> Array:
        draws = means + spreads * self._strategy.covariance.apply_covariance(normals)
        return select_first_inside(draws, means)

    def sample_points(self, number: int, count: int, rng: Generator) -> Array:
        """Return `count` points: the draw of trial `number`, then fallback draws from `rng`."""
        normals = self._get_normals(number)[None]
        if count > 1:
            fallbacks = rng.standard_normal((count - 1, *normals.shape[1:]))
            normals = np.concatenate([normals, fallbacks])
        ordered = fold_points(self._transform_normals(normals, self._strategy.mean, self._spread))
        if not len(self._choices):
            return ordered
        points = np.empty((count, self.width))
        points[:, self._ordered] = ordered
        points[:, self._choices] = self._categorical.sample_choices(count, rng)
        return points

    def add_results(self, history: History) -> None:
        if len(history.finished) < self._next_update:
            return
        results = history.results
        for row in range(self._n_read, len(results)):
            # Skip trials sampled before the last restart: they belong to another run.
            if results.records[row].n_finished_at_start >= self._generation_starts[0]:
                self._batch.append(row)
            if len(self._batch) == self._popsize:
                ranked_rows = rank_rows(results, np.array(self._batch))
                self._update_generation(results, ranked_rows, results.positions[row] + 1)
                self._batch = []
        self._n_read = max(self._n_read, len(results))
        self._next_update = len(history.finished) + self._popsize - len(self._batch)

    def _update_generation(self, results: Results, rows: Indices, n_finished: int) -> None:
        strategy, n_parents = self._strategy, self._strategy.constants.mu
        weights = strategy.constants.weights[:n_parents]
        records, starts = [results.records[row] for row in rows], self._generation_starts
        generations = [bisect_right(starts, r.n_finished_at_start) - 1 for r in records]
        lag = strategy.generation - sum(generations) / len(generations)
        origins, spreads = np.array([self._distributions[g] for g in generations]).swapaxes(0, 1)
        normals = np.array([self._get_normals(record.number) for record in records])
        replayed = self._transform_normals(normals, origins[:, None], spreads[:, None])
        centres, drawn = self._recover_draws(results.points[rows][:, self._ordered], replayed)
        # The covariance update uses a delayed result's step from the mean it was sampled around.
        # The step-size update also uses its offset from the current mean, or sigma would lag.
        steps = (drawn - origins) / spreads
        drift = (drawn - strategy.mean) / self._spread - steps
        sigma_steps = (steps + _DRIFT_WEIGHT * drift) * (1 + lag) ** -_LAG_DAMPING
        strategy.adapt_distribution(steps, sigma_steps)
        # Delayed results predate the last update, so select the parents from both generations.
        latest = dict(zip(rows.tolist(), centres, strict=True))
        pool, self._previous_centres = self._previous_centres | latest, latest
        parents = (rank_rows(results, np.array(list(pool))) if lag else rows)[:n_parents]
        shifts = np.array([pool[row] for row in parents.tolist()]) - strategy.mean
        strategy.mean = strategy.mean + weights @ np.where(np.isnan(shifts), 0, shifts)
        if len(self._choices):
            choices = results.points[parents][:, self._choices]
            self._categorical.update_probabilities(choices, weights)
        if self._schedule and self._criteria.should_restart(strategy, results.scores[rows]):
            n_evaluations = strategy.generation * len(rows)
            popsize, factor = self._schedule.plan_next_run(n_evaluations, self._rng)
            mean = self._rng.uniform(0.1, 0.9, len(strategy.mean))
            self._start_run(mean, DEFAULT_SIGMA * factor, np.ones(len(mean)), popsize, n_finished)
        else:
            self._start_generation(n_finished)

    def _recover_draws(self, observed: Array, replayed: Array) -> tuple[Array, Array]:
        """Return `observed` unfolded, and the draws nearest to `replayed` that map to `observed`.

        Folding, rounding and inactive parameters each lose part of a draw. `replayed` is exact for
        a result without delay, approximate for a delayed one, and arbitrary for a queued or added
        trial.
        """
        half = 0 if self.is_continuous else self._scale.get_cell_widths(observed) / 2
        lows, middles, highs = unfold_points(observed + _SIDES * half)
        centres, radius = find_nearest_image(middles, replayed), (highs - lows) / 2
        return centres, np.fmin(np.fmax(replayed, centres - radius), centres + radius)
