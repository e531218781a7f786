"""Advice on ranges: widen, narrow, use a log scale, or fix a parameter that has no effect.

Effects are changes of the surrogate's standardised loss as one parameter of the best point varies.
The thresholds were chosen on the tuning suite of benchmarks/next_steps/ranges.py.
"""

import math
from typing import Any

import numpy as np

from tunekit.analysis import range_edits
from tunekit.analysis.range_edits import NumericDistribution
from tunekit.analysis.surrogate import Surrogate
from tunekit.distributions import ChoiceDistribution
from tunekit.history import EncodedSpace, History, Status, rank_rows

#: With more parameters, the surrogate's few results cannot separate their effects.
_MAX_PARAMS = 60
#: A parameter must be active in this many results for widening, and for any other advice.
_MIN_RESULTS_TO_WIDEN, _MIN_RESULTS = 8, 15
#: A value is at a bound if it is within this fraction of its range from that bound.
_BOUND_MARGIN = 0.05
#: The minimum effect of a quarter of the range next to a bound, and its minimum z-score.
_MIN_SLOPE, _MIN_Z_SCORE = 0.6, 2.5
#: A log scale needs this ratio of the bounds, and good results in this first part of the range.
_MIN_LOG_RATIO, _MAX_LOG_UNIT, _MAX_LOG_UNIT_FROM_ZERO = 50, 0.15, 0.03
#: A range is too wide if at most this fraction of it is good. The second applies to a log range of
#: at least `_MANY_DECADES`.
_MAX_GOOD_FRACTION, _MAX_GOOD_LOG_FRACTION, _MANY_DECADES = 0.15, 0.3, 7
#: Log Bayes factors: for a parameter's effect, against it, and against those of a whole group.
_MIN_EVIDENCE_FOR, _MIN_EVIDENCE_AGAINST, _MIN_GROUP_EVIDENCE = 3.0, 3.5, 8.0
#: In such a group, this still excludes a parameter whose effect is merely weak.
_MIN_EVIDENCE_IN_GROUP = 1.0
#: The better results are clustered, which gives chance effects large Bayes factors.
_MIN_LOCAL_EVIDENCE = 50
_GRID = (np.arange(40) + 0.5) / 40


def compute_range_advice(history: History) -> list[dict[str, Any]]:
    """Return at most one entry for each parameter. The study must have one objective."""
    results = history.results
    losses = results.losses[results.statuses == Status.FEASIBLE, 0]
    has_variance = len(np.unique(losses[np.isfinite(losses)])) > 1
    if not has_variance or not 0 < len(history.params) <= _MAX_PARAMS:
        return []
    advisor = _Advisor(history)
    inert_columns = advisor.find_inert_columns()
    masked_columns = advisor.find_masked_columns(inert_columns)
    entries = [advisor.advise_on_range(c, bool(masked_columns)) for c in advisor.columns]
    # A faulty range hides the other parameters' effects, so it must be corrected first.
    return [entry for entry in entries if entry] or [
        advisor.describe_advice(column, "fix") for column in inert_columns if not masked_columns
    ]


