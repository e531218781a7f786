"""The stored representation of a trial."""

import math
import re
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from tunekit.core.curve import NO_REPORTS, Curve
from tunekit.core.params import Param, Space, find_fidelities

MAX_REPORTS = 250_000
MAX_CASES = 100_000
_MAX_CAUSE_LENGTH = 300
_EXCEPTION_LINE = re.compile(r"[\w.]*(Error|Exception|Warning)\w*(:|$)")


class TrialState(IntEnum):
    """A trial's state: `WAITING`, `RUNNING`, `COMPLETE`, `PRUNED`, `FAIL` or `DISCARDED`."""

    RUNNING = 0
    COMPLETE = 1
    PRUNED = 2
    FAIL = 3
    WAITING = 4
    DISCARDED = 5

    def is_finished(self) -> bool:
        """Return whether the state is neither `WAITING` nor `RUNNING`."""
        return self in FINISHED

    def __str__(self) -> str:
        return f"TrialState.{self.name}"

    __repr__ = __str__


RUNNING, COMPLETE, PRUNED, FAIL, WAITING, DISCARDED = TrialState
FINISHED = frozenset({COMPLETE, PRUNED, FAIL, DISCARDED})


#: The identifier of a fold or a test case.
Case = int | str


class TrialError(NamedTuple):
    """The reason that a trial failed.

    Attributes:
        type: The exception's class name, or a cause such as "WorkerLost".
        message: The exception's message.
        traceback: The formatted traceback, if any, truncated in the middle to 20,000 characters.
    """

    type: str
    message: str
    traceback: str = ""

    @property
    def cause(self) -> str:
        """A one-line summary. If `message` embeds a traceback, its last exception line is used."""
        lines = [line.strip() for line in self.message.splitlines() if line.strip()]
        line = lines[0] if lines else ""
        if "Traceback (most recent call last)" in self.message:
            line = next(filter(_EXCEPTION_LINE.match, reversed(lines)), line)
        text = line if line.startswith(f"{self.type}:") else str(TrialError(self.type, line))
        return text if len(text) <= _MAX_CAUSE_LENGTH else text[: _MAX_CAUSE_LENGTH - 1] + "…"

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type


class Lease(NamedTuple):
    """Identifies the process that owns a running trial, and the run within that process."""

    machine: str
    pid: int
    token: int
    #: The host name, for display. `machine` is the identifier.
    host: str = ""
    #: A checksum of the database's location, and its inode; both 0 if unknown. A copy of the
    #: database matches neither, so the lease is not valid in the copy.
    location_checksum: int = 0
    inode: int = 0


class TrialEdit(NamedTuple):
    """A user's edit of a trial, with the trial's previous result.

    Attributes:
        action: "discard", "restore", "overwrite" or "requeue".
        time: The Unix timestamp of the edit.
        state: The state before the edit.
        values: The objective values before the edit, if the trial was `COMPLETE`.
        error: The error before the edit, if the trial had failed.
        reason: The `reason` argument of `Study.discard`.
    """

    action: str
    time: float
    state: TrialState
    values: tuple[float, ...] | None = None
    error: TrialError | None = None
    reason: str | None = None


class Interruption(NamedTuple):
    """An attempt that ended without a result."""

    start_time: float
    seconds: float
    #: True if the worker died, and False if it was stopped gracefully.
    is_lost: bool


class Rejection(NamedTuple):
    """The values suggested so far in a draw that `Trial.require` rejected."""

    space: Space
    codes: tuple[float, ...]
    assigned: Mapping[str, Any]

    @property
    def params(self) -> dict[str, Any]:
        return {**self.assigned, **_decode_params(self.space, self.codes)}


class TrialKey(NamedTuple):
    """Identifies a trial by `uid`, or by `number` if `uid` is 0."""

    number: int
    uid: int = 0

    def matches_record(self, record: Record) -> bool:
        return record.uid == self.uid if self.uid else record.number == self.number


NO_ENTRIES: Mapping[Any, Any] = {}
#: A trial fails after this many worker deaths without progress.
MAX_LOST_WORKERS = 3


