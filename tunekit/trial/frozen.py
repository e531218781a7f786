"""`FrozenTrial`, a snapshot of a stored trial, and its conversion to and from records."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from math import isnan
from pathlib import Path
from typing import Any

from tunekit.core.curve import NO_REPORTS, Curve
from tunekit.core.directories import Directories
from tunekit.core.params import Param, intern_space, require_param_count
from tunekit.core.presentation import DisplayContext, get_display_values
from tunekit.core.records import (
    COMPLETE,
    DISCARDED,
    FAIL,
    FINISHED,
    MAX_REPORTS,
    NO_ENTRIES,
    WAITING,
    Case,
    Record,
    TrialEdit,
    TrialError,
    TrialKey,
    TrialState,
)
from tunekit.core.transitions import discard_trial
from tunekit.distributions import BaseDistribution
from tunekit.trial.base import NO_DEFAULT, check_constraint, check_cost
from tunekit.trial.cases import check_case
from tunekit.trial.fixed import ReplayingTrial
from tunekit.trial.outcome import convert_values
from tunekit.trial.reports import Reports, check_metric_limits, check_metrics
from tunekit.utils.optuna_compat import reject_optuna_arguments
from tunekit.utils.values import format_entries, format_value, merge_entries, to_builtin_types

_NO_CONTEXT = DisplayContext()


@dataclass(repr=False)
class FrozenTrial(ReplayingTrial):
    """A snapshot of a stored trial. Modifying it does not affect the study.

    Its `suggest_*` methods return the stored values, so it can be passed to an objective.

    Attributes:
        number: The trial's zero-based index in the study.
        state: The trial's `TrialState`.
        values: One value per objective, or None unless the trial completed. Discarding keeps them.
        params: The parameter values, by name.
        distributions: The distribution of each of `params`.
        user_attrs: The attributes set with `set_user_attr`.
        intermediate_values: The reported values, by step.
        constraints: The constraint values set with `set_constraint`.
        datetime_start: The start of the last attempt, in local time.
        datetime_complete: The finish time, in local time.
        error: The reason for the failure, or None.
        cost: The cost from `set_cost` or `add_cost`, or 0 if only others set one. If no trial does,
            the duration of all attempts in seconds. None until it is known.
        metrics: The `metrics` passed to `report`, as {name: {step: value}}.
        repeat_of: The number of the trial that this one repeats for `Study.confirm`, or None.
        edits: Each discard, restore, correction and requeue with the previous result, oldest first.
        case_values: The values from `report_case`, by case. `intermediate_values` then has the
            mean after each number of cases.
        n_retries: The number of attempts that were repeated after an error in `retry`.
    """

    number: int
    state: TrialState
    values: list[float] | None
    params: dict[str, Any]
    distributions: dict[str, BaseDistribution]
    user_attrs: dict[str, Any]
    intermediate_values: dict[int, float]
    constraints: dict[str, float]
    datetime_start: datetime | None
    datetime_complete: datetime | None
    error: TrialError | None = None
    cost: float | None = None
    metrics: dict[str, dict[int, float]] = field(default_factory=dict)
    repeat_of: int | None = None
    edits: tuple[TrialEdit, ...] = ()
    case_values: dict[Case, float] = field(default_factory=dict)
    n_retries: int = 0
    _directory: tuple[Directories, str] | None = field(default=None, compare=False, kw_only=True)
    _is_cost_set: bool = field(default=True, compare=False, kw_only=True)
    _has_exhausted_retries: bool = field(default=False, compare=False, kw_only=True)
    _uid: int = field(default=0, compare=False, kw_only=True)
    _original_uid: int = field(default=0, compare=False, kw_only=True)

    @property
    def value(self) -> float | None:
        """The objective value of a single-objective trial, or None."""
        if self.values and len(self.values) > 1:
            raise RuntimeError(f"This trial has {len(self.values)} objectives. Use `values`.")
        return self.values[0] if self.values else None

    @property
    def directory(self) -> Path | None:
        """The trial's directory, which may not exist. None if the study has no root directory."""
        return self._directory and self._directory[0].find_directory(self._directory[1])

    @property
    def discard_reason(self) -> str | None:
        """The `reason` passed to `Study.discard`, or None unless the trial is discarded."""
        return self.edits[-1].reason if self.state is DISCARDED and self.edits else None

    @property
    def last_step(self) -> int | None:
        """The highest reported step, or None."""
        return max(self.intermediate_values, default=None)

    @property
    def duration(self) -> timedelta | None:
        """The duration of the last attempt, or None until the trial has finished."""
        start, end = self.datetime_start, self.datetime_complete
        # Subtract timestamps, as local times are off by an hour across a DST transition.
        seconds = max(0, end.timestamp() - start.timestamp()) if start and end else None
        return None if seconds is None else timedelta(seconds=seconds)

    @property
    def is_feasible(self) -> bool:
        """Whether the trial satisfies all its constraints."""
        return all(violation <= 0 for violation in self.constraints.values())

    def suggest(self, param: Param, default: Any = NO_DEFAULT) -> Any:
        return self._replay_value(param, self.params, default)

    def __repr__(self) -> str:
        values_text = ", ".join(map(format_value, self.values or ()))
        result = f" {values_text}" if values_text else f" ({self.error.type})" if self.error else ""
        return f"<Trial {self.number} {self.state.name}{result}: {format_entries(self.params)}>"


