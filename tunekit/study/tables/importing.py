"""Conversion of a table of results from elsewhere to records."""

import time
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from tunekit.core.params import Param, intern_space, require_param_count
from tunekit.core.records import COMPLETE, FAIL, NO_ENTRIES, PRUNED, RUNNING, Record, TrialState
from tunekit.core.transitions import Outcome, finish_trial
from tunekit.distributions import BaseDistribution
from tunekit.logging import get_logger
from tunekit.repository import StudyRepository
from tunekit.space.declared import NO_DEFAULT, DeclaredSpace, Dimension, is_active
from tunekit.study.actual_params import add_choices, encode_actual_value, get_latest_params
from tunekit.study.stored_space import read_stored_space
from tunekit.study.tables import cells
from tunekit.study.tables.table import (
    BLANK,
    PARAM_PREFIX,
    Row,
    Table,
    convert_dataframe,
    describe_missing_column,
    format_names,
)
from tunekit.trial.outcome import create_failure
from tunekit.utils.values import merge_entries

_logger = get_logger("tunekit.study")


class TableImport:
    """Parses a whole table before anything is stored.

    Args:
        table: The rows.
        value_headings: The accepted headings of each objective's column.
        space: The parameters, with their conditions. Each active one needs a value.
        known: Parameters without conditions, for which an empty cell means inactive. If there are
            no parameters at all, each remaining column is one.
    """

    def __init__(
        self,
        table: Table,
        value_headings: Sequence[Sequence[str]],
        space: DeclaredSpace | None,
        known: Mapping[str, Param],
    ) -> None:
        self._table, self._is_declared = table, space is not None
        self._is_export = any(h.lower().startswith(PARAM_PREFIX) for h in table.headings)
        self._value_columns = [table.require_column(*names) for names in value_headings]
        self._state_column = table.claim_column("state") if self._is_export else None
        outcomes = [(row, self._parse_outcome(row)) for row in table.rows]
        self._results = [(row, outcome) for row, outcome in outcomes if outcome]
        self._skipped_labels = [row.label for row, outcome in outcomes if not outcome]
        self._dimensions = list(space.dimensions if space else map(Dimension, known.values()))
        self.columns = self._claim_param_columns()
        self._parsers = {
            d.param: cells.create_cell_parser(table, d.param.distribution) for d in self._dimensions
        }
        self._constraint_columns = self._claim_export_columns("constraints_")
        self._constraint_columns |= self._claim_export_columns("system_attrs_constraints")
        self._attr_columns = self._claim_export_columns("user_attrs_")
        self._params = [self._parse_params(row) for row, _ in self._results]
        self._extras = [self._parse_extras(row) for row, _ in self._results]

    def _claim_export_columns(self, prefix: str) -> dict[str, int]:
        return self._table.claim_prefixed_columns(prefix) if self._is_export else {}

    def _claim_param_columns(self) -> dict[str, int]:
        """Return each parameter's column, and add a dimension for each new parameter."""
        table, names = self._table, [dimension.param.name for dimension in self._dimensions]
        for heading in () if self._state_column is None else table.unclaimed_headings:
            if heading in names:  # Such as the export's own `cost`, next to a parameter.
                table.claim_column(heading)
        columns, new = table.claim_param_columns(names), self._claim_export_columns(PARAM_PREFIX)
        if not self._is_export and not names:
            table.claim_column("number")
            new = table.claim_prefixed_columns("")
        require_param_count(len(names) + len(new))
        rows = [row for row, _ in self._results]
        high_columns = self._claim_export_columns("full_fidelity_")
        for name, column in new.items():
            distribution = cells.infer_distribution(table, rows, column, self._is_export)
            if name in high_columns:
                distribution = cells.infer_fidelity(table, rows, column, high_columns[name])
            if distribution:
                self._dimensions.append(Dimension(Param(name, distribution)))
                columns[name] = column
        if rows and not columns:
            cause = describe_missing_column(names[0], table.headings) if names else ""
            raise ValueError(f"{table.source} has no parameter column{': ' * bool(cause)}{cause}")
        return columns

    def _parse_outcome(self, row: Row) -> Outcome | None:
        table, column = self._table, self._state_column
        state = COMPLETE if column is None else table.parse_cell(row, column, _parse_state)
        if state is COMPLETE:
            return cells.parse_outcome(table, row, self._value_columns)
        if state is FAIL:
            return create_failure("Failed", "the imported trial had failed")
        return Outcome(PRUNED) if state is PRUNED else None

    def _parse_params(self, row: Row) -> dict[Param, Any]:
        table, params = self._table, {}
        #: Includes the defaults of the parameters without a column, which others may depend on.
        values: dict[str, Any] = {}
        is_strict = self._is_declared and self._state_column is None
        # Optuna exports the choice None as it does an inactive parameter.
        is_blank_none = self._is_declared or not self._is_export
        for dimension in self._dimensions:
            if dimension.when and not is_active(dimension.when, values):
                continue
            param, distribution = dimension.param, dimension.param.distribution
            if (column := self.columns.get(param.name)) is None:
                if self._is_declared and distribution.size == 1:
                    params[param] = values[param.name] = distribution.nth(0)
                elif dimension.default is not NO_DEFAULT:
                    values[param.name] = dimension.default
                elif is_strict:
                    cause = describe_missing_column(param.name, table.headings)
                    raise table.create_error(row, None, f"{cause} Add it, or give it a default.")
            elif (
                is_strict
                or row.cells[column] != BLANK
                or (is_blank_none and distribution.contains(None))
            ):
                value = table.parse_cell(row, column, self._parsers[param])
                params[param] = values[param.name] = value
        if not params and not self._is_export:
            raise table.create_error(row, min(self.columns.values()), "no parameter has a value")
        return params

    def _parse_extras(self, row: Row) -> dict[str, Any]:
        """Return the record's `constraints` and `user_attrs`, which only an export has."""
        table = self._table
        constraints: dict[str, float] = {}
        for name, column in self._constraint_columns.items():
            if row.cells[column] != BLANK:
                constraints |= table.parse_cell(row, column, partial(self._parse_constraints, name))
        attrs = {}
        for name, column in self._attr_columns.items():
            if (cell := row.cells[column]) != BLANK:
                try:
                    attrs[name] = cells.parse_literal(table, cell, column)
                except ValueError:  # An attribute may be any text.
                    attrs[name] = cell
        attrs = merge_entries({}, attrs) if attrs else attrs
        return {"constraints": constraints or NO_ENTRIES, "user_attrs": attrs or NO_ENTRIES}

    def _parse_constraints(self, name: str, cell: Any, column: int) -> dict[str, float]:
        value = cells.parse_literal(self._table, cell, column)
        if isinstance(value, list | tuple):  # Optuna's `constraints_func` gives a sequence.
            return {f"{name}{index}": float(item) for index, item in enumerate(value)}
        return {name.lstrip(":"): float(value)}

    def list_warnings(self) -> list[str]:
        """Describe what was skipped, and the values outside their distributions."""
        warnings = []
        if self._skipped_labels:
            warnings.append(
                f"Skipped the rows without a result: {format_names(self._skipped_labels)}."
            )
        if self._state_column is None and (ignored := self._table.unclaimed_headings):
            warnings.append(f"Ignored the columns {format_names(ignored)}.")
        for param, values in self._group_values().items():
            if outside := [value for value in values if not param.distribution.contains(value)]:
                listed = format_names(outside)
                warnings.append(
                    f"Kept values of {param.name!r} outside its range, steps or choices: {listed}."
                )
        return warnings

    def _group_values(self) -> dict[Param, list[Any]]:
        """Return the distinct values of each parameter."""
        groups: dict[Param, dict[str, Any]] = {}
        for params in self._params:
            for param, value in params.items():
                groups.setdefault(param, {})[repr(value)] = value
        return {param: list(values.values()) for param, values in groups.items()}

    def store_records(self, repository: StudyRepository) -> tuple[int, int]:
        """Add the rows that the study lacks. Return their count, and that of the others."""
        extended = {p: add_choices(p, values) for p, values in self._group_values().items()}
        # A study follows one change of a parameter's choices, but splits its results if they
        # alternate. So either all the rows get the extended choices, or as few as possible.
        in_use = repository.read(lambda index: get_latest_params(index.trials))
        now, records = time.time(), []
        for (_, outcome), params, extras in zip(
            self._results, self._params, self._extras, strict=True
        ):
            codes = {}
            for param, value in params.items():
                if extended[param] is not param and not (
                    param.name in in_use and param.distribution.contains(value)
                ):
                    param = extended[param]
                codes[param] = encode_actual_value(param, value)
            fields = {"space": intern_space(tuple(codes)), "codes": tuple(codes.values()), **extras}
            records.append(
                finish_trial(Record(-1, RUNNING, start_time=now, **fields), outcome, now)
            )
        n_added = len(repository.add_trials(records, partial(_select_new_records, records)))
        return n_added, len(records) - n_added


