"""Asynchronous successive halving (Li et al. 2020), and Hyperband."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, islice, takewhile
from typing import Literal

from tunekit.core.records import Record
from tunekit.history import Cohort, History, TrialView
from tunekit.pruners.base import BasePruner, include_all
from tunekit.utils.validation import require_integer

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_NO_SCHEDULE = "no pruning until a trial with reports has completed"


@dataclass(frozen=True)
class SuccessiveHalvingPruner(BasePruner):
    """Promotes a trial past a rung only if it is in the best 1 / `reduction_factor` so far.

    Rung k is at step `min_resource * reduction_factor ** (min_early_stopping_rate + k)`.

    Args:
        min_resource: The step of the lowest rung. "auto" uses 1% of the longest completed trial's
            step count, and at least 1.
        reduction_factor: The inverse of the fraction of trials promoted at each rung, and the ratio
            between the steps of consecutive rungs.
        min_early_stopping_rate: The number of initial rungs to skip.
        bootstrap_count: The number of trials that must reach a rung before any is promoted.
    """

    min_resource: int | Literal["auto"] = "auto"
    reduction_factor: int = 4
    min_early_stopping_rate: int = 0
    bootstrap_count: int = 0

    def __post_init__(self) -> None:
        if self.min_resource != "auto":
            require_integer("min_resource", self.min_resource, 1)
        require_integer("reduction_factor", self.reduction_factor, 2)
        require_integer("min_early_stopping_rate", self.min_early_stopping_rate, 0)
        require_integer("bootstrap_count", self.bootstrap_count, 0)

    def should_prune(self, trial: TrialView, history: History) -> bool:
        return _is_eliminated(self, trial, history, self._iterate_rungs(history), include_all)

    def is_warming_up(self, trial: TrialView) -> bool:
        return self.min_resource != "auto" and trial.step < self._get_first_rung(self.min_resource)

    def schedule(self, history: History) -> str:
        rungs = ", ".join(map(str, islice(self._iterate_rungs(history), 5)))
        return f"rungs at steps {rungs}, ..." if rungs else _NO_SCHEDULE

    def _iterate_rungs(self, history: History) -> Iterator[int]:
        if self.min_resource != "auto":
            first = self.min_resource
        elif history.curves.longest:
            first = max(1, history.curves.longest // 100)
        else:
            return iter(())
        return _generate_rungs(self._get_first_rung(first), self.reduction_factor, math.inf)

    def _get_first_rung(self, min_resource: int) -> int:
        return int(min_resource * self.reduction_factor**self.min_early_stopping_rate)


@dataclass(frozen=True)
class HyperbandPruner(BasePruner):
    """Distributes trials over successive-halving brackets with increasingly late first rungs.

    This limits the effect of early reports that predict the result poorly (Li et al. 2018).

    Args:
        min_resource: The step of the first bracket's first rung.
        max_resource: The step count of a full trial. "auto" uses the longest completed trial's.
        reduction_factor: The inverse of the fraction of trials promoted at each rung, and the ratio
            between the steps of consecutive rungs.
        bootstrap_count: The number of trials that must reach a rung before any is promoted.
    """

    min_resource: int = 1
    max_resource: int | Literal["auto"] = "auto"
    reduction_factor: int = 3
    bootstrap_count: int = 0

    def __post_init__(self) -> None:
        require_integer("min_resource", self.min_resource, 1)
        if self.max_resource != "auto":
            require_integer("max_resource", self.max_resource, self.min_resource)
        require_integer("reduction_factor", self.reduction_factor, 2)
        require_integer("bootstrap_count", self.bootstrap_count, 0)

    def should_prune(self, trial: TrialView, history: History) -> bool:
        brackets = self._get_brackets(history)
        if not brackets:
            return False
        bracket = brackets[_get_bracket_index(trial.number, brackets[0].thresholds)]
        return _is_eliminated(self, trial, history, bracket.rungs, bracket)

    def is_warming_up(self, trial: TrialView) -> bool:
        return trial.step < self.min_resource

    def schedule(self, history: History) -> str:
        return "; ".join(map(str, self._get_brackets(history))) or _NO_SCHEDULE

    def _get_brackets(self, history: History) -> tuple[_Bracket, ...]:
        end = history.curves.longest if self.max_resource == "auto" else self.max_resource
        return _build_brackets(self.min_resource, end, self.reduction_factor)


@dataclass(frozen=True, eq=False)
class _Bracket:
    index: int
    rungs: tuple[int, ...]
    #: The cumulative weights of all brackets.
    thresholds: tuple[int, ...]

    def __call__(self, record: Record) -> bool:
        return _get_bracket_index(record.number, self.thresholds) == self.index

    def __str__(self) -> str:
        weight = self.thresholds[self.index] - (0, *self.thresholds)[self.index]
        fraction = weight / self.thresholds[-1]
        steps = ", ".join(map(str, self.rungs))
        return f"{fraction:.0%} " + (f"with rungs at steps {steps}" if steps else "never pruned")


@cache
def _build_brackets(first: int, end: int, factor: int) -> tuple[_Bracket, ...]:
    # The last rung is at or near the end of training, so the brackets omit it.
    rungs = tuple(_generate_rungs(first, factor, end + 1))
    count = len(rungs)
    weights = [math.ceil(count * factor**s / (s + 1)) for s in reversed(range(count))]
    return tuple(_Bracket(i, rungs[i:-1], tuple(accumulate(weights))) for i in range(count))


def _get_bracket_index(number: int, thresholds: tuple[int, ...]) -> int:
    # A golden-ratio sequence gives each bracket its fraction of any run of consecutive trials.
    return bisect_right(thresholds, number * _GOLDEN_RATIO % 1 * thresholds[-1])


def _generate_rungs(first: int, factor: int, end: float) -> Iterator[int]:
    """Yield the steps `first * factor ** k` that are less than `end`."""
    rung = first
    while rung < end:
        yield rung
        rung *= factor


def _is_eliminated(
    pruner: SuccessiveHalvingPruner | HyperbandPruner,
    trial: TrialView,
    history: History,
    rungs: Iterable[int],
    cohort: Cohort,
) -> bool:
    """Return whether the trial has reached a new rung and is not promoted within `cohort`."""
    step = _find_decision_step(trial, rungs)
    if step is None:
        return False
    n_better, n_peers = _compute_rank(step, trial, history, cohort)
    n_promoted = max(1, (n_peers + 1) // pruner.reduction_factor)
    return n_peers < pruner.bootstrap_count or n_better >= n_promoted


def _find_decision_step(trial: TrialView, rungs: Iterable[int]) -> int | None:
    """Return the first reported step on the highest rung reached, or None if it was passed.

    A sparse report may cross several rungs. The trial is still evaluated only once.
    """
    highest = max(takewhile(lambda rung: rung <= trial.step, rungs), default=None)
    if highest is None or highest <= trial.cleared_step:
        return None
    return trial.reports.steps[bisect_left(trial.reports.steps, highest)]


def _compute_rank(step: int, trial: TrialView, history: History, cohort: Cohort) -> tuple[int, int]:
    """Return how many other trials in `cohort` were better at `step`, and how many reached it."""
    loss = trial.get_report_sign(history) * (trial.reports.interpolate_value(step) or 0.0)
    finished = history.curves.finished_at(step, cohort)
    others = (record for record in history.running if record.number != trial.number)
    running = list(history.curves.iterate_losses(step, cohort, others))
    n_better = bisect_left(finished, loss) + sum(other < loss for other in running)
    return n_better, len(finished) + len(running)
