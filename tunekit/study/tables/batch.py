"""Batches: a table of started trials, and the results that come back in it."""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

from tunekit.core import transitions
from tunekit.core.params import Param
from tunekit.core.presentation import get_display_values
from tunekit.core.records import DISCARDED, FINISHED, WAITING, Record
from tunekit.core.transitions import InvalidTransitionError, Outcome
from tunekit.space.declared import is_active
from tunekit.study.actual_params import get_latest_params, replace_params
from tunekit.study.stored_space import read_stored_space
from tunekit.study.study import Study
from tunekit.study.tables import cells
from tunekit.study.tables.table import (
    BLANK,
    PARAM_PREFIX,
    Row,
    Table,
    clean_cell,
    normalize_heading,
)
from tunekit.trial import Trial
from tunekit.utils.validation import suggest_similar_name

_NUMBER_HEADING = "number"


def list_required_headings(study: Study) -> list[list[str]]:
    """Return the accepted headings of the trial number's column, and of each objective's."""
    return [
        [_NUMBER_HEADING],
        *cells.list_value_headings(len(study.directions), study.metric_names),
    ]


def build_batch(study: Study, trials: Sequence[Trial], names: Sequence[str]) -> list[list[Any]]:
    """Return the header and a row for each trial, with the parameters `names` and no values."""
    required = list_required_headings(study)
    reserved = {normalize_heading(heading) for headings in required for heading in headings}
    header = [PARAM_PREFIX * (normalize_heading(name) in reserved) + name for name in names]
    rows: list[list[Any]] = [[_NUMBER_HEADING, *header, *(h[0] for h in required[1:])]]
    for trial in trials:
        params = trial.params
        rows.append(
            [trial.number, *(params.get(n, BLANK) for n in names), *[BLANK] * len(required[1:])]
        )
    return [list(map(cells.format_cell, row)) for row in rows]


def list_untold_rows(study: Study, table: Table) -> list[int]:
    """Return the labels of the rows that have a result for a trial that is still running."""
    number_column, *value_columns = (
        table.require_column(*h) for h in list_required_headings(study)
    )
    running = {trial.number for trial in study.running_trials()}
    filled = (row for row in table.rows if any(row.cells[c] != BLANK for c in value_columns))
    return [
        r.label for r in filled if table.parse_cell(r, number_column, table.parse_number) in running
    ]


class BatchReport(NamedTuple):
    #: The numbers of the trials that were finished or corrected.
    stored: list[int]
    #: The numbers of the trials that already had their row's result.
    unchanged: list[int]
    n_blank_rows: int
    #: The edited parameters of each stored trial, by number.
    edits: dict[int, dict[str, Any]]
    ignored_columns: list[str]


def tell_batch(study: Study, table: Table, overwrite: bool) -> BatchReport:
    """Store the filled rows of `table` in one transaction."""
    return _Batch(study, table, overwrite).store_results()


