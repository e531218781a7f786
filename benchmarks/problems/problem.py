"""The `Problem` and `Instance` data classes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


def compute_best_so_far(results: list[Any]) -> np.ndarray:
    return np.minimum.accumulate(results)


@dataclass(frozen=True)
class Instance:
    """The objective for one seed, and a function from its results to a lower-is-better curve."""

    objective: Callable[[Any], Any]
    compute_curve: Callable[[list[Any]], np.ndarray] = compute_best_so_far


@dataclass(frozen=True)
class Problem:
    family: str
    task: str
    create_instance: Callable[[int], Instance]
    budget: int = 100
    n_pending: int = 1
    n_objectives: int = 1
    #: Epochs per full training run. If set, `budget` counts epochs instead of trials.
    epochs: int | None = None

    @property
    def name(self) -> str:
        return f"{self.family}/{self.task}"
