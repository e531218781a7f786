"""The default pruner. docs/benchmarks.md describes how its constants were tuned."""

import math
from dataclasses import dataclass

from tunekit.history import History, TrialView
from tunekit.models.learning_curves import LearningCurve, StepCountEstimator, is_result_best_report
from tunekit.pruners.base import BasePruner
from tunekit.pruners.racing import should_prune_cases

#: A trial is evaluated each time its step count grows by this factor.
_RUNG_FACTOR = 1.25
#: After this fraction of a trial's steps, pruning would save too little.
_MAX_PRUNED_FRACTION = 0.8
_MIN_COMPLETED = 2
_MIN_REPORTS = 3
# The tolerated deficit is a weighted sum of: the trial's expected gain over the incumbent's, the
# noise in the curves, the incumbent's gain in its second half, and its remaining gain.
_EXTRA_GAIN_WEIGHT, _NOISE_WEIGHT = 0.7, 1.75
_LATE_GAIN_WEIGHT, _REMAINING_GAIN_WEIGHT = 0.25, 0.04
# The fraction of its convergence speed that a slow trial is assumed to sustain, and an extra
# allowance while most of the incumbent's gain is still ahead, when speed predicts little.
_SPEED_FACTOR, _EARLY_SPEED_FACTOR = 0.4, 1.2


@dataclass(frozen=True)
class AutoPruner(BasePruner):
    """Prunes a trial only when it is unlikely to beat the best trial.

    The two are compared at the same fraction of their training. The trial continues unless its
    deficit exceeds what its own progress, the noise and the best trial's later gains could explain.
    A trial with cases is instead compared with the best trials on the cases that it has run.
    Queued trials are never pruned. Neither are trials of a multi-objective study, because any of
    them may be Pareto-optimal.
    """

    def should_prune(self, trial: TrialView, history: History) -> bool:
        if trial.case_values:
            is_exempt = len(history.signs) > 1 or self.is_warming_up(trial)
            return not is_exempt and should_prune_cases(trial, history)
        if _get_rung(trial.step) <= _get_rung(trial.cleared_step) or self.is_warming_up(trial):
            return False
        if _get_rung(trial.step) == _get_rung(trial.stopped_step):
            return True  # The decision to prune holds until the next rung.
        if len(history.signs) > 1 or len(history.curves.completed) < _MIN_COMPLETED:
            return False
        if not (sign := trial.report_sign or history.curves.inferred_sign):
            return False
        incumbent = history.cached((_Incumbent, sign), _Incumbent, by_columns=False)
        incumbent.add_completed(history, sign)
        return incumbent.is_unreachable(trial, sign)

    def is_warming_up(self, trial: TrialView) -> bool:
        return trial.is_queued

    def schedule(self, history: History) -> str:
        return "none, because any trial may be Pareto-optimal" if len(history.signs) > 1 else ""


def _get_rung(step: int) -> float:
    return -1 if step < 0 else math.log(step + 1, _RUNG_FACTOR) // 1


class _Incumbent:
    """The best completed trial's learning curve, and a step-count estimator for other trials."""

    def __init__(self, history: History) -> None:
        self._record = history.curves.completed[0]
        self._n_completed = 0

    def add_completed(self, history: History, sign: float) -> None:
        completed = history.curves.completed
        if new := completed[self._n_completed :]:
            self._n_completed = len(completed)
            self._record = min(self._record, *new, key=lambda r: history.signs[0] * r.value)
            self._estimator = StepCountEstimator(completed, sign)
            length = self._estimator.estimate_for_record(self._record)
            self._curve = LearningCurve(self._record.reports, sign, length)
            records = self._record, *completed[-3:]
            self._uses_best_report = any(is_result_best_report(r, sign) for r in records)

    def is_unreachable(self, trial: TrialView, sign: float) -> bool:
        best, length = self._curve, self._estimator.estimate_step_count(trial.codes.items())
        now = trial.reports.n_steps_run / length
        min_reports = min(_MIN_REPORTS, len(best.times) / 3)
        if now > _MAX_PRUNED_FRACTION or len(trial.reports.steps) < min_reports:
            return False
        curve = LearningCurve(trial.reports, sign, length)
        final = float(best.losses.min() if self._uses_best_report else best.losses[-1])
        remaining = max(best.get_smoothed_loss(now) - final, 0)
        late_gain = abs(best.get_smoothed_loss(best.times[-1] / 2) - final)
        margin = _LATE_GAIN_WEIGHT * late_gain * (0.3 + self._n_completed**-0.5)
        margin += _REMAINING_GAIN_WEIGHT * remaining
        # Use the best recent report, so that a single noisy report cannot prune the trial.
        n_recent = len(curve.losses) if self._uses_best_report else max(2, len(curve.losses) // 3)
        deficit = curve.losses[-n_recent:].min() - best.get_smoothed_loss(now)
        if deficit <= margin:
            return False
        extra_gain = max(curve.estimate_remaining_gain(now) - best.estimate_remaining_gain(now), 0)
        noise = (curve.estimate_noise(now) + best.estimate_noise(now)) / 2
        if deficit <= margin + _EXTRA_GAIN_WEIGHT * extra_gain + _NOISE_WEIGHT * noise:
            return False
        remaining_fraction = remaining / max(best.losses[0] - final, remaining) if remaining else 0
        speed_factor = _SPEED_FACTOR + _EARLY_SPEED_FACTOR * remaining_fraction**2
        return bool(curve.extrapolate_along(best, speed_factor) > final + margin)
