"""Options and helpers shared by the commands."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from tunekit.exceptions import StudyNotFoundError
from tunekit.storages import BaseStorage, get_storage
from tunekit.study import Study, load_study
from tunekit.trial import FrozenTrial
from tunekit.utils.labels import escape_controls

storage_argument = click.argument("storage")
study_option = click.option("--study", "name", metavar="NAME", help="Name of the study in STORAGE.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
output_path = click.Path(dir_okay=False, path_type=Path)


def resolve_study_name(storage: BaseStorage, name: str | None) -> str | None:
    if name is None and len(storage.list_studies()) > 1:
        raise click.UsageError(f"--study is required for {storage}. {storage.describe_contents()}")
    return name


def open_study(location: str, name: str | None) -> Study:
    storage = get_storage(location)
    return load_study(study_name=resolve_study_name(storage, name), storage=storage)


def find_study(location: str, name: str | None) -> Study | None:
    """Like `open_study`, but return None if the study does not exist yet."""
    names = get_storage(location).list_studies()
    return open_study(location, name) if names and name in (None, *names) else None


def open_nonempty_storage(location: str) -> BaseStorage:
    storage = get_storage(location)
    if not storage.list_studies():
        raise StudyNotFoundError(f"There is no study in {storage}. {storage.describe_contents()}")
    return storage


def reject_database_path(path: Path) -> None:
    """Raise if `path` is a SQLite file, so that `-o study.db` cannot destroy a study."""
    if path.is_file():
        with path.open("rb") as file:
            if file.read(15) == b"SQLite format 3":
                raise click.UsageError(f"--output {path} would overwrite a database.")


def encode_trial(trial: FrozenTrial) -> dict[str, Any]:
    start, end = trial.datetime_start, trial.datetime_complete
    return {
        "number": trial.number,
        "state": trial.state.name,
        "values": trial.values,
        "params": trial.params,
        "user_attrs": trial.user_attrs,
        "constraints": trial.constraints,
        "intermediate_values": trial.intermediate_values,
        "datetime_start": start and start.astimezone().isoformat(),
        "datetime_complete": end and end.astimezone().isoformat(),
        "cost": trial.cost,
        "error": trial.error and trial.error._asdict(),
        "metrics": trial.metrics,
        "case_values": trial.case_values,
        "n_retries": trial.n_retries,
        "repeat_of": trial.repeat_of,
        "discard_reason": trial.discard_reason,
        "edits": [edit._asdict() | {"state": edit.state.name} for edit in trial.edits],
        "directory": trial.directory and str(trial.directory),
    }


def to_strict_json(data: Any, indent: int | None = None) -> str:
    """Serialise `data` as JSON, with non-finite floats as the strings "nan", "inf" and "-inf"."""
    return json.dumps(_replace_non_finite(data), indent=indent)


def _replace_non_finite(data: Any) -> Any:
    if isinstance(data, float):
        return data if math.isfinite(data) else str(data)
    if isinstance(data, list | tuple):
        return [_replace_non_finite(item) for item in data]
    if isinstance(data, Mapping):
        return {str(key): _replace_non_finite(value) for key, value in data.items()}
    return data


def align_columns(lines: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in lines)


def print_result(as_json: bool, data: Any, text: str) -> None:
    # Stored names and tracebacks must not inject terminal escape sequences.
    text = escape_controls(text).encode(errors="replace").decode()
    click.echo(to_strict_json(data) if as_json else text)
