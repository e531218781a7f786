"""The `show`, `studies`, `report` and `dashboard` commands."""

import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import click

from tunekit import logging
from tunekit.analysis.summary import Summary
from tunekit.cli import common
from tunekit.exceptions import StorageError
from tunekit.study import Study, get_all_study_summaries
from tunekit.utils.values import format_value

_POLL_INTERVAL_SECONDS = 1.0


@click.command("show")
@common.storage_argument
@common.study_option
@click.option("--watch", is_flag=True, help="Refresh on every change, until Ctrl-C.")
@common.json_option
def show_summary(storage: str, name: str | None, watch: bool, as_json: bool) -> None:
    """Summarise the best result, its reliability, and suggested next steps."""
    study = common.open_study(storage, name)
    if not watch:
        summary = study.summary()
        common.print_result(as_json, summary.findings, summary)
        return
    with suppress(KeyboardInterrupt):
        for summary, _ in groupby(_poll_summaries(study)):
            if not as_json:
                click.clear()
            common.print_result(as_json, summary.findings, summary + "\n")


def _poll_summaries(study: Study) -> Iterator[Summary]:
    while True:
        start_time = time.process_time()
        try:
            yield study.summary()
        except StorageError as error:
            click.echo(f"tunekit: {error} Retrying.", err=True)
        # Poll a large study less often, to leave CPU time to its workers.
        time.sleep(max(_POLL_INTERVAL_SECONDS, min(10, 10 * (time.process_time() - start_time))))


@click.command("studies")
@common.storage_argument
@common.json_option
def list_studies(storage: str, as_json: bool) -> None:
    """List the studies."""
    data, lines = [], [["name", "direction", "trials", "best"]]
    for item in get_all_study_summaries(common.open_nonempty_storage(storage)):
        directions = [direction.name.lower() for direction in item.directions]
        best = item.best_trial.value if item.best_trial else None
        findings = {"directions": directions, "n_trials": item.n_trials, "best_value": best}
        data.append({"name": item.study_name, **findings})
        best_text = "-" if best is None else format_value(best)
        lines.append([item.study_name, ",".join(directions), str(item.n_trials), best_text])
    common.print_result(as_json, data, common.align_columns(lines))


@click.command("report")
@common.storage_argument
@common.study_option
@click.option("-o", "--output", type=common.output_path, default="report.html", show_default=True)
@common.json_option
def write_report(storage: str, name: str | None, output: Path, as_json: bool) -> None:
    """Write a study's dashboard as one HTML file, which works offline."""
    from tunekit.dashboard import page

    common.reject_database_path(output)
    html = page.render_report(common.open_study(storage, name))
    output.write_text(html, "utf-8", errors="replace")
    message = f"Wrote {output}."
    if html.omitted_count:
        message += (
            f" The curves, attributes and tracebacks of {html.omitted_count:,} trials exceed the "
            "20 MB limit and are omitted. Use `tunekit dashboard` to see them."
        )
    common.print_result(as_json, {"output": str(output), "n_omitted": html.omitted_count}, message)


@click.command("dashboard")
@common.storage_argument
@click.option("--host", default="127.0.0.1", show_default=True, help="Non-loopback needs a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True)
@click.option("--token", is_flag=True, help="Require a token on loopback, e.g. behind a proxy.")
def run_dashboard(storage: str, host: str, port: int, token: bool) -> None:
    """Serve a read-only web dashboard of the studies."""
    from tunekit.dashboard.server import serve_dashboard

    source = common.open_nonempty_storage(storage)
    logging.set_verbosity(logging.ERROR)  # The page itself reports database outages.
    serve_dashboard(source, host, port, token, lambda url: click.echo(f"Showing {source} at {url}"))
