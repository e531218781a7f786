"""Classification of a parameter's range changes, which determines how old values are encoded.

- *edited*: The user changed the range. Old values are mapped onto the new range.
- *alternating*: The range is one of a few discrete ranges, by branch. Each gets its own column.
- *moving*: The range depends on another parameter. Each value is encoded on its own range.

Edits are rare and seldom reverted, whereas the other two kinds of change are frequent.
"""

import math
from typing import Literal, NamedTuple

from tunekit.core.params import Param
from tunekit.distributions import FloatDistribution

_UNIT_RANGE = FloatDistribution(0, 1)
_MAX_ALTERNATIVES = 24
#: A new range is always an edit if the previous range was stable for this many trials.
_MIN_STABLE_TRIALS = 30


def get_moving_column(name: str) -> Param:
    """Return the column of a moving range, which holds each value's relative position in it."""
    return Param(name, _UNIT_RANGE)


class Ranges(NamedTuple):
    """The range history of one parameter name."""

    #: The columns that represent the parameter.
    columns: tuple[Param, ...]
    seen: tuple[Param, ...]
    latest: Param
    #: The number of the trial that introduced `latest`.
    since: int
    #: How often an earlier range recurred, and how many consecutive trials changed the range.
    n_recurrences: int = 0
    n_consecutive_changes: int = 0
    #: The range before the latest edit.
    previous: Param | None = None
    kind: Literal["edited", "alternating", "moving"] = "edited"

    @property
    def signature(self) -> tuple[object, ...]:
        """The fields that determine the columns."""
        return self.columns, self.kind, self.previous

    def record_request(self, param: Param, trial_number: int) -> Ranges:
        """Return the updated history after trial `trial_number` has suggested `param`."""
        is_new = param not in self.seen
        # A trial that started before an edit may finish after it, and must not revert it.
        is_outdated = trial_number < self.since and (self.kind == "edited" or not is_new)
        if param is self.latest or is_outdated:
            return self
        age, seen = trial_number - self.since, self.seen
        n_recurrences = self.n_recurrences + (not is_new)
        if is_new and age >= _MIN_STABLE_TRIALS and len(self.columns) == 1:
            seen, n_recurrences = (), 0
        if is_new and len(seen) <= _MAX_ALTERNATIVES:
            seen = (*seen, param)
        n_consecutive_changes = self.n_consecutive_changes + 1 if age <= 1 else 0
        has_many_ranges = len(seen) > _MAX_ALTERNATIVES
        is_edited = n_recurrences < 2 and n_consecutive_changes < 3 and not has_many_ranges
        is_continuous = any(item.distribution.size == math.inf for item in seen)
        is_moving = not is_edited and (has_many_ranges or is_continuous)
        dependent_columns = (get_moving_column(param.name),) if is_moving else seen
        return Ranges(
            columns=(param,) if is_edited else dependent_columns,
            seen=seen,
            latest=param,
            previous=self.latest if is_edited else None,
            since=max(trial_number, self.since),
            n_recurrences=n_recurrences,
            n_consecutive_changes=n_consecutive_changes,
            kind="edited" if is_edited else "moving" if is_moving else "alternating",
        )
