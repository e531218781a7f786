"""The reports, metrics and cases of a running trial."""

import math
import operator
from bisect import bisect_left
from collections.abc import Mapping
from typing import Any

from tunekit.core.curve import Curve
from tunekit.core.records import MAX_REPORTS, NO_ENTRIES, Case, Record
from tunekit.trial.cases import Cases
from tunekit.utils.values import format_entries, format_value

MAX_METRICS = 1000
MAX_METRIC_NAME = 500
MAX_METRIC_POINTS = 2_000_000


class Reports:
    def __init__(self, record: Record) -> None:
        self.curve = record.reports.copy()
        self.metrics = {name: curve.copy() for name, curve in record.metrics.items()}
        self.cases = Cases(record.case_values)
        self._n_earlier = record.n_inherited_reports
        self.has_restarted_steps = record.has_restarted_steps
        self._update_counts()
        self.is_latest_nan = bool(self.curve.values) and math.isnan(self.curve.values[-1])

    def _update_counts(self) -> None:
        #: `curve` without its NaNs, and the same object while there are none.
        self.without_nan = self.curve
        if any(map(math.isnan, self.curve.values)):
            self.without_nan = self.curve.drop_nan()
        self._n_metric_points = sum(len(curve.steps) for curve in self.metrics.values())

    def add_report(
        self, value: float, step: int, metrics: Mapping[str, float] | None = None
    ) -> bool:
        """Add a report. Return False, keeping the first value, if this attempt repeats `step`."""
        if self.cases.values:
            self._drop_other_kind(f"report() at {step=}")
        steps = self.curve.steps
        if self._n_earlier and step <= steps[self._n_earlier - 1]:
            self.has_restarted_steps |= step <= steps[0] and self._is_continuation(value)
            self._drop_earlier_from(step)
        if steps and step <= steps[-1] and steps[bisect_left(steps, step)] == step:
            return False
        if len(steps) >= MAX_REPORTS:
            raise ValueError(f"A trial is limited to {MAX_REPORTS:,} reports. Report less often.")
        if metrics:
            self._add_metrics(metrics, step)
        self._insert_report(step, value)
        return True

    def add_case(self, value: float, case: Case) -> None:
        """Set the value of `case`, and the curve's last report to the mean of all cases."""
        if self.curve.steps and not self.cases.values:
            self._drop_other_kind(f"report_case() for {case=}")
        self.cases.set_value(value, case)
        step = len(self.cases.values)
        for steps, values in (self.curve, self.without_nan):
            if steps and steps[-1] == step:
                del steps[-1], values[-1]
        self._insert_report(step, self.cases.mean)

    def _drop_other_kind(self, call: str) -> None:
        """Drop what an earlier version of the objective reported. Raise if this attempt did."""
        if self._n_earlier < len(self.curve.steps):
            raise ValueError(f"A trial cannot call both report() and report_case(); got {call}.")
        self.cases = Cases({})
        self._drop_earlier_from(0)

    def _insert_report(self, step: int, value: float) -> None:
        self.curve.insert_report(step, value)
        self.is_latest_nan = math.isnan(value)
        if self.without_nan is not self.curve and not self.is_latest_nan:
            self.without_nan.insert_report(step, value)
        elif self.without_nan is self.curve and self.is_latest_nan:
            self.without_nan = self.curve.drop_nan()

    def _is_continuation(self, value: float) -> bool:
        """Return whether `value` is much closer to the earlier curve's tail than to its start."""
        first, *later = self.curve.values[: self._n_earlier]
        tail = later[len(later) // 2 :]
        return len(later) > 1 and all(2 * abs(value - item) < abs(value - first) for item in tail)

    @property
    def is_continued(self) -> bool:
        """Whether this attempt keeps an earlier one's cases, or has added to its reports."""
        has_added = self._n_earlier < len(self.curve.steps)
        return self._n_earlier > 0 and (has_added or bool(self.cases.values))

    def _add_metrics(self, metrics: Mapping[str, float], step: int) -> None:
        new = [name for name in metrics if name not in self.metrics]
        check_metric_limits(len(self.metrics) + len(new), self._n_metric_points + len(metrics))
        self.metrics |= {name: Curve.from_dict({}) for name in new}
        for name, value in metrics.items():
            self.metrics[name].insert_report(step, value)
        self._n_metric_points += len(metrics)

    def _drop_earlier_from(self, step: int) -> None:
        """Drop earlier attempts' reports from `step` on, because this attempt resumed there."""
        last = self.curve.steps[self._n_earlier - 1]
        self._n_earlier = bisect_left(self.curve.steps, step)
        for steps, values in (self.curve, *self.metrics.values()):
            stale = slice(bisect_left(steps, step), bisect_left(steps, last + 1))
            del steps[stale], values[stale]
        self.metrics = {name: curve for name, curve in self.metrics.items() if curve.steps}
        self._update_counts()

    def merge_stored(self, stored: Record) -> None:
        """Add the reports in `stored` that another copy of the trial made in this attempt."""
        if stored.case_values:
            for case, value in stored.case_values.items():
                if case not in self.cases.values:
                    self.add_case(value, case)
            return
        new = set(stored.reports.steps[stored.n_inherited_reports :])
        new.difference_update(self.curve.steps[self._n_earlier :])
        values = stored.reports.to_dict()
        metrics = {name: curve.to_dict() for name, curve in stored.metrics.items() if new}
        for step in sorted(new):
            at_step = {name: points[step] for name, points in metrics.items() if step in points}
            self.add_report(values[step], step, at_step)

    def copy_fields(self) -> dict[str, Any]:
        """Return a copy of the state as keyword arguments for `Record`."""
        metrics = {name: curve.copy() for name, curve in self.metrics.items() if curve.steps}
        return {
            "reports": self.curve.copy(),
            "case_values": self.cases.values.copy() or NO_ENTRIES,
            "metrics": metrics or NO_ENTRIES,
            "n_inherited_reports": self._n_earlier,
            "has_restarted_steps": self.has_restarted_steps,
        }


def check_report(value: Any, step: Any, metrics: Any) -> tuple[float, int, dict[str, float] | None]:
    try:
        value, step = float(value), operator.index(step)
    except TypeError, ValueError:
        actual = format_entries({"value": value, "step": step})
        raise TypeError(f"value must be a number and step an integer; got {actual}.") from None
    if not 0 <= step < 2**62:
        raise ValueError(f"step must be in [0, 2**62); got {step=}.")
    return value, step, None if metrics is None else check_metrics(metrics)


def check_metrics(metrics: Mapping[str, Any]) -> dict[str, float]:
    if not isinstance(metrics, Mapping):
        raise TypeError(f"metrics must be a dict of numbers; got metrics={format_value(metrics)}.")
    checked = {}
    for name, value in metrics.items():
        if not isinstance(name, str) or not 0 < len(name) <= MAX_METRIC_NAME:
            raise ValueError(
                f"A metric name must be a string of 1 to {MAX_METRIC_NAME} characters; "
                f"got {format_value(name)}."
            )
        try:
            checked[str(name)] = float(None if isinstance(value, str | bytes) else value)  # type: ignore[arg-type]
        except TypeError, ValueError, OverflowError, RuntimeError:
            raise TypeError(f"metrics[{name!r}] must be a number; got {value!r:.60}.") from None
    return checked


def check_metric_limits(n_metrics: int, n_points: int) -> None:
    if n_metrics > MAX_METRICS:
        raise ValueError(f"A trial is limited to {MAX_METRICS:,} metrics; got {n_metrics:,}.")
    if n_points > MAX_METRIC_POINTS:
        raise ValueError(f"A trial is limited to {MAX_METRIC_POINTS:,} metric values in total.")
