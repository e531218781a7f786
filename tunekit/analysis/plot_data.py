"""The data that the Plotly figures and the dashboard both select in the same way."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import islice, pairwise

import numpy as np

from tunekit.core.curve import NO_REPORTS, Curve
from tunekit.core.records import Record
from tunekit.history import Array, History, Indices
from tunekit.history.report_direction import infer_report_sign

_MAX_STEPS = 200
#: How many of the first and of the latest completed trials determine a metric's direction.
_DIRECTION_SAMPLE_SIZE = 15
_GOLDEN_RATIO = 0.618034


def find_improvements(losses: Array) -> Indices:
    """Return the indexes of the finite `losses` that are strictly below all earlier finite ones."""
    best = np.minimum.accumulate(np.where(np.isfinite(losses), losses, np.inf))
    return np.flatnonzero(best < np.r_[np.inf, best[:-1]])


def sample_evenly[T](items: Sequence[T], max_count: int) -> list[T]:
    """Return one item from each of `max_count` buckets. The offset varies to avoid aliasing."""
    if len(items) <= max_count:
        return list(items)
    bounds = pairwise(i * len(items) // max_count for i in range(max_count + 1))
    return [items[a + int(i * _GOLDEN_RATIO % 1 * (b - a))] for i, (a, b) in enumerate(bounds)]


def sample_by_group[T](
    items: Sequence[T], get_group: Callable[[T], Hashable], max_count: int
) -> list[T]:
    """Return at most `max_count` items, in order. Each group has an equal quota."""
    groups = defaultdict(list)
    for index, item in enumerate(items):
        groups[get_group(item)].append(index)
    sample: list[int] = []
    for done_count, group in enumerate(sorted(groups.values(), key=len)):
        sample += sample_evenly(group, (max_count - len(sample)) // (len(groups) - done_count))
    return [items[index] for index in sorted(sample)]


def downsample_curve(curve: Curve) -> Sequence[int]:
    """Return at most `_MAX_STEPS` indexes: both ends, and each bucket's minimum and maximum."""
    if (count := len(curve.steps)) <= _MAX_STEPS:
        return range(count)
    values, indexes = np.array(curve.values), {0, count - 1}
    lows, highs = (np.where(np.isfinite(values), values, fill) for fill in (np.inf, -np.inf))
    for start, end in pairwise(np.linspace(0, count, _MAX_STEPS // 2).astype(int).tolist()):
        indexes |= {start + int(lows[start:end].argmin()), start + int(highs[start:end].argmax())}
    return sorted(indexes)


def infer_metric_sign(history: History, metric: str | None) -> float:
    """Return 1 if lower values of `metric` are better, -1 if higher ones are, and 0 if unknown.

    `metric=None` refers to the intermediate values.
    """
    if metric is None:
        return history.curves.inferred_sign

    def select_records(records: Iterable[Record]) -> list[Record]:
        curves = ((r, r.metrics.get(metric, NO_REPORTS)) for r in records if r.values)
        valid = ((r, c) for r, c in curves if r.is_feasible and not all(map(math.isnan, c.values)))
        selected = islice(valid, _DIRECTION_SAMPLE_SIZE)
        return [record._replace(reports=curve, report_sign=0) for record, curve in selected]

    records = select_records(history.finished) + select_records(reversed(history.finished))[::-1]
    unique = list({record.number: record for record in records}.values())
    return infer_report_sign(unique, history.signs[0]) if unique else 0.0


def list_top_trials(history: History, count: int, objective: int = 0) -> list[Record]:
    """Return the `count` best feasible trials by `objective`. Ties are ordered by number."""
    sign = history.signs[objective]
    results = (r for r in history.records if r.values and r.is_feasible)
    return sorted(results, key=lambda record: sign * (record.values or [])[objective])[:count]
