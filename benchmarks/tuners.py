"""Run one library's sampler and pruner on one problem."""

import importlib
from collections import deque
from typing import Any

import numpy as np

from benchmarks.problems import Problem


def create_study(
    tuner: str, seed: int, task_name: str, epochs: int | None = None, n_objectives: int = 1
) -> Any:
    """Create a study for `tuner`: LIBRARY[:SAMPLER[:PRUNER]]. An empty field means the default."""
    library, sampler, pruner = [*tuner.split(":"), "", ""][:3]
    module = importlib.import_module(library)
    module.logging.set_verbosity(module.logging.ERROR)
    options: dict[str, Any] = {"directions": ["minimize"] * n_objectives}
    if library == "optuna":
        # Optuna's default sampler must be constructed explicitly to pass a seed.
        sampler = sampler or type(module.create_study(**options).sampler).__name__
    if sampler:
        options["sampler"] = getattr(module.samplers, sampler)(seed=seed)
    else:
        options["seed"] = seed
    if pruner:
        pruner_options = {
            "HyperbandPruner": {"min_resource": 1, "max_resource": epochs},
            "SuccessiveHalvingPruner": {"min_resource": 1, "reduction_factor": 3},
        }
        options["pruner"] = getattr(module.pruners, pruner)(**pruner_options.get(pruner, {}))
    return module.create_study(study_name=f"{task_name}-{seed}", **options)


def run_tuner(tuner: str, problem: Problem, seed: int) -> np.ndarray:
    """Return the convergence curve, with one point per trial or epoch of `problem.budget`."""
    study = create_study(tuner, seed, problem.task, problem.epochs, problem.n_objectives)
    instance = problem.create_instance(seed)
    if problem.epochs:
        return _run_with_pruning(study, instance.objective, problem)
    results, pending = [], deque()
    for _ in range(problem.budget):
        trial = study.ask()
        results.append(instance.objective(trial))
        pending.append((trial, results[-1]))
        if len(pending) == problem.n_pending:
            study.tell(*pending.popleft())
    return instance.compute_curve(results)


def _run_with_pruning(study: Any, suggest_learning_curve: Any, problem: Problem) -> np.ndarray:
    """Return the best completed result after each epoch, counting the epochs of all trials."""
    pruned_exception = importlib.import_module(type(study).__module__.split(".")[0]).TrialPruned
    curve = [100.0]

    def objective(trial: Any) -> float:
        get_error_at_epoch = suggest_learning_curve(trial)
        for epoch in range(1, problem.epochs):
            trial.report(get_error_at_epoch(epoch), epoch)
            curve.append(curve[-1])
            if trial.should_prune():
                raise pruned_exception
        error = get_error_at_epoch(problem.epochs)
        trial.report(error, problem.epochs)
        curve.append(min(curve[-1], error))
        return error

    while len(curve) <= problem.budget:
        study.optimize(objective, n_trials=1)
    return np.array(curve[1 : problem.budget + 1])
