"""The new bounds that the advice on ranges proposes."""

import math
import re
from typing import Any

from tunekit.core.params import Param
from tunekit.distributions import (
    BaseDistribution,
    ChoiceDistribution,
    FloatDistribution,
    IntDistribution,
)

NumericDistribution = FloatDistribution | IntDistribution

_FRACTIONS = "drop|sample|fraction|ratio|prob|momentum|beta|smooth|rate|features"
#: By convention, parameters with these names cannot exceed 1, or cannot be negative.
_FRACTION_NAME = re.compile(_FRACTIONS, re.IGNORECASE)
_NON_NEGATIVE_NAME = re.compile(
    f"{_FRACTIONS}|decay|reg|l1|l2|alpha|lambda|gamma|penalty|noise|warmup|temperature|min_",
    re.IGNORECASE,
)
#: Limits on widening a log range. An integer is usually a size, which the cost grows with.
_MAX_FLOAT_FACTOR, _MAX_INT_FACTOR = 100, 2
#: A narrowed range extends at least this far past the good results: as a factor on a log scale,
#: and otherwise as a fraction of the old range.
_MIN_PADDING_FACTOR, _MIN_PADDING = 10, 0.02
#: Narrowing is worth an edit only if it keeps at most this fraction of the range.
_MAX_KEPT_FRACTION = 0.6


def get_bounds(distribution: BaseDistribution) -> list[Any]:
    if isinstance(distribution, ChoiceDistribution):
        return [distribution.choices[0], distribution.choices[-1]]
    return [vars(distribution)["low"], vars(distribution)["high"]]


def round_outward(bound: float, side: str, precision: float | None = None) -> float:
    """Round `bound` toward `side`, at the leading digit of `precision` (by default, its own)."""
    exponent = math.floor(math.log10(precision or abs(bound)))
    multiple = round(bound / 10.0**exponent, 9)
    return float(f"{math.floor(multiple) if side == 'low' else math.ceil(multiple)}e{exponent}")


def widen_range(param: Param, side: str) -> list[Any] | None:
    """Return the range extended on `side`, or None if that bound is a natural limit."""
    distribution = param.distribution
    assert isinstance(distribution, NumericDistribution)
    low, high, step = distribution.low, distribution.high, distribution.step
    if distribution.log:
        factor = min(high / low, _MAX_INT_FACTOR if step else _MAX_FLOAT_FACTOR)
        bound = low / factor if side == "low" else high * factor
    else:
        bound = 2 * low - high if side == "low" else 2 * high - low
    if isinstance(distribution, IntDistribution):  # Most integers are counts or indexes.
        minimum, maximum = min(low, 1) if low >= 0 else -math.inf, math.inf
    else:
        is_non_negative = low > 0 or (low == 0 and _NON_NEGATIVE_NAME.search(param.name))
        minimum = low / _MAX_FLOAT_FACTOR if is_non_negative else -math.inf
        maximum = 1.0 if high <= 1 and _FRACTION_NAME.search(param.name) else math.inf
    bound = min(max(bound, minimum), maximum)
    if step:
        bound = low + int(round((bound - low) / step, 9)) * step
    bound = bound if isinstance(bound, int) else float(f"{bound:.12g}")
    # A smaller extension, such as from 0.98 to 1, is not worth an edit.
    if not abs(distribution.to_unit(bound) - 0.5) >= 0.55:  # Also if it is NaN, after an overflow.
        return None
    return [bound, high] if side == "low" else [low, bound]


def narrow_range(distribution: NumericDistribution, start: float, end: float) -> list[Any] | None:
    """Return a padded range around the unit interval [`start`, `end`], or None if it is large."""
    log_padding = math.log(_MIN_PADDING_FACTOR) / distribution.axis.span
    padding = log_padding if distribution.log else max(end - start, _MIN_PADDING)
    start, end = max(start - padding, 0), min(end + padding, 1)
    low, high = distribution.unit_to_code(start), distribution.unit_to_code(end)
    if end - start > _MAX_KEPT_FRACTION or low == high:
        return None
    if distribution.step:
        return [low, high]
    precision = None if distribution.log else (high - low) / 3
    low, high = round_outward(low, "low", precision), round_outward(high, "high", precision)
    return [max(low, distribution.low), min(high, distribution.high)]
