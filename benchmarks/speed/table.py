"""Time tunekit, Optuna and Rustuna in one run.

    python -m benchmarks.speed [PATTERN]

Each cell is the baseline library's cost divided by tunekit's. A * marks a baseline that hit the
time limit. If its cost grows with the study size, the true ratio is higher.
"""

import argparse
import multiprocessing
import re
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

from benchmarks.speed import scenarios
from benchmarks.speed.harness import Harness
from tests.servers import PostgreSQL

ALL_BASELINES, OPTUNA_ONLY = ("optuna", "rustuna"), ("optuna",)


class Row(NamedTuple):
    name: str
    scenario: partial
    baselines: tuple[str, ...] = OPTUNA_ONLY
    storage: str = "memory"
    time_limit: float = 3


def create_sampler_row(
    name: str,
    n_existing: int,
    n_trials: int,
    baselines=OPTUNA_ONLY,
    storage="memory",
    time_limit=3,
    **objective_options,
) -> Row:
    details = "".join(
        f", {value} {key.removeprefix('n_')}" for key, value in objective_options.items()
    )
    title = f"{name}{details}, trials {n_existing:,} to {n_existing + n_trials:,}"
    scenario = partial(
        scenarios.measure_sampler,
        name=name,
        n_existing=n_existing,
        n_trials=n_trials,
        **objective_options,
    )
    return Row(title, scenario, baselines, storage, time_limit)


PRUNERS = "Auto Nop Median Percentile SuccessiveHalving Hyperband Patient Threshold Wilcoxon"
ROWS = [
    create_sampler_row("RandomSampler", 0, 5000, ALL_BASELINES),
    *(create_sampler_row(f"{name}Sampler", 0, 1000) for name in ("QMC", "Grid", "BruteForce")),
    create_sampler_row("CmaEsSampler", 0, 2000),
    create_sampler_row("TPESampler", 0, 100, ALL_BASELINES),
    create_sampler_row("TPESampler", 0, 1000, ALL_BASELINES),
    create_sampler_row("TPESampler", 0, 500, ALL_BASELINES, "sqlite", time_limit=6),
    create_sampler_row("TPESampler", 0, 500, OPTUNA_ONLY, "postgresql"),
    create_sampler_row(
        "GPSampler", 0, 100, OPTUNA_ONLY if find_spec("torch") else (), time_limit=30
    ),
    create_sampler_row("AutoSampler", 0, 100, ALL_BASELINES),
    create_sampler_row("AutoSampler", 0, 10_000, ("rustuna",), time_limit=120),
    create_sampler_row("TPESampler", 1000, 100, ALL_BASELINES, n_objectives=2),
    create_sampler_row("NSGAIISampler", 0, 2000, ALL_BASELINES, n_objectives=2),
    *(
        create_sampler_row(
            f"{name}Sampler",
            size,
            200,
            ALL_BASELINES if name in ("Random", "TPE") else OPTUNA_ONLY,
            time_limit=1,
        )
        for name in ("Random", "TPE", "CmaEs")
        for size in (10_000, 100_000)
    ),
    *(
        create_sampler_row(
            f"{name}Sampler",
            0,
            300,
            ALL_BASELINES if name != "CmaEs" else OPTUNA_ONLY,
            n_params=n_params,
        )
        for name in ("Random", "TPE", "CmaEs")
        for n_params in (2, 200)
    ),
    *(
        Row(
            f"{name}, 1,000 choices",
            partial(scenarios.measure_many_choices, name=name),
            ALL_BASELINES,
        )
        for name in ("RandomSampler", "TPESampler")
    ),
    *(
        Row(
            f"{name}Pruner, 1,000 reports",
            partial(scenarios.measure_pruner, name=f"{name}Pruner", n_reports=1000),
            time_limit=1,
        )
        for name in PRUNERS.split()
    ),
    *(
        Row(
            "MedianPruner, 100 reports",
            partial(scenarios.measure_pruner, name="MedianPruner", n_reports=100),
            storage=storage,
        )
        for storage in ("sqlite", "postgresql")
    ),
    *(
        Row(
            f"{size:,} trials",
            partial(scenarios.measure_stored_study, size=size),
            baselines,
            storage,
            time_limit=1,
        )
        for storage, size, baselines in [
            ("memory", 100, ALL_BASELINES),
            ("memory", 10_000, ALL_BASELINES),
            ("memory", 100_000, ALL_BASELINES),
            ("sqlite", 100, ALL_BASELINES),
            ("sqlite", 10_000, OPTUNA_ONLY),
            ("sqlite", 100_000, ()),  # Optuna needs about 15 minutes to add the trials.
            ("postgresql", 100, OPTUNA_ONLY),
            ("postgresql", 10_000, OPTUNA_ONLY),
            ("postgresql", 100_000, ()),
        ]
    ),
    *(
        Row(
            f"Features, {size:,} times",
            partial(scenarios.measure_features, size=size),
            OPTUNA_ONLY,
            storage,
            1,
        )
        for storage in ("memory", "sqlite", "postgresql")
        for size in (30, 500)
    ),
    Row("Two objectives, 100,000 trials", partial(scenarios.measure_pareto_front, size=100_000)),
    Row("Memory, 50,000 trials", partial(scenarios.measure_memory, size=50_000), ALL_BASELINES),
    Row("Analysis, 10,000 trials", partial(scenarios.measure_analysis, size=10_000), time_limit=1),
    Row(
        "Analysis, 100,000 trials",
        partial(scenarios.measure_analysis, size=100_000),
        (),
        time_limit=1,
    ),
    Row("Startup and CLI", partial(scenarios.measure_startup_and_cli), ALL_BASELINES, time_limit=9),
]


