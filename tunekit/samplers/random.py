"""Random search."""

from dataclasses import dataclass
from typing import ClassVar

from numpy.random import Generator

from tunekit.core.params import Param
from tunekit.history import History, TrialView
from tunekit.samplers.base import Proposal, SeededSampler


@dataclass(frozen=True)
class RandomSampler(SeededSampler):
    """Samples every parameter uniformly on its linear or log scale.

    Args:
        seed: The random seed. Overrides the study's seed.
    """

    seed: int | None = None
    is_adaptive: ClassVar[bool] = False

    def avoids_running_trials(self, history: History, is_budgeted: bool) -> bool:
        return False

    def sample(self, param: Param, trial: TrialView, history: History, rng: Generator) -> Proposal:
        params = history.params
        return dict(zip(params, rng.random(len(params)).tolist(), strict=True))
