"""Compare the training steps needed with default settings, and the regret caused by pruning.

    python -m benchmarks.training tuning --seeds 10

A curve is the best completed result by cumulative steps, up to the steps of 30 full training runs.
Speedup is defined in benchmarks.efficiency. Pruning regret is the increase in best loss after 30
trials due to pruning, divided by an unpruned search's improvement from trial 5 to trial 30.
"""

import argparse
import re
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy.stats import gmean

from benchmarks.efficiency import compute_interquartile_mean, compute_speedup, plot_curves
from benchmarks.training.runs import Run, load_or_run_study
from benchmarks.training.tasks import SUITES, Task

TUNERS = ["tunekit", "tunekit::NopPruner", "optuna", "optuna::NopPruner"]
#: Maps a column heading to the two tuners that it compares.
SPEEDUP_COLUMNS = {
    "vs. Optuna": ("tunekit", "optuna"),
    "vs. NopPruner": ("tunekit", "tunekit::NopPruner"),
    "Sampler only": ("tunekit::NopPruner", "optuna::NopPruner"),
}
PRUNING_REGRET_COLUMNS = {"Pruning regret": "tunekit", "Optuna's pruning regret": "optuna"}


def collect_runs(tasks: list[Task], n_seeds: int, tuners: list[str]) -> dict[tuple[str, str], Run]:
    """Return runs keyed by (tuner, task name), with one row per seed."""
    with ProcessPoolExecutor() as pool:
        futures = {
            (name, task.name): [
                pool.submit(load_or_run_study, name, task.name, seed) for seed in range(n_seeds)
            ]
            for name in tuners
            for task in tasks
        }
        return {
            key: Run(
                *map(np.array, zip(*(future.result() for future in seed_futures), strict=True))
            )
            for key, seed_futures in futures.items()
        }


def compute_pruning_regret(pruned: Run, unpruned: Run) -> float:
    pruned_curve = compute_interquartile_mean(pruned.by_trial)
    unpruned_curve = compute_interquartile_mean(unpruned.by_trial)
    return float((pruned_curve[-1] - unpruned_curve[-1]) / (unpruned_curve[4] - unpruned_curve[-1]))


def print_table(tasks: list[Task], runs: dict[tuple[str, str], Run]) -> None:
    rows = defaultdict(list)
    for task in tasks:
        task_runs = {name: runs[name, task.name] for name in TUNERS}
        row = [
            compute_speedup(task_runs[tuner].by_step, task_runs[baseline].by_step)
            for tuner, baseline in SPEEDUP_COLUMNS.values()
        ]
        row += [
            compute_pruning_regret(task_runs[name], task_runs[f"{name}::NopPruner"])
            for name in PRUNING_REGRET_COLUMNS.values()
        ]
        rows[task.family].append(row)
    rows["**all**"] = [row for family in rows.values() for row in family]
    print(
        "| Family |",
        " | ".join([*SPEEDUP_COLUMNS, *PRUNING_REGRET_COLUMNS]),
        "|\n|---|" + "--:|" * 5,
    )
    for family, family_rows in rows.items():
        ratios, regrets = np.split(np.array(family_rows), [len(SPEEDUP_COLUMNS)], axis=1)
        cells = [*(f"{x:.2f}x" for x in gmean(ratios)), *(f"{x:.2f}" for x in regrets.mean(axis=0))]
        print(f"| {family} |", " | ".join(cells), "|")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--only", default="", help="regular expression for task names")
    parser.add_argument("--plot", metavar="PNG")
    args = parser.parse_args()
    tasks = [task for task in SUITES[args.suite] if re.search(args.only, task.name)]
    runs = collect_runs(tasks, args.seeds, TUNERS)
    print_table(tasks, runs)
    if args.plot:
        curves = {
            name: [runs[name, task.name].by_step for task in tasks]
            for name in SPEEDUP_COLUMNS["vs. Optuna"]
        }
        plot_curves([task.name for task in tasks], curves, "training steps", args.plot)


if __name__ == "__main__":
    main()
