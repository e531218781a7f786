"""A table with headings, whose errors name the row and the column."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from tunekit.core.table import flatten_heading
from tunekit.study.tables.numbers import NumberParser
from tunekit.utils.validation import suggest_similar_name
from tunekit.utils.values import format_value, replace_enum_member, to_builtin_types

#: The prefix of a parameter's heading in tunekit's and Optuna's exports.
PARAM_PREFIX = "params_"
BLANK = ""
_MAX_LISTED = 20


class Row(NamedTuple):
    #: The row number in a spreadsheet, or the index label in a DataFrame.
    label: Any
    cells: Sequence[Any]


def normalize_text(text: str) -> str:
    """Return a key that ignores letter case, spacing and Unicode composition."""
    return re.sub(r"[\s\x00-\x1f]+", " ", unicodedata.normalize("NFKC", text)).strip().casefold()


def normalize_heading(heading: str) -> str:
    return normalize_text(heading.replace("_", " "))


def clean_cell(cell: Any) -> Any:
    """Strip a text cell, and remove the apostrophes that keep it from being a formula."""
    if not isinstance(cell, str):
        return cell
    text = re.sub(r"""(^|[;\t])'(?=[\s"]*[=+@-])""", r"\1", cell) if "'" in cell else cell
    return unicodedata.normalize("NFC", text.strip())


def format_names(names: Sequence[Any]) -> str:
    listed = ", ".join(map(format_value, names[:_MAX_LISTED]))
    return listed + f" and {len(names) - _MAX_LISTED:,} more" * (len(names) > _MAX_LISTED)


class Table:
    """Rows of equal length, with `BLANK` in the empty cells."""

    def __init__(
        self,
        source: str,
        headings: Sequence[str],
        rows: Sequence[Row],
        decimal_mark: str | None = None,
        assumes_point: bool = True,
    ) -> None:
        self.source, self.headings, self.rows = source, headings, rows
        parser = NumberParser(self.list_cells, len(headings), decimal_mark, assumes_point)
        self.parse_number = parser.parse_number
        self._unclaimed = {index: heading for index, heading in enumerate(headings) if heading}
        self._indexes: dict[str, list[int]] = {}
        for index, heading in self._unclaimed.items():
            self._indexes.setdefault(normalize_heading(heading), []).append(index)

    @property
    def unclaimed_headings(self) -> list[str]:
        return list(self._unclaimed.values())

    def list_cells(self, column: int) -> list[Any]:
        return [row.cells[column] for row in self.rows]

    def claim_column(self, *names: str, is_exact: bool = False) -> int | None:
        """Return the index of the column with the first of `names` that an unclaimed one has."""
        for name in names:
            similar = self._indexes.get(normalize_heading(name), ())
            similar = [index for index in similar if index in self._unclaimed]
            exact = [index for index in similar if self.headings[index] == name]
            matches = exact if exact or is_exact else similar
            if len(matches) > 1:
                positions = " and ".join(str(index + 1) for index in matches[:2])
                raise ValueError(f"{self.source}: columns {positions} are both named {name!r}.")
            if matches:
                del self._unclaimed[matches[0]]
                return matches[0]
        return None

    def require_column(self, *names: str) -> int:
        if (column := self.claim_column(*names)) is None:
            raise ValueError(f"{self.source}: {describe_missing_column(names[0], self.headings)}")
        return column

    def claim_param_columns(self, names: Iterable[str]) -> dict[str, int]:
        """Return each parameter's column. Exact matches go first, as `C` and `c` may both exist."""
        names = list(names)
        columns: dict[str, int] = {}
        for is_exact in (True, False):
            for name in names:
                if name not in columns:
                    column = self.claim_column(PARAM_PREFIX + name, name, is_exact=is_exact)
                    columns |= {} if column is None else {name: column}
        return {name: columns[name] for name in names if name in columns}

    def claim_prefixed_columns(self, prefix: str) -> dict[str, int]:
        """Return the columns whose headings start with `prefix`, by the rest of the heading."""
        headings = [h for h in self.unclaimed_headings if h.lower().startswith(prefix)]
        return {heading[len(prefix) :]: self.require_column(heading) for heading in headings}

    def parse_cell[T](self, row: Row, column: int, parse: Callable[[Any, int], T]) -> T:
        try:
            return parse(row.cells[column], column)
        except (TypeError, ValueError, OverflowError) as error:
            raise self.create_error(row, column, str(error)) from None

    def create_error(self, row: Row, column: int | None, message: str) -> ValueError:
        location = "" if column is None else f", column {self.headings[column]!r}"
        text = f"{self.source}, row {row.label}{location}: {message.rstrip('.')}"
        return ValueError(f"{text}{'' if text.endswith('?') else '.'} Nothing was stored.")


def describe_missing_column(name: str, headings: Sequence[str]) -> str:
    named = [heading for heading in headings if heading]
    hint = suggest_similar_name(name, named)
    return f"there is no column {name!r} among {format_names(named)}.{hint}"


def convert_dataframe(frame: Any) -> Table:
    if not all(hasattr(frame, name) for name in ("columns", "index", "iloc")):
        raise TypeError(f"frame must be a pandas DataFrame; got frame={format_value(frame)}.")
    headings, columns = [], []
    for label, series in frame.items():
        heading = flatten_heading(label) if isinstance(label, tuple) else str(label)
        # In `trials_dataframe`, None is a choice and only NaN is missing.
        none = "None" if heading.startswith(PARAM_PREFIX) else BLANK
        cells = zip(series.tolist(), series.isna().tolist(), strict=True)
        columns.append(
            [none if c is None else BLANK if is_na else _to_cell(c) for c, is_na in cells]
        )
        headings.append(clean_cell(heading))
    rows = [Row(*pair) for pair in zip(frame.index, zip(*columns, strict=True), strict=False)]
    return Table("frame", headings, [row for row in rows if any(c != BLANK for c in row.cells)])


def _to_cell(value: Any) -> Any:
    try:
        return clean_cell(to_builtin_types(replace_enum_member(value)))
    except TypeError:  # Such as a timestamp or a Decimal.
        return str(value)
