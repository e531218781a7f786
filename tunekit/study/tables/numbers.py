"""Parsing of numbers with a decimal point or a decimal comma."""

import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import cache
from typing import Any

from tunekit.utils.values import format_value

# NFKC normalization is not an option, as it turns a superscript exponent into digits.
_PUNCTUATION = str.maketrans("\u2212\u2013\uff0d\uff0e\uff0c\xa0\u202f\u2009\u2019", "---.,   '")
#: For each decimal mark, matches a number. Group 1 is its thousands separator, if any.
_PATTERNS = {
    mark: re.compile(
        rf"[+-]?(?:[1-9]\d{{0,2}}([{other} '])\d{{3}}(?:\1\d{{3}})*|\d+|(?=[{mark}]\d))"
        rf"(?:[{mark}]\d*)?(?:[eE][+-]?\d{{1,3}})?"
    )
    for mark, other in (".,", ",.")
}
_MAX_LENGTH = 400


def _match_number(text: str) -> dict[str, re.Match[str]]:
    """Return the match of `text` for each decimal mark under which it is a number."""
    text = text.translate(_PUNCTUATION) if len(text) <= _MAX_LENGTH else ""
    return {mark: m for mark, pattern in _PATTERNS.items() if (m := pattern.fullmatch(text))}


def is_number(cell: Any) -> bool:
    return bool(_match_number(cell)) if isinstance(cell, str) else type(cell) in (int, float)


class NumberParser:
    """Parses cells. A number such as 1,234 is read as the table's unambiguous numbers are written.

    Args:
        list_cells: Returns the cells of a column.
        n_columns: The number of columns.
        decimal_mark: The user's choice of decimal mark, or None.
        assumes_point: Whether 1.234 has a decimal point if no cell suggests otherwise.
    """

    def __init__(
        self,
        list_cells: Callable[[int], Iterable[Any]],
        n_columns: int,
        decimal_mark: str | None,
        assumes_point: bool,
    ) -> None:
        self._list_cells, self._n_columns = list_cells, n_columns
        self._decimal_mark, self._assumes_point = decimal_mark, assumes_point
        self._list_formats = cache(self._scan_column)

    def parse_number(self, cell: Any, column: int) -> Decimal:
        """Return the number in `cell`, with the digits that the cell shows."""
        if type(cell) in (int, float):
            return Decimal(repr(cell))
        matches = _match_number(cell) if isinstance(cell, str) else {}
        if not matches:
            raise ValueError(f"{format_value(cell)} is not a number.")
        mark = self._decimal_mark or next(iter(matches))
        if mark not in matches:
            raise ValueError(
                f"{format_value(cell)} is not a number with the decimal mark {mark!r}."
            )
        if len(matches) > 1 and not self._decimal_mark:
            separators = {match[1] for match in matches.values()} & {".", ","}
            mark = self._infer_mark(cell, separators.pop(), column) if separators else mark
        text, separator = matches[mark].group(0, 1)
        return Decimal(text.replace(separator or " ", "").replace(mark, "."))

    def _infer_mark(self, cell: str, symbol: str, column: int) -> str:
        """Return the decimal mark for a `cell` in which `symbol` may also separate thousands."""
        if {mark for mark, _ in self._list_formats(column)} == {symbol}:
            return symbol
        formats = set().union(*map(self._list_formats, range(self._n_columns)))
        marks, other = {mark for mark, _ in formats}, "," if symbol == "." else "."
        if marks == {symbol} or (not marks and symbol == "." and self._assumes_point):
            return symbol
        if marks == {other} and (other, symbol) in formats:
            return other
        raise ValueError(
            f"{cell!r} is ambiguous, as {symbol!r} may be a decimal mark or a thousands separator. "
            "Convert the cell to a plain number, or set the decimal mark with --decimal."
        )

    def _scan_column(self, column: int) -> set[tuple[str, str | None]]:
        """Return the decimal mark and thousands separator of each unambiguous number."""
        found = (_match_number(cell) for cell in self._list_cells(column) if isinstance(cell, str))
        return {(k, m[1]) for matches in found if len(matches) == 1 for k, m in matches.items()}
