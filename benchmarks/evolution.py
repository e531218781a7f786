"""Compare `CmaEsSampler` with `cma` and `cmaes` on COCO's bbob functions.

    python -m benchmarks.evolution speed      evaluations to reach 1e-8
    python -m benchmarks.evolution pending    evaluations with 16 pending trials vs. a serial run
    python -m benchmarks.evolution restarts   targets reached on the multimodal functions

All optimizers start at the centre of [-5, 5] with a step size of 2.
"""

import argparse
import warnings
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import cocoex
import numpy as np

import tunekit

UNIMODAL = {1: "sphere", 2: "ellipsoid", 8: "Rosenbrock", 10: "rotated ellipsoid"}
MULTIMODAL = (3, 15, 16, 17, 18, 20, 21, 22)
TARGETS = 10.0 ** np.linspace(2, -8, 51)


class StopOptimization(Exception):
    pass


class CountingFunction:
    """A bbob function that raises `StopOptimization` at the last target or after `budget` calls."""

    def __init__(self, function_id: int, dimension: int, seed: int, budget: int) -> None:
        self.dimension, self.evaluation_count, self.optimality_gap = dimension, 0, np.inf
        self._problem = cocoex.BareProblem("bbob", function_id, dimension, 1 + seed)
        self._budget = budget

    def __call__(self, x: np.ndarray) -> float:
        value = self._problem(np.asarray(x))
        self.evaluation_count += 1
        self.optimality_gap = min(self.optimality_gap, value - self._problem.best_value())
        if self.optimality_gap <= TARGETS[-1] or self.evaluation_count >= self._budget:
            raise StopOptimization
        return value


def run_tunekit(function: CountingFunction, seed: int, n_pending: int = 1) -> None:
    study = tunekit.create_study(sampler=tunekit.samplers.CmaEsSampler(seed=seed))
    space = {
        f"x{i}": tunekit.distributions.FloatDistribution(-5, 5) for i in range(function.dimension)
    }
    running = deque()
    while True:
        running.append(study.ask(space))
        if len(running) == n_pending:
            trial = running.popleft()
            study.tell(trial, function(list(trial.params.values())))


def run_cma(function: CountingFunction, seed: int) -> None:
    import cma

    rng, initial_points = np.random.default_rng(seed), [np.zeros(function.dimension)]

    def get_initial_point() -> np.ndarray:
        return initial_points.pop() if initial_points else rng.uniform(-4, 4, function.dimension)

    options = {"seed": seed + 1, "bounds": [-5, 5], "verbose": -9}
    cma.fmin2(function, get_initial_point, 2, options, restarts=20, incpopsize=2)


def run_cmaes(function: CountingFunction, seed: int) -> None:
    import cmaes

    rng = np.random.default_rng(seed)
    bounds = np.tile([-5.0, 5.0], (function.dimension, 1))
    strategy = cmaes.CMA(np.zeros(function.dimension), 2, bounds, seed=seed)
    while True:
        strategy.tell([(x := strategy.ask(), function(x)) for _ in range(strategy.population_size)])
        if strategy.should_stop():
            start = rng.uniform(-4, 4, function.dimension)
            population_size = 2 * strategy.population_size
            strategy = cmaes.CMA(start, 2, bounds, seed=seed, population_size=population_size)


def run_seeds(
    run_optimizer: Callable[[CountingFunction, int], None],
    function_id: int,
    dimension: int,
    n_seeds: int,
    budget: int,
) -> list[CountingFunction]:
    functions = [CountingFunction(function_id, dimension, seed, budget) for seed in range(n_seeds)]
    for seed, function in enumerate(functions):
        with suppress(StopOptimization):
            run_optimizer(function, seed)
    return functions


def compare_evaluations(
    optimizers: dict[str, Callable], dimensions: list[int], n_seeds: int
) -> None:
    for dimension in dimensions:
        for function_id, name in UNIMODAL.items():
            medians = [
                np.median(
                    [
                        result.evaluation_count
                        for result in run_seeds(
                            run_optimizer, function_id, dimension, n_seeds, 100_000
                        )
                    ]
                )
                for run_optimizer in optimizers.values()
            ]
            cells = "  ".join(
                f"{key} {count:6.0f}" for key, count in zip(optimizers, medians, strict=True)
            )
            print(f"{dimension:3}-d {name:18} {cells}  {medians[0] / min(medians[1:]):.2f}x")


def compare_targets(dimensions: list[int], n_seeds: int) -> None:
    for dimension in dimensions:
        for name, run_optimizer in {"tunekit": run_tunekit, "cma": run_cma}.items():
            hit_rates = [
                np.mean(
                    [
                        result.optimality_gap <= TARGETS
                        for result in run_seeds(
                            run_optimizer, f, dimension, n_seeds, 2000 * dimension
                        )
                    ]
                )
                for f in MULTIMODAL
            ]
            mean_hit_rate = np.mean(hit_rates)
            print(f"{dimension:3}-d {name:8} {mean_hit_rate:.1%}   {np.round(hit_rates, 2)}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("comparison", choices=["speed", "pending", "restarts"])
    parser.add_argument("--dimensions", type=int, nargs="+", default=[5, 10, 20])
    parser.add_argument("--seeds", type=int, default=11)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    tunekit.logging.set_verbosity(tunekit.logging.ERROR)
    if args.comparison == "restarts":
        compare_targets(args.dimensions, args.seeds)
        return
    optimizers = {
        "speed": {"tunekit": run_tunekit, "cma": run_cma, "cmaes": run_cmaes},
        "pending": {
            "pending": lambda function, seed: run_tunekit(function, seed, 16),
            "serial": run_tunekit,
        },
    }
    compare_evaluations(optimizers[args.comparison], args.dimensions, args.seeds)


if __name__ == "__main__":
    main()
