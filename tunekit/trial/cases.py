"""The results of a running trial's folds or test cases."""

import math
import operator
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from tunekit.core.records import MAX_CASES, Case
from tunekit.utils.values import format_value

MAX_CASE_NAME = 1000


class Cases:
    """The values by case, and their mean in constant time per report."""

    def __init__(self, values: Mapping[Case, float]) -> None:
        self.values = dict(values)
        # The sum is exact, so a rerun that reloads or replaces values gets the same mean.
        self._finite_sum, self._count = Fraction(), 0
        self._infinity_counts = {math.inf: 0, -math.inf: 0}
        for value in values.values():
            self._update_sum(value, 1)

    def _update_sum(self, value: float, weight: int) -> None:
        if math.isinf(value):
            self._infinity_counts[value] += weight
        elif not math.isnan(value):
            self._finite_sum += weight * Fraction(value)
            self._count += weight

    @property
    def mean(self) -> float:
        """The mean of the values that are not NaN."""
        if infinities := [value for value, count in self._infinity_counts.items() if count]:
            return sum(infinities)
        return float(self._finite_sum / self._count) if self._count else math.nan

    def set_value(self, value: float, case: Case) -> None:
        if case not in self.values and len(self.values) >= MAX_CASES:
            raise ValueError(f"A trial is limited to {MAX_CASES:,} cases; got {case=} beyond that.")
        self._update_sum(self.values.get(case, math.nan), -1)
        self._update_sum(value, 1)
        self.values[case] = value


def check_case(value: Any, case: Any) -> tuple[float, Case]:
    try:
        case = str.__str__(case) if isinstance(case, str) else int(operator.index(case))
    except TypeError:
        message = f"case must be an integer or a string; got case={format_value(case)}."
        raise TypeError(message) from None
    if len(str(case)) > MAX_CASE_NAME:
        raise ValueError(f"case is limited to {MAX_CASE_NAME:,} characters; got {case!r:.60}.")
    try:
        return float(value), case
    except TypeError, ValueError, OverflowError:
        raise TypeError(f"value must be a number; got value={format_value(value)}.") from None
