"""Selection of the best trials, optionally without near-duplicates."""

import numpy as np

from tunekit.core.records import Record
from tunekit.distributions import CategoricalDistribution
from tunekit.history import History

#: Near-duplicates have a root mean square distance below this, in unit coordinates.
_MIN_DISTANCE = 0.1


def is_ranked(record: Record) -> bool:
    """Return whether `record` has a result that can be the study's best."""
    return bool(record.values) and record.is_feasible


def select_top_records(history: History, count: int, is_diverse: bool) -> list[Record]:
    """Return at most `count` ranked records, best first. Ties go to the first to finish."""
    sign = history.signs[0]
    records = sorted(filter(is_ranked, history.finished), key=lambda r: sign * r.value)
    if not is_diverse:
        return records[:count]
    points = history.columns.encode_points(records)
    is_active, points = ~np.isnan(points), np.nan_to_num(points)
    is_choice = np.array(
        [isinstance(param.distribution, CategoricalDistribution) for param in history.params], bool
    )
    selected: list[Record] = []
    rows = np.arange(len(records))
    while len(rows) and len(selected) < count:
        first, rows = rows[0], rows[1:]
        selected.append(records[first])
        offsets = points[rows] - points[first]
        n_ordered = np.sum(is_active[first] & ~is_choice)
        is_distinct = np.sum(offsets**2, axis=1) > n_ordered * _MIN_DISTANCE**2
        is_distinct |= offsets[:, is_choice].any(axis=1)
        is_distinct |= (is_active[rows] != is_active[first]).any(axis=1)
        rows = rows[is_distinct]
    return selected
