"""NSGA-II (Deb et al. 2002), a multi-objective genetic algorithm."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from tunekit.core.params import Param
from tunekit.history import Array, EliteSet, History, TrialView
from tunekit.samplers.base import ModelBasedSampler, Proposal
from tunekit.samplers.context import SamplingContext
from tunekit.samplers.exploration import sample_initial_design
from tunekit.utils.validation import require_integer, require_number

# Deb's distribution indices. A higher index keeps a child closer to its parents.
_CROSSOVER_INDEX = 10
_MUTATION_INDEX = 10
#: Children generated per trial. The first untried one is used.
_N_CHILDREN = 4


@dataclass(frozen=True, kw_only=True)
class NSGAIISampler(ModelBasedSampler):
    """NSGA-II, for multi-objective studies with thousands of trials.

    Args:
        population_size: The number of results per generation, and of survivors.
        mutation_prob: The probability that a parameter mutates. Defaults to 1 / dimension.
        crossover_prob: The probability that a child has two parents.
        swapping_prob: The probability that a parameter is taken from the second parent.
        seed: The random seed. Overrides the study's seed.
    """

    population_size: int = 50
    mutation_prob: float | None = None
    crossover_prob: float = 0.9
    swapping_prob: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        require_integer("population_size", self.population_size, 2)
        require_number("mutation_prob", self.mutation_prob, 0, 1, optional=True)
        require_number("crossover_prob", self.crossover_prob, 0, 1)
        require_number("swapping_prob", self.swapping_prob, 0, 1)

    def sample(self, param: Param, trial: TrialView, history: History, rng: Generator) -> Proposal:
        context, size = SamplingContext(param, trial, history, rng), self.population_size
        population = history.cached((EliteSet, size), lambda _: EliteSet(size, block=size))
        population.merge_rows(context.results, range(len(context.results)))
        if not population.n_merged:
            if history.defaults or history.sources:
                return sample_initial_design(context, n_strata=max(2, size // 2), coverage=1)
            return context.propose_untried(context.sample_uniform(_N_CHILDREN))
        # Binary tournament: the population is sorted by rank, so the lower index wins.
        winners = (rng.random((2, 2 * _N_CHILDREN)).min(axis=0) * size).astype(np.intp)
        parents = context.fill_inactive(context.results.points[population.rows[winners]])
        children = self._cross_parents(context, parents[:_N_CHILDREN], parents[_N_CHILDREN:])
        mutants = self._mutate_points(context, children)
        return context.propose_untried(context.repair_points(mutants))

    def _cross_parents(self, context: SamplingContext, first: Array, second: Array) -> Array:
        """Apply simulated binary crossover to ordered parameters, and swap categorical ones."""
        crosses, swaps, blends, u = context.rng.random((4, *first.shape))
        second = np.where(crosses[:, :1] < self.crossover_prob, second, first)
        spread = np.where(u < 0.5, 2 * u, 0.5 / (1 - u)) ** (1 / (_CROSSOVER_INDEX + 1))
        is_swapped = swaps < self.swapping_prob
        near, far = np.where(is_swapped, second, first), np.where(is_swapped, first, second)
        is_blended = (blends < 0.5) & ~context.space.is_choice
        return np.asarray(near + is_blended * (spread - 1) / 2 * (near - far))

    def _mutate_points(self, context: SamplingContext, points: Array) -> Array:
        """Apply polynomial mutation. Resample categorical and low-cardinality parameters."""
        uniforms, u = context.rng.random((2, *points.shape))
        rate = 1 / context.width if self.mutation_prob is None else self.mutation_prob
        steps = np.sign(u - 0.5) * (1 - (1 - np.abs(2 * u - 1)) ** (1 / (_MUTATION_INDEX + 1)))
        mutants = np.where(context.space.is_choice | (context.space.sizes <= 8), u, points + steps)
        return np.where(uniforms < rate, mutants, points)
