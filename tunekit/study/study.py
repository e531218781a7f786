"""The public `Study` class, which validates arguments and delegates to the lower layers."""

import time
import warnings
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from datetime import datetime
from functools import partial
from numbers import Real
from typing import Any, Self

from tunekit.analysis.confirmation import Confirmation, RepeatSelector
from tunekit.analysis.forecast import Forecast, estimate_improvement
from tunekit.analysis.simplification import simplify_params
from tunekit.analysis.summary import Summary
from tunekit.analysis.top_trials import select_top_records
from tunekit.core.directories import Directories
from tunekit.core.params import Param, require_param_count
from tunekit.core.records import COMPLETE, FAIL, PRUNED, WAITING, Record, TrialKey, TrialState
from tunekit.core.table import list_used_attrs
from tunekit.core.transitions import Outcome, reopen_trial
from tunekit.distributions import BaseDistribution
from tunekit.exceptions import TunekitError
from tunekit.history import History, Source, TrialIndex
from tunekit.pruners import BasePruner
from tunekit.repository import Scheduler, StudyRepository
from tunekit.running import Callback, ExecutionConfig, Job, Limits, RunOptions, run_trials
from tunekit.running.display import log_trial
from tunekit.samplers import BaseSampler
from tunekit.storages import BaseStorage
from tunekit.study import algorithms
from tunekit.study.actual_params import create_amendment
from tunekit.study.dataframe import DEFAULT_ATTRS, build_dataframe
from tunekit.study.direction import StudyDirection
from tunekit.study.frozen_cache import FrozenTrialCache
from tunekit.study.roots import resolve_roots
from tunekit.study.stored_space import StoredSpaceReader
from tunekit.study.tables.importing import import_dataframe
from tunekit.trial import FrozenTrial, Trial
from tunekit.trial.attempt import Attempt, AttemptStatus
from tunekit.trial.frozen import convert_to_record, get_trial_key
from tunekit.trial.handle import StudyHandle
from tunekit.trial.outcome import (
    TrialResult,
    convert_result,
    convert_values,
    create_failure,
    finish_trial,
)
from tunekit.trial.trial import adjust_outcome, get_attempt, start_trials
from tunekit.utils.validation import require_integer, require_one_of
from tunekit.utils.values import convert_params, format_value, merge_entries, to_builtin_types

TrialLike = Trial | FrozenTrial | int
ErrorTypes = Iterable[type[BaseException]] | type[BaseException]

_MAX_REASON_SIZE = 10_000


