"""Pruning by a paired test, for objectives that average over folds or problem instances."""

import math
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from tunekit.core.records import Record
from tunekit.history import Array, History, TrialView
from tunekit.pruners.base import BasePruner
from tunekit.utils.validation import require_integer, require_number

_MAX_EXACT_PAIRS = 50


@dataclass(frozen=True)
class WilcoxonPruner(BasePruner):
    """Prunes when a signed-rank test finds the trial worse than the best one.

    Each case, or else each step, identifies an instance. Instances may be reported in any order.

    Args:
        p_threshold: Prune when the one-sided p-value is below this.
        n_startup_steps: The number of instances that both trials must have reported first.
    """

    p_threshold: float = 0.1
    n_startup_steps: int = 2

    def __post_init__(self) -> None:
        require_number("p_threshold", self.p_threshold, 0, 1)
        require_integer("n_startup_steps", self.n_startup_steps, 0)

    def should_prune(self, trial: TrialView, history: History) -> bool:
        if not history.front or not history.finished[history.front[0]].has_valid_reports:
            return False
        sign = trial.get_report_sign(history)
        best = _get_values(history.finished[history.front[0]])
        own = _get_values(trial)
        if len(shared := [key for key in own if key in best]) < max(2, self.n_startup_steps):
            return False
        # An objective may return its running mean when pruned, which must not become the best.
        if sign * (fmean(own.values()) - fmean(best.values())) <= 0:
            return False
        deltas = sign * np.array([own[key] - best[key] for key in shared])
        # A trial that is better on average continues, even if it is worse on most instances.
        return bool(deltas.sum() > 0 and compute_signed_rank_p_value(deltas) < self.p_threshold)

    def is_warming_up(self, trial: TrialView) -> bool:
        return len(trial.reports.steps) < self.n_startup_steps


def _get_values(trial: Record | TrialView) -> dict[Any, float]:
    """Return the values by instance, without NaNs and clipped to be finite."""
    items = (trial.case_values or trial.reports.to_dict()).items()
    return {key: max(-1e300, min(value, 1e300)) for key, value in items if value == value}


def compute_signed_rank_p_value(differences: Array) -> float:
    """Return the one-sided signed-rank p-value for the alternative that `differences` exceed 0.

    It matches `scipy.stats.wilcoxon`, which takes about 100 times the time budget of a report.
    """
    differences = differences[differences != 0]
    magnitudes = np.abs(differences)
    ordered = np.sort(magnitudes)
    # Doubled ranks are integers even when ties share an average rank.
    ranks = ordered.searchsorted(magnitudes) + ordered.searchsorted(magnitudes, "right") + 1
    total, observed = int(ranks.sum()), int(ranks[differences > 0].sum())
    if len(ranks) > _MAX_EXACT_PAIRS:
        return math.erfc((2 * observed - total) / math.sqrt(2 * (ranks @ ranks))) / 2
    sum_counts = np.zeros(total + 1)
    sum_counts[0] = 1
    for rank in ranks:
        sum_counts[rank:] += sum_counts[:-rank]
    return float(sum_counts[observed:].sum() / 2 ** len(ranks))
