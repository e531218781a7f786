"""Measure the dashboard in Chromium: time to first view, update latency and worker slowdown.

    python -m benchmarks.dashboard [first-view | large | workers]

Time to first view runs from requesting the study page on a newly started server until the best
trial's value is displayed.
"""

import argparse
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import throughput
from benchmarks.speed.harness import Harness, create_objective
from tests.browser import launch_chromium, run_dashboard

_VIEWPORT = {"width": 1300, "height": 1200}


def create_populated_study(
    library: str, database_directory: str, trial_count: int
) -> tuple[Any, str]:
    harness = Harness(library, database_directory, 0)
    study = harness.create_study(storage=(url := harness.create_storage()), study_name="big")
    study.add_trials(harness.create_finished_trials(trial_count))
    return study, url


def measure_time_to_text(page: Any, text: str, action: Callable[[], object] = bool) -> float:
    """Return the seconds from calling `action` until `page` contains `text`."""
    start = time.perf_counter()
    action()
    page.wait_for_function(
        "text => document.body?.textContent.includes(text)", arg=text, polling=20, timeout=300_000
    )
    return time.perf_counter() - start


@contextmanager
def serve_optuna_dashboard(url: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    program = Path(sys.executable).with_name("optuna-dashboard")
    with subprocess.Popen([program, url, "--port", str(port), "-q"]) as server:
        try:
            yield f"http://127.0.0.1:{port}/dashboard/studies/1"
        finally:
            server.terminate()


def measure_first_view(browser: Any, database_directory: str) -> None:
    medians = []
    for library, server in (("tunekit", run_dashboard), ("optuna", serve_optuna_dashboard)):
        (study, url), times = create_populated_study(library, database_directory, 10_000), []
        for _ in range(3):
            with server(url) as address, browser.new_page(viewport=_VIEWPORT) as page:
                # Block optuna-dashboard's web font requests, which would distort the timing.
                page.route(lambda url: "127.0.0.1" not in url, lambda route: route.abort())
                time.sleep(6)
                open_page = partial(page.goto, address, wait_until="commit")
                times.append(measure_time_to_text(page, str(study.best_value)[:5], open_page))
        medians.append(median(times))
    tunekit_seconds, optuna_seconds = medians
    print(
        f"First view of 10,000 trials: {tunekit_seconds:.2f} s vs. {optuna_seconds:.2f} s, "
        f"{optuna_seconds / tunekit_seconds:.1f}x"
    )


def measure_large_study(browser: Any, database_directory: str) -> None:
    study, url = create_populated_study("tunekit", database_directory, 100_000)
    with run_dashboard(url) as address, browser.new_page(viewport=_VIEWPORT) as page:
        first_view_seconds = measure_time_to_text(page, "in trial", partial(page.goto, address))
        print(f"100,000 trials: first view in {first_view_seconds:.1f} s")
        print(f"  all plots rendered {measure_time_to_text(page, 'the best included'):.1f} s later")
        delays, responses = [], []
        page.on("response", lambda response: responses.append(response))
        for count in range(100_001, 100_011):
            time.sleep(1.3)
            study.optimize(create_objective(10), n_trials=1)
            delays.append(measure_time_to_text(page, f"All {count:,} trials"))
        print(f"  update latency: median {median(delays):.2f} s, max {max(delays):.2f} s")
        print(f"  largest update: {max(len(response.body()) for response in responses):,} bytes")
        page.get_by_label("Value", exact=True).fill("50")
        filter_seconds = measure_time_to_text(page, "Clear", partial(page.keyboard.press, "Enter"))
        print(f"  filter latency: {filter_seconds:.2f} s")


def measure_worker_slowdown(browser: Any, database_directory: str) -> None:
    rates: dict[bool, list[float]] = {False: [], True: []}
    for run_index, is_page_open in enumerate([False, True, True, False, False, True]):
        url = f"sqlite:///{database_directory}/{run_index}.db"
        Harness("tunekit", None, 0).create_study(storage=url, study_name="other")
        with run_dashboard(url) as address, browser.new_page(viewport=_VIEWPORT) as page:
            if is_page_open:
                page.goto(f"{address}#study=throughput")
            rates[is_page_open].append(throughput.measure_throughput("tunekit", url, 4, 30))
    slowdown = 1 - median(rates[True]) / median(rates[False])
    print(f"An open dashboard reduces the throughput of 4 workers by {slowdown:.1%}")


def main() -> None:
    benchmarks = {
        "first-view": measure_first_view,
        "large": measure_large_study,
        "workers": measure_worker_slowdown,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("benchmark", nargs="?", choices=list(benchmarks))
    selected_name = parser.parse_args().benchmark
    with tempfile.TemporaryDirectory() as database_directory, launch_chromium() as browser:
        for name in [selected_name] if selected_name else benchmarks:
            benchmarks[name](browser, database_directory)


if __name__ == "__main__":
    main()
