"""The speed of a search under a wrong prior, relative to the same search with no prior.

    python -m benchmarks.tables.misleading unrelated reflected

"unrelated" is a set of synthetic objectives that use LightGBM's parameter names. "reflected" trains
LightGBM on held-out tables with every range reversed, so the prior prefers the worst values.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.stats import gmean

import tunekit
from benchmarks.efficiency import compute_speedup
from benchmarks.tables.hand_written import HAND_WRITTEN
from benchmarks.tables.models import compute_loss, fit_lightgbm
from benchmarks.tables.suite import HELD_OUT, Table, split_table
from tunekit.trial import Trial

Objective = Callable[[Trial, int], float]
TRIAL_COUNT = 40


def suggest_units(trial: Trial) -> np.ndarray:
    HAND_WRITTEN["lightgbm"](trial)
    return np.array([d.to_unit(trial.params[name]) for name, d in trial.distributions.items()])


def evaluate_unrelated(trial: Trial, seed: int, power: float, noise: float) -> float:
    point, rng = suggest_units(trial), np.random.default_rng(seed)
    offsets = rng.exponential(1, len(point)) * (point - rng.uniform(0.05, 0.95, len(point)))
    scatter = np.random.default_rng([seed, trial.number]).normal(0, noise)
    return float(np.sum(np.abs(offsets) ** power) + scatter)


def evaluate_reflected(trial: Trial, seed: int, table: Table) -> float:
    pairs = zip(1 - suggest_units(trial), trial.distributions.items(), strict=True)
    params = {name: d.decode(d.unit_to_code(unit)) for unit, (name, d) in pairs}
    split = split_table(table, seed, 1000)
    predict = fit_lightgbm(params | {"subsample_freq": 1}, split, seed, True)
    return compute_loss(predict, *split.valid)


def iterate_objectives(family: str) -> Iterator[Objective]:
    if family == "unrelated":
        for power, noise in [(2, 0), (2, 0.02), (1, 0), (1, 0.05)]:
            yield partial(evaluate_unrelated, power=power, noise=noise)
    else:
        yield from (partial(evaluate_reflected, table=table) for table in HELD_OUT[::3])


def run_search(objective: Objective, seed: int, use_priors: bool) -> np.ndarray:
    sampler = tunekit.samplers.AutoSampler(use_priors=use_priors)
    study = tunekit.create_study(sampler=sampler, seed=seed)
    study.optimize(partial(objective, seed=seed), TRIAL_COUNT)
    return np.minimum.accumulate([trial.value for trial in study.trials])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="+", choices=["unrelated", "reflected"])
    parser.add_argument("--seeds", type=int, default=12)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    tunekit.logging.set_verbosity(tunekit.logging.WARNING)
    for family in args.families:
        speedups = []
        for objective in iterate_objectives(family):
            seeds = range(args.seeds)
            runs = np.array(
                [[run_search(objective, s, use) for s in seeds] for use in (True, False)]
            )
            runs -= runs[..., -1].mean(axis=0)[:, None]  # Each seed has its own problem.
            speedups.append(compute_speedup(*runs))
        print(f"{family}: {gmean(speedups):.2f}x", np.round(speedups, 2), flush=True)


if __name__ == "__main__":
    main()
