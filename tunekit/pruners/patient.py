"""Pruning that waits until a trial stops improving."""

from dataclasses import dataclass

from tunekit.history import History, TrialView
from tunekit.pruners.base import BasePruner
from tunekit.utils.validation import require_integer, require_number


@dataclass(frozen=True)
class PatientPruner(BasePruner):
    """Defers pruning while a trial keeps improving.

    Args:
        wrapped_pruner: Decides once `patience` is exceeded. If None, the trial is then pruned.
        patience: The number of consecutive reports allowed without improving on the trial's best.
        min_delta: A report is an improvement only if it is better by more than this.
    """

    wrapped_pruner: BasePruner | None
    patience: int
    min_delta: float = 0.0

    def __post_init__(self) -> None:
        if not isinstance(pruner := self.wrapped_pruner, BasePruner | None):
            raise TypeError(f"wrapped_pruner must be a BasePruner or None; got {pruner!r}.")
        require_integer("patience", self.patience, 0)
        require_number("min_delta", self.min_delta, 0)

    def should_prune(self, trial: TrialView, history: History) -> bool:
        values, sign = trial.reports.values, trial.get_report_sign(history)
        earlier, latest = values[: -self.patience - 1], values[-self.patience - 1 :]
        best = min if sign > 0 else max
        if not earlier or sign * (best(earlier) - best(latest)) > self.min_delta:
            return False
        if self.wrapped_pruner is None:
            return True
        # The wrapped pruner never evaluated the deferred steps, so reset `cleared_step`.
        return self.wrapped_pruner.should_prune(trial._replace(cleared_step=-1), history)

    def should_prune_nan(self, trial: TrialView, history: History) -> bool:
        if self.wrapped_pruner is None:
            return super().should_prune_nan(trial, history)
        return self.wrapped_pruner.should_prune_nan(trial, history)

    def is_warming_up(self, trial: TrialView) -> bool:
        return self.wrapped_pruner is not None and self.wrapped_pruner.is_warming_up(trial)

    def schedule(self, history: History) -> str:
        return self.wrapped_pruner.schedule(history) if self.wrapped_pruner else ""
