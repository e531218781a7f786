"""Does `simplify_params` restore the parameters that have no effect, and keep the result?

    python -m benchmarks.next_steps.simplification held-out /tmp/studies --seeds 2

Each task gains six parameters that have no effect. Every parameter's default is a quarter of the
way along its range, which is seldom good. After 50 trials, `simplify_params` gets 20. The true loss
is the mean of 12 further runs, and the noise is the standard deviation of those of the best trial.
"""

from collections import defaultdict
from typing import Any

import numpy as np

import tunekit
from benchmarks.next_steps import tasks
from tunekit.core.params import Param
from tunekit.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

_USELESS_NAMES = [f"useless{index}" for index in range(6)]
_N_REFERENCE_RUNS = 12


class TrialWithDefaults:
    """Passes each suggestion to `trial` with a default, after suggesting the useless parameters."""

    def __init__(self, trial: Any) -> None:
        self._trial = trial
        for name in _USELESS_NAMES:
            self.suggest_float(name, 0, 1)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._trial, name)

    def suggest_float(self, name: str, low: float, high: float, log: bool = False) -> float:
        return self._suggest_value(name, FloatDistribution(low, high, log))

    def suggest_int(self, name: str, low: int, high: int, log: bool = False) -> int:
        return self._suggest_value(name, IntDistribution(low, high, log))

    def suggest_categorical(self, name: str, choices: list[Any]) -> Any:
        return self._suggest_value(name, CategoricalDistribution(choices))

    def _suggest_value(self, name: str, distribution: Any) -> Any:
        default = distribution.decode(distribution.unit_to_code(0.25))
        return self._trial.suggest(Param(name, distribution), default)


def measure_simplification(
    cache_directory: Any, name: str, evaluate: tasks.Evaluate, seed: int
) -> list[float]:
    """Return the fraction restored, whether the loss is within 1 and 2 deviations, and the cost."""
    plain_objective = tasks.create_objective(evaluate, seed)

    def objective(trial: Any) -> float:
        return plain_objective(TrialWithDefaults(trial))

    def compute_losses(params: dict[str, Any]) -> np.ndarray:
        trial = TrialWithDefaults(tunekit.trial.FixedTrial(params))
        return np.array([evaluate(trial, seed, 10**6 + run) for run in range(_N_REFERENCE_RUNS)])

    trials = tasks.load_trials(cache_directory, f"{name}-defaults", objective, seed, 49)
    study = tasks.create_study(seed, trials)
    study.optimize(objective, n_trials=1)  # Added trials have no defaults, so declare them again.
    best_params = study.best_params
    params = study.simplify_params(objective)
    changed = [name for name in _USELESS_NAMES if best_params[name] != 0.25]
    restored = np.mean([params[name] == 0.25 for name in changed]) if changed else np.nan
    best_losses = compute_losses(best_params)
    gap, noise = compute_losses(params).mean() - best_losses.mean(), best_losses.std(ddof=1)
    return [restored, gap <= noise + 1e-9, gap <= 2 * noise + 1e-9, len(study.trials) - 50]


def main() -> None:
    args = tasks.parse_arguments(__doc__)
    rows = defaultdict(list)
    for name, evaluate in tasks.list_tasks(args.suite).items():
        for seed in range(args.seeds):
            row = measure_simplification(args.cache_directory, name, evaluate, seed)
            rows[name.partition("/")[0]].append(row)
    rows["**all**"] = [row for family in rows.values() for row in family]
    print("| Tasks | Runs | Restored | Within 1 deviation | Within 2 | Trials |")
    print("|---|--:|--:|--:|--:|--:|")
    for family, runs in rows.items():
        row_format = "| {} | {} | {:.0%} | {:.0%} | {:.0%} | {:.0f} |"
        print(row_format.format(family, len(runs), *np.nanmean(runs, axis=0)))


if __name__ == "__main__":
    main()
