"""Extrapolation of learning curves from their intermediate reports."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from tunekit.core.curve import Curve
from tunekit.core.params import Param
from tunekit.core.records import Record
from tunekit.history import Array

#: The moving-average window, as a fraction of the reports so far.
_SMOOTHING_WINDOW = 0.15
#: Decay, per doubling of time, of the ratio between the gains of consecutive doublings.
_GAIN_DECAY = 0.8
#: Variable-length trials are assumed to run up to this multiple of the longest so far. With early
#: stopping, a lower learning rate runs much longer and often reaches a lower loss.
_LENGTH_FACTOR, _EARLY_STOPPING_LENGTH_FACTOR = 1.5, 3.0
_N_RECENT_TRIALS = 20


class LearningCurve:
    """A trial's reports as losses. Time is the completed fraction of the training run."""

    def __init__(self, reports: Curve, sign: float, length: float) -> None:
        """Build the curve for a run of `length` steps. `reports` must contain a non-NaN value."""
        losses = sign * np.array(reports.values)
        is_number = ~np.isnan(losses)
        steps = np.array(reports.steps, dtype=float)[is_number] + (reports.steps[0] == 0)
        self.times: Array = steps / length
        self.losses: Array = losses[is_number].clip(-1e100, 1e100)
        ends = np.arange(1, len(steps) + 1)
        widths = np.maximum(1, np.rint(_SMOOTHING_WINDOW * ends)).astype(np.intp)
        # Sum from the end, so that a huge first loss does not cost the later ones precision.
        sums = np.append(self.losses[::-1].cumsum()[::-1], 0)
        self._smoothed = (sums[ends - widths] - sums[ends]) / widths

    def get_smoothed_loss(self, time: float) -> float:
        """Return the smoothed loss at `time`, interpolated between reports and constant outside."""
        return float(np.interp(time, self.times, self._smoothed))

    def estimate_noise(self, time: float) -> float:
        """Return the mean deviation of reports near `time` from their neighbours' midpoint."""
        count = int(self.times.searchsorted(time)) + 3
        recent = self.losses[:count][-max(4, min(count, len(self.losses)) // 3 + 2) :]
        return float(np.abs(np.diff(recent, 2)).mean()) / 2 if len(recent) > 2 else 0.0

    def estimate_remaining_gain(self, time: float) -> float:
        """Estimate the loss decrease after `time` from the last two doublings of time.

        A slowly converging run gains twice as much in each doubling as in the previous one. A run
        that has plateaued or is overfitting gains nothing.
        """
        quarter, half, loss = np.interp([time / 4, time / 2, time], self.times, self._smoothed)
        earlier, latest, total = quarter - half, max(half - loss, 0), 0.0
        ratio = min(latest, 2 * earlier) / earlier if earlier > 0 else 1
        n_doublings = -math.log2(time)
        for doubling in range(math.ceil(n_doublings)):
            ratio *= _GAIN_DECAY
            latest *= ratio
            total += latest * min(1, n_doublings - doubling)
        return float(total)

    def extrapolate_along(self, other: LearningCurve, speed_factor: float) -> float:
        """Predict the final loss by treating this curve as a time-scaled copy of `other`.

        This models a lower learning rate. The speed is measured over the latest half of the curve,
        and `speed_factor` is the fraction of that speed assumed for the rest of the run.
        """
        now, earlier = self.times[-1], max(self.times[-1] / 2, self.times[0])
        loss = self.get_smoothed_loss(now)
        losses, times = np.minimum.accumulate(other.losses), other.times
        if len(losses) < 3 or earlier == now:
            return loss
        # Extrapolate backward, for a trial whose loss is still above the first report of `other`.
        if (slope := (losses[0] - losses[1]) / (times[1] - times[0])) > 0:
            losses, times = np.append(losses[0] + slope, losses), np.append(times[0] - 1, times)
        before, reached = np.interp([-self.get_smoothed_loss(earlier), -loss], -losses, times)
        speed = max(reached - before, 0) / (now - earlier)
        end = float(np.interp(reached + speed_factor * speed * (1 - now), times, losses))
        return min(loss, end) if speed else loss


def is_result_best_report(record: Record, sign: float) -> bool:
    """Return whether the result is the best report but not the last, as with early stopping."""
    if record.values is None:
        return False
    values = record.reports.values
    best = min(values) if sign > 0 else max(values)
    return math.isclose(record.values[0], best, rel_tol=1e-6) and best != values[-1]


class StepCountEstimator:
    """Estimates a trial's total step count from the most recent completed trials."""

    def __init__(self, completed: Sequence[Record], sign: float) -> None:
        """Fit to `completed`, which must be non-empty and contain only trials with reports."""
        completed = completed[-_N_RECENT_TRIALS:]
        lengths = [record.reports.n_steps_run for record in completed]
        self._param_name, self._steps_per_unit = _find_length_param(completed, lengths)
        is_fixed = len(set(lengths)) == 1
        is_fixed &= len(lengths) > 1 or not is_result_best_report(completed[0], sign)
        self._median = sorted(lengths)[len(lengths) // 2]
        is_variable = max(lengths) > 2 * min(lengths)
        is_capped = is_variable and lengths.count(max(lengths)) > 1
        stops_early = is_variable or any(is_result_best_report(r, sign) for r in completed)
        factor = _EARLY_STOPPING_LENGTH_FACTOR if stops_early else _LENGTH_FACTOR
        is_bounded = is_fixed or is_capped or self._param_name
        self._default_length = max(lengths) * (1 if is_bounded else factor)

    def estimate_step_count(self, codes: Iterable[tuple[Param, float]]) -> float:
        """Estimate the step count for the parameters `codes`. Overestimates, so pruning is safe."""
        for param, code in codes if self._param_name else ():
            if param.name == self._param_name and _is_count(n := param.distribution.decode(code)):
                return float(n * self._steps_per_unit)
        return self._default_length

    def estimate_for_record(self, record: Record) -> float:
        return self.estimate_step_count(zip(record.space, record.codes, strict=True))

    def estimate_median(self, record: Record) -> float:
        """Estimate the step count without the upward bias of `estimate_step_count`."""
        return self.estimate_for_record(record) if self._param_name else self._median


def _is_count(value: object) -> bool:
    return type(value) is int and value > 0


def _find_length_param(completed: Sequence[Record], lengths: Sequence[int]) -> tuple[str, float]:
    """Return the parameter that sets the step count (such as epochs) and its steps per unit."""
    is_constant = len(set(lengths)) == 1
    if is_constant and len(lengths) > 3:
        return "", 1
    params: list[Mapping[str, int]] = [record.params for record in completed]
    for name in params[0]:
        if all(_is_count(param.get(name)) for param in params):
            ratios = [length / item[name] for length, item in zip(lengths, params, strict=True)]
            # If all lengths are equal, any constant parameter is proportional to them.
            if set(ratios) == {1} or (not is_constant and max(ratios) < 1.1 * min(ratios)):
                return name, max(ratios)
    return "", 1
