"""The `run`, `ask` and `tell` commands."""

from pathlib import Path
from typing import Any

import click

from tunekit import logging
from tunekit.cli import common, spreadsheets
from tunekit.cli.output import ProgramFailed, TransientFailure
from tunekit.cli.program import Program
from tunekit.cli.study_options import add_study_options, load_space_table, open_or_create_study
from tunekit.cli.table_file import write_table
from tunekit.running.signals import ignore_terminal_stops
from tunekit.space.toml_file import parse_space
from tunekit.study.tables.batch import build_batch
from tunekit.trial import TrialState

_MAX_BATCH_SIZE = 10_000


@click.command("run")
@add_study_options
@click.option("--total-trials", type=click.IntRange(0), help="Total trial budget of the study.")
@click.option("--total-cost", type=click.FloatRange(0), help="Budget in seconds or cost units.")
@click.option("--timeout", type=click.FloatRange(0), help="Start no trial after this many seconds.")
@click.option("--trial-timeout", type=click.FloatRange(0.001), help="Seconds allowed per trial.")
@click.option("--jobs", type=int, default=1, help="Number of parallel trials; -1 for one per core.")
@click.option("--confirm", type=click.IntRange(1), help="Number of repeats of the top candidates.")
@click.option("--keep-directories", type=click.IntRange(0), help="Keep the N best trials' files.")
@click.option("--result", metavar="REGEX", help="Use the last match in the output as the result.")
@click.option(
    "--retry-exit-code",
    "retry_exit_codes",
    type=click.IntRange(1, 255),
    multiple=True,
    help="Run the trial again, after a backoff, if the program exits with this status.",
)
@click.argument("command", nargs=-1, required=True)
def run_program(
    storage: str,
    name: str | None,
    path: Path | None,
    as_json: bool,
    total_trials: int | None,
    total_cost: float | None,
    timeout: float | None,
    trial_timeout: float | None,
    jobs: int,
    confirm: int | None,
    keep_directories: int | None,
    result: str | None,
    retry_exit_codes: tuple[int, ...],
    command: tuple[str, ...],
    **options: Any,
) -> None:
    """Tune the COMMAND that follows `--`, substituting each {name} in its arguments.

    The result is an output line `tunekit:result VALUE`, or else the last line that is only a
    number. To enable pruning, print lines of the form `tunekit:report STEP VALUE`, or
    `tunekit:case CASE VALUE` for each fold or test case.
    """
    table = load_space_table(storage, name, path)
    program = Program(command, parse_space(table), result, retry_exit_codes)
    if confirm and (total_trials, total_cost, timeout) == (None, None, None):
        raise click.UsageError("--confirm requires --total-trials, --total-cost or --timeout.")
    study = open_or_create_study(storage, name, table, **options)
    ignore_terminal_stops()  # The program runs in a process group of its own.
    execution = dict[str, Any](trial_timeout=trial_timeout, n_jobs=jobs, catch=ProgramFailed)
    execution["retry"] = TransientFailure
    study.optimize(
        program,
        total_trials=total_trials,
        total_cost=total_cost,
        timeout=timeout,
        keep_directories=keep_directories,
        **execution,
    )
    if confirm and study.best_trials:
        study.confirm(program, confirm, **execution)
    summary = study.summary()
    common.print_result(as_json, summary.findings, summary)
    if summary.findings["states"]["fail"] == summary.findings["n_trials"] > 0:
        raise click.ClickException("every trial failed. Failed trials count toward --total-trials.")


@click.command("ask")
@add_study_options
@click.option(
    "-n", "count", type=click.IntRange(1, _MAX_BATCH_SIZE), help="Start a batch of trials."
)
@click.option("-o", "--output", type=common.output_path, help="CSV or xlsx file to fill in.")
def ask_trials(
    storage: str,
    name: str | None,
    path: Path | None,
    count: int | None,
    output: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Start a trial, and print its number and parameters as JSON. With -n, print a list."""
    logging.set_verbosity(logging.WARNING)
    table = load_space_table(storage, name, path)
    if output:
        spreadsheets.check_batch_path(output, common.find_study(storage, name))
    study = open_or_create_study(storage, name, table, **options)
    trials = study.ask_batch(count or 1)
    items = [{"number": trial.number, "params": trial.params} for trial in trials]
    if output:
        write_table(output, build_batch(study, trials, parse_space(table).names))
    if output and not as_json:
        common.print_result(False, None, f"Wrote {len(trials)} trial(s) to {output}.")
    else:
        click.echo(common.to_strict_json(items if count else items[0]))


# Treat unknown options as arguments, so that a value such as -1e-3 is accepted.
@click.command("tell", context_settings={"ignore_unknown_options": True})
@common.storage_argument
@click.argument("number", type=int, required=False)
@click.argument("values", metavar="VALUE...", type=float, nargs=-1)
@common.study_option
@click.option("--state", type=click.Choice(["pruned", "fail"]), help="State, if there is no VALUE.")
@click.option("--cost", type=float, help="Cost of the trial. Default: its duration in seconds.")
@click.option("--overwrite", is_flag=True, help="Correct a trial that has finished.")
@click.option("--from", "file", type=spreadsheets.input_path, help="Filled-in file of `ask -o`.")
@spreadsheets.sheet_option
@spreadsheets.decimal_option
@common.json_option
def tell_result(
    storage: str,
    number: int | None,
    values: tuple[float, ...],
    name: str | None,
    state: str | None,
    cost: float | None,
    overwrite: bool,
    file: Path | None,
    sheet: str | None,
    decimal: str | None,
    as_json: bool,
) -> None:
    """Finish trial NUMBER with a VALUE for each objective, or the trials in a batch file."""
    if file:
        if (number, state, cost) != (None, None, None):
            raise click.UsageError("--from cannot be used with NUMBER, VALUE, --state or --cost.")
        study = common.open_study(storage, name)
        spreadsheets.tell_from_file(study, file, sheet, decimal, overwrite, as_json)
        return
    if number is None or sheet or decimal:
        raise click.UsageError("Pass either NUMBER, or --from with any --sheet and --decimal.")
    if bool(values) == bool(state):
        raise click.UsageError(f"Pass either VALUE or --state; got {values=}, {state=}.")
    if overwrite and cost is not None:
        raise click.UsageError(f"--cost cannot be used with --overwrite; got --cost {cost:g}.")
    final_state = TrialState[state.upper()] if state else None
    study = common.open_study(storage, name)
    trial = study.tell(number, values or None, final_state, overwrite=overwrite, cost=cost)
    if as_json:
        click.echo(common.to_strict_json(common.encode_trial(trial)))
