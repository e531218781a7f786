"""The loop behind `Study.optimize`, and its execution backends."""

from tunekit.running.execution import ExecutionConfig
from tunekit.running.job import Job
from tunekit.running.limits import Limits
from tunekit.running.loop import Callback, RunOptions, run_trials

__all__ = ["Callback", "ExecutionConfig", "Job", "Limits", "RunOptions", "run_trials"]