class Study:
    """A search for an objective's best parameters. Get one from `create_study` or `load_study`.

    Attributes:
        study_name: The study's name in the storage.
        directions: Whether each objective is minimised or maximised.
        handle: The study's components, for tunekit's other layers. Not a public interface.
    """

    def __init__(
        self,
        storage: BaseStorage,
        study_id: int,
        study_name: str,
        sampler: BaseSampler | None = None,
        pruner: BasePruner | None = None,
    ) -> None:
        settings = storage.read_settings(study_id)
        directions = [StudyDirection[name.upper()] for name in settings["directions"]]
        repository = StudyRepository(storage, study_id, [d.sign for d in directions])
        scheduler = Scheduler(
            repository,
            settings["seed"],
            [Source(*item) for item in settings.get("sources", ())],
            sampler or algorithms.decode_algorithm("sampler", settings["sampler"]),
            pruner or algorithms.decode_algorithm("pruner", settings["pruner"]),
        )
        roots, identity = resolve_roots(settings, storage), storage.get_identity()
        directories = Directories.from_roots(roots, study_name, study_id, identity)
        self.study_name, self.directions, self._repository = study_name, directions, repository
        self.handle = StudyHandle(repository, scheduler, directories)
        self._shared_trials = FrozenTrialCache(self.handle)
        self._stored_space = StoredSpaceReader(repository)

    @property
    def sampler(self) -> BaseSampler:
        """The sampler, which chooses each trial's parameters. An assigned sampler is stored."""
        return self.handle.scheduler.sampler

    @sampler.setter
    def sampler(self, sampler: BaseSampler) -> None:
        encoded = algorithms.encode_algorithm("sampler", sampler)
        self._repository.update_settings({"sampler": encoded})
        self.handle.scheduler.sampler = sampler

    @property
    def pruner(self) -> BasePruner:
        """The pruner, which stops unpromising trials early. An assigned pruner is stored."""
        return self.handle.scheduler.pruner

    @pruner.setter
    def pruner(self, pruner: BasePruner) -> None:
        self._repository.update_settings({"pruner": algorithms.encode_algorithm("pruner", pruner)})
        self.handle.scheduler.pruner = pruner

    def optimize(
        self,
        func: Callable[[Trial], Any],
        n_trials: int | None = None,
        timeout: float | None = None,
        n_jobs: int | None = None,
        catch: ErrorTypes = (),
        callbacks: Iterable[Callback] | None = None,
        gc_after_trial: bool = False,
        show_progress_bar: bool = False,
        *,
        total_trials: int | None = None,
        total_cost: float | None = None,
        trial_timeout: float | None = None,
        patience: int | None = None,
        target: float | Sequence[float] | None = None,
        executor: Executor | None = None,
        keep_directories: int | None = None,
        retry: ErrorTypes = (),
        max_retries: int = 5,
    ) -> None:
        """Run trials of `func` until a stopping criterion is met.

        Args:
            func: The objective. It takes a trial and returns a number for each objective. An
                `async def` objective runs as `n_jobs` tasks on a private event loop.
            n_trials: The number of trials that this call adds.
            timeout: Seconds after which this call starts no more trials.
            n_jobs: The number of worker processes, or -1 for one per core. With `executor`, the
                number of concurrent trials, which defaults to the executor's worker count.
            catch: Exception classes that fail a trial without ending the run.
            callbacks: Functions called in this process with the study and each finished trial.
            gc_after_trial: Run the garbage collector after each trial.
            show_progress_bar: Show a progress bar with the best value.
            total_trials: The study's total trial budget, exact across all workers and restarts.
            total_cost: The study's total budget in seconds of trial time, or in the units of
                `set_cost`. No trial starts once it is spent or reserved for running trials. It
                also makes the sampler cost-aware.
            trial_timeout: Seconds after which a trial's process is killed and the trial fails.
            patience: Stop after this many consecutive finished trials without improvement.
            target: Stop once a feasible trial is at least this good.
            executor: The executor for trials, such as a thread pool or Dask's `get_executor()`.
            keep_directories: Delete the directories of finished trials, except those of this many
                best trials, or of the Pareto front. By default nothing is deleted.
            retry: Exception classes of transient errors. The same trial runs again after an
                exponential backoff, and the sampler learns nothing from the error.
            max_retries: The trial fails after this many consecutive retries without a new case
                or step. The run continues.

        Raises:
            Exception: Any exception from `func` that is not in `catch`. It is raised after the
                other workers' trials finish.
            TunekitError: The first 20 trials all failed.
            StorageError: The storage failed permanently. The message lists any unsaved results.

        Examples:
            >>> import tunekit
            >>> study = tunekit.create_study(seed=0)
            >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, 20)
            >>> round(study.best_params["x"])
            2
        """
        try:
            target_values = None if target is None else convert_values(target, len(self.directions))
        except ValueError as error:
            raise ValueError(f"Invalid {target=}: {error}.") from None
        run_trials(
            self._create_job(func, catch, gc_after_trial, retry),
            Limits(n_trials, timeout, total_trials, total_cost, patience, target_values),
            ExecutionConfig(n_jobs, trial_timeout, executor),
            RunOptions(callbacks, show_progress_bar, keep_directories, max_retries=max_retries),
        )

    async def optimize_async(
        self, func: Callable[[Trial], Any], *args: Any, **options: Any
    ) -> None:
        """Run `n_jobs` trials of an async objective at once, as tasks on the current event loop.

        The sampler, the storage and the callbacks run in other threads. `trial_timeout` cancels a
        trial's task. Cancelling this call requeues the running trials, like an interrupt.

        Args:
            func: The objective. It takes a trial and returns an awaitable of the result.
            *args: As for `optimize`.
            **options: As for `optimize`, except `executor`.

        Examples:
            >>> import asyncio, tunekit
            >>> async def objective(trial):
            ...     return await asyncio.sleep(0.01, trial.suggest_float("x", 0, 1))
            >>> study = tunekit.create_study()
            >>> asyncio.run(study.optimize_async(objective, n_trials=8, n_jobs=4))
            >>> len(study.trials)
            8
        """
        from tunekit.running.tasks import run_on_current_loop

        _require_callable(func)
        if (executor := options.get("executor")) is not None:
            raise ValueError(f"optimize_async runs tasks, so use optimize for {executor=}.")
        await run_on_current_loop(func, lambda f: self.optimize(f, *args, **options), self.handle)

    def confirm(
        self,
        func: Callable[[Trial], Any],
        n_trials: int = 20,
        *,
        n_jobs: int | None = None,
        catch: ErrorTypes = (),
        callbacks: Iterable[Callback] | None = None,
        trial_timeout: float | None = None,
        executor: Executor | None = None,
        retry: ErrorTypes = (),
        max_retries: int = 5,
    ) -> Confirmation:
        """Re-evaluate the top candidates without pruning, to select the best despite noise.

        The objective must not use the same seed in every trial: derive it from `trial.number`.

        Args:
            func: The objective.
            n_trials: The total number of repeats since the last ordinary trial. The same call
                therefore resumes an interrupted confirmation, and a larger value extends one.
            n_jobs: As for `optimize`.
            catch: As for `optimize`.
            callbacks: As for `optimize`.
            trial_timeout: As for `optimize`.
            executor: As for `optimize`.
            retry: As for `optimize`.
            max_retries: As for `optimize`.

        Returns:
            The best candidate, with the mean of its repeats.

        Raises:
            ValueError: There is no result to confirm, or no repeat returned one.
            RuntimeError: The study has several objectives.

        Examples:
            >>> import random, tunekit
            >>> def objective(trial):
            ...     return trial.suggest_int("n", 0, 3) + random.Random(trial.number).gauss(0, 0.1)
            >>> study = tunekit.create_study(seed=0)
            >>> study.optimize(objective, n_trials=4)
            >>> winner = study.confirm(objective, n_trials=10)
            >>> winner.params, winner.is_clear
            ({'n': 0}, True)
        """
        require_integer("n_trials", n_trials, 1)
        self._require_one_objective("best trial to confirm", "best_trials")
        self.best_trial  # noqa: B018 - It raises if there is none.
        selector = RepeatSelector(self.history, n_trials)
        execution = ExecutionConfig(n_jobs, trial_timeout, executor)
        options = RunOptions(callbacks, selector=selector, max_retries=max_retries)
        run_trials(self._create_job(func, catch, retry=retry), Limits(), execution, options)
        return Confirmation.from_history(self.history, self.handle, selector.unrepeatable)

    def _create_job(
        self, func: Any, catch: ErrorTypes, gc_after_trial: bool = False, retry: ErrorTypes = ()
    ) -> Job:
        _require_callable(func)
        caught, retried = _list_error_types("catch", catch), _list_error_types("retry", retry)
        self._require_algorithms()
        return Job(func, self, self.handle, caught, gc_after_trial, retried)

    def stop(self) -> None:
        """Stop the run from an objective or callback. Running trials still finish.

        Raises:
            RuntimeError: `optimize` is not running.
        """
        self.handle.stop_runs()

    def ask(self, fixed_distributions: Mapping[str, BaseDistribution] | None = None) -> Trial:
        """Start a trial, to be run by the caller and finished with `tell`.

        Args:
            fixed_distributions: Distributions of the parameters to suggest immediately, by name.
                Defaults to the space that the command line stored, if any.

        Returns:
            The trial. Every change to it is stored immediately.

        Raises:
            SearchExhausted: The grid has no remaining points.

        Examples:
            >>> import tunekit
            >>> study = tunekit.create_study()
            >>> trial = study.ask()
            >>> study.tell(trial, trial.suggest_float("x", 0, 4) ** 2)
            <Trial 0 COMPLETE 4: x=2>
        """
        return self.ask_batch(1, fixed_distributions)[0]

    def ask_batch(
        self, n: int, fixed_distributions: Mapping[str, BaseDistribution] | None = None
    ) -> list[Trial]:
        """Start a batch of trials with diverse parameters.

        Args:
            n: The number of trials.
            fixed_distributions: As for `ask`.

        Returns:
            The trials; fewer than `n` if the grid is exhausted.

        Raises:
            SearchExhausted: The grid has no remaining points.
        """
        require_integer("n", n, 0)
        self._require_algorithms()
        params = [Param(*pair) for pair in (fixed_distributions or {}).items()]
        space = self._stored_space.read_space() if fixed_distributions is None else None
        trials = start_trials(self, self.handle, n, space.leading_params if space else params)
        if space:
            for trial in trials:
                space.suggest_values(trial)
        return trials

    def running_trials(self) -> list[Trial]:
        """List the unfinished trials that `ask` started, in any process.

        Returns:
            The trials, ordered by number.
        """
        records = self._read_index(lambda index: sorted(index.running.items()))
        return [Trial(self, Attempt(self.handle, r)) for _, r in records if r.lease is None]

    def tell(
        self,
        trial: Trial | FrozenTrial | int,
        values: float | Sequence[float] | None = None,
        state: TrialState | None = None,
        skip_if_finished: bool = False,
        *,
        overwrite: bool = False,
        params: Mapping[str, Any] | None = None,
        cost: float | None = None,
    ) -> FrozenTrial:
        """Finish a trial from `ask`. The result is on disk when this returns.

        Args:
            trial: The trial, or its number.
            values: A number for each objective. None or NaN fails the trial.
            state: PRUNED or FAIL, for a trial with no result.
            skip_if_finished: Return an already finished trial unchanged instead of raising.
            overwrite: Correct an already finished trial. Its `edits` keep the old result.
            params: The values that were really run, where they differ from the suggested ones.
                They may be outside their ranges.
            cost: The trial's cost, as for `Trial.set_cost`.

        Returns:
            The finished trial.

        Raises:
            ValueError: An argument is invalid, in which case the trial is unchanged. Also raised if
                the trial has finished, has not started, or belongs to another study.
            StorageError: The result could not be stored. The message includes it.
        """
        if overwrite and skip_if_finished:
            raise ValueError("overwrite=True cannot be combined with skip_if_finished=True.")
        key = self._get_key(trial)
        status = get_attempt(trial).status if isinstance(trial, Trial) else None
        if status is AttemptStatus.RESTARTING and values is not None:
            raise ValueError(f"Trial {key.number}'s parameters were rejected. Suggest them again.")
        outcome = adjust_outcome(trial, self._parse_outcome(key.number, values, state))
        amend = create_amendment(self._repository, params, cost)
        # If the error persists, `finish_trial` raises it with the result in the message.
        with suppress(TunekitError):
            self.handle.flush()
        record = finish_trial(self._repository, TrialResult(key, outcome, amend=amend))
        if record is None and overwrite:
            record = self._repository.correct_trial(key, outcome, amend)
        if record:
            log_trial(record, self._repository)
            return self.handle.freeze_record(record)
        stored = self.handle.freeze_record(self._repository.get_record(key))
        if not skip_if_finished:
            hint = "Pass overwrite=True to correct it."
            raise ValueError(f"Trial {key.number} has already finished: {stored}. {hint}")
        return stored

    def _parse_outcome(self, number: int, values: Any, state: TrialState | None) -> Outcome:
        if state is not None:
            require_one_of("state", state, (COMPLETE, PRUNED, FAIL))
            if (state == COMPLETE) == (values is None):
                raise ValueError(
                    "values is required when state=COMPLETE and must otherwise be None; "
                    f"got state={TrialState(state).name}, values={format_value(values)}."
                )
        if values is None:
            is_pruned = state == PRUNED
            return Outcome(PRUNED) if is_pruned else create_failure("Failed", "tell() got no value")
        try:
            return convert_result(values, len(self.directions))
        except ValueError as error:
            raise ValueError(f"Invalid values: {error}. Trial {number} is unchanged.") from None

    @property
    def direction(self) -> StudyDirection:
        """The direction of a single-objective study. Raises `RuntimeError` for several."""
        self._require_one_objective("direction", "directions")
        return self.directions[0]

    @property
    def user_attrs(self) -> dict[str, Any]:
        """A copy of the attributes that were set with `set_user_attr`."""
        attrs = self._repository.storage.read_attrs(self._repository.study_id)
        return dict(to_builtin_types(attrs))

    @property
    def metric_names(self) -> list[str] | None:
        """The names that were set with `set_metric_names`, or None."""
        names = self._repository.read_settings()["metric_names"]
        return list(names) if names else None

    @property
    def history(self) -> History:
        """A snapshot of the study as samplers and pruners see it. Later trials do not change it."""
        return self.handle.read_history()

    @property
    def datetime_start(self) -> datetime | None:
        """The start time of the first trial, or None."""
        starts = [r.start_time for r in self._read_records() if r.start_time is not None]
        return datetime.fromtimestamp(min(starts)) if starts else None

    @property
    def trials(self) -> list[FrozenTrial]:
        """All trials, ordered by number."""
        return self.get_trials()

    def get_trials(
        self, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        """Return the study's trials.

        Args:
            deepcopy: If false, all callers share the same objects. This is faster, but the objects
                must not be modified.
            states: Return only the trials in these states.

        Returns:
            The trials, ordered by number.
        """
        if not deepcopy:
            shared = self._read_index(self._shared_trials.get_trials)
            return shared if states is None else [t for t in shared if t.state in states]
        freeze = self.handle.freeze_record
        return [freeze(r) for r in self._read_records() if states is None or r.state in states]

    def count_trials(self, states: Container[TrialState] | None = None) -> int:
        """Count the trials, without copying them.

        Args:
            states: Count only the trials in these states.

        Returns:
            The number of trials.
        """
        if states is None:
            return self._read_index(lambda index: len(index.trials))
        if [state for state in TrialState if state in states] == [COMPLETE]:
            return self._read_index(lambda index: index.n_complete)
        return sum(record.state in states for record in self._read_records())

    @property
    def best_trials(self) -> list[FrozenTrial]:
        """The Pareto front: the feasible trials that no other feasible trial dominates."""

        def list_front_with_ties(index: TrialIndex) -> list[Record]:
            front = [index.finished[row] for row in index.front]
            if len(self.directions) > 1 or not front:
                return front
            return [r for r in index.finished if r.values == front[0].values and r.is_feasible]

        records = sorted(self._read_index(list_front_with_ties), key=lambda r: r.number)
        return [self.handle.freeze_record(record) for record in records]

    @property
    def best_trial(self) -> FrozenTrial:
        """The best feasible completed trial. Ties go to the first to finish.

        Raises:
            ValueError: No feasible trial has completed yet.
            RuntimeError: The study has several objectives.
        """
        self._require_one_objective("best trial", "best_trials")
        if best := self._read_index(lambda index: [index.finished[row] for row in index.front]):
            return self.handle.freeze_record(best[0])
        if n_complete := self._repository.read_cached(lambda index: index.n_complete):
            raise ValueError(
                f"No trial is feasible yet: {n_complete} completed, all infeasible or at a "
                "low fidelity."
            )
        raise ValueError("No trial has completed yet.")

    @property
    def best_params(self) -> dict[str, Any]:
        """The parameters of `best_trial`."""
        return self.best_trial.params

    @property
    def best_value(self) -> float:
        """The value of `best_trial`."""
        return (self.best_trial.values or [])[0]

    def trials_dataframe(
        self, attrs: Sequence[str] | None = None, multi_index: bool = False
    ) -> Any:
        """Return the trials as a pandas DataFrame, with columns such as `value` and `params_lr`.

        Args:
            attrs: The `FrozenTrial` attributes to include. A metric's column has its last value.
            multi_index: Label the columns with pairs, such as ("params", "lr").

        Returns:
            A DataFrame with a row for each trial. NaN marks a parameter that was not suggested.

        Raises:
            ImportError: pandas is not installed.
        """
        records = self._read_records()
        attrs = [*DEFAULT_ATTRS, *list_used_attrs(records)] if attrs is None else attrs
        return build_dataframe(self.handle.build_table(records, attrs, sorted), multi_index)

    def summary(self) -> Summary:
        """Summarise the best result, its reliability, and suggested next steps.

        Returns:
            Printable text. Its `findings` attribute has the same information as a dict.
        """
        history = self.history
        schedule = self.handle.scheduler.pruner.schedule(history)
        orphans = self.handle.find_orphaned_trials(history)
        return Summary.from_history(self.study_name, self.metric_names, history, schedule, orphans)

    def estimate_improvement(self, n_trials: int) -> Forecast:
        """Forecast how much better the best value will be after `n_trials` more trials.

        Args:
            n_trials: The number of further trials.

        Returns:
            The `median` and the 90% quantile, `upper`, of the improvement. Both are at least 0.

        Raises:
            ValueError: There are too few results for a forecast.
            RuntimeError: The study has several objectives.
        """
        require_integer("n_trials", n_trials, 0)
        self._require_one_objective("best value to forecast", "best_trials")
        return estimate_improvement(self.history, n_trials)

    def simplify_params(self, func: Callable[[Trial], Any], n_trials: int = 20) -> dict[str, Any]:
        """Find the parameters nearest to the defaults that equal the best result, within noise.

        Args:
            func: The objective.
            n_trials: The maximum number of trials to spend on checks.

        Returns:
            The parameters.

        Raises:
            ValueError: No feasible trial has completed yet.
            RuntimeError: The study has several objectives.
        """
        require_integer("n_trials", n_trials, 0)
        self._require_one_objective("best trial to simplify", "best_trials")
        self.best_trial  # noqa: B018 - It raises if there is none.
        job = self._create_job(func, ())

        def run_checks(selector: Any) -> None:
            run_trials(
                job, Limits(), ExecutionConfig(None, None, None), RunOptions(selector=selector)
            )

        return simplify_params(self.handle, run_checks, n_trials)

    def get_top_trials(self, n: int, diverse: bool = False) -> list[FrozenTrial]:
        """Return the best feasible completed trials, best first.

        Args:
            n: The maximum number of trials.
            diverse: Skip near-duplicates of better trials, as an ensemble needs.

        Returns:
            At most `n` trials.

        Raises:
            RuntimeError: The study has several objectives.
        """
        require_integer("n", n, 0)
        self._require_one_objective("ranking of trials", "best_trials")
        return list(map(self.handle.freeze_record, select_top_records(self.history, n, diverse)))

    def _read_index[T](self, query: Callable[[TrialIndex], T]) -> T:
        return self.handle.flush().read(query)

    def _read_records(self) -> list[Record]:
        return self._read_index(lambda index: index.trials.copy())

    def _require_one_objective(self, attribute: str, alternative: str) -> None:
        if (n_objectives := len(self.directions)) > 1:
            message = f"A study with {n_objectives} objectives has no single {attribute}."
            raise RuntimeError(f"{message} Use `study.{alternative}`.")

    def discard(self, numbers: TrialLike | Iterable[TrialLike], reason: str | None = None) -> None:
        """Exclude trials from the study, such as those that ran with a bug. No data is deleted.

        Discarded trials keep their numbers and contents, but are ignored by `best_trial`, samplers,
        pruners and budgets. Their repeats are discarded too. Running workers see the change at
        their next read.

        Args:
            numbers: One or more finished or waiting trials, or their numbers.
            reason: Stored as each trial's `discard_reason`.

        Raises:
            ValueError: A trial is running or does not exist. No trial is then discarded.

        Examples:
            >>> import tunekit
            >>> study = tunekit.create_study()
            >>> study.optimize(lambda trial: trial.number, n_trials=3)
            >>> study.discard([0, 1], reason="labels leaked")
            >>> study.best_trial.number
            2
        """
        if reason is not None and not (isinstance(reason, str) and len(reason) <= _MAX_REASON_SIZE):
            expected = f"a string of at most {_MAX_REASON_SIZE:,} characters"
            raise ValueError(f"reason must be {expected}; got reason={format_value(reason)}.")
        self._repository.discard_trials(self._list_keys(numbers), reason)

    def restore(self, numbers: TrialLike | Iterable[TrialLike]) -> None:
        """Undo `discard`, including for the repeats that it discarded.

        Args:
            numbers: Trials, or their numbers. Trials that are not discarded are unchanged.

        Raises:
            ValueError: A trial does not exist. No trial is then restored.
        """
        self._repository.restore_trials(self._list_keys(numbers))

    def requeue(self, numbers: TrialLike | Iterable[TrialLike]) -> None:
        """Make trials run again under their numbers, with their values, directories and reports.

        They run first in the next `optimize` or `ask`, and are not pruned again. Each trial's
        `edits` keep the result that it had.

        Args:
            numbers: Finished trials, or trials from `ask` that were never told, or their numbers.

        Raises:
            ValueError: A trial does not exist, is discarded, or is running under `optimize`. No
                trial is then requeued.

        Examples:
            >>> import tunekit
            >>> study = tunekit.create_study()
            >>> _ = study.tell(study.ask(), state=tunekit.trial.TrialState.FAIL)
            >>> study.requeue(0)
            >>> study.ask().number
            0
        """
        reopen = partial(reopen_trial, now=time.time())
        for record in self._repository.update_trials(self._list_keys(numbers), reopen):
            path = record.directory and self.handle.directories.find_directory(record.directory)
            if record.directory and not (path and path.exists()):
                message = f"Trial {record.number}'s directory is gone, so it has no checkpoint"
                warnings.warn(f"{message} to continue from: {path}", stacklevel=2)

    def _list_keys(self, trials: TrialLike | Iterable[TrialLike]) -> list[TrialKey]:
        """Return the keys of `trials`. Raise at the first missing one, as a range may be huge."""
        self.handle.flush().replica.synchronize()
        keys = map(self._get_key, trials if isinstance(trials, Iterable) else [trials])
        return [self._repository.get_record(key).key for key in keys]

    def _get_key(self, trial: TrialLike) -> TrialKey:
        if isinstance(trial, Trial):
            if get_attempt(trial).handle.repository.study_id != self._repository.study_id:
                raise ValueError(f"Trial {trial.number} belongs to another study, {trial.study!r}.")
            return get_attempt(trial).key
        if isinstance(trial, FrozenTrial):
            return get_trial_key(trial)
        # Accept integral floats, because a DataFrame row stores the trial number as a float.
        if isinstance(trial, bool) or not isinstance(trial, Real) or not float(trial).is_integer():
            raise TypeError(f"trial must be a trial or a trial number; got trial={trial!r:.80}.")
        # A number refers to the trial that this process has cached under it, if any.
        record = self._repository.replica.find_record(key := TrialKey(int(trial)))
        return record.key if record else key

    def enqueue_trial(
        self,
        params: Mapping[str, Any],
        user_attrs: Mapping[str, Any] | None = None,
        skip_if_exists: bool = False,
    ) -> None:
        """Enqueue a trial with fixed parameter values. The sampler chooses any others.

        Args:
            params: The values, by name. A number outside its range is used, with a warning.
            user_attrs: Attributes to store with the trial, made of built-in types.
            skip_if_exists: Do nothing if a trial was queued or run with exactly these values.

        Raises:
            TypeError: A value cannot be stored.

        Examples:
            >>> import tunekit
            >>> study = tunekit.create_study()
            >>> study.enqueue_trial({"x": 0.25})
            >>> study.ask().suggest_float("x", 0, 1)
            0.25
        """
        require_param_count(len(params))
        queued, attrs = convert_params(params), merge_entries({}, user_attrs or {})
        record = Record(-1, WAITING, queued=queued, user_attrs=attrs)
        self._repository.enqueue_trial(record, skip_if_exists)

    def add_trial(self, trial: FrozenTrial) -> None:
        """Add a trial that was run elsewhere, under a new number.

        Args:
            trial: A trial from `create_trial` or from another study.

        Raises:
            ValueError: The trial is not valid for this study.
        """
        self.add_trials([trial])

    def add_trials(self, trials: Iterable[FrozenTrial]) -> None:
        """Add several trials that were run elsewhere, under new numbers.

        Args:
            trials: Trials from `create_trial` or from another study.

        Raises:
            ValueError: A trial is not valid for this study. No trial is then added.
        """
        self._repository.add_trials([convert_to_record(t, len(self.directions)) for t in trials])

    def add_dataframe(
        self,
        frame: Any,
        value_columns: str | Sequence[str],
        distributions: Mapping[str, BaseDistribution] | None = None,
    ) -> int:
        """Add a trial for each row of results that the study does not have yet.

        Values outside the distributions are kept. Rows without a result are skipped.

        Args:
            frame: A pandas DataFrame, such as tunekit's or Optuna's `trials_dataframe()`.
            value_columns: The column of each objective.
            distributions: The distribution of each parameter, by column name. Defaults to the
                study's parameters. In a study with none, it is inferred from all other columns.

        Returns:
            The number of trials added.

        Raises:
            ValueError: A column is missing or a cell is invalid. No trial is then added.

        Examples:
            >>> import pandas, tunekit
            >>> frame = pandas.DataFrame({"x": [0.2, 0.7], "loss": [3.0, 1.0]})
            >>> tunekit.create_study().add_dataframe(frame, "loss")
            2
        """
        return import_dataframe(self.handle.flush(), frame, value_columns, distributions)

    def set_user_attr(self, key: str, value: Any) -> None:
        """Store a user attribute with the study.

        Args:
            key: The key in `user_attrs`.
            value: A value made of built-in types. NumPy values are converted to these.

        Raises:
            TypeError: `value` cannot be stored.
            ValueError: `value` is too large.
        """
        (entry,) = merge_entries({}, {key: value}).items()
        self._repository.storage.write_attr(self._repository.study_id, *entry)

    def set_metric_names(self, metric_names: Sequence[str]) -> None:
        """Name the objectives, for tables and plots.

        Args:
            metric_names: A unique name for each objective.

        Raises:
            ValueError: The names are not unique, or their count differs from the objective count.
        """
        names = [metric_names] if isinstance(metric_names, str) else list(map(str, metric_names))
        if not len(names) == len(set(names)) == len(self.directions):
            expected = f"{len(self.directions)} unique name(s)"
            raise ValueError(f"metric_names must have {expected}; got {metric_names=}.")
        self._repository.update_settings({"metric_names": names})

    def close(self) -> None:
        """Close the database connection. The next use of the study reconnects."""
        self.handle.flush().replica.restore_lost_records()
        self._repository.storage.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        directions = ", ".join(direction.name.lower() for direction in self.directions)
        return f"<Study {self.study_name!r} in {self._repository.storage}: {directions}>"

    def _require_algorithms(self) -> None:
        for algorithm in (self.handle.scheduler.sampler, self.handle.scheduler.pruner):
            if type(algorithm) is algorithms.UnrestoredAlgorithm:
                raise algorithm.create_error()


def _require_callable(func: object) -> None:
    if not callable(func):
        raise TypeError(f"func must be a callable that takes a trial; got {func=}.")


def _list_error_types(name: str, value: ErrorTypes) -> tuple[type[BaseException], ...]:
    types = tuple(value) if isinstance(value, Iterable) else (value,)
    if not all(isinstance(cls, type) and issubclass(cls, BaseException) for cls in types):
        raise TypeError(f"{name} must contain only exception classes; got {name}={value!r}.")
    return types