def run_scenario(row: Row, library: str, location: str | None) -> dict[str, tuple[float, bool]]:
    warnings.simplefilter("ignore")
    harness = Harness(
        library, location, row.time_limit if library != "tunekit" else 10 * row.time_limit
    )
    row.scenario(harness)
    return harness.results


def format_measurement(name: str, value: float) -> str:
    if name.startswith("bytes"):
        return f"{value:,.0f}"
    scale, unit = (1e6, "µs") if value < 1e-3 else (1e3, "ms") if value < 1 else (1, "s")
    return f"{value * scale:.3g} {unit}"


def format_ratio(tunekit_cost: float, baseline_result: tuple[float, bool] | None) -> str:
    if baseline_result is None:
        return ""
    value = baseline_result[0] / tunekit_cost
    return f"{value:,.{0 if value >= 10 else 1 if value >= 1 else 2}f}x{'*' * baseline_result[1]}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "pattern", nargs="?", default="", help="regular expression for each row's 'STORAGE NAME'"
    )
    parser.add_argument("--tunekit-only", action="store_true", help="skip the other libraries")
    args = parser.parse_args()
    rows = [row for row in ROWS if re.search(args.pattern, f"{row.storage} {row.name}")]
    print(
        "| Case | Storage | Measurement | tunekit | Optuna | Rustuna |\n|---|---|---|--:|--:|--:|"
    )
    with ExitStack() as stack:
        temporary_directory = stack.enter_context(tempfile.TemporaryDirectory())
        needs_server = any(row.storage == "postgresql" for row in rows)
        server = stack.enter_context(PostgreSQL()) if needs_server else None
        for row in rows:
            results = {}
            for library in ("tunekit", *(() if args.tunekit_only else row.baselines)):
                locations = {"memory": None, "sqlite": temporary_directory}
                location = (
                    locations[row.storage] if row.storage in locations else server.create_database()
                )
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    results[library] = pool.submit(run_scenario, row, library, location).result()
            row_prefix = f"| {row.name} | {row.storage}"
            for name, (tunekit_cost, _) in results["tunekit"].items():
                cells = [
                    format_ratio(tunekit_cost, results.get(baseline, {}).get(name))
                    for baseline in ALL_BASELINES
                ]
                print(
                    row_prefix,
                    name,
                    format_measurement(name, tunekit_cost),
                    *cells,
                    sep=" | ",
                    end=" |\n",
                    flush=True,
                )
                row_prefix = "| |"
