"""Reading and writing tables as CSV or xlsx files."""

import csv
import io
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from tunekit.study.tables.table import (
    BLANK,
    PARAM_PREFIX,
    Row,
    Table,
    clean_cell,
    describe_missing_column,
    format_names,
    normalize_heading,
)

_MAX_BYTES = 500_000_000
_MAX_CELLS = 20_000_000
#: The header must be among this many rows.
_MAX_HEADER_ROW = 100
_DELIMITERS = ",;\t"
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".json")


class _Header(NamedTuple):
    """A candidate for the header. The greatest `rank` wins."""

    #: The counts of required headings, parameter names and non-empty cells.
    rank: tuple[int, int, int]
    row_index: int
    headings: list[str]


class TableReader:
    """Finds a table by its headings, wherever it starts and whatever its delimiter is."""

    def __init__(
        self,
        path: Path,
        required: Sequence[Sequence[str]],
        param_names: Collection[str] = (),
        sheet: str | None = None,
        decimal_mark: str | None = None,
    ) -> None:
        """`required` has the accepted headings of each column that the table must have."""
        self._path, self._required = path, required
        self._sheet, self._decimal_mark = sheet, decimal_mark
        self._required_keys = [set(map(normalize_heading, names)) for names in required]
        self._param_keys = {
            normalize_heading(p + n) for n in param_names for p in ("", PARAM_PREFIX)
        }

    def read_table(self) -> Table:
        require_table_format(self._path)
        self._require_size(self._path.stat().st_size)
        if _is_xlsx(self._path):
            return self._read_xlsx()
        if self._sheet is not None:
            raise ValueError(f"--sheet {self._sheet!r} requires an xlsx file; got {self._path}.")
        return self._read_csv()

    def _require_size(self, size: int) -> None:
        if size > _MAX_BYTES:
            raise ValueError(f"{self._path} exceeds the size limit of {_MAX_BYTES:,} bytes.")

    def _read_csv(self) -> Table:
        try:
            text = self._path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise ValueError(
                f"{self._path} is not UTF-8 text. Save it as CSV UTF-8 or xlsx."
            ) from None
        headers = {d: self._find_header(self._split_rows(text, d, False)) for d in _DELIMITERS}
        delimiter = max(headers, key=lambda item: headers[item].rank)
        header = self._check_header(headers[delimiter])
        rows = self._collect_rows(self._split_rows(text, delimiter, True), header)
        n_columns, is_uniform = len(header.headings), len({len(row.cells) for row in rows}) == 1
        for row in rows:
            if len(row.cells) > n_columns and (not is_uniform or any(row.cells[n_columns:])):
                raise ValueError(
                    f"{self._path}, row {row.label}: there are {len(row.cells)} cells for "
                    f"{n_columns} columns. Quote each cell that contains {delimiter!r}."
                )
        # Where the decimal mark is a comma, spreadsheets use another delimiter.
        return self._create_table(header, rows, assumes_point=delimiter != ";")

    def _split_rows(self, text: str, delimiter: str, is_strict: bool) -> Iterator[list[str]]:
        n_rows = 0
        try:
            file = io.StringIO(text)
            for row in csv.reader(
                file, delimiter=delimiter, skipinitialspace=True, strict=is_strict
            ):
                n_rows += 1
                yield row
        except csv.Error as error:
            message = f"invalid CSV ({error}). Check the row's quotation marks."
            raise ValueError(f"{self._path}, row {n_rows + 1}: {message}") from None

    def _read_xlsx(self) -> Table:
        import openpyxl

        try:
            with zipfile.ZipFile(self._path) as archive:
                self._require_size(sum(member.file_size for member in archive.infolist()))
            with (
                warnings.catch_warnings(action="ignore"),  # They concern styles and extensions.
                closing(openpyxl.load_workbook(self._path, read_only=True, data_only=True)) as book,
            ):
                sheet, header = self._select_sheet(book.worksheets)
                rows = self._collect_rows(_list_sheet_rows(sheet), header)
        except ValueError, OSError:
            raise
        except Exception as error:  # openpyxl has no base class for the errors of a damaged file.
            raise ValueError(f"{self._path} is not a valid xlsx file: {error}.") from None
        return self._create_table(header, rows, assumes_point=True)

    def _select_sheet(self, sheets: Sequence[Any]) -> tuple[Any, _Header]:
        if self._sheet is None:
            selected = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
        elif not (selected := [s for s in sheets if s.title.casefold() == self._sheet.casefold()]):
            listed = format_names([sheet.title for sheet in sheets])
            raise ValueError(f"{self._path} has no sheet {self._sheet!r} among {listed}.")
        headers = {sheet: self._find_header(_list_sheet_rows(sheet)) for sheet in selected}
        best = max(headers, key=lambda sheet: headers[sheet].rank)
        header = self._check_header(headers[best])
        titles = [sheet.title for sheet in selected if headers[sheet].rank[:2] == header.rank[:2]]
        if len(titles) > 1:
            message = f"has a table in the sheets {format_names(titles)}. Select one with --sheet."
            raise ValueError(f"{self._path} {message}")
        return best, header

    def _find_header(self, rows: Iterable[Sequence[Any]]) -> _Header:
        best = _Header((0, 0, 0), 0, [])
        for index, row in enumerate(islice(rows, _MAX_HEADER_ROW)):
            headings = [clean_cell(str(cell)) for cell in row]
            keys = {normalize_heading(heading) for heading in headings if heading}
            n_required = sum(not keys.isdisjoint(names) for names in self._required_keys)
            rank = n_required, len(keys & self._param_keys), sum(map(bool, headings))
            if rank > best.rank:
                best = _Header(rank, index, headings)
        return best

    def _check_header(self, header: _Header) -> _Header:
        if not header.headings:
            raise ValueError(f"{self._path} is empty in its first {_MAX_HEADER_ROW} rows.")
        keys = set(map(normalize_heading, header.headings))
        for names, accepted in zip(self._required, self._required_keys, strict=True):
            if keys.isdisjoint(accepted):
                raise ValueError(
                    f"{self._path}: {describe_missing_column(names[0], header.headings)}"
                )
        return header

    def _collect_rows(self, rows: Iterable[Sequence[Any]], header: _Header) -> list[Row]:
        """Return the non-empty rows below `header`."""
        collected, n_cells = [], 0
        for number, row in islice(enumerate(rows, 1), header.row_index + 1, None):
            cells = list(map(clean_cell, row))
            if is_filled := any(cell != BLANK for cell in cells):
                collected.append(Row(number, cells))
            n_cells += max(len(cells), len(header.headings) if is_filled else 1)
            if n_cells > _MAX_CELLS:
                raise ValueError(f"{self._path} exceeds the limit of {_MAX_CELLS:,} cells.")
        return collected

    def _create_table(self, header: _Header, rows: Sequence[Row], assumes_point: bool) -> Table:
        n_columns = len(header.headings)
        padded = [
            Row(label, [*cells, *[BLANK] * (n_columns - len(cells))]) for label, cells in rows
        ]
        return Table(str(self._path), header.headings, padded, self._decimal_mark, assumes_point)