def _parse_state(cell: Any, _: int) -> TrialState:
    name = str(cell).upper().removeprefix("TRIALSTATE.") or COMPLETE.name
    if name not in TrialState.__members__:
        raise ValueError(f"{cell!r:.60} is not one of {', '.join(TrialState.__members__)}.")
    return TrialState[name]


def _select_new_records(records: Sequence[Record], stored: Iterable[Record]) -> list[Record]:
    """Return `records` without one match for each stored trial, so that replicates are kept."""
    counts: Counter[Hashable] = Counter()
    for record in stored:
        # A discarded or corrected trial also matches its earlier results.
        results = [(record.state, record.values), *((e.state, e.values) for e in record.edits)]
        counts.update({_make_key(record, *result) for result in results})
    new = []
    for record in records:
        if counts and counts[key := _make_key(record, record.state, record.values)] > 0:
            counts[key] -= 1
        else:
            new.append(record)
    return new


def _make_key(record: Record, state: TrialState, values: Sequence[float] | None) -> Hashable:
    params = frozenset((name, _round_value(value)) for name, value in record.params.items())
    return state, params, tuple(map(_round_value, values or ()))


def _round_value(value: Any) -> Hashable:
    """Return a key that survives a spreadsheet, which changes the last digits of a float."""
    return (
        float(f"{value:.10g}")
        if type(value) is float
        else value
        if type(value) is int
        else repr(value)
    )


def import_dataframe(
    repository: StudyRepository,
    frame: Any,
    value_columns: str | Sequence[str],
    distributions: Mapping[str, BaseDistribution] | None,
) -> int:
    names = [value_columns] if isinstance(value_columns, str) else list(map(str, value_columns))
    if len(names) != len(repository.signs):
        expected = f"{len(repository.signs)} column(s), one for each objective"
        raise ValueError(f"value_columns must name {expected}; got {value_columns=}.")
    table, space = convert_dataframe(frame), None
    if distributions is None:
        space = read_stored_space(repository)
        known = repository.read(lambda index: get_latest_params(index.trials))
    else:
        known = {name: Param(name, distribution) for name, distribution in distributions.items()}
    parsed = TableImport(table, list(map(cells.list_named_headings, names)), space, known)
    for name in (distributions or {}).keys() - parsed.columns.keys():
        raise ValueError(f"frame: {describe_missing_column(name, table.headings)}")
    n_added, _ = parsed.store_records(repository)
    for warning in parsed.list_warnings():
        _logger.warning("%s", warning)
    return n_added
