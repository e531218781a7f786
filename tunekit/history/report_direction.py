"""Inference of the report direction, as the reported metric may differ from the objective."""

import math
from collections.abc import Sequence

import numpy as np

from tunekit.core.records import Record

#: How many of the first completed trials (little biased by pruning) and of the latest are used.
_N_FIRST, _N_LATEST = 15, 10
#: A rank correlation with at least this z-score overrides the trend.
_DECISIVE_Z = 2.0


def infer_report_sign(completed: Sequence[Record], objective_sign: float) -> float:
    """Return 1 if lower reports are better, -1 if higher ones are, and 0 if that is unclear.

    Two signals are used: the rank correlation between final reports and objective values, and
    whether reports decrease during training.
    """
    if not completed:
        return objective_sign
    if completed[-1].case_values:
        return objective_sign
    if completed[-1].report_sign:
        return completed[-1].report_sign
    if all(record.value in record.reports.values for record in completed[-2:]):
        return objective_sign
    records = [*completed[:_N_FIRST], *completed[_N_FIRST:][-_N_LATEST:]]
    curves = [[value for value in r.reports.values if value == value] for r in records]
    finals = np.clip([curve[-1] for curve in curves], -1e300, 1e300)
    losses = np.clip([objective_sign * record.value for record in records], -1e300, 1e300)
    # Kendall's statistic, over its standard deviation under independence.
    concordance = np.sum(np.sign(finals[:, None] - finals) * np.sign(losses[:, None] - losses)) / 2
    count = len(records)
    z = concordance / math.sqrt(max(1, count * (count - 1) * (2 * count + 5) / 18))
    trend = np.mean([(c[0] > c[len(c) // 2]) - (c[0] < c[len(c) // 2]) for c in curves])
    by_results = float(np.sign(z))
    by_trend = float(np.sign(trend)) if abs(trend) > 0.5 else objective_sign
    return by_results if abs(z) >= _DECISIVE_Z else by_trend if by_results != -by_trend else 0.0
