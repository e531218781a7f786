"""Runs trials as the jobs of a Hydra launcher, under the ordinary loop of `optimize`."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from tunekit.core.records import Record
from tunekit.exceptions import DrawRejected
from tunekit.integration.hydra.overrides import OverrideSpace
from tunekit.running import ExecutionConfig, Job
from tunekit.running.job import POLL_SECONDS, AttemptReport, Workers
from tunekit.running.signals import find_causing_interrupt, get_interrupt_since
from tunekit.trial import Trial
from tunekit.trial.attempt import Attempt


@dataclass(frozen=True, kw_only=True)
class LauncherExecution(ExecutionConfig):
    sweeper: Any
    space: OverrideSpace
    batch_size: int

    def start_workers(self, job: Job) -> Workers:
        return _LauncherWorkers(job, self)


class _LauncherWorkers(Workers):
    """A launcher takes a batch of jobs and blocks until all have ended."""

    def __init__(self, job: Job, execution: LauncherExecution) -> None:
        self._job, self._execution, self.size = job, execution, execution.batch_size
        #: The record and overrides of each trial that has not been launched.
        self._pending: dict[int, tuple[Record, list[str]]] = {}

    def has_capacity(self) -> bool:
        return self.n_running < self.size

    def submit_trial(self, record: Record) -> None:
        attempt, overrides = Attempt(self._job.handle, record), None
        trial = Trial(self._job.study, attempt)
        while overrides is None:
            with suppress(DrawRejected):  # An interrupted trial's value is outside the new range.
                overrides = self._execution.space.suggest_overrides(trial)
        attempt.saves.flush()
        self._execution.sweeper.validate_batch_is_legal([overrides])
        self._pending[record.number] = attempt.close(), overrides
        self.n_running += 1

    def collect_reports(self) -> Sequence[AttemptReport]:
        if not self._pending:
            time.sleep(POLL_SECONDS)
            return ()
        # A launcher numbers a batch consecutively, and a job's number must be its trial's number.
        _, run = next(groupby(enumerate(sorted(self._pending)), lambda pair: pair[1] - pair[0]))
        records, batch = zip(*[self._pending.pop(number) for _, number in run], strict=True)
        self.n_running -= len(records)
        returns = self._launch_jobs(records, batch)
        return [self._store_return(*pair) for pair in zip(records, returns, strict=True)]

    def _launch_jobs(self, records: Sequence[Record], batch: Sequence[list[str]]) -> Any:
        start = time.monotonic()
        try:
            returns = self._execution.sweeper.launcher.launch(batch, records[0].number)
        except BaseException as error:
            if interrupt := find_causing_interrupt(error, start, None):
                raise interrupt from None
            # A job may have crashed its process, and must not do so in every resumed sweep.
            self._job.handle.recovery.requeue_trials(records, {})
            raise
        if interrupt := get_interrupt_since(start):
            raise interrupt  # A job caught it, so its result may be incomplete.
        return returns

    def _store_return(self, record: Record, job_return: Any) -> AttemptReport:
        def replay_job(trial: Trial) -> Any:
            self._execution.space.suggest_overrides(trial)
            trial.set_user_attr("output_directory", job_return.hydra_cfg.hydra.runtime.output_dir)
            return job_return.return_value  # Raises the job's exception, if any.

        return replace(self._job, objective=replay_job).run_attempt(record, 0)
