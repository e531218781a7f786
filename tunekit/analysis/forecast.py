"""A forecast of the best value's improvement, from the sequence of results alone.

Each quantile is the spread of the good results, times a function of the study's relative growth.
The constants are quantile regressions on the studies of benchmarks/next_steps/forecast.py.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tunekit.analysis.top_trials import is_ranked
from tunekit.history import Array, EncodedSpace, History

#: With pruning, few of the finished trials may have a result.
_MIN_TRIALS, _MIN_RESULTS = 5, 2
#: Later trials cluster around the incumbent, so this many first results define a typical one.
_N_FIRST = 10
#: The spread is a geometric mean of two gaps to the best result. This is the weight of the gap to
#: the better half of all results, and the remainder is that of the gap to a typical result.
_LOCAL_WEIGHT = 0.6
#: The summary forecasts as many trials again as have finished, and at least this many.
_MIN_HORIZON = 100
#: Little is left if `upper` is at most this fraction of the improvement so far, ...
_NEGLIGIBLE_FORECAST = 0.18
#: ... and the last third of the trials improved the best value by at most this fraction of it.
_NEGLIGIBLE_RECENT_GAIN = 0.1


class Forecast(NamedTuple):
    """The improvement of the best value, in the objective's units and in either direction.

    Attributes:
        median: The median improvement. At least 0.
        upper: The 90% quantile of the improvement. At least `median`.
    """

    median: float
    upper: float


def estimate_improvement(history: History, n_trials: int) -> Forecast:
    losses = _list_losses(history)
    if not _has_enough_results(losses):
        raise ValueError(
            f"A forecast requires {_MIN_TRIALS} finished trials, {_MIN_RESULTS} of them with a "
            f"feasible, finite result; got {len(losses)} and {np.isfinite(losses).sum()}."
        )
    if _is_optimal(history, losses):
        return Forecast(0.0, 0.0)
    return _compute_forecast(losses, n_trials)


def _compute_forecast(losses: Array, n_trials: int) -> Forecast:
    """Forecast from each finished trial's loss, which is infinite if the trial has no result."""
    finite, n_finished = losses[np.isfinite(losses)].clip(-1e300, 1e300), len(losses)
    gaps = np.unique(finite) - finite.min()
    local_gap = float(np.quantile(gaps, [0.25, 0.5]).mean())
    typical_gap = max(float(np.median(finite[:_N_FIRST]) - finite.min()), local_gap)
    spread = local_gap**_LOCAL_WEIGHT * typical_gap ** (1 - _LOCAL_WEIGHT)
    # Random search sets this many new records in expectation.
    growth = math.log(n_finished + n_trials) - math.log(n_finished)
    # Ties mean a discrete metric or repeated points, and either makes an improvement less likely.
    distinct_fraction = len(gaps) / len(finite)
    stale_fraction = 1 - (int(losses.argmin()) + 1) / n_finished
    # The median is 0 until an improvement is more likely than not.
    excess_growth = max(0.0, growth * distinct_fraction**2 - stale_fraction - 0.15)
    median = 0.4 * spread * excess_growth * n_finished**-0.3
    # Pruned and failed trials explore the space, but reveal less than results do.
    evidence = n_finished**0.25 * len(finite) ** 0.45
    upper = 10 * spread * growth**0.7 * distinct_fraction**0.5 / evidence
    return Forecast(median, max(median, upper))


def summarize_forecast(history: History) -> dict[str, Any] | None:
    """Return the forecast for the summary, or None if the study does not allow one."""
    losses = _list_losses(history)
    if len(history.signs) > 1 or not _has_enough_results(losses):
        return None
    n_trials = max(len(losses), _MIN_HORIZON)
    forecast = estimate_improvement(history, n_trials)
    is_converged = _is_optimal(history, losses) or _has_converged(losses, forecast)
    return {"n_trials": n_trials, **forecast._asdict(), "is_converged": is_converged}


def _has_converged(losses: Array, forecast: Forecast) -> bool:
    """Return whether `forecast` and the recent improvement are both negligible."""
    bounded = losses.clip(-1e300, 1e300)
    finite, best = bounded[np.isfinite(losses)], bounded.min()
    # The first result alone could be a diverged run, or a default that is already good.
    typical_gap = np.median(finite[:_N_FIRST]) - best
    total_gain = np.clip(finite[0] - best, typical_gap / 3, typical_gap * 3)
    recent_gain = bounded[: 2 * len(losses) // 3].min() - best
    is_slow = recent_gain <= _NEGLIGIBLE_RECENT_GAIN * max(abs(best), 1e-3 * total_gain)
    is_on_plateau = np.median(finite) == best < finite.max()
    return bool(is_slow and (is_on_plateau or forecast.upper < _NEGLIGIBLE_FORECAST * total_gain))


def _list_losses(history: History) -> Array:
    sign = history.signs[0]
    return np.array([sign * r.value if is_ranked(r) else math.inf for r in history.finished])


def _has_enough_results(losses: Array) -> bool:
    return len(losses) >= _MIN_TRIALS and bool(np.isfinite(losses).sum() >= _MIN_RESULTS)


def _is_optimal(history: History, losses: Array) -> bool:
    """Return whether a loss is -inf, or a finite space is exhausted with no sign of noise."""
    if losses.min() == -math.inf:
        return True
    size = math.prod(float(min(param.distribution.size, 1e18)) for param in history.params)
    if not history.params or size > len(history.finished):
        return False
    n_values = len({record.value for record in history.finished if record.values})
    return n_values <= size <= EncodedSpace.from_history(history).n_tried
