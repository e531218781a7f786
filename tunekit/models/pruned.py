"""Imputation of the final losses of pruned trials."""

import math

import numpy as np

from tunekit.core.records import PRUNED, Record
from tunekit.history import Array, History, Indices
from tunekit.models.learning_curves import LearningCurve, StepCountEstimator, is_result_best_report

#: The variance of an imputed loss for a trial that had plateaued, and for one that had not.
_MIN_VARIANCE, _MAX_VARIANCE = 0.1, 1.0
_N_REFERENCES = 3
#: The fraction of its current convergence speed that a slow trial is assumed to sustain.
_SPEED_FACTOR = 0.8
_MAX_CACHED = 10_000


def impute_pruned_losses(history: History, rows: Indices, losses: Array) -> tuple[Array, Array]:
    """Return `losses` with the pruned trials imputed, and the variance of each entry.

    `losses` holds the first objective's loss for each of `rows`. A pruned trial's curve is
    extrapolated from the best completed ones in two ways: parallel to them, and as a time-scaled
    copy. The second avoids penalising a region for slow convergence. The imputed loss is the mean
    of the two, and its variance grows with their disagreement.
    """
    sign = history.curves.inferred_sign or history.signs[0]
    records = [history.results.records[row] for row in rows.tolist()]
    losses, variances = losses.copy(), np.zeros(len(rows))
    usable = [i for i in rows.argsort().tolist() if _has_final_number(records[i])]
    pruned = [i for i in usable if records[i].state is PRUNED]
    completed = [i for i in usable if math.isfinite(losses[i])]
    if not pruned or not completed:
        return losses, variances
    estimator = StepCountEstimator([records[i] for i in completed], sign)
    ranked = sorted(completed, key=lambda i: (not records[i].is_feasible, losses[i]))
    references = ranked[:_N_REFERENCES]
    cache = history.cached((_GapCache, sign), lambda _: _GapCache(sign), by_columns=False)
    gaps = [[cache.get_gaps(records[i], records[j], estimator) for i in pruned] for j in references]
    parallel, time_scaled = np.mean(gaps, axis=0).T.clip(0)
    # The reports may be a different metric from the result, on a different scale.
    finals = np.array([_get_final_loss(records[i], sign) for i in completed]).clip(-1e100, 1e100)
    spread = np.ptp(losses[completed].clip(-1e100, 1e100))
    scale = spread / np.ptp(finals) if spread and np.ptp(finals) else 1
    losses[pruned] = np.median(losses[references]) + scale * (parallel + time_scaled) / 2
    disagreement = np.abs(parallel - time_scaled) / (parallel + time_scaled + 1e-300)
    variances[pruned] = _MIN_VARIANCE + (_MAX_VARIANCE - _MIN_VARIANCE) * disagreement**2
    return losses, variances


def _has_final_number(record: Record) -> bool:
    is_curve = record.has_valid_reports and not record.case_values
    return is_curve and not math.isnan(record.reports.values[-1])


def _get_final_loss(record: Record, sign: float) -> float:
    """Return the report that corresponds to the trial's result, as a loss."""
    if record.values and is_result_best_report(record, sign):
        return sign * record.values[0]
    return sign * record.reports.values[-1]


class _GapCache:
    def __init__(self, sign: float) -> None:
        self._sign = sign
        self._curves: dict[tuple[int, float], LearningCurve] = {}
        self._gaps: dict[tuple[int, float, int, float], tuple[float, float]] = {}

    def get_gaps(
        self, pruned: Record, reference: Record, estimator: StepCountEstimator
    ) -> tuple[float, float]:
        """Return the final loss gap to `reference` by parallel and time-scaled extrapolation."""
        length, reference_length = map(estimator.estimate_for_record, (pruned, reference))
        key = pruned.number, length, reference.number, reference_length
        if key not in self._gaps:
            if len(self._gaps) > _MAX_CACHED:
                self._gaps, self._curves = {}, {}
            curve = self._get_curve(pruned, length)
            reference_curve = self._get_curve(reference, reference_length)
            now = min(1, curve.times[-1])
            gap = curve.get_smoothed_loss(now) - reference_curve.get_smoothed_loss(now)
            end = curve.extrapolate_along(reference_curve, _SPEED_FACTOR)
            # The square root models gaps narrowing over the rest of training.
            self._gaps[key] = gap * math.sqrt(now), end - _get_final_loss(reference, self._sign)
        return self._gaps[key]

    def _get_curve(self, record: Record, length: float) -> LearningCurve:
        if (record.number, length) not in self._curves:
            self._curves[record.number, length] = LearningCurve(record.reports, self._sign, length)
        return self._curves[record.number, length]
