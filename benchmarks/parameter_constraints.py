"""Compare `require` with a penalty value, under constraints that reject about 90% of the space.

    python -m benchmarks.parameter_constraints --seeds 20

Optuna trials that violate the constraint return the penalty and count toward the budget. The
speedup is the ratio of trials needed to reach Optuna's 100-trial result, on the median curves.
"""

import argparse
import math
import time
from typing import Any

import numpy as np
import optuna

import tunekit

_N_TRIALS, _PENALTY = 100, 100.0


def evaluate_divisibility(trial: Any) -> tuple[bool, float]:
    rate = trial.suggest_float("rate", 1e-5, 1, log=True)
    width, n_heads = trial.suggest_int("width", 32, 512), trial.suggest_int("heads", 3, 24)
    loss = (math.log10(rate) + 3.3) ** 2 / 4 + math.log(width / 200) ** 2
    return width % n_heads == 0, loss + math.log(n_heads / 11) ** 2


def evaluate_sum_bound(trial: Any) -> tuple[bool, float]:
    """The constrained optimum is on the constraint boundary."""
    sizes = [trial.suggest_float(f"size_{i}", 0, 1) for i in range(4)]
    return sum(sizes) < 1.245, sum((size - 0.35 - 0.1 * i) ** 2 for i, size in enumerate(sizes))


def evaluate_ordering(trial: Any) -> tuple[bool, float]:
    widths = [trial.suggest_int(f"width_{i}", 8, 512, log=True) for i in range(3)]
    kind = trial.suggest_categorical("kind", ["a", "b", "c"])
    loss = sum(
        math.log(w / optimum) ** 2 for w, optimum in zip(widths, (200, 150, 20), strict=True)
    )
    return widths[0] >= widths[1] >= widths[2] and kind != "b", loss + 0.3 * "bca".index(kind)


def compute_curve(library: Any, problem: Any, seed: int) -> np.ndarray:
    def objective(trial: Any) -> float:
        is_valid, loss = problem(trial)
        if library is tunekit:
            trial.require(is_valid)
        return loss if is_valid else _PENALTY

    library.logging.set_verbosity(library.logging.ERROR)
    sampler = getattr(library.samplers, "AutoSampler", library.samplers.TPESampler)(seed=seed)
    study = library.create_study(sampler=sampler)
    study.optimize(objective, n_trials=_N_TRIALS)
    return np.minimum.accumulate([trial.value for trial in study.trials])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=20)
    seeds = range(parser.parse_args().seeds)
    print("| Constraint | Speedup | tunekit time per trial |\n|---|--:|--:|")
    for problem in (evaluate_divisibility, evaluate_sum_bound, evaluate_ordering):
        start = time.perf_counter()
        tunekit_curve = np.median([compute_curve(tunekit, problem, seed) for seed in seeds], axis=0)
        seconds_per_trial = (time.perf_counter() - start) / len(seeds) / _N_TRIALS
        optuna_curve = np.median([compute_curve(optuna, problem, seed) for seed in seeds], axis=0)
        trial_counts = [
            1 + np.argmax(curve <= max(tunekit_curve[-1], optuna_curve[-1]))
            for curve in (tunekit_curve, optuna_curve)
        ]
        name = problem.__name__.removeprefix("evaluate_")
        speedup = trial_counts[1] / trial_counts[0]
        print(f"| {name} | {speedup:.1f}x | {seconds_per_trial * 1e3:.0f} ms |")


if __name__ == "__main__":
    main()
