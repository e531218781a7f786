"""Test functions with known optima."""

from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.problems.problem import Instance, Problem, compute_best_so_far


def create_bbob_problem(function_id: int, dimension: int) -> Problem:
    """Create a COCO problem, scored by log10 of the optimality gap. `seed` selects the instance."""

    def create_instance(seed: int) -> Instance:
        import cocoex

        bbob_function = cocoex.BareProblem("bbob", function_id, dimension, 1 + seed)

        def objective(trial: Any) -> float:
            return bbob_function(
                np.array([trial.suggest_float(f"x{i}", -5, 5) for i in range(dimension)])
            )

        def compute_curve(results: list[float]) -> np.ndarray:
            return np.log10(
                np.maximum(compute_best_so_far(results) - bbob_function.best_value(), 1e-8)
            )

        return Instance(objective, compute_curve)

    return Problem("bbob", f"f{function_id}-{dimension}d", create_instance)


def add_noise(problem: Problem, noise_std: float) -> Problem:
    """Add Gaussian noise to `problem`. The score is the noiseless value of the incumbent."""

    def create_instance(seed: int) -> Instance:
        noiseless, rng, true_values = problem.create_instance(seed), np.random.default_rng(seed), []

        def objective(trial: Any) -> float:
            true_values.append(noiseless.objective(trial))
            return true_values[-1] + noise_std * rng.standard_normal()

        def compute_curve(results: list[float]) -> np.ndarray:
            incumbent_indices = [np.argmin(results[: n + 1]) for n in range(len(results))]
            return np.array(
                [noiseless.compute_curve([true_values[i]])[0] for i in incumbent_indices]
            )

        return Instance(objective, compute_curve)

    return replace(problem, family="noisy", task=problem.name, create_instance=create_instance)


def create_deceptive_problem(n_leaf_params: int) -> Problem:
    """Create a 3-level conditional problem whose optimum is in the leaf with the worst mean."""

    def create_instance(seed: int) -> Instance:
        rng = np.random.default_rng(seed)
        centres = rng.uniform(0.15, 0.85, size=(8, n_leaf_params + 1))
        leaf_minima, optimal_leaf = rng.uniform(0.3, 0.6, size=8), rng.integers(8)

        def objective(trial: Any) -> float:
            path = ""
            for _ in range(3):
                path += trial.suggest_categorical(f"choice{path}", ["0", "1"])
            names = ["shared", *(f"x{path}_{i}" for i in range(n_leaf_params))]
            leaf = int(path, 2)
            squared_distance = np.mean(
                ([trial.suggest_float(n, 0, 1) for n in names] - centres[leaf]) ** 2
            )
            return float(
                8 * squared_distance
                if leaf == optimal_leaf
                else leaf_minima[leaf] + squared_distance
            )

        return Instance(objective)

    return Problem("deep-conditional", f"{n_leaf_params}-per-leaf", create_instance, budget=200)
