"""Selection of the backend that runs the objective."""

import inspect
import os
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass

from tunekit.running.job import InlineWorker, Job, Workers
from tunekit.utils.validation import require_integer, require_number


def is_async_objective(objective: object) -> bool:
    functions = objective, type(objective).__call__
    return any(map(inspect.iscoroutinefunction, functions)) or hasattr(type(objective), "is_async")


@dataclass(frozen=True)
class ExecutionConfig:
    n_jobs: int | None
    trial_timeout: float | None
    executor: Executor | None
    #: Whether the objective is async. Without `executor`, the trials are then tasks.
    is_async: bool = False

    def __post_init__(self) -> None:
        if self.n_jobs != -1:
            require_integer("n_jobs", self.n_jobs, 1, optional=True)
        require_number("trial_timeout", self.trial_timeout, 0.001, optional=True)
        if self.executor is not None and not isinstance(self.executor, Executor):
            raise TypeError(
                f"executor must be a concurrent.futures.Executor; got executor={self.executor!r}. "
                "For Dask, pass client.get_executor()."
            )
        if any(cls.__name__ == "InterpreterPoolExecutor" for cls in type(self.executor).__mro__):
            raise TypeError(
                "executor cannot be an InterpreterPoolExecutor, because NumPy does not load in a "
                "subinterpreter. Use n_jobs, or a ThreadPoolExecutor."
            )
        if self.executor is not None and self.trial_timeout is not None:
            raise ValueError(
                "trial_timeout cannot be used with executor, whose workers tunekit cannot kill; "
                f"got trial_timeout={self.trial_timeout}. Use n_jobs instead."
            )

    @property
    def is_inline(self) -> bool:
        return self.executor is None and self.trial_timeout is None and self.n_jobs in (None, 1)

    @property
    def uses_processes(self) -> bool:
        if self.executor is None:
            return not self.is_inline and not self.is_async
        return not isinstance(self.executor, ThreadPoolExecutor)

    def start_workers(self, job: Job) -> Workers:
        if self.is_async and self.executor is None:
            from tunekit.running.tasks import TaskWorkers

            n_tasks = os.process_cpu_count() if self.n_jobs == -1 else self.n_jobs
            return TaskWorkers(job, n_tasks or 1, self.trial_timeout)
        if self.is_inline:
            return InlineWorker(job)
        if self.executor is not None:
            from tunekit.running.executors import ExecutorWorkers

            n_jobs = None if self.n_jobs == -1 else self.n_jobs
            return ExecutorWorkers(job, self.executor, n_jobs, not self.uses_processes)
        from loky import cpu_count

        from tunekit.running.processes import ProcessWorkers

        n_jobs = cpu_count() if self.n_jobs == -1 else self.n_jobs
        return ProcessWorkers(job, n_jobs or 1, cpu_count(), self.trial_timeout)
