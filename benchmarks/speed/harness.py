"""The timing harness and objectives shared by the speed scenarios."""

import importlib
import time
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np


def create_objective(
    n_params: int, n_objectives: int = 1, numeric: bool = False
) -> Callable[[Any], Any]:
    """Create a trivial objective. Unless `numeric`, it has one int and one categorical param."""
    names = [f"x{i}" for i in range(n_params if numeric else n_params - 2)]

    def objective(trial: Any) -> Any:
        loss = sum([(trial.suggest_float(name, -5, 5) - 1) ** 2 for name in names])
        if not numeric:
            loss += abs(trial.suggest_int("n", 1, 10_000) - 20) / 1000
            loss += "abc".index(trial.suggest_categorical("kind", ["a", "b", "c"]))
        return loss if n_objectives == 1 else (loss, trial.suggest_float("other", 0, 1) - loss / 99)

    return objective


class Harness:
    def __init__(self, library: str, location: str | None, time_limit_seconds: float) -> None:
        """`location` is a directory for SQLite files, a database URL, or None for memory."""
        self.library, self.module = library, importlib.import_module(library)
        self._location, self._time_limit_seconds = location, time_limit_seconds
        #: Maps a measurement name to its seconds or bytes, and whether it hit the time limit.
        self.results: dict[str, tuple[float, bool]] = {}
        if hasattr(self.module, "logging"):
            self.module.logging.set_verbosity(self.module.logging.ERROR)

    def create_storage(self) -> Any:
        if self._location is None:
            return self.module.storages.InMemoryStorage()
        if "://" in self._location:
            return self._location
        path = f"{self._location}/{uuid.uuid4().hex}.db"
        if self.library == "rustuna":
            return self.module.storages.SQLite3Storage(path, create_database=True)
        return f"sqlite:///{path}"

    def create_study(self, sampler: str = "RandomSampler", *arguments: Any, **options: Any) -> Any:
        options = {"storage": self.create_storage(), "study_name": uuid.uuid4().hex} | options
        sampler_instance = getattr(self.module.samplers, sampler)(*arguments, seed=0)
        return self.module.create_study(sampler=sampler_instance, **options)

    def create_finished_trials(
        self, trial_count: int, n_params: int = 10, **objective_options: Any
    ) -> list[Any]:
        source = self.module.create_study(
            sampler=self.module.samplers.RandomSampler(seed=1),
            directions=["minimize"] * objective_options.get("n_objectives", 1),
        )
        source.optimize(
            create_objective(n_params, **objective_options), n_trials=min(trial_count, 10_000)
        )
        return source.trials * max(1, trial_count // 10_000)

    def add_trials(self, study: Any, trials: list[Any]) -> None:
        if self.library != "rustuna":
            return study.add_trials(trials)
        for trial in trials:
            study.add_trial(trial)
        return None

    def measure_time(
        self, name: str, operation: Callable[[], Any], max_calls: int = 1, units_per_call: int = 1
    ) -> None:
        """Record the seconds per unit of `operation`, until `max_calls` or the time limit."""
        start, call_count = time.perf_counter(), 0
        try:
            while call_count < max_calls and (
                not call_count or time.perf_counter() - start < self._time_limit_seconds
            ):
                operation()
                call_count += 1
        except AttributeError, TypeError, NotImplementedError:
            if self.library != "rustuna":  # Rustuna does not implement many features.
                raise
        else:
            self.results[name] = (
                (time.perf_counter() - start) / call_count / units_per_call,
                call_count < max_calls,
            )

    def measure_warm_time(
        self, name: str, operation: Callable[[], Any], max_calls: int = 1, units_per_call: int = 1
    ) -> None:
        """Like `measure_time`, after one warm-up call that loads imports and fills caches."""
        self.measure_time(name, operation)
        self.measure_time(name, operation, max_calls, units_per_call)


def create_reporting_objective(n_reports: int) -> Callable[[Any], float]:
    """Create an objective that ignores `should_prune`, so all libraries run the same steps."""
    losses = (1 / np.arange(1, n_reports + 1)).tolist()

    def objective(trial: Any) -> float:
        level = trial.suggest_float("level", 0, 1)
        for step, loss in enumerate(losses):
            trial.report(level + loss, step)
            trial.should_prune()
        return level

    return objective
