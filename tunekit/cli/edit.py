"""The `discard` and `requeue` commands."""

import re
import warnings
from collections.abc import Iterator
from itertools import chain

import click

from tunekit.cli import common
from tunekit.utils.labels import escape_controls


@click.command("discard")
@common.storage_argument
@click.argument("numbers", nargs=-1, required=True)
@common.study_option
@click.option("--reason", metavar="TEXT", help="Reason to store with each trial.")
@click.option("--undo", is_flag=True, help="Restore the trials instead.")
@common.json_option
def discard_trials(
    storage: str,
    numbers: tuple[str, ...],
    name: str | None,
    reason: str | None,
    undo: bool,
    as_json: bool,
) -> None:
    """Discard the trials NUMBERS, such as 7 or 10-19. No data is deleted."""
    if undo and reason is not None:
        raise click.UsageError(f"--reason cannot be used with --undo; got --reason {reason!r}.")
    ranges = list(_parse_ranges(" ".join(numbers)))
    study = common.open_study(storage, name)
    before = study.history.records
    study.restore(chain(*ranges)) if undo else study.discard(chain(*ranges), reason)
    after = study.history.records
    changed = sorted({n for n in chain(*ranges) if after[n].edits != before[n].edits})
    verb, hint = ("restored", "") if undo else ("discarded", " Use --undo to restore them.")
    common.print_result(as_json, {verb: changed}, f"{verb.title()} {len(changed)} trial(s).{hint}")


@click.command("requeue")
@common.storage_argument
@click.argument("numbers", nargs=-1, required=True)
@common.study_option
@common.json_option
def requeue_trials(storage: str, numbers: tuple[str, ...], name: str | None, as_json: bool) -> None:
    """Make the trials NUMBERS run again, with their values, directories and reports."""
    ranges = list(_parse_ranges(" ".join(numbers)))
    study = common.open_study(storage, name)
    with warnings.catch_warnings(record=True, action="always") as caught:
        study.requeue(chain(*ranges))
    for warning in caught:
        click.echo(f"tunekit: {escape_controls(str(warning.message))}", err=True)
    requeued = sorted({*chain(*ranges)})
    common.print_result(as_json, {"requeued": requeued}, f"Requeued {len(requeued)} trial(s).")


def _parse_ranges(text: str) -> Iterator[range]:
    for part in re.split(r"[,\s]+", re.sub(r"\s*[-\u2013]\s*", "-", text.strip(", "))):
        match = re.fullmatch(r"(\d{1,15})(?:-(\d{1,15}))?", part)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise click.UsageError(f"NUMBERS must be integers or ranges like 10-19; got {part!r}.")
        yield range(int(match[1]), int(match[2] or match[1]) + 1)
