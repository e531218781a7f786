"""The `export`, `backup` and `import-optuna` commands."""

import csv
import io
import sys
import tempfile
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from tunekit import logging
from tunekit.cli import common
from tunekit.core.table import MISSING, flatten_heading, list_used_attrs
from tunekit.storages import get_storage
from tunekit.study import Study
from tunekit.study.tables.cells import format_cell
from tunekit.utils.labels import escape_controls


@click.command("export")
@common.storage_argument
@common.study_option
@click.option("-o", "--output", type=common.output_path, help="Output file. Default: stdout.")
@click.option(
    "--json", "as_json", is_flag=True, help="Write JSON. Implied by a *.json output file."
)
def export_trials(storage: str, name: str | None, output: Path | None, as_json: bool) -> None:
    """Write the trials as CSV or JSON."""
    study = common.open_study(storage, name)
    if as_json or (output and output.suffix.lower() == ".json"):
        text = common.to_strict_json([*map(common.encode_trial, study.trials)]) + "\n"
    else:
        # Without a byte order mark, Excel does not read the file as UTF-8.
        text = "\ufeff" * bool(output) + _format_csv(study)
    data = text.encode(errors="replace")
    if output:
        common.reject_database_path(output)
        output.write_bytes(data)
    else:
        click.echo(escape_controls(data.decode()) if sys.stdout.isatty() else data, nl=False)


def _format_csv(study: Study) -> str:
    """Return the trials as CSV, with the column names of `trials_dataframe`."""
    records, times = study.history.records, ["datetime_start", "datetime_complete"]
    attrs = ["number", "state", "value", "params", "constraints", "user_attrs", "last_step"]
    attrs += [*times, "duration", "error", "cost", "metrics", *list_used_attrs(records)]
    table = study.handle.build_table(records, attrs)
    for attr in times:
        cells = table[attr, ""]
        cells[:] = [c if c is MISSING else datetime.fromtimestamp(c).isoformat() for c in cells]
    writer = csv.writer(text := io.StringIO())
    writer.writerow(_format_cell(flatten_heading(heading)) for heading in table)
    writer.writerows(map(_format_cell, row) for row in zip(*table.values(), strict=True))
    return text.getvalue()


def _format_cell(value: Any) -> Any:
    return "" if value is MISSING else format_cell(value)


@click.command("backup")
@common.storage_argument
@click.argument("copy", type=common.output_path)
@common.json_option
def create_backup(storage: str, copy: Path, as_json: bool) -> None:
    """Copy every study to the new SQLite file COPY. Safe while workers run."""
    from tunekit.storages import RDBStorage

    source = common.open_nonempty_storage(storage)
    assert isinstance(source, RDBStorage)
    if copy.exists():
        raise click.UsageError(f"{copy} already exists and will not be overwritten.")
    if not copy.parent.is_dir():
        raise click.UsageError(f"Cannot create {copy}: directory {copy.parent} does not exist.")
    names = list(source.list_studies())
    # Write to a temporary path and rename, so that COPY is never incomplete.
    with tempfile.TemporaryDirectory(dir=copy.parent) as directory:
        source.write_backup(temporary_path := Path(directory, "copy.db"))
        temporary_path.rename(copy)
    common.print_result(as_json, {"studies": names}, f"Copied studies {names} to {copy}.")


@click.command("import-optuna")
@click.argument("source")
@common.storage_argument
@click.option("--study", "name", metavar="NAME", help="Import only this study.")
@common.json_option
def import_optuna(source: str, storage: str, name: str | None, as_json: bool) -> None:
    """Copy the studies of Optuna's storage SOURCE into STORAGE."""
    from tunekit.integration.optuna import import_optuna_study, load_optuna_studies

    logging.set_verbosity(logging.WARNING)
    studies, target = load_optuna_studies(source), get_storage(storage)
    if not studies or name not in (None, *studies):
        label = "to import" if name is None else repr(name)
        raise click.UsageError(f"There is no study {label} in SOURCE. It contains {list(studies)}.")
    names = list(studies) if name is None else [name]
    if existing := sorted(target.list_studies().keys() & names):
        raise click.UsageError(f"{target} already contains {existing}. Use --study to select.")
    counts = {item: import_optuna_study(studies[item], target).count_trials() for item in names}
    lines = [f"Imported {item!r} with {count} trials." for item, count in counts.items()]
    common.print_result(as_json, {"studies": counts}, "\n".join(lines))
