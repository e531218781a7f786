"""Quasi-random search."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from tunekit.core.params import Param
from tunekit.history import History, TrialView
from tunekit.samplers.base import Proposal, SeededSampler
from tunekit.utils.validation import require_one_of

_BLOCK_SIZE = 128


@dataclass(frozen=True)
class QMCSampler(SeededSampler):
    """Samples a Sobol or Halton sequence, which covers the space more evenly than random search.

    The trial number selects the point, and the trial's nth suggestion uses the nth coordinate.
    Neither depends on other trials, so the points are the same for any number of workers.

    Args:
        qmc_type: "sobol" or "halton".
        scramble: Whether to scramble the sequence. If False, the first point is a corner.
        seed: The random seed. Overrides the study's seed.
    """

    qmc_type: str = "sobol"
    scramble: bool = True
    is_adaptive: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_one_of("qmc_type", self.qmc_type, ["sobol", "halton"])

    def sample(self, param: Param, trial: TrialView, history: History, rng: Generator) -> Proposal:
        if trial.n_rejections:  # The sequence's other points belong to other trials.
            return {param: rng.random()}
        dimension = trial.n_settled
        # SciPy needs the dimension count in advance and scrambles differently for each count, so
        # each range of dimensions always uses a sequence of the same width.
        width = 16
        while width <= dimension:
            width *= 4
        sequence = history.cached(
            (self, width), lambda _: _Sequence(self, width, history.seed), by_columns=False
        )
        return {param: sequence.get_point(trial.number)[dimension]}


class _Sequence:
    def __init__(self, sampler: QMCSampler, width: int, seed: int) -> None:
        from scipy.stats import qmc

        engine_class = qmc.Sobol if sampler.qmc_type == "sobol" else qmc.Halton
        rng = np.random.default_rng([seed, width])
        self._engine: Any = engine_class(width, scramble=sampler.scramble, rng=rng)
        self._blocks: dict[int, list[list[float]]] = {}

    def get_point(self, index: int) -> list[float]:
        start = index - index % _BLOCK_SIZE
        if start not in self._blocks:
            if len(self._blocks) >= 16:
                self._blocks.clear()
            if start < self._engine.num_generated:
                self._engine.reset()
            while skip := min(start - self._engine.num_generated, 64 * _BLOCK_SIZE):
                self._engine.fast_forward(skip)
            self._blocks[start] = self._engine.random(_BLOCK_SIZE).tolist()
        return self._blocks[start][index - start]
