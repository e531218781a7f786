"""Does following the summary's advice on ranges give a better result than ignoring it?

    python -m benchmarks.next_steps.ranges held-out /tmp/studies --seeds 3

Each task's ranges are made faulty in four ways. After 30 trials, the study continues for 30 more
with the advised ranges, and again with the faulty ones. A difference is in units of the gap between
the best of 200 trials on the original ranges and the median of their first 10. A positive one
favours the advice. The rate of silence is measured on the original ranges.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.next_steps import tasks
from tunekit.core.params import Param
from tunekit.distributions import FloatDistribution, IntDistribution

N_TRIALS = 30
FAULTS = "narrow", "wide", "linear", "useless"
_N_USELESS = 8
_RATE_NAMES = "learning_rate", "rate"


class EditedTrial:
    """Passes each suggestion to `trial`, with the range changed by `fault` and then by `advice`."""

    def __init__(self, trial: Any, fault: str, advice: list[dict[str, Any]]) -> None:
        self._trial, self._fault = trial, fault
        self._advice = {entry["name"]: entry for entry in advice}
        for index in range(_N_USELESS if fault == "useless" else 0):
            self.suggest_float(f"useless{index}", 0, 1)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._trial, name)

    def suggest_float(self, name: str, low: float, high: float, log: bool = False) -> float:
        if self._fault == "narrow" and name in _RATE_NAMES:
            low, high = low / 30, low * 2
        elif self._fault == "wide" and name in _RATE_NAMES:
            low, high = low / 1e6, high * 1e3
        elif self._fault == "linear" and log:
            high, log = high * (10 if name in _RATE_NAMES else 1), False
        return self._suggest_value(name, FloatDistribution(low, high, log))

    def suggest_int(self, name: str, low: int, high: int, log: bool = False) -> int:
        value = self._suggest_value(name, IntDistribution(low, high, log))
        return max(value, 2) if name == "num_leaves" else value  # LightGBM's minimum.

    def _suggest_value(self, name: str, distribution: Any) -> Any:
        if entry := self._advice.get(name):
            if entry["action"] == "fix":
                return entry["value"]
            low, high = entry["new_range"]
            log = distribution.log or entry["action"] == "log"
            distribution = replace(distribution, low=low, high=high, log=log)
        return self._trial.suggest(Param(name, distribution))


def list_tasks(suite: str, fault: str) -> dict[str, tasks.Evaluate]:
    """Return the tasks that have a learning rate. A surrogate cannot run outside its ranges."""
    prefixes = ["lightgbm", "training/linear", "training/constant", "training/accuracy"]
    prefixes += ["surrogate"] * (fault == "useless")
    return {k: task for k, task in tasks.list_tasks(suite).items() if k.startswith(tuple(prefixes))}


def create_objective(
    evaluate: tasks.Evaluate, seed: int, fault: str, advice: list[dict[str, Any]]
) -> Callable[[Any], float]:
    objective = tasks.create_objective(evaluate, seed)
    return lambda trial: objective(EditedTrial(trial, fault, advice))


def measure_advice(
    cache_directory: Path, name: str, evaluate: tasks.Evaluate, seed: int, fault: str
) -> tuple[set[str], float]:
    """Return the advised actions, and the decrease of the best loss from following them."""
    objective = create_objective(evaluate, seed, fault, [])
    trials = tasks.load_trials(cache_directory, f"{name}-{fault}", objective, seed, 2 * N_TRIALS)
    study = tasks.create_study(seed, trials[:N_TRIALS])
    if not (advice := study.summary().findings["range_advice"]):
        return set(), 0.0
    study.optimize(create_objective(evaluate, seed, fault, advice), n_trials=N_TRIALS)
    difference = tasks.create_study(seed, trials).best_value - study.best_value
    return {entry["action"] for entry in advice}, difference


def main() -> None:
    args = tasks.parse_arguments(__doc__)
    scales, silences = {}, defaultdict(list)
    for name, evaluate in tasks.list_tasks(args.suite).items():
        for seed in range(args.seeds):
            objective = tasks.create_objective(evaluate, seed)
            trials = tasks.load_trials(args.cache_directory, name, objective, seed, 200)
            losses = [trial.value for trial in trials if trial.state.name == "COMPLETE"]
            scales[name, seed] = np.median(losses[:10]) - min(losses)
            for count in (30, 60, 100):
                advice = tasks.create_study(seed, trials[:count]).summary().findings["range_advice"]
                for key in (name.partition("/")[0], f"{count} trials"):
                    silences[key].append(not advice)
    print("Silent:", ", ".join(f"{k} {np.mean(v):.0%}" for k, v in sorted(silences.items())))
    print("\n| Fault | Runs | Advised | Better | Worse | Median difference |")
    print("|---|--:|--:|--:|--:|--:|")
    for fault in FAULTS:
        runs = [
            (*measure_advice(args.cache_directory, name, evaluate, seed, fault), scales[name, seed])
            for name, evaluate in list_tasks(args.suite, fault).items()
            for seed in range(args.seeds)
        ]
        gains = np.array([difference / scale for actions, difference, scale in runs if actions])
        counts = len(runs), len(gains), np.sum(gains > 0), np.sum(gains < 0)
        print("| {} | {} | {} | {} | {} | {:+.2f} |".format(fault, *counts, np.median(gains)))


if __name__ == "__main__":
    main()
