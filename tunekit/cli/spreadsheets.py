"""The `import` command, and the batch files of `ask` and `tell`."""

import os
from pathlib import Path
from typing import Any

import click

from tunekit import logging
from tunekit.cli import common, study_options
from tunekit.cli.table_file import TableReader, require_table_format
from tunekit.space.toml_file import parse_space
from tunekit.study import Study
from tunekit.study.actual_params import get_latest_params
from tunekit.study.tables import batch, cells
from tunekit.study.tables.importing import TableImport
from tunekit.study.tables.table import format_names
from tunekit.utils.values import format_entries

input_path = click.Path(exists=True, dir_okay=False, path_type=Path)
sheet_option = click.option("--sheet", metavar="NAME", help="Sheet to read in an xlsx file.")
decimal_option = click.option(
    "--decimal",
    type=click.Choice([".", ","]),
    help="Decimal mark. Default: inferred from the file.",
)


@click.command("import")
@study_options.add_study_options
@click.argument("file", type=input_path)
@click.option(
    "--value",
    "value_columns",
    metavar="COLUMN",
    multiple=True,
    help="Result column, once for each objective. Default: value.",
)
@sheet_option
@decimal_option
def import_table(
    storage: str,
    file: Path,
    name: str | None,
    path: Path | None,
    value_columns: tuple[str, ...],
    sheet: str | None,
    decimal: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Add the results in FILE, a CSV or xlsx table with a column for each parameter."""
    logging.set_verbosity(logging.WARNING)
    study = common.find_study(storage, name)
    space_table = study_options.find_space_table(study, path)
    space = parse_space(space_table) if space_table else None
    known = get_latest_params(study.history.records) if study else {}
    n_objectives = len(
        study_options.get_directions(options) or (study.directions if study else [0])
    )
    if value_columns and len(value_columns) != n_objectives:
        raise click.UsageError(
            f"Got {len(value_columns)} --value for {n_objectives} objective(s). "
            "Pass --value and --direction once for each objective."
        )
    headings = list(map(cells.list_named_headings, value_columns))
    metric_names = study.metric_names if study else None
    headings = headings or cells.list_value_headings(n_objectives, metric_names)
    table = TableReader(
        file, headings, space.names if space else known, sheet, decimal
    ).read_table()
    parsed = TableImport(table, headings, space, known)
    study = study_options.open_or_create_study(storage, name, space_table, **options)
    n_added, n_duplicates = parsed.store_records(study.handle.repository)
    names, warnings = list(parsed.columns), parsed.list_warnings()
    lines = [f"Imported {n_added} trial(s), with the parameters {format_names(names)}.", *warnings]
    lines += [f"Skipped {n_duplicates} row(s) that the study already has."] * bool(n_duplicates)
    data = {"imported": n_added, "duplicates": n_duplicates, "params": names, "warnings": warnings}
    common.print_result(as_json, data, "\n".join(lines))


def check_batch_path(path: Path, study: Study | None) -> None:
    """Raise unless `ask` can write `path` without destroying results that are not stored yet."""
    require_table_format(path)
    common.reject_database_path(path)
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise click.UsageError(
            f"Cannot write --output {path}: check its directory and permissions."
        )
    if not study or not path.is_file() or not path.stat().st_size:
        return
    try:
        table = TableReader(path, batch.list_required_headings(study)).read_table()
        labels = batch.list_untold_rows(study, table)
    except ValueError as error:
        message = f"--output {path} exists, and may hold results. Delete it or use another name."
        raise click.UsageError(f"{message} {error}") from None
    if labels:
        raise click.UsageError(
            f"--output {path} has results that are not stored yet, in rows {format_names(labels)}. "
            "Run `tunekit tell --from` first, or use another name."
        )


def tell_from_file(
    study: Study, path: Path, sheet: str | None, decimal: str | None, overwrite: bool, as_json: bool
) -> None:
    names = get_latest_params(study.history.records)
    table = TableReader(
        path, batch.list_required_headings(study), names, sheet, decimal
    ).read_table()
    report = batch.tell_batch(study, table, overwrite)
    lines = [
        f"Stored {len(report.stored)} result(s). Already stored: {len(report.unchanged)}. "
        f"Rows without a value: {report.n_blank_rows}."
    ]
    lines += [f"Trial {n} ran with {format_entries(edits)}." for n, edits in report.edits.items()]
    if report.ignored_columns:
        lines.append(f"Ignored the columns {format_names(report.ignored_columns)}.")
    common.print_result(as_json, report._asdict(), "\n".join(lines))
