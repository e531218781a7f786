"""Measure cost-aware search and transfer learning on real training.

    python -m benchmarks.training.cost_and_transfer cost
    python -m benchmarks.training.cost_and_transfer transfer

`cost` compares wall-clock time, including tuner overhead, on tasks whose trial costs differ by a
factor of hundreds. BlendSearch is given the low-cost value of each cost-related parameter.
`transfer` compares trial counts with and without a source study on another sample of the dataset.
"""

import argparse
import importlib
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import Any

import numpy as np
from scipy.stats import gmean

import tunekit
from benchmarks.efficiency import compute_speedup
from benchmarks.training import models
from benchmarks.training.data import load_split
from benchmarks.training.tasks import SUITES, Task
from benchmarks.tuners import create_study

TIME_BUDGET_SECONDS, N_TRIALS = 2.5, 30
COST_TASKS = [
    *(f"boosting/{dataset}" for dataset in ("friedman3", "odd-digits")),
    *(f"network/{dataset}" for dataset in ("digits", "shells")),
]
LOW_COST_PARAMS = {"steps": 2, "num_leaves": 2, "width": 8, "layers": 1, "batch": 256}


def train_model(task: str, trial: Any, seed: int) -> float:
    family, dataset = task.split("/")
    if family == "boosting":
        rounds = trial.suggest_int("steps", 2, 2000, log=True)
        return list(models.train_boosting(trial, load_split(dataset, seed), seed, rounds))[-1]
    epochs = trial.suggest_int("steps", 2, 400, log=True)
    networks = models.train_network(
        trial, load_split(dataset, seed), seed, epochs, "cosine", "adam"
    )
    return list(networks)[-1].compute_loss()


def run_blend_search(objective: Any, example_trial: Any, seed: int) -> None:
    from flaml import BlendSearch, tune

    space = {}
    for name, distribution in example_trial.distributions.items():
        if isinstance(distribution.low, int):
            space[name] = (tune.lograndint if distribution.log else tune.randint)(
                distribution.low, distribution.high + 1
            )
        else:
            space[name] = (tune.loguniform if distribution.log else tune.uniform)(
                distribution.low, distribution.high
            )
    search_options = {
        "metric": "loss",
        "mode": "min",
        "time_budget_s": TIME_BUDGET_SECONDS,
        "num_samples": -1,
    }
    low_cost_params = {name: value for name, value in LOW_COST_PARAMS.items() if name in space}
    search = BlendSearch(
        space=space, low_cost_partial_config=low_cost_params, seed=seed, **search_options
    )
    tune.run(
        lambda config: {"loss": objective(tunekit.trial.FixedTrial(config))},
        search_alg=search,
        verbose=0,
        **search_options,
    )


def compute_curve_by_time(tuner: str, task: str, seed: int) -> np.ndarray:
    """Return the best result at each 1% of the time budget."""

    def objective(trial: Any) -> float:
        values.append(train_model(task, trial, seed))
        end_times.append(time.perf_counter() - start)
        return values[-1]

    # Load imports and data before timing starts.
    warm_up_study = create_study("tunekit", 0, task)
    warm_up_study.optimize(lambda trial: train_model(task, trial, seed), n_trials=1)
    study = create_study("optuna" if tuner == "flaml" else tuner, seed, task)
    importlib.import_module(tuner)
    values, end_times, start = [models.DIVERGED_LOSS], [0.0], time.perf_counter()
    if tuner == "flaml":
        run_blend_search(objective, warm_up_study.trials[0], seed)
    else:
        budget = {"total_cost": TIME_BUDGET_SECONDS} if tuner == "tunekit" else {}
        study.optimize(objective, timeout=TIME_BUDGET_SECONDS, **budget)
    times = np.linspace(0, TIME_BUDGET_SECONDS, 101)[1:]
    return np.minimum.accumulate(values)[np.searchsorted(end_times, times, "right") - 1]


def compute_curve_by_trial(tuner: str, task: Task, seed: int) -> np.ndarray:
    def run_study(seed: int, **options: Any) -> tunekit.Study:
        def objective(trial: Any) -> float:
            losses = list(task.iterate_losses(trial, seed))
            return min(losses) if task.returns_best_loss else losses[-1]

        study = tunekit.create_study(seed=seed, **options)
        study.optimize(objective, n_trials=N_TRIALS)
        return study

    tunekit.logging.set_verbosity(tunekit.logging.ERROR)
    study = run_study(seed, learn_from=[run_study(1000 + seed)] if tuner == "warm" else None)
    return np.minimum.accumulate([trial.value for trial in study.trials])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("comparison", choices=["cost", "transfer"])
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    if args.comparison == "cost":
        compute_curve = compute_curve_by_time
        tasks = COST_TASKS
        tuner, *baselines = ["tunekit", "optuna", "flaml"]
    else:
        compute_curve = compute_curve_by_trial
        tasks = SUITES["held-out"][::2]
        tuner, *baselines = ["warm", "cold"]
    with ProcessPoolExecutor(initializer=warnings.simplefilter, initargs=["ignore"]) as pool:
        futures = {
            (name, task): [
                pool.submit(compute_curve, name, task, seed) for seed in range(args.seeds)
            ]
            for task, name in product(tasks, [tuner, *baselines])
        }
        curves = {
            key: np.array([future.result() for future in runs]) for key, runs in futures.items()
        }
    for baseline in baselines:
        ratios = {
            getattr(task, "name", task): compute_speedup(
                curves[tuner, task], curves[baseline, task]
            )
            for task in tasks
        }
        details = ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items())
        print(f"vs. {baseline}: {gmean(list(ratios.values())):.2f}x ({details})")


if __name__ == "__main__":
    main()