def get_trial_key(trial: FrozenTrial) -> TrialKey:
    return TrialKey(trial.number, trial._uid)


def freeze_record(record: Record, context: DisplayContext = _NO_CONTEXT) -> FrozenTrial:
    values, start, end = get_display_values(record), record.start_time, record.end_time
    return FrozenTrial(
        number=record.number,
        state=record.state,
        values=list(values) if values else None,
        params=to_builtin_types(record.presets) if record.is_unstarted else record.params,
        distributions={param.name: param.distribution for param in record.space},
        user_attrs=to_builtin_types(record.user_attrs) if record.user_attrs else {},
        intermediate_values=record.reports.to_dict() if record.reports.steps else {},
        constraints=dict(record.constraints),
        datetime_start=None if start is None else datetime.fromtimestamp(start),
        datetime_complete=None if end is None else datetime.fromtimestamp(end),
        error=record.error,
        cost=context.get_cost(record),
        metrics={name: curve.to_dict() for name, curve in record.metrics.items()},
        repeat_of=record.repeat_of and record.repeat_of.number,
        edits=record.edits,
        case_values=dict(record.case_values),
        n_retries=record.n_retries,
        _directory=(context.directories, record.directory_name),
        _is_cost_set=record.declared_cost is not None,
        _has_exhausted_retries=record.has_exhausted_retries,
        _uid=record.uid,
        _original_uid=record.repeat_of.uid if record.repeat_of else 0,
    )


def convert_to_record(trial: FrozenTrial, n_objectives: int | None = None) -> Record:
    """Validate a user-supplied `trial` and return its record. A `WAITING` trial is enqueued."""
    if trial.state == DISCARDED:
        edits = trial.edits
        state = edits[-1].state if edits else COMPLETE if trial.values else FAIL
        record = convert_to_record(replace(trial, state=state, edits=edits[:-1]), n_objectives)
        return discard_trial(record, trial.discard_reason, edits[-1].time if edits else time.time())
    user_attrs = merge_entries({}, trial.user_attrs) if trial.user_attrs else NO_ENTRIES
    require_param_count(len(trial.params))
    is_repeat = trial.repeat_of is not None and trial._original_uid
    original = TrialKey(trial.repeat_of or 0, trial._original_uid) if is_repeat else None
    if trial.state == WAITING:
        record = Record(trial.number, WAITING, user_attrs=user_attrs, repeat_of=original)
        return record._replace(queued=merge_entries({}, trial.params))
    constraints = {key: check_constraint(key, value) for key, value in trial.constraints.items()}
    if (count := len(reports := trial.intermediate_values)) > MAX_REPORTS:
        raise ValueError(f"intermediate_values is limited to {MAX_REPORTS:,} steps; got {count:,}.")
    space, codes = _encode_params(trial.params, trial.distributions)
    cost = trial.cost if trial._is_cost_set else None
    record = Record(
        trial.number,
        TrialState(trial.state),
        start_time=trial.datetime_start.timestamp() if trial.datetime_start else None,
        space=intern_space(space),
        codes=codes,
        values=_check_values(trial, n_objectives),
        end_time=trial.datetime_complete.timestamp() if trial.datetime_complete else None,
        reports=Curve.from_dict(reports) if reports else NO_REPORTS,
        metrics=_check_curves(trial.metrics) if trial.metrics else NO_ENTRIES,
        repeat_of=original,
        uid=trial._uid,
        edits=trial.edits,
        user_attrs=user_attrs,
        constraints=merge_entries({}, constraints) if constraints else NO_ENTRIES,
        error=trial.error,
        declared_cost=None if cost is None else check_cost(cost),
        n_retries=trial.n_retries,
        has_exhausted_retries=trial._has_exhausted_retries,
    )
    return _add_cases(record, trial.case_values) if trial.case_values else record


