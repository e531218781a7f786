"""Run one study on one task, and cache the result."""

import hashlib
import importlib
import re
import warnings
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.training.models import DIVERGED_LOSS
from benchmarks.training.tasks import TASKS, Task
from benchmarks.tuners import create_study

#: The budget, in full training runs.
N_FULL_TRAININGS = 30
_CACHE_DIRECTORY = Path(".benchmarks/training")


class Run(NamedTuple):
    """The best completed result after each step and after each trial."""

    by_step: np.ndarray
    by_trial: np.ndarray


def run_study(tuner: str, task: Task, seed: int) -> Run:
    study = create_study(tuner, seed, task.name, task.n_steps)
    pruned_exception = importlib.import_module(tuner.partition(":")[0]).TrialPruned
    best_loss, by_step, by_trial = DIVERGED_LOSS, [], []

    def objective(trial: Any) -> float:
        nonlocal best_loss
        losses = []
        for step, loss in enumerate(task.iterate_losses(trial, seed), 1):
            losses.append(loss)
            by_step.append(best_loss)
            trial.report(loss, step)
            if trial.should_prune():
                raise pruned_exception
        result = min(losses) if task.returns_best_loss else losses[-1]
        by_step[-1] = best_loss = min(best_loss, result)
        return result

    with warnings.catch_warnings(action="ignore"):  # Diverging networks overflow.
        while len(by_step) < N_FULL_TRAININGS * task.n_steps or len(by_trial) < N_FULL_TRAININGS:
            study.optimize(objective, n_trials=1)
            by_trial.append(best_loss)
    return Run(
        np.array(by_step[: N_FULL_TRAININGS * task.n_steps]), np.array(by_trial[:N_FULL_TRAININGS])
    )


def load_or_run_study(tuner: str, task_name: str, seed: int) -> Run:
    """Return the cached run. Recompute it if the library or the task definitions changed."""
    directory_name = re.sub(r"\W", "_", tuner) + "-" + _compute_fingerprint(tuner.partition(":")[0])
    path = _CACHE_DIRECTORY / directory_name / f"{task_name}-{seed}.npz"
    if not path.exists():
        run = run_study(tuner, TASKS[task_name], seed)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez_compressed(path, **run._asdict())
    with np.load(path) as arrays:
        return Run(**arrays)


@cache
def _compute_fingerprint(library: str) -> str:
    sources = [Path(__file__).with_name(f"{name}.py") for name in ("data", "models", "tasks")]
    if library == "tunekit":
        sources += sorted(Path(importlib.import_module(library).__path__[0]).rglob("*.py"))
    digest = hashlib.sha256(version(library).encode())
    for source in sources:
        digest.update(source.read_bytes())
    return digest.hexdigest()[:10]
