"""Conversion between cells and parameter values or results."""

import ast
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from tunekit.core.transitions import Outcome
from tunekit.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    ChoiceDistribution,
    FidelityDistribution,
    FloatDistribution,
    IntDistribution,
)
from tunekit.study.tables.numbers import is_number
from tunekit.study.tables.table import BLANK, Row, Table, clean_cell, normalize_text
from tunekit.trial.outcome import convert_result
from tunekit.utils.values import compact_json, format_value, get_identity_key, to_builtin_types

#: Converts a cell, given its column index.
type CellParser = Callable[[Any, int], Any]

#: Excel's limit, in UTF-16 code units.
_MAX_CELL_LENGTH = 32_767
_MAX_LITERAL_LENGTH = 10_000
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/A|#{3,}|Err:\d+")
_BOOLEANS = {True: ("true", "yes", "1"), False: ("false", "no", "0")}
_NON_FINITE = {"inf": math.inf, "infinity": math.inf, "-inf": -math.inf, "-infinity": -math.inf}
_NON_FINITE |= dict.fromkeys(("nan", "fail", "failed"), math.nan)


def format_cell(value: Any) -> Any:
    """Return a number as it is, and otherwise text that a spreadsheet cannot take for a formula."""
    if isinstance(value, int | float) and value != -math.inf:
        return value
    # Prevent formula injection with a leading apostrophe, also after a semicolon or a tab, where a
    # spreadsheet may split cells.
    text = re.sub(r"""(^|[;\t])(?=[\s"]*[=+@-])""", r"\1'", str(value))
    is_too_long = len(text.encode("utf-16-le", "replace")) > 2 * _MAX_CELL_LENGTH
    return text[: _MAX_CELL_LENGTH // 2] + "…" if is_too_long else text


def list_value_headings(
    n_objectives: int, metric_names: Sequence[str] | None = None
) -> list[list[str]]:
    """Return the accepted headings of each objective's column, the standard one first."""
    headings = [["value"]] if n_objectives == 1 else [[f"values_{i}"] for i in range(n_objectives)]
    for accepted, name in zip(headings, metric_names or (), strict=False):
        accepted += list_named_headings(name)
    return headings


def list_named_headings(name: str) -> list[str]:
    return [name, f"value_{name}", f"values_{name}"]


def parse_outcome(table: Table, row: Row, columns: Sequence[int]) -> Outcome | None:
    """Return the result in the objectives' `columns`, or None if they are all blank."""

    def parse_value(cell: Any, column: int) -> float:
        if isinstance(cell, str) and cell.lower() in _NON_FINITE:
            return _NON_FINITE[cell.lower()]
        return float(table.parse_number(cell, column))

    filled = [column for column in columns if row.cells[column] != BLANK]
    values = [table.parse_cell(row, column, parse_value) for column in filled]
    if any(map(math.isnan, values)):
        return convert_result(math.nan, 1)
    for column in columns:
        if filled and column not in filled:
            raise table.create_error(
                row, column, "the cell is empty, but another objective's is not"
            )
    return convert_result(values, len(columns)) if values else None


def create_cell_parser(table: Table, distribution: BaseDistribution) -> CellParser:
    """Return a parser for a parameter's cells. It keeps values outside `distribution`."""

    def parse_number(cell: Any, column: int) -> float:
        if cell == BLANK:
            raise ValueError("the cell is empty.")
        number = _parse_builtin_number(table, cell, column)
        return number if isinstance(distribution, IntDistribution) else float(number)

    if isinstance(distribution, ChoiceDistribution):
        return _ChoiceParser(table, distribution.choices).parse_choice
    return parse_number


def infer_fidelity(
    table: Table, rows: Sequence[Row], column: int, high_column: int
) -> FidelityDistribution | None:
    """Return the range of an exported fidelity, whose full amount is in `high_column`."""
    parse_number = partial(_parse_builtin_number, table)
    amounts, highs = (
        [table.parse_cell(row, index, parse_number) for row in rows if row.cells[index] != BLANK]
        for index in (column, high_column)
    )
    return FidelityDistribution(min(amounts + highs), max(highs)) if highs else None


def _parse_builtin_number(table: Table, cell: Any, column: int) -> float:
    number = table.parse_number(cell, column)
    if not math.isfinite(number):
        raise ValueError(f"{format_value(cell)} is not a finite number.")
    return int(number) if number == number.to_integral_value() else float(number)


def _normalize_choice(text: str) -> str:
    return normalize_text(text).removesuffix(".")


class _ChoiceParser:
    """Matches a cell with a choice: exactly, or else as a spreadsheet or a typist may alter it."""

    def __init__(self, table: Table, choices: Sequence[Any]) -> None:
        self._table, self._choices = table, choices
        self._is_numeric = all(type(choice) in (int, float) for choice in choices)
        self._parsed: dict[str, Any] = {}
        self._exact: dict[str, list[int]] = {}
        self._similar: dict[str, list[int]] = {}
        self._numbers: dict[str, list[int]] = {}
        for index, choice in enumerate(choices):
            text = clean_cell(str(format_cell(choice)))
            spellings = {text, *_list_other_spellings(choice)}
            self._exact.setdefault(text, []).append(index)
            for key in set(map(_normalize_choice, spellings)):
                self._similar.setdefault(key, []).append(index)
            with suppress(ValueError):  # A spreadsheet also converts the text "007" to 7.
                self._numbers.setdefault(f"{float(text):.7g}", []).append(index)

    def parse_choice(self, cell: Any, column: int) -> Any:
        if (key := get_identity_key(cell)) not in self._parsed:
            self._parsed[key] = self._match_cell(cell, column)
        return self._parsed[key]

    def _match_cell(self, cell: Any, column: int) -> Any:
        text = str(cell)
        matches = self._exact.get(text) or self._similar.get(_normalize_choice(text))
        if not matches and is_number(cell):
            number = _parse_builtin_number(self._table, cell, column)
            near = self._numbers.get(f"{number:.7g}", [])
            equal = [index for index in near if self._choices[index] == number]
            matches = equal or [index for index in near if type(self._choices[index]) is not int]
        found = list(
            {get_identity_key(self._choices[i]): self._choices[i] for i in matches or ()}.values()
        )
        found = [choice for choice in found if type(choice) is type(cell) is not str] or found
        if len(found) > 1:
            raise ValueError(
                f"{format_value(cell)} matches several choices: {format_value(found)}."
            )
        return found[0] if found else self._parse_new_choice(cell, column)

    def _parse_new_choice(self, cell: Any, column: int) -> Any:
        if cell == BLANK:
            raise ValueError("the cell is empty.")
        if self._is_numeric:
            return _parse_builtin_number(self._table, cell, column)
        if all(type(choice) is bool for choice in self._choices):
            for value, spellings in _BOOLEANS.items():
                if normalize_text(str(cell)) in spellings:
                    return value
            raise ValueError(f"{format_value(cell)} is neither true nor false.")
        return parse_literal(self._table, cell, column)


def _list_other_spellings(choice: Any) -> Sequence[str]:
    if isinstance(choice, bool):
        return _BOOLEANS[choice]
    if choice is None:
        return "null", BLANK  # Optuna exports None as an empty cell.
    if isinstance(choice, list | tuple):
        return str(list(choice)), compact_json(choice)
    return ()


def parse_literal(table: Table, cell: Any, column: int) -> Any:
    """Return the number, boolean, None or container that `cell` shows, or else its text."""
    if is_number(cell):
        return _parse_builtin_number(table, cell, column)
    if not isinstance(cell, str):
        return cell
    if _SPREADSHEET_ERROR.fullmatch(cell):
        raise ValueError(f"{cell!r} is a spreadsheet error.")
    if cell.lower() in ("true", "false"):
        return cell.lower() == "true"
    if cell == "None" or (cell.startswith(tuple("[({")) and len(cell) <= _MAX_LITERAL_LENGTH):
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return to_builtin_types(ast.literal_eval(cell))
    return cell


def infer_distribution(
    table: Table, rows: Sequence[Row], column: int, is_export: bool
) -> BaseDistribution | None:
    """Return the narrowest distribution of a column's values, or None if it is empty."""

    def parse_value(cell: Any, column: int) -> Any:
        return parse_literal(table, cell, column)

    rows = [row for row in rows if row.cells[column] != BLANK]
    values = [table.parse_cell(row, column, parse_value) for row in rows]
    others = [r for r, value in zip(rows, values, strict=True) if type(value) not in (int, float)]
    if not others:
        is_integer = all(type(value) is int for value in values)
        kind = IntDistribution if is_integer else FloatDistribution
        return kind(min(values), max(values)) if values else None
    if not is_export and 2 * len(others) <= len(rows):
        cell = format_value(others[0].cells[column])
        message = f"{cell} is not a number. If it is a choice, declare the parameter's choices."
        raise table.create_error(others[0], column, message)
    # People vary the letter case of one choice, but a program does not.
    get_key = get_identity_key if is_export else lambda value: _normalize_choice(repr(value))
    distinct: dict[str, Any] = {}
    for value in values:
        distinct.setdefault(get_key(value), value)
    try:
        return CategoricalDistribution(list(distinct.values()))
    except ValueError as error:
        raise table.create_error(others[0], column, str(error)) from None
