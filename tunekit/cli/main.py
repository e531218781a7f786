"""The command group, and the entry point that reports errors as one line."""

import sys

import click

from tunekit import __version__
from tunekit.cli import best, edit, export, show, spreadsheets, trials, tuning
from tunekit.exceptions import TunekitError
from tunekit.utils.labels import escape_controls


@click.group(
    commands=[
        tuning.run_program,
        tuning.ask_trials,
        tuning.tell_result,
        spreadsheets.import_table,
        best.write_best,
        edit.discard_trials,
        edit.requeue_trials,
        show.show_summary,
        show.list_studies,
        trials.list_trials,
        show.run_dashboard,
        show.write_report,
        export.export_trials,
        export.create_backup,
        export.import_optuna,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="tunekit")
def _dispatch_command() -> None:
    """Tune any program and inspect the results. STORAGE is a SQLite file or a database URL."""


def main() -> None:
    try:
        sys.exit(_dispatch_command.main(prog_name="tunekit", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        _exit_with_error(error.format_message(), error.exit_code)
    except click.Abort:
        _exit_with_error("interrupted. Run the same command again to resume.", 130)
    except (TunekitError, ValueError, TypeError, OSError, ImportError) as error:
        _exit_with_error(str(error), 1)


def _exit_with_error(message: str, status: int) -> None:
    click.echo(f"tunekit: {escape_controls(' '.join(message.split()))}", err=True)
    sys.exit(status)
