"""How many times less compute tunekit needs with `report_case` or `suggest_fidelity`.

    python -m benchmarks.partial retrieval/pandas solver/weighted
    python -m benchmarks.partial steps/adam --tuners optuna tunekit-full tunekit

The first tuner is the baseline. "tunekit-full" always evaluates in full. Runs are cached in
.benchmarks/partial: delete a tuner's to repeat them.
"""

import argparse
import importlib
import warnings
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.efficiency import CACHE_DIRECTORY, compute_speedup
from benchmarks.partial import cases, fidelities
from benchmarks.tuners import create_study

#: The budget in full evaluations, and the number of points of a curve.
BUDGET, POINT_COUNT = 30, 300


class Meter:
    """Records the best full result against the compute spent."""

    def __init__(self) -> None:
        self.spent, self.curve = 0.0, np.full(POINT_COUNT, 1e3)

    def add_result(self, loss: float) -> float:
        later = self.curve[max(0, int(self.spent * POINT_COUNT / BUDGET - 1e-6)) :]
        np.minimum(later, loss, out=later)
        return loss


def run_cases(task: cases.Task, tuner: str, seed: int) -> np.ndarray:
    library, meter, rng = tuner.partition("-")[0], Meter(), np.random.default_rng(seed)
    # Optuna's paired test cannot decide on five folds, so there it prunes on the running mean.
    is_paired = library == "optuna" and task.case_count > 5
    study = create_study("optuna::WilcoxonPruner" if is_paired else library, seed, "cases")

    def objective(trial: Any) -> float:
        evaluate_case, losses = task.suggest(trial, seed), []
        for case in rng.permutation(task.case_count).tolist():
            losses.append(evaluate_case(case))
            meter.spent += 1 / task.case_count
            if tuner == "tunekit":
                trial.report_case(losses[-1], case)
            elif library == "optuna":
                trial.report(*(losses[-1], case) if is_paired else (np.mean(losses), len(losses)))
            is_due = len(losses) % max(1, task.case_count // 40) == 0
            if is_due and len(losses) < task.case_count and trial.should_prune():
                if is_paired:  # Optuna's documentation advises returning the mean so far.
                    return float(np.mean(losses))
                raise importlib.import_module(library).TrialPruned
        return meter.add_result(float(np.mean(losses)))

    while meter.spent < BUDGET:
        study.optimize(objective, n_trials=1)
    return meter.curve


def run_fidelities(task: fidelities.Task, tuner: str, seed: int) -> np.ndarray:
    study, meter = create_study(tuner.partition("-")[0], seed, "fidelities"), Meter()

    def objective(trial: Any) -> float:
        amount = task.high
        if tuner == "tunekit":
            amount = trial.suggest_fidelity("amount", task.high // 30, task.high)
        loss = task.train(trial, amount, seed)
        meter.spent += amount / task.high
        return meter.add_result(loss) if amount == task.high else loss

    while meter.spent < BUDGET - 1e-6:
        study.optimize(objective, n_trials=1)
    return meter.curve


def load_or_run(name: str, tuner: str, seed: int) -> np.ndarray:
    if not (path := CACHE_DIRECTORY / "partial" / tuner / f"{name}-{seed}.npy").exists():
        if name in cases.TASKS:
            curve = run_cases(cases.TASKS[name], tuner, seed)
        else:
            curve = run_fidelities(fidelities.TASKS[name], tuner, seed)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, curve)
    return np.load(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=[*cases.TASKS, *fidelities.TASKS])
    parser.add_argument("--tuners", nargs="+", default=["optuna", "tunekit"])
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in args.tasks:
        with threadpool_limits(1):
            runs = np.array(
                [[load_or_run(name, t, s) for s in range(args.seeds)] for t in args.tuners]
            )
        finals = runs[..., -1].mean(axis=1)
        runs -= runs[..., -1].mean(axis=0)[:, None]  # A seed may have its own sample of the data.
        for tuner, curves, final in zip(args.tuners, runs, finals, strict=True):
            speedup = compute_speedup(curves, runs[0])
            print(f"{name:28} {tuner:13} {speedup:5.2f}x, final loss {final:.4f}", flush=True)


if __name__ == "__main__":
    main()