def _add_cases(record: Record, case_values: Mapping[Case, float]) -> Record:
    reports = Reports(record._replace(reports=NO_REPORTS))
    for case, value in case_values.items():
        reports.add_case(*check_case(value, case))
    return record._replace(**reports.copy_fields())


def _check_curves(metrics: Mapping[str, Mapping[int, float]]) -> dict[str, Curve]:
    check_metric_limits(len(metrics), sum(map(len, metrics.values())))
    names = check_metrics(dict.fromkeys(metrics, 0))
    return {name: Curve.from_dict(metrics[name]) for name in names}


def _check_values(trial: FrozenTrial, n_objectives: int | None) -> tuple[float, ...] | None:
    if trial.state != COMPLETE:
        if trial.values is not None:
            raise ValueError(f"values must be None for {trial.state}; got values={trial.values}.")
        return None
    try:
        values = convert_values(trial.values, n_objectives)
    except ValueError as error:
        raise ValueError(f"Invalid values for state=COMPLETE: {error}.") from None
    if any(map(isnan, values)):
        raise ValueError(f"values must not be NaN if state=COMPLETE; got {values=}. Use FAIL.")
    return values


def _encode_params(
    params: Mapping[str, Any], distributions: Mapping[str, BaseDistribution]
) -> tuple[tuple[Param, ...], tuple[float, ...]]:
    if unmatched := params.keys() ^ distributions.keys():
        raise ValueError(f"params and distributions differ in the keys {sorted(unmatched)}.")
    space = tuple([Param(name, distributions[name]) for name in params])
    codes = []
    for param in space:
        try:
            codes.append(param.distribution.encode(params[param.name]))
        except ValueError as error:
            raise ValueError(f"Parameter {param.name!r}: {error}.") from None
    return space, tuple(codes)


@reject_optuna_arguments
def create_trial(
    *,
    state: TrialState = COMPLETE,
    value: float | None = None,
    values: Sequence[float] | None = None,
    params: Mapping[str, Any] | None = None,
    distributions: Mapping[str, BaseDistribution] | None = None,
    user_attrs: Mapping[str, Any] | None = None,
    intermediate_values: Mapping[int, float] | None = None,
    constraints: Mapping[str, float] | None = None,
    cost: float | None = None,
) -> FrozenTrial:
    """Create a trial that was evaluated externally, for `Study.add_trial`.

    Args:
        state: The trial's state. A `WAITING` trial is enqueued when it is added.
        value: The objective value of a completed single-objective trial.
        values: The objective values of a completed multi-objective trial.
        params: The parameter values, by name.
        distributions: The distribution of each of `params`.
        user_attrs: Serializable attributes to store with the trial.
        intermediate_values: The reported values, by step.
        constraints: The constraint values. A value <= 0 is feasible.
        cost: The trial's cost, as for `Trial.set_cost`.

    Returns:
        The trial. Its number is -1 until it is added to a study.

    Raises:
        ValueError: A value is out of range, or the arguments are inconsistent.

    Examples:
        >>> import tunekit
        >>> ranges = {"x": tunekit.distributions.FloatDistribution(0, 1)}
        >>> tunekit.create_trial(params={"x": 0.5}, distributions=ranges, value=2)
        <Trial -1 COMPLETE 2: x=0.5>
    """
    if value is not None and values is not None:
        raise ValueError(f"value and values are mutually exclusive; got {value=}, {values=}.")
    now = datetime.now() if state in FINISHED else None
    trial = FrozenTrial(
        number=-1,
        state=state,
        values=[value] if value is not None else None if values is None else list(values),
        params=dict(params or {}),
        distributions=dict(distributions or {}),
        user_attrs=dict(user_attrs or {}),
        intermediate_values=dict(intermediate_values or {}),
        constraints=dict(constraints or {}),
        datetime_start=now,
        datetime_complete=now,
        cost=cost,
    )
    checked = freeze_record(convert_to_record(trial))
    for name, distribution in checked.distributions.items():
        if not distribution.contains(actual := checked.params[name]):
            raise ValueError(f"params[{name!r}]={format_value(actual)} is outside {distribution}.")
    return checked