def _list_sheet_rows(sheet: Any) -> Iterator[list[Any]]:
    sheet.reset_dimensions()  # Some programs store a wrong size, which would truncate the rows.
    for row in sheet.iter_rows(values_only=True):
        yield list(map(_convert_cell, row))


def _convert_cell(cell: Any) -> Any:
    if isinstance(cell, int | float | str):
        return cell
    return BLANK if cell is None else str(cell).removesuffix(" 00:00:00")  # A date or a time.


def _is_xlsx(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def require_table_format(path: Path) -> None:
    if path.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"{path}: {path.suffix} files are not supported. Use CSV or xlsx.")


def write_table(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    """Write `rows`, whose cells must come from `format_cell`."""
    if not _is_xlsx(path):
        delimiter = "\t" if path.suffix.lower() == ".tsv" else ","
        csv.writer(buffer := io.StringIO(), delimiter=delimiter).writerows(rows)
        # Excel needs a byte order mark to read UTF-8, but headless LibreOffice keeps it as text.
        encoding = "ascii" if buffer.getvalue().isascii() else "utf-8-sig"
        path.write_bytes(buffer.getvalue().encode(encoding, errors="replace"))
        return
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("batch")
    for row in rows:
        sheet.append(
            [ILLEGAL_CHARACTERS_RE.sub(" ", c) or None if type(c) is str else c for c in row]
        )
    book.save(path)
