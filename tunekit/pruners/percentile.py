"""Pruning by comparison with completed trials."""

import math
from dataclasses import dataclass, field

from tunekit.core.records import COMPLETE, Record
from tunekit.history import History, TrialView
from tunekit.pruners.base import BasePruner, is_due
from tunekit.utils.validation import require_integer, require_number


def _is_complete(record: Record) -> bool:
    return record.state is COMPLETE


@dataclass(frozen=True)
class PercentilePruner(BasePruner):
    """Prunes a trial that is worse than a percentile of the completed trials at the same step.

    Args:
        percentile: A trial continues while its best report is within this top percentage.
        n_startup_trials: The number of trials that must complete before any is pruned.
        n_warmup_steps: The first step at which a trial can be pruned.
        interval_steps: The number of steps between checks.
        n_min_trials: The number of completed trials that must have reached the step.
    """

    percentile: float
    n_startup_trials: int = 5
    n_warmup_steps: int = 0
    interval_steps: int = 1
    n_min_trials: int = 1

    def __post_init__(self) -> None:
        require_number("percentile", self.percentile, 0, 100)
        require_integer("n_startup_trials", self.n_startup_trials, 0)
        require_integer("n_warmup_steps", self.n_warmup_steps, 0)
        require_integer("interval_steps", self.interval_steps, 1)
        require_integer("n_min_trials", self.n_min_trials, 1)

    def should_prune(self, trial: TrialView, history: History) -> bool:
        if history.n_complete < self.n_startup_trials:
            return False
        if not is_due(trial, self.n_warmup_steps, self.interval_steps):
            return False
        losses = history.curves.finished_at(trial.step, _is_complete)
        if len(losses) < self.n_min_trials:
            return False
        position = self.percentile / 100 * (len(losses) - 1)
        below, above = losses[math.floor(position)], losses[math.ceil(position)]
        threshold = below if below == above else below * (1 - position % 1) + above * (position % 1)
        sign, values = trial.get_report_sign(history), trial.reports.values
        # The latest report is usually the best, so checking it first avoids a scan of all reports.
        select_best = min if sign > 0 else max
        return sign * values[-1] > threshold and sign * select_best(values) > threshold

    def is_warming_up(self, trial: TrialView) -> bool:
        return trial.step < self.n_warmup_steps


@dataclass(frozen=True)
class MedianPruner(PercentilePruner):
    """`PercentilePruner` at the 50th percentile.

    Args:
        n_startup_trials: The number of trials that must complete before any is pruned.
        n_warmup_steps: The first step at which a trial can be pruned.
        interval_steps: The number of steps between checks.
        n_min_trials: The number of completed trials that must have reached the step.
    """

    percentile: float = field(default=50.0, init=False, repr=False)
