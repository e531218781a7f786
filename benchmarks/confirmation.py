"""Compare true regret: 80 trials plus 20 `confirm` repeats vs. the best of 100 trials.

    python -m benchmarks.confirmation noisy --seeds 40
    python -m benchmarks.confirmation training --seeds 12

In the `training` suite each run has its own seed. The true value of the selected params is the mean
of 40 further runs, and regret is relative to the best true value of any selection for that task.
"""

import argparse
import importlib
import math
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import tunekit
from benchmarks.training.data import load_split
from benchmarks.training.tasks import TASKS

_N_REFERENCE_RUNS = 40


def _sphere(trial: Any, dimension: int) -> float:
    return sum((trial.suggest_float(f"x{i}", 0, 1) - 0.2 - 0.07 * i) ** 2 for i in range(dimension))


def _rastrigin(trial: Any) -> float:
    offsets = [trial.suggest_float(f"x{i}", -1, 1) - 0.3 for i in range(3)]
    return sum(x * x + 0.05 * (1 - math.cos(14 * x)) for x in offsets)


def _compute_mixed_loss(trial: Any) -> float:
    loss = abs(math.log10(trial.suggest_float("rate", 1e-5, 1, log=True)) + 3) / 6
    loss += abs(trial.suggest_int("layers", 1, 8) - 5) / 40
    loss += (trial.suggest_float("dropout", 0, 0.8) - 0.25) ** 2
    return loss + 0.03 * "abcd".index(trial.suggest_categorical("kind", list("dbac")))


#: Maps a name to the noiseless loss (minimum 0) and the standard deviation of the noise.
NOISY_FUNCTIONS: dict[str, tuple[Callable[[Any], float], float]] = {
    "sphere, 4 parameters": (partial(_sphere, dimension=4), 0.03),
    "sphere, 8 parameters": (partial(_sphere, dimension=8), 0.1),
    "Rastrigin": (_rastrigin, 0.1),
    "mixed": (_compute_mixed_loss, 0.05),
}
TRAINING_TASKS = ["accuracy/wide-blobs", "constant-rate/shells", "linear/wine", "boosting/diabetes"]


def evaluate_task(task_name: str, trial: Any, seed: int) -> float:
    if task_name in NOISY_FUNCTIONS:
        noiseless_loss, noise_std = NOISY_FUNCTIONS[task_name]
        return noiseless_loss(trial) + noise_std * np.random.default_rng(seed).standard_normal()
    *_, loss = TASKS[task_name].train_model(trial, load_split(TASKS[task_name].dataset, 0), seed)
    return loss


def compute_true_value(task_name: str, params: dict[str, Any]) -> float:
    trial = tunekit.trial.FixedTrial(params)
    if task_name in NOISY_FUNCTIONS:
        return NOISY_FUNCTIONS[task_name][0](trial)
    return float(
        np.mean([evaluate_task(task_name, trial, 10**6 + run) for run in range(_N_REFERENCE_RUNS)])
    )


def measure_selections(task_name: str, seed: int) -> list[float]:
    """Return the true values of the params selected by `confirm`, tunekit and Optuna.

    The fourth item is whether the first true value is within 2 * `stderr` of the confirmed `mean`.
    """

    def objective(trial: Any) -> float:
        return evaluate_task(task_name, trial, 1000 * seed + trial.number)

    warnings.simplefilter("ignore")
    optuna = importlib.import_module("optuna")
    for library in (tunekit, optuna):
        library.logging.set_verbosity(library.logging.ERROR)
    study, baseline_study = tunekit.create_study(seed=seed), tunekit.create_study(seed=seed)
    study.optimize(objective, n_trials=80)
    baseline_study.add_trials(study.trials)
    baseline_study.optimize(objective, n_trials=20)
    confirmation = study.confirm(objective, n_trials=20)
    optuna_study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    optuna_study.optimize(objective, n_trials=100)
    true_values = [
        compute_true_value(task_name, p)
        for p in (confirmation.params, baseline_study.best_params, optuna_study.best_params)
    ]
    return [*true_values, abs(true_values[0] - confirmation.mean) <= 2 * confirmation.stderr]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("suite", choices=["noisy", "training"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    print("| Task | vs. tunekit best of 100 | vs. Optuna | Coverage |\n|---|--:|--:|--:|")
    rows = []
    with ProcessPoolExecutor(args.jobs) as pool:
        for task_name in NOISY_FUNCTIONS if args.suite == "noisy" else TRAINING_TASKS:
            runs = np.array(
                list(pool.map(partial(measure_selections, task_name), range(args.seeds)))
            )
            regrets = runs[:, :3].mean(axis=0) - (
                0 if task_name in NOISY_FUNCTIONS else runs[:, :3].min()
            )
            rows.append([*regrets[0] / regrets[1:], runs[:, 3].mean()])
            print("| {} | {:.2f} | {:.2f} | {:.0%} |".format(task_name, *rows[-1]), flush=True)
    ratios, coverage = np.exp(np.log(rows).mean(axis=0))[:2], np.mean(rows, axis=0)[2]
    print("| **all** | {:.2f} | {:.2f} | {:.0%} |".format(*ratios, coverage))


if __name__ == "__main__":
    main()