class Record(NamedTuple):
    """One immutable version of a trial. transitions.py derives each version from the last."""

    number: int
    state: TrialState
    #: A unique id that renumbering preserves. 0 until the trial is first stored.
    uid: int = 0
    start_time: float | None = None
    end_time: float | None = None
    #: The finished trial count at the first start. CMA-ES derives the trial's generation from it.
    n_finished_at_start: int = 0
    #: None for a trial from `ask`, which no worker owns.
    lease: Lease | None = None
    values: tuple[float, ...] | None = None
    error: TrialError | None = None
    #: The `params` and `user_attrs` passed to `enqueue_trial`.
    queued: Mapping[str, Any] | None = None
    queued_attrs: Mapping[str, Any] = NO_ENTRIES
    #: Whether the run had a `total_cost`, which allows the sampler to use durations.
    is_budgeted: bool = False
    #: The original trial, if this is a repeat from `confirm`. The uid is authoritative.
    repeat_of: TrialKey | None = None
    #: The uids of the candidates that `confirm` had excluded as unrepeatable when this started.
    unrepeatable_uids: tuple[int, ...] = ()
    #: The fraction of `high` that the sampler chose for `suggest_fidelity`.
    planned_fidelity: float = 1.0

    # Written by attempts. `transitions.ATTEMPT_FIELDS` lists these.
    space: Space = ()
    codes: tuple[float, ...] = ()
    #: Values that the sampler assigned, by name.
    assigned: Mapping[str, Any] = NO_ENTRIES
    #: Unit coordinates sampled in advance for parameters that are not suggested yet.
    plan: Mapping[Param, float] = NO_ENTRIES
    #: Whether the trial uses the default values. True for a model-based sampler's first trial.
    is_baseline: bool = False
    #: The `default` arguments that were new to the study, or that the trial used.
    defaults: Mapping[str, Any] = NO_ENTRIES
    #: A copy of each built-in prior that was new to the study, so that an upgrade cannot change it.
    priors: Mapping[str, Any] = NO_ENTRIES
    #: The most recent rejected draws, or all of them for a grid.
    rejections: tuple[Rejection, ...] = ()
    n_rejections: int = 0
    #: For a trial with cases, the mean after each number of cases.
    reports: Curve = NO_REPORTS
    case_values: Mapping[Case, float] = NO_ENTRIES
    #: Additional curves from `report(metrics=...)`, by name.
    metrics: Mapping[str, Curve] = NO_ENTRIES
    #: The number of leading reports that come from earlier attempts.
    n_inherited_reports: int = 0
    #: The last step at which the pruner decided not to prune.
    cleared_step: int = -1
    #: 1 if a framework declared that lower reports are better, -1 if higher, and otherwise 0.
    report_sign: int = 0
    #: Whether a rerun resumed from a checkpoint but restarted its step numbering.
    has_restarted_steps: bool = False
    user_attrs: Mapping[str, Any] = NO_ENTRIES
    constraints: Mapping[str, float] = NO_ENTRIES
    #: The cost from `set_cost` and `add_cost`.
    declared_cost: float | None = None
    #: The sum from `add_cost`, which stays spent even if the trial's values are replaced.
    added_cost: float = 0.0
    #: The name of the trial directory once created. Renumbering does not change it.
    directory: str = ""

    interruptions: tuple[Interruption, ...] = ()
    #: The number of worker deaths since the trial last made progress.
    n_lost_workers: int = 0
    #: The number of attempts that were repeated after an error in `retry`.
    n_retries: int = 0
    #: Whether the trial failed at `max_retries`.
    has_exhausted_retries: bool = False
    #: The highest step and the file checksum at the last worker death.
    progress: tuple[int, int] | None = None
    #: Oldest first. The last edit holds a discarded trial's values.
    edits: tuple[TrialEdit, ...] = ()
    #: An edited trial's index in finish order, which rewriting the record would otherwise change.
    finish_position: int | None = None

    @property
    def key(self) -> TrialKey:
        return TrialKey(self.number, self.uid)

    @property
    def params(self) -> dict[str, Any]:
        return _decode_params(self.space, self.codes)

    @property
    def value(self) -> float:
        """The first objective value, or NaN if there is none."""
        return self.values[0] if self.values else math.nan

    @property
    def discard_reason(self) -> str | None:
        return self.edits[-1].reason if self.state is DISCARDED else None

    @property
    def directory_name(self) -> str:
        """The directory name. It includes the uid, as numbers are reused after a restore."""
        return self.directory or f"{self.number}-{self.uid >> 29:06x}"

    @property
    def presets(self) -> dict[str, Any]:
        """The values that were assigned or enqueued before the objective started."""
        return {**self.assigned, **(self.queued or {})}

    @property
    def duration(self) -> float | None:
        """The last attempt's duration in seconds, clamped to 0 in case the clock was set back."""
        if self.start_time is None or self.end_time is None:
            return None
        return max(0.0, self.end_time - self.start_time)

    @property
    def seconds(self) -> float:
        """The total duration of all ended attempts, in seconds."""
        earlier = sum(item.seconds for item in self.interruptions) if self.interruptions else 0.0
        return earlier + (self.duration or 0.0)

    @property
    def has_valid_reports(self) -> bool:
        """Whether the trial has reports that pruners and samplers may use."""
        is_invalid = not self.reports.steps or self.has_restarted_steps or self.is_corrected
        return not is_invalid and self.fidelity == 1

    @property
    def fidelity(self) -> float:
        """The product of the fractions of `high` that the trial got: 1 for a full run."""
        fidelities = find_fidelities(self.space)
        return math.prod(min(1, self.codes[i] / d.high) for i, d in fidelities) if fidelities else 1

    @property
    def is_corrected(self) -> bool:
        results = [edit.action for edit in self.edits if edit.action in ("overwrite", "requeue")]
        return results[-1:] == ["overwrite"]

    @property
    def is_requeued(self) -> bool:
        """Whether the user has requeued the trial."""
        return any(edit.action == "requeue" for edit in self.edits)

    @property
    def is_unstarted(self) -> bool:
        """Whether the trial has not run or suggested anything, so that only `presets` is known."""
        return not self.space and self.end_time is None and self.state is not RUNNING

    @property
    def is_vacant(self) -> bool:
        """Whether the number is unused: its record was lost, or a grid had no valid point."""
        return self.state is WAITING and self.start_time is None and self.queued is None

    @property
    def is_abandoned(self) -> bool:
        """Whether the trial failed from worker deaths or transient errors, not its parameters."""
        is_at_limit = self.n_lost_workers >= MAX_LOST_WORKERS or self.has_exhausted_retries
        return is_at_limit and self.state is FAIL

    @property
    def has_finish_position(self) -> bool:
        """Whether the trial is in the finish order, which excludes abandoned trials."""
        return self.state in (COMPLETE, PRUNED, FAIL) and not self.is_abandoned

    @property
    def violates_constraints(self) -> bool:
        return bool(self.constraints) and max(self.constraints.values()) > 0

    @property
    def is_feasible(self) -> bool:
        """Whether a result may be the best: it is from a full run that met its constraints."""
        return not self.violates_constraints and self.fidelity == 1


_FIELD_INDEXES = {name: index for index, name in enumerate(Record._fields)}


def _replace_fields(record: Record, **fields: Any) -> Record:
    values = [*record]
    for name, value in fields.items():
        values[_FIELD_INDEXES[name]] = value
    return tuple.__new__(Record, values)


# The inherited method looks up every field by name, which is slow for this many.
Record._replace = _replace_fields  # type: ignore[assignment, method-assign]


def _decode_params(space: Space, codes: Sequence[float]) -> dict[str, Any]:
    pairs = zip(space, codes, strict=True)
    return {param.name: param.distribution.decode(code) for param, code in pairs}


def group_rows_by_space(records: Sequence[Record | Rejection]) -> dict[Space, list[int]]:
    """Group the indexes of `records` by space. The codes of each group form a matrix."""
    rows: dict[Space, list[int]] = {}
    for row, record in enumerate(records):
        rows.setdefault(record.space, []).append(row)
    return rows
