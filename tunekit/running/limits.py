"""The stopping criteria of a run."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from tunekit.history import TrialIndex
from tunekit.utils.validation import require_integer, require_number


@dataclass(frozen=True)
class Limits:
    # Limits for one call.
    n_trials: int | None = None
    timeout: float | None = None
    # Evaluated on the stored study, so all workers and restarts agree.
    total_trials: int | None = None
    total_cost: float | None = None
    patience: int | None = None
    target: Sequence[float] | None = None

    def __post_init__(self) -> None:
        require_integer("n_trials", self.n_trials, 0, optional=True)
        require_number("timeout", self.timeout, 0, optional=True)
        require_integer("total_trials", self.total_trials, 0, optional=True)
        require_number("total_cost", self.total_cost, 0, optional=True)
        require_integer("patience", self.patience, 1, optional=True)

    def allows_trial(self, index: TrialIndex) -> bool:
        return not self.is_budget_spent(index) and not self.is_goal_reached(index)

    def is_budget_spent(self, index: TrialIndex) -> bool:
        if self.total_trials is not None and index.n_budgeted >= self.total_trials:
            return True
        if self.total_cost is None or index.has_interrupted:  # A rerun is already budgeted.
            return False
        return not index.costs.has_budget(self.total_cost, [*index.unfinished], time.time())

    def is_goal_reached(self, index: TrialIndex) -> bool:
        """Return whether `target` is reached or `patience` is exhausted."""
        if self.patience is None and self.target is None:
            return False
        # The first row with each point of the Pareto front. A later tie is not an improvement.
        rows = {index.finished[row].values or (): row for row in index.front[::-1]}
        if self.patience and rows:
            later = range(max(rows.values()) + 1, len(index.finished))
            full_runs = (row for row in later if index.finished[row].fidelity == 1)
            if len(later) >= self.patience and next(islice(full_runs, self.patience - 1, None), 0):
                return True
        return self.target is not None and any(
            all(s * v <= s * t for s, v, t in zip(index.signs, values, self.target, strict=True))
            for values in rows
        )
