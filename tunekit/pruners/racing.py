"""The default pruner's rule for trials with cases. docs/benchmarks.md describes its tuning."""

import math

from tunekit.history import History, TrialView
from tunekit.models.cases import CaseModel, get_case_model

#: A trial is compared each time its case count grows by this factor, so the total time is linear.
_RUNG_FACTOR = 1.1
#: Of n cases, this multiple of sqrt(n) run first. Fewer would save little, and lose good trials.
_MIN_CASES_FACTOR = 0.2
#: Beyond this fraction, finishing costs little and gives the model another reference.
_MAX_FRACTION = 0.9
#: The number of standard deviations by which a trial must trail the best.
_Z_SCORE = 0.75


def should_prune_cases(trial: TrialView, history: History) -> bool:
    if _get_rung(trial.step) == _get_rung(trial.cleared_step):
        return False
    if _get_rung(trial.step) == _get_rung(trial.stopped_step):
        return True
    completed = history.curves.completed
    latest: dict[int, CaseModel | None] = history.cached(_get_rung, lambda _: {}, by_columns=False)
    if len(completed) not in latest:
        latest.clear()
        latest[len(completed)] = get_case_model(history, completed)
    model = latest[len(completed)]
    if model is None or (estimate := model.estimate_mean(trial.case_values)) is None:
        return False
    is_behind = estimate.loss - _Z_SCORE * math.sqrt(estimate.variance) > model.best_loss
    min_fraction = _MIN_CASES_FACTOR / math.sqrt(model.n_cases)
    return is_behind and min_fraction <= estimate.fraction <= _MAX_FRACTION


def _get_rung(n_cases: int) -> float:
    return math.log(n_cases, _RUNG_FACTOR) // 1 if n_cases > 0 else -1