class _Batch:
    def __init__(self, study: Study, table: Table, overwrite: bool) -> None:
        self._table, self._overwrite = table, overwrite
        self._repository, self._records = study.handle.repository, study.history.records
        self._space = read_stored_space(self._repository)
        dimensions = self._space.dimensions if self._space else ()
        self._known = get_latest_params(self._records) | {d.param.name: d.param for d in dimensions}
        self._conditions = {dimension.param.name: dimension.when for dimension in dimensions}
        required = [table.require_column(*names) for names in list_required_headings(study)]
        self._number_column, *self._value_columns = required
        # Parents come first, as their values decide which cells are read.
        self._columns = table.claim_param_columns({**self._conditions, **self._known})
        self._get_parser = cache(lambda param: cells.create_cell_parser(table, param.distribution))
        self._get_precision = cache(self._measure_precision)
        self._results: dict[int, tuple[Row, Outcome]] = {}
        self._edits: dict[int, dict[str, Any]] = {}

    def store_results(self) -> BatchReport:
        table = self._table
        for row in table.rows:
            if outcome := cells.parse_outcome(table, row, self._value_columns):
                number = table.parse_cell(row, self._number_column, self._parse_trial_number)
                self._results[number] = row, outcome
        keys = [self._records[number].key for number in self._results]
        stored = [r.number for r in self._repository.update_trials(keys, self._apply_row)]
        unchanged = sorted(self._results.keys() - stored)
        edits = {number: self._edits[number] for number in stored if self._edits[number]}
        n_blank_rows = len(table.rows) - len(self._results)
        return BatchReport(stored, unchanged, n_blank_rows, edits, table.unclaimed_headings)

    def _parse_trial_number(self, cell: Any, column: int) -> int:
        if cell == BLANK:
            raise ValueError("the cell is empty. Use `tunekit import` for runs without a trial.")
        number = self._table.parse_number(cell, column)
        if not 0 <= number < len(self._records) or number % 1:
            raise ValueError(f"there is no trial {number} in this study of {len(self._records)}.")
        if int(number) in self._results:
            raise ValueError(
                f"trial {number} is also in row {self._results[int(number)][0].label}."
            )
        return int(number)

    def _apply_row(self, record: Record) -> Record:
        """Return `record` with its row's result. This runs while the study is locked."""
        (row, outcome), table, now = self._results[record.number], self._table, time.time()
        if record.state is WAITING:
            message = f"trial {record.number} is waiting. Start it with `tunekit ask`."
            raise table.create_error(row, self._number_column, message)
        changes = self._edits[record.number] = self._list_changes(row, record)
        try:
            edited = (
                replace_params(record, changes, self._space, self._known) if changes else record
            )
        except ValueError as error:
            raise table.create_error(row, None, str(error)) from None
        if record.state not in FINISHED or record.is_abandoned:
            return transitions.finish_trial(edited, outcome, now)
        if not changes and _has_outcome(record, outcome):
            return record
        column = self._columns[next(iter(changes))] if changes else self._value_columns[0]
        if not self._overwrite:
            stored = Outcome(record.state, get_display_values(record), record.error)
            message = f"trial {record.number} has already finished, with the result {stored}"
            hint = f"{' and other parameters' * bool(changes)}. Pass --overwrite to correct it."
            raise table.create_error(row, column, message + hint)
        try:
            return transitions.correct_trial(edited, outcome, now)
        except InvalidTransitionError as error:
            raise table.create_error(row, column, str(error)) from None

    def _list_changes(self, row: Row, record: Record) -> dict[str, Any]:
        """Return the parameters whose cells differ from `record` by more than rounding."""
        params: Mapping[str, Param] = {param.name: param for param in record.space}
        values, changes = record.params, {}
        for name, column in self._columns.items():
            if not is_active(self._conditions.get(name, {}), values):
                values.pop(name, None)
            elif name in params or row.cells[column] != BLANK:
                param = params.get(name) or self._known[name]
                cell, parse = row.cells[column], self._get_parser(param)
                # Choices such as 1 and "1" look alike, so compare the text before parsing it.
                if name in params and cell == clean_cell(str(cells.format_cell(values[name]))):
                    continue
                value = self._table.parse_cell(row, column, parse)
                if name in params and self._is_same(values[name], value, cell, column):
                    continue
                if not self._overwrite and (hint := _suggest_choice(self._known[name], value)):
                    message = f"{value!r:.60} is not one of the choices.{hint}"
                    raise self._table.create_error(
                        row, column, f"{message} If not, pass --overwrite."
                    )
                changes[name] = values[name] = value
        return changes

    def _is_same(self, stored: Any, value: Any, cell: Any, column: int) -> bool:
        if type(stored) is not float or type(value) not in (int, float):
            return repr(stored) == repr(value)
        if math.isclose(stored, value, rel_tol=1e-12):
            return True
        shown = self._table.parse_number(cell, column)
        n_decimals, n_digits = _count_digits(shown)
        min_digits = 3 if "e" in str(cell).lower() else 4 if n_decimals >= 2 else 5
        if n_digits >= min_digits and _is_rounded(stored, shown, n_decimals):
            return True
        # A number format rounds a whole column, whereas an edit shortens one cell.
        max_decimals, max_digits = self._get_precision(column)
        if max_decimals < 2 or (max_digits < 2 and shown):
            return False
        n_decimals = (
            min(max_decimals, max(max_digits, 3) - 1 - shown.adjusted()) if shown else max_decimals
        )
        return _is_rounded(stored, shown, n_decimals)

    def _measure_precision(self, column: int) -> tuple[int, int]:
        """Return the largest counts of decimals and of significant digits in `column`."""
        counts = [(0, 0)]
        for cell in self._table.list_cells(column):
            with suppress(ValueError):
                counts.append(_count_digits(self._table.parse_number(cell, column)))
        return max(count[0] for count in counts), max(count[1] for count in counts)


def _suggest_choice(param: Param, value: Any) -> str:
    """Return a hint if `value` is not a choice of `param`, but may be a misspelling of one."""
    labels = [item for item in getattr(param.distribution, "choices", ()) if isinstance(item, str)]
    is_new = isinstance(value, str) and value not in labels
    return suggest_similar_name(value, labels, cutoff=0.7) if is_new else ""


def _count_digits(number: Decimal) -> tuple[int, int]:
    """Return the counts of decimals and of significant digits that `number` shows."""
    _, digits, exponent = number.as_tuple()
    return -int(exponent), len(digits)


def _is_rounded(exact: float, shown: Decimal, n_decimals: int) -> bool:
    return abs(Decimal(repr(exact)) - shown) <= Decimal("0.5").scaleb(-n_decimals)


def _has_outcome(record: Record, outcome: Outcome) -> bool:
    state = record.edits[-1].state if record.state is DISCARDED else record.state
    pairs = zip(get_display_values(record) or (), outcome.values or (), strict=True)
    return state is outcome.state and all(math.isclose(*pair, rel_tol=1e-12) for pair in pairs)
