"""Pruning by fixed thresholds."""

import math
from dataclasses import dataclass

from tunekit.history import History, TrialView
from tunekit.pruners.base import BasePruner, is_due
from tunekit.utils.validation import require_integer, require_number


@dataclass(frozen=True)
class ThresholdPruner(BasePruner):
    """Prunes when a report is out of bounds.

    Args:
        lower: Prune on a report below this.
        upper: Prune on a report above this.
        n_warmup_steps: The first step at which a trial can be pruned.
        interval_steps: The number of steps between checks.
    """

    lower: float | None = None
    upper: float | None = None
    n_warmup_steps: int = 0
    interval_steps: int = 1

    def __post_init__(self) -> None:
        if self.lower is None and self.upper is None:
            raise ValueError("lower or upper is required; got lower=None, upper=None.")
        require_number("lower", self.lower, -math.inf, optional=True)
        min_upper = -math.inf if self.lower is None else self.lower
        require_number("upper", self.upper, min_upper, optional=True)
        require_integer("n_warmup_steps", self.n_warmup_steps, 0)
        require_integer("interval_steps", self.interval_steps, 1)

    def should_prune(self, trial: TrialView, history: History) -> bool:
        value = trial.reports.values[-1]
        is_low = self.lower is not None and value < self.lower
        is_high = self.upper is not None and value > self.upper
        return (is_low or is_high) and is_due(trial, self.n_warmup_steps, self.interval_steps)

    def is_warming_up(self, trial: TrialView) -> bool:
        return trial.step < self.n_warmup_steps
