"""Multi-objective and constrained problems."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchmarks.problems.problem import Instance, Problem, compute_best_so_far
from benchmarks.problems.recorded import evaluate_table

Point = np.ndarray


def _suggest_unit_point(trial: Any, dimension: int) -> Point:
    return np.array([trial.suggest_float(f"x{i}", 0, 1) for i in range(dimension)])


def _create_negative_hypervolume_curve(
    reference: Sequence[float],
) -> Callable[[list[Any]], np.ndarray]:
    def compute_curve(results: list[Any]) -> np.ndarray:
        import moocore

        front, volumes = np.empty((0, len(reference))), []
        for result in results:
            front = moocore.filter_dominated(np.vstack([front, result]))
            volumes.append(moocore.hypervolume(front, ref=reference))
        return -np.array(volumes)

    return compute_curve


def create_zdt_problem(number: int, dimension: int) -> Problem:
    def objective(trial: Any) -> tuple[float, float]:
        first, *rest = _suggest_unit_point(trial, dimension)
        g = 1 + 9 * float(np.mean(rest))
        ratio = first / g
        shape = 1 - ratio**2 if number == 2 else 1 - math.sqrt(ratio)
        if number == 3:
            shape -= ratio * math.sin(10 * math.pi * first)
        return first, g * shape

    zdt_instance = Instance(objective, _create_negative_hypervolume_curve([1.1, 7]))
    return Problem("zdt", f"{number}-{dimension}d", lambda _: zdt_instance, n_objectives=2)


def create_dtlz2_problem(dimension: int, n_objectives: int) -> Problem:
    """Create DTLZ2 with the optimum shifted from the centre, which some samplers try first."""

    def create_instance(seed: int) -> Instance:
        optimum = np.random.default_rng(seed).uniform(0.2, 0.8, dimension - n_objectives + 1)

        def objective(trial: Any) -> list[float]:
            x = _suggest_unit_point(trial, dimension)
            angles = x[: n_objectives - 1] * math.pi / 2
            radius = 1 + np.sum((x[n_objectives - 1 :] - optimum) ** 2)
            return list(radius * np.cumprod([1, *np.cos(angles)]) * [*np.sin(angles), 1])

        return Instance(objective, _create_negative_hypervolume_curve([1.5] * n_objectives))

    return Problem(
        "dtlz", f"2-{dimension}d-{n_objectives}", create_instance, n_objectives=n_objectives
    )


class _RandomTrial:
    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)

    def suggest_int(self, name: str, low: int, high: int) -> int:
        return int(self._rng.integers(low, high + 1))

    def suggest_categorical(self, name: str, choices: list[str]) -> str:
        return choices[self._rng.integers(len(choices))]


def _estimate_table_quantiles(family: str, task: str, quantile: float) -> np.ndarray:
    trial = _RandomTrial()
    return np.quantile(
        [evaluate_table(family, task, trial, 0) for _ in range(500)], quantile, axis=0
    )


def create_loss_and_time_problem(family: str, task: str) -> Problem:
    def create_instance(seed: int) -> Instance:
        compute_curve = _create_negative_hypervolume_curve(
            _estimate_table_quantiles(family, task, 0.75)
        )
        return Instance(lambda trial: evaluate_table(family, task, trial, seed), compute_curve)

    return Problem("loss-and-time", f"{family}-{task}", create_instance, n_objectives=2)


def _create_constrained_instance(
    evaluate_trial: Callable[[Any], tuple[float, Sequence[float]]], infeasible_score: float
) -> Instance:
    """Create an instance that scores `infeasible_score` until a trial is feasible."""
    scores = []

    def objective(trial: Any) -> float:
        loss, constraints = evaluate_trial(trial)
        for key, violation in enumerate(constraints):
            trial.set_constraint(str(key), float(violation))
        scores.append(min(loss, infeasible_score) if max(constraints) <= 0 else infeasible_score)
        return loss

    return Instance(objective, lambda _: compute_best_so_far(scores))


def create_time_constrained_problem(family: str, task: str) -> Problem:
    def create_instance(seed: int) -> Instance:
        time_limit = _estimate_table_quantiles(family, task, 0.15)[1]

        def evaluate_trial(trial: Any) -> tuple[float, list[float]]:
            loss, seconds = evaluate_table(family, task, trial, seed)
            return loss, [seconds - time_limit]

        return _create_constrained_instance(
            evaluate_trial, _estimate_table_quantiles(family, task, 1)[0]
        )

    return Problem("loss-within-time", f"{family}-{task}", create_instance)


def _gramacy(trial: Any) -> tuple[float, list[float]]:
    x, y = _suggest_unit_point(trial, 2)
    sinusoidal_constraint = 1.5 - x - 2 * y - 0.5 * math.sin(2 * math.pi * (x**2 - 2 * y))
    return x + y, [sinusoidal_constraint, x**2 + y**2 - 1.5]


def _gardner(trial: Any) -> tuple[float, list[float]]:
    x, y = 6 * _suggest_unit_point(trial, 2)
    return math.sin(x) + y, [math.sin(x) * math.sin(y) + 0.95]


def _evaluate_ball_constraint(trial: Any) -> tuple[float, list[float]]:
    x = _suggest_unit_point(trial, 6)
    return float(x.sum()), [np.linalg.norm(x - [0.7, 0.3, 0.8, 0.6, 0.25, 0.7]) - 0.35]


CONSTRAINED_FUNCTIONS = [
    Problem("constrained", "gramacy", lambda _: _create_constrained_instance(_gramacy, 2)),
    Problem("constrained", "gardner", lambda _: _create_constrained_instance(_gardner, 7)),
    Problem(
        "constrained",
        "small-ball",
        lambda _: _create_constrained_instance(_evaluate_ball_constraint, 6),
    ),
]
