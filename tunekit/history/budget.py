"""Cost accounting for the `total_cost` budget."""

import math
from collections import deque
from collections.abc import Collection
from copy import copy

from tunekit.core.records import COMPLETE, FAIL, Record

#: The number of recent costs used to predict the cost of a running trial.
_N_RECENT = 200
#: The standard deviations of the running trials' costs that are reserved beyond their mean.
_RESERVED_DEVIATIONS = 2
#: The maximum number of concurrent trials under `total_cost` until a cost is known.
_MAX_UNKNOWN_COST_TRIALS = 2
#: After this many trials without `set_cost`, the unit is seconds even if none completed.
_MAX_UNDECIDED_TRIALS = 20


class CostTracker:
    """Tracks costs in the unit of `set_cost` if any trial calls it, and otherwise in seconds.

    A trial may fail before it calls `set_cost`, so seconds count only after a trial has completed
    without it. The `unfinished` arguments are the trials that have started and have no result.
    """

    def __init__(self) -> None:
        #: Whether a finished trial called `set_cost`.
        self.has_declared_costs = False
        self._is_timed = False
        self._n_finished = 0
        self._declared_total = self._seconds_total = 0.0
        self._recent: deque[float] = deque(maxlen=_N_RECENT)

    def add_finished(self, record: Record) -> None:
        cost, seconds = record.declared_cost, record.seconds
        if cost is not None and not self.has_declared_costs:
            self.has_declared_costs = True
            self._recent.clear()
        self._n_finished += bool(seconds)
        self._is_timed |= record.state is COMPLETE and bool(seconds)
        self._declared_total += cost or 0.0
        self._seconds_total += seconds
        # Failures and zero-cost trials (cache hits) do not predict the next trial's cost.
        if record.state is not FAIL and (amount := self.get_cost(record)):
            self._recent.append(amount)

    def copy(self) -> CostTracker:
        duplicate = copy(self)
        duplicate._recent = self._recent.copy()
        return duplicate

    def get_cost(self, record: Record) -> float:
        """Return a finished trial's cost."""
        return (record.declared_cost or 0.0) if self.has_declared_costs else record.seconds

    def is_declared(self, unfinished: Collection[Record]) -> bool:
        return self.has_declared_costs or any(r.declared_cost is not None for r in unfinished)

    def compute_spent(self, unfinished: Collection[Record], now: float) -> float:
        finished_total, costs = self._list_costs(unfinished, now)
        return finished_total + sum(costs)

    def has_budget(self, total_cost: float, unfinished: Collection[Record], now: float) -> bool:
        """Return whether `total_cost` allows a new trial, reserving the running trials' costs."""
        finished_total, costs = self._list_costs(unfinished, now)
        running = [cost for cost, record in zip(costs, unfinished, strict=True) if record.lease]
        has_unit = self.has_declared_costs or (self._is_timed and not self.is_declared(unfinished))
        known = self._recent if running and has_unit else ()
        if not known and len(running) >= _MAX_UNKNOWN_COST_TRIALS:
            return False
        reserved = _bound_remaining_cost(known, running) if known else 0
        return finished_total + sum(costs) + reserved < total_cost * (1 - 1e-9)

    def _list_costs(self, unfinished: Collection[Record], now: float) -> tuple[float, list[float]]:
        """Return the finished trials' total, and each unfinished trial's cost so far."""
        is_timed = self._is_timed or self._n_finished >= _MAX_UNDECIDED_TRIALS
        if self.is_declared(unfinished) or not is_timed:
            return self._declared_total, [record.declared_cost or 0.0 for record in unfinished]
        return self._seconds_total, [
            r.seconds + (max(0, now - (r.start_time or now)) if r.lease else 0) for r in unfinished
        ]


def _bound_remaining_cost(finished: Collection[float], running: Collection[float]) -> float:
    """Return a likely upper bound on what trials whose costs so far are `running` will still cost.

    Each is distributed like the trials that have cost more, running ones included (Kaplan-Meier).
    Finished trials alone would predict too little, as the cheap ones finish first.
    """
    costs = [(cost, False) for cost in finished] + [(cost * (1 - 1e-9), True) for cost in running]
    mean = variance = remaining = remaining_variance = 0.0
    for count, (cost, is_running) in enumerate(sorted(costs, reverse=True), 1):
        if is_running and count > 1:
            remaining, remaining_variance = remaining + mean - cost, remaining_variance + variance
        else:
            offset = cost - mean
            mean += offset / count
            variance += (offset * (cost - mean) - variance) / count
    return remaining + _RESERVED_DEVIATIONS * math.sqrt(max(0, remaining_variance))