class _Advisor:
    def __init__(self, history: History) -> None:
        self._history, self._space = history, EncodedSpace.from_history(history)
        self._model = Surrogate.from_history(history)
        self._points, results = self._model.observed.points, history.results
        self._best_params = results.records[rank_rows(results, np.arange(len(results)))[0]].params
        self._counts = np.sum(~np.isnan(self._points), axis=0)
        # A parameter was removed from the objective if only an initial run of results has it.
        is_absent = np.isnan(results.points[results.statuses == Status.FEASIBLE])
        is_removed = is_absent[-1] & (is_absent[1:] >= is_absent[:-1]).all(axis=0)
        #: The best trial's columns whose range the user can edit.
        self.columns = [
            column
            for column, param in enumerate(history.params)
            if param.name in self._best_params
            and not is_removed[column]
            and self._counts[column] >= _MIN_RESULTS_TO_WIDEN
            and param.distribution.size > 1
            and not history.columns.is_dependent(param.name)
        ]
        self._likelihood = self._model.compute_log_likelihood([])
        self._evidence = {
            c: self._likelihood - self._model.compute_log_likelihood([c]) for c in self.columns
        }

    def describe_advice(
        self, column: int, action: str, new_range: list[Any] | None = None, side: str | None = None
    ) -> dict[str, Any]:
        param = self._history.params[column]
        entry = {"name": param.name, "action": action, "value": self._best_params[param.name]}
        bounds = range_edits.get_bounds(param.distribution)
        return entry | {"side": side, "range": bounds, "new_range": new_range}

    def advise_on_range(self, column: int, has_masked_params: bool) -> dict[str, Any] | None:
        distribution = self._history.params[column].distribution
        if self._space.is_choice[column] or distribution.size < 3:
            return None
        if isinstance(distribution, NumericDistribution) and self._counts[column] >= _MIN_RESULTS:
            if new_range := self._propose_log_range(column, distribution):
                return self.describe_advice(column, "log", new_range)
            if new_range := self._propose_narrow_range(column, distribution, has_masked_params):
                return self.describe_advice(column, "narrow", new_range)
        if (side := self._find_improving_side(column)) is None:
            return None
        if isinstance(distribution, ChoiceDistribution):
            return self.describe_advice(column, "widen", side=side)
        new_range = range_edits.widen_range(self._history.params[column], side)
        return self.describe_advice(column, "widen", new_range, side) if new_range else None

    def _get_top_units(self, column: int) -> np.ndarray:
        """Return the coordinates of the best quarter of the results that have `column`."""
        units = self._points[~np.isnan(self._points[:, column]), column]
        return units[: max(5, len(units) // 4)]

    def _find_improving_side(self, column: int) -> str | None:
        """Return the bound that the best value is at, if the loss decreases all the way to it."""
        param, unit = self._history.params[column], self._points[0, column]
        side, inward = ("low", 1) if unit < 0.5 else ("high", -1)
        bound = range_edits.get_bounds(param.distribution)[side == "high"]
        bound_unit = param.distribution.to_unit(bound)
        if abs(unit - bound_unit) > _BOUND_MARGIN:
            return None
        units = np.array([unit + inward / 4, bound_unit])
        (slope, change_at_bound), (deviation, _) = self._model.predict_profile(column, units)
        is_significant = slope > max(_MIN_SLOPE, _MIN_Z_SCORE * deviation)
        return side if is_significant and change_at_bound < slope / 20 else None

    def _propose_log_range(
        self, column: int, distribution: NumericDistribution
    ) -> list[Any] | None:
        low, high, top_units = distribution.low, distribution.high, self._get_top_units(column)
        if distribution.log or distribution.step not in (None, 1) or low < 0:
            return None
        max_unit = _MAX_LOG_UNIT
        if low == 0:  # A log scale excludes 0, so the results nearest to 0 must not be good.
            if distribution.step or top_units.min() <= max(
                1e-9, np.nanmin(self._points[:, column])
            ):
                return None
            low = range_edits.round_outward(distribution.unit_to_code(top_units[0]) / 30, "low")
            max_unit = _MAX_LOG_UNIT_FROM_ZERO
        if high < _MIN_LOG_RATIO * low or max(top_units[0], np.median(top_units)) > max_unit:
            return None
        (change,), (deviation,) = self._model.predict_profile(column, np.array([0.5]))
        is_significant = change > 2 * deviation or self._evidence[column] >= _MIN_EVIDENCE_FOR
        return [low, high] if is_significant and change > _MIN_SLOPE else None

    def _propose_narrow_range(
        self, column: int, distribution: NumericDistribution, has_masked_params: bool
    ) -> list[Any] | None:
        top_units = self._get_top_units(column)
        if self._evidence[column] < _MIN_EVIDENCE_FOR or self._find_improving_side(column):
            return None
        changes, _ = self._model.predict_profile(column, _GRID)
        good_fraction = float(np.mean(changes < np.median(changes) / 2))
        decades = distribution.axis.span / math.log(10) if distribution.log else 0
        if decades >= _MANY_DECADES:
            is_too_wide = good_fraction <= _MAX_GOOD_LOG_FRACTION
        else:
            is_too_wide = max(good_fraction, self._compute_good_span(column)) <= _MAX_GOOD_FRACTION
        if not is_too_wide and not (has_masked_params and np.ptp(top_units) < _BOUND_MARGIN):
            return None
        return range_edits.narrow_range(distribution, top_units.min(), top_units.max())

    def _compute_good_span(self, column: int) -> float:
        """Return the span of the results that are closer to the best than to a poor first one.

        The surrogate's warping exaggerates a minimum that the trials cluster around. This does not.
        """
        results = self._history.results
        losses = np.where(results.statuses == Status.FEASIBLE, results.losses[:, 0], np.nan)
        finite, losses = losses[np.isfinite(losses)].clip(-1e300, 1e300), losses.clip(max=1e300)
        threshold = (finite.min() + np.quantile(finite[:10], 0.75)) / 2
        units = results.points[losses <= threshold, column]
        return float(np.fmax.reduce(units) - np.fmin.reduce(units))

    def find_inert_columns(self) -> list[int]:
        """Return the columns with no effect, by backward elimination on the marginal likelihood."""
        has_constraints = any(record.constraints for record in self._history.results.records)
        if has_constraints or max(self._evidence.values(), default=0) < _MIN_EVIDENCE_FOR:
            return []
        removed: list[int] = []
        likelihood = self._likelihood
        for column in sorted(
            filter(self._is_explored, self.columns), key=self._evidence.__getitem__
        ):
            if (reduced := self._model.compute_log_likelihood([*removed, column])) > likelihood:
                removed, likelihood = [*removed, column], reduced
        is_evident = likelihood - self._likelihood >= _MIN_GROUP_EVIDENCE
        threshold = _MIN_EVIDENCE_IN_GROUP if is_evident else _MIN_EVIDENCE_AGAINST
        return sorted(column for column in removed if self._evidence[column] <= -threshold)

    def _is_explored(self, column: int) -> bool:
        """Return whether `column` selects no branch, and the results cover its range."""
        if column in self._space.branches.parent_columns or self._counts[column] < _MIN_RESULTS:
            return False
        units = np.unique(self._points[~np.isnan(self._points[:, column]), column])
        if self._space.is_choice[column]:
            return bool(len(units) == self._space.sizes[column])
        return bool(np.ptp(units) >= 0.5)

    def find_masked_columns(self, inert_columns: list[int]) -> list[int]:
        """Return those of `inert_columns` that do have an effect among the better results."""
        if not inert_columns:
            return []
        model = self._model.fit_better_half()
        threshold = model.compute_log_likelihood([]) - _MIN_LOCAL_EVIDENCE
        return [c for c in inert_columns if model.compute_log_likelihood([c]) < threshold]
