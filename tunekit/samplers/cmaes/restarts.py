"""Stopping criteria for a CMA-ES run, and the population size of the next run."""

import math

import numpy as np
from numpy.random import Generator

from tunekit.history import Array
from tunekit.samplers.cmaes.strategy import Strategy

_MAX_POPSIZE_GROWTH = 512


class StoppingCriteria:
    """The stopping criteria of Hansen (2016), section B.3, made invariant to the loss scale."""

    def __init__(self, dimension: int, popsize: int) -> None:
        self._window = 10 + math.ceil(30 * dimension / popsize)
        self._stagnation_window = 120 + math.ceil(30 * dimension / popsize)
        self._best_scores: list[float] = []
        self._median_scores: list[float] = []

    def should_restart(self, strategy: Strategy, scores: Array) -> bool:
        """Record one generation's `scores`, best first, and return whether the run should end."""
        self._best_scores.append(float(scores[0]))
        self._median_scores.append(float(scores[len(scores) // 2]))
        lengths = strategy.covariance.axis_lengths
        longest, shortest = float(lengths.max()), float(lengths.min())
        if not 1e-13 < strategy.sigma * longest < 1e3 or longest > 1e7 * shortest:
            return True
        n_generations = len(self._best_scores)
        if n_generations >= self._window and n_generations % 4 == 0:
            recent = [*self._best_scores[-self._window :], self._median_scores[-1]]
            if not max(recent) - min(recent) > 1e-13 * abs(recent[0]):
                return True
        is_due = n_generations >= self._stagnation_window and n_generations % 10 == 0
        return is_due and self._has_stagnated(n_generations)

    def _has_stagnated(self, n_generations: int) -> bool:
        span = max(self._stagnation_window, n_generations // 5)
        count = span * 3 // 10
        return all(
            sorted(series[-count:])[count // 2] >= sorted(series[-span : count - span])[count // 2]
            for series in (self._best_scores, self._median_scores)
        )


class RestartSchedule:
    """IPOP doubles the population. BIPOP also spends an equal budget on small, local runs."""

    def __init__(self, popsize: int, is_bipop: bool) -> None:
        self._initial = self._largest = popsize
        self._is_bipop = is_bipop
        self._is_small = True
        #: Trials in large runs minus trials in small runs.
        self._large_run_surplus = 0

    def plan_next_run(self, n_trials: int, rng: Generator) -> tuple[int, float]:
        """Return the next run's population size and the factor for its initial step size."""
        self._large_run_surplus += -n_trials if self._is_small else n_trials
        self._is_small = self._is_bipop and self._large_run_surplus > 0
        if self._is_small:
            growth = (self._largest / self._initial / 2) ** (rng.random() ** 2)
            popsize = max(self._initial, int(self._initial * growth))
            return popsize, float(np.power(0.01, rng.random()))
        self._largest = min(2 * self._largest, _MAX_POPSIZE_GROWTH * self._initial)
        return self._largest, 1.0
