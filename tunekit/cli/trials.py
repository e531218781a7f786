"""The `trials` command."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import click

from tunekit.cli import common
from tunekit.core.presentation import get_display_state
from tunekit.core.records import Record
from tunekit.core.table import MISSING, ColumnKey, flatten_heading
from tunekit.history import History
from tunekit.study import Study
from tunekit.trial import FrozenTrial
from tunekit.trial.frozen import freeze_record
from tunekit.utils.labels import format_label
from tunekit.utils.values import format_value

_MAX_STEPS = 12


@click.command("trials")
@common.storage_argument
@click.argument("number", type=int, required=False)
@common.study_option
@click.option("--top", type=click.IntRange(1), metavar="N", help="List the N best, best first.")
@common.json_option
def list_trials(
    storage: str, number: int | None, name: str | None, top: int | None, as_json: bool
) -> None:
    """List the trials, or show trial NUMBER in full, with its traceback."""
    if number is not None and top is not None:
        raise click.UsageError(f"Pass NUMBER or --top, not both; got {number} and --top {top}.")
    study = common.open_study(storage, name)
    history, context = study.history, study.handle.get_display_context()
    records = history.records
    if number is not None:
        if not 0 <= number < len(records):
            raise click.UsageError(f"There is no trial {number}: the study has {len(records)}.")
        trial = freeze_record(records[number], context)
        text = "\n".join(_format_trial(trial, records[number]))
        common.print_result(as_json, common.encode_trial(trial), text)
        return
    if top is not None:
        front = {history.finished[row].number for row in history.front}
        results = [record for record in history.finished if record.values and record.is_feasible]
        results.sort(key=lambda r: (r.number not in front, history.signs[0] * r.value))
        records = results[:top]
    if as_json:
        data = [common.encode_trial(freeze_record(record, context)) for record in records]
        click.echo(common.to_strict_json(data))
    else:
        text = _format_table(study, history, records) if records else "No matching trials."
        common.print_result(False, None, text)


def _format_table(study: Study, history: History, records: Sequence[Record]) -> str:
    orphans = study.handle.find_orphaned_trials(history)
    table = study.handle.build_table(records, ["number", "state", "value", "params", "metrics"])
    table["state", ""] = ["LOST" if r.number in orphans else get_display_state(r) for r in records]
    columns = [[_format_heading(key), *_format_column(cells)] for key, cells in table.items()]
    if any(record.error for record in records):
        columns.append(["error", *(r.error.cause if r.error else "" for r in records)])
    return common.align_columns(list(zip(*columns, strict=True)))


def _format_heading(heading: ColumnKey) -> str:
    attr, key = heading
    omit_prefix = attr == "params" and key not in ("number", "state", "value", "error")
    return str(key) if omit_prefix else flatten_heading(heading)


def _format_column(cells: Sequence[Any]) -> list[str]:
    """Format `cells` with enough significant digits to distinguish all different floats."""
    numbers = {cell for cell in cells if type(cell) is float and math.isfinite(cell)}
    digits = next(n for n in range(5, 18) if len({f"{x:.{n}g}" for x in numbers}) == len(numbers))
    return [_format_cell(cell, digits) for cell in cells]


def _format_cell(cell: Any, digits: int) -> str:
    if cell is MISSING:
        return ""
    return f"{cell:.{digits}g}" if type(cell) is float else " ".join(format_label(cell).split())


def _format_trial(trial: FrozenTrial, record: Record) -> Iterator[str]:
    yield " ".join([f"Trial {trial.number}:", trial.state.name, *map(repr, trial.values or ())])
    reports = [("reports", trial.intermediate_values)] if trial.intermediate_values else []
    curves = [*reports, *trial.metrics.items()]
    edits = [
        f"{e.action}, from {e.state.name} {e.values or ''} {e.reason or ''}" for e in trial.edits
    ]
    cost_unit = " s" if record.declared_cost is None else ""
    sections = {
        "Parameters": [f"{name} = {value!r}" for name, value in trial.params.items()],
        "Constraints": [f"{name} = {value!r}" for name, value in trial.constraints.items()],
        "Attributes": [f"{name} = {value!r:.2000}" for name, value in trial.user_attrs.items()],
        "Curves": [f"{name}: {_format_curve(curve)}" for name, curve in curves],
        "Started": [f"{trial.datetime_start:%Y-%m-%d %H:%M:%S}"] if trial.datetime_start else [],
        "Cost": [format_value(trial.cost) + cost_unit] if trial.cost else [],
        "Attempts": [str(len(record.interruptions) + 1)] if record.interruptions else [],
        "Repeat of": [f"trial {trial.repeat_of}"] if trial.repeat_of is not None else [],
        "Edits": edits,
        "Directory": [str(trial.directory)] if record.directory else [],
    }
    for title, lines in sections.items():
        for i, line in enumerate(lines):
            yield f"  {title if i == 0 else '':13}{line}".rstrip()
    if trial.error:
        yield f"\n{trial.error.traceback or trial.error}".rstrip()


def _format_curve(values: dict[int, float]) -> str:
    steps = list(values)
    shown = steps[:: -(-len(steps) // _MAX_STEPS)] if len(steps) > _MAX_STEPS else steps
    points = ", ".join(f"{step}: {values[step]:.4g}" for step in dict.fromkeys([*shown, steps[-1]]))
    return points + f" (of {len(steps):,} steps)" * (len(shown) < len(steps))
