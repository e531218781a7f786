"""The mutable state of an attempt, and the events that update it."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any

from tunekit.core.params import intern_space
from tunekit.core.records import Record
from tunekit.history import TrialView
from tunekit.trial.reports import Reports
from tunekit.trial.suggestions import Suggestions
from tunekit.utils.values import SizeLimitedDict


class EventType(StrEnum):
    """The comments list each event's arguments. Journals store the values, so never change them."""

    VALUE = "value"  # param, code
    PLAN = "plan"  # plan
    DEFAULT = "default"  # name, value
    PRIOR = "prior"  # key, prior
    REPORT = "report"  # value, step, metrics
    CASE = "case"  # value, case
    ATTR = "attr"  # key, value
    CONSTRAINT = "constraint"  # key, value
    COST = "cost"  # amount
    ADDED_COST = "added_cost"  # total
    CLEARED_STEP = "cleared_step"  # step
    REPORT_SIGN = "report_sign"  # sign


#: An `EventType`, followed by its arguments.
type Event = tuple[Any, ...]

_FIELDS = {
    EventType.COST: "declared_cost",
    EventType.ADDED_COST: "added_cost",
    EventType.CLEARED_STEP: "cleared_step",
    EventType.REPORT_SIGN: "report_sign",
}
_MAPPINGS = {
    EventType.ATTR: "user_attrs",
    EventType.CONSTRAINT: "constraints",
    EventType.DEFAULT: "defaults",
    EventType.PRIOR: "priors",
}


class AttemptState:
    """A mutable version of a record. Not thread-safe: the owner must do the locking."""

    def __init__(self, record: Record, fixed: Mapping[str, Any]) -> None:
        #: The record at the start of the attempt.
        self.base = record
        self.suggestions = Suggestions(record, fixed)
        #: The fields that differ from `base`, other than suggestions and reports.
        self.changes: dict[str, Any] = {}
        # Most trials have no reports, so this is created on first use.
        self._reports = Reports(record) if record.reports.steps else None
        #: The last step at which the pruner decided to prune.
        self._stopped_step = -1

    @property
    def reports(self) -> Reports:
        self._reports = self._reports or Reports(self.base)
        return self._reports

    def get_field(self, name: str) -> Any:
        return self.changes.get(name, getattr(self.base, name))

    def apply_event(self, event: Event) -> bool:
        """Apply `event`. Return False if it reports a step that this attempt already reported."""
        kind = event[0]
        if kind is EventType.VALUE:
            self.suggestions.set_code(*event[1:])
        elif kind is EventType.REPORT:
            return self.reports.add_report(*event[1:])
        elif kind is EventType.CASE:
            self.reports.add_case(*event[1:])
        elif kind is EventType.PLAN:
            self.suggestions.plan = dict(event[1])
        elif name := _FIELDS.get(kind):
            self.changes[name] = event[1]
        else:
            if (name := _MAPPINGS[kind]) not in self.changes:
                self.changes[name] = SizeLimitedDict(getattr(self.base, name))
            self.changes[name].set_checked(*event[1:])
        return True

    def count_entries(self, kind: EventType) -> int:
        """Return the number of entries of type `kind`. Call this only after such an event."""
        if kind in (EventType.REPORT, EventType.CASE):
            return len(self.reports.curve.steps)
        return len(self.changes[_MAPPINGS[kind]]) if kind in _MAPPINGS else 0

    def should_prune(self, pruner: Callable[[TrialView, bool], bool]) -> tuple[bool, int | None]:
        """Return the decision of `pruner(view, is_latest_nan)`, and the step it clears, if any."""
        reports, base = self._reports, self.base
        is_exempt = base.repeat_of or (base.is_baseline and self.get_field("defaults"))
        is_exempt = is_exempt or base.is_requeued or self.suggestions.is_low_fidelity
        if is_exempt or reports is None or not reports.curve.steps or reports.has_restarted_steps:
            return False, None
        curve = reports.curve if reports.is_latest_nan else reports.without_nan
        steps, cleared_step = curve.steps, self.changes.get("cleared_step")
        if cleared_step is None:  # A rerun may resume from an earlier step, so recheck from there.
            cleared_step = min(base.cleared_step, steps[-2] if len(steps) > 1 else -1)
        view = TrialView(
            base.number,
            self.suggestions.codes,
            curve,
            cleared_step,
            is_queued=bool(base.queued),
            stopped_step=self._stopped_step,
            report_sign=self.get_field("report_sign"),
            case_values=reports.cases.values,
        )
        should_stop = bool(pruner(view, reports.is_latest_nan))
        if should_stop and not reports.is_latest_nan:
            self._stopped_step = steps[-1]
        return should_stop, None if should_stop or reports.is_latest_nan else steps[-1]

    def merge_stored(self, stored: Record) -> None:
        """Merge the changes in `stored` that another copy of this trial (e.g. unpickled) saved."""
        self.suggestions.merge_stored(stored)
        self.reports.merge_stored(stored)
        for name in _MAPPINGS.values():
            self.changes[name] = SizeLimitedDict({**getattr(stored, name), **self.get_field(name)})
        for name in (*_FIELDS.values(), "directory"):
            self.changes.setdefault(name, getattr(stored, name))

    def to_record(self) -> Record:
        codes = self.suggestions.codes
        changes: dict[str, Any] = {
            name: dict(value) if type(value) is SizeLimitedDict else value
            for name, value in self.changes.items()
        }
        return self.base._replace(
            space=intern_space(tuple(codes)),
            codes=tuple(codes.values()),
            plan=self.suggestions.plan.copy(),
            **changes,
            **self._reports.copy_fields() if self._reports else {},
        )
