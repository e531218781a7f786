"""The pruner interface."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

from tunekit.core.records import Record
from tunekit.history import History, TrialView

#: A trial whose first reports are this many NaNs counts as diverged, even without other trials.
_MAX_LEADING_NANS = 10
#: If this many trials ended in NaN and none completed, NaN may be normal, so stop pruning on it.
_MAX_NAN_PRUNES = 3


class BasePruner(ABC):
    """Base class of pruners, which decide whether to stop a running trial early."""

    @abstractmethod
    def should_prune(self, trial: TrialView, history: History) -> bool:
        """Decide whether to prune a trial whose latest report is not NaN.

        Args:
            trial: The running trial's reports and parameters so far.
            history: The other trials.

        Returns:
            True to prune the trial.
        """

    def should_prune_nan(self, trial: TrialView, history: History) -> bool:
        """Decide whether to prune a trial whose latest report is NaN.

        After the warm-up, NaN indicates divergence unless the metric may still be undefined.

        Args:
            trial: The running trial's reports and parameters so far.
            history: The other trials.

        Returns:
            True to prune the trial.
        """
        values = trial.reports.values
        if len(values) == 1 or self.is_warming_up(trial):
            return False
        curves = history.curves
        if curves.completed:  # NaN is expected at a step where a completed trial also reported it.
            recent = (r.reports.interpolate_value(trial.step) for r in curves.completed[-3:])
            if any(value is not None and math.isnan(value) for value in recent):
                return False
        elif curves.n_ending_in_nan >= _MAX_NAN_PRUNES:
            return False
        if not all(map(math.isnan, values)) or curves.finished_at(trial.step, include_all):
            return True
        return len(values) >= _MAX_LEADING_NANS and not curves.longest

    def is_warming_up(self, trial: TrialView) -> bool:
        """Return whether the trial is still in its warm-up period.

        Args:
            trial: The running trial's reports so far.

        Returns:
            True before the first step at which this pruner can prune a trial.
        """
        return False

    def schedule(self, history: History) -> str:
        """Describe the steps at which trials are evaluated, for the study summary.

        Args:
            history: The trials so far.

        Returns:
            A short description, or "" if the pruner's arguments already determine the steps.
        """
        return ""


@dataclass(frozen=True)
class NopPruner(BasePruner):
    """Never prunes, not even on NaN."""

    def should_prune(self, trial: TrialView, history: History) -> bool:
        return False

    def should_prune_nan(self, trial: TrialView, history: History) -> bool:
        return False


def include_all(record: Record) -> bool:
    return True


def is_due(trial: TrialView, first_step: int, interval: int) -> bool:
    """Return whether the latest report is the first since a step `first_step + k * interval`."""
    if trial.step < first_step:
        return False
    check_step = trial.step - (trial.step - first_step) % interval
    return check_step == trial.step or check_step > trial.cleared_step
