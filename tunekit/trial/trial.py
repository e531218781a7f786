"""`Trial`, the object that is passed to an objective."""

import warnings
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from tunekit.core.params import Param
from tunekit.core.records import COMPLETE, PRUNED, Case, Record
from tunekit.core.transitions import Outcome
from tunekit.distributions import BaseDistribution
from tunekit.exceptions import RuleNotMet
from tunekit.trial.attempt import Attempt, AttemptStatus
from tunekit.trial.attempt_state import EventType
from tunekit.trial.base import NO_DEFAULT, BaseTrial, check_constraint, check_cost
from tunekit.trial.cases import check_case
from tunekit.trial.handle import StudyHandle
from tunekit.trial.journal import synchronize_directory
from tunekit.trial.outcome import TrialResult, convert_exception, finish_trial
from tunekit.trial.reports import check_report
from tunekit.trial.resolver import ParamResolver
from tunekit.utils.values import check_entry, format_entries, to_builtin_types


class Trial(BaseTrial):
    """One evaluation of the objective, created by `Study.optimize` or `Study.ask`.

    It is thread-safe, so the threads of one objective may share it.

    Attributes:
        study: The study that the trial belongs to.
        number: The trial's zero-based index in the study.
        worker_index: The worker's index, from 0 to `n_jobs` - 1, for example to select a GPU.
    """

    def __init__(self, study: Any, attempt: Attempt, worker_index: int = 0) -> None:
        self.study = study
        self.number = attempt.key.number
        self.worker_index = worker_index
        self._attempt, self._resolver = attempt, ParamResolver(attempt)

    @property
    def params(self) -> dict[str, Any]:
        """The values that have been suggested so far, by name."""
        return {p.name: p.distribution.decode(code) for p, code in self._get_codes().items()}

    @property
    def distributions(self) -> dict[str, BaseDistribution]:
        """The distribution of each of `params`."""
        return {param.name: param.distribution for param in self._get_codes()}

    def _get_codes(self) -> dict[Param, float]:
        """Return the codes. Under `optimize`, omit inherited values until they are suggested."""
        with self._attempt.lock:
            suggestions = self._attempt.state.suggestions
            params = suggestions.suggested.values() if self._attempt.lease else suggestions.codes
            return {param: suggestions.codes[param] for param in params}

    def _copy_field(self, name: str) -> dict[Any, Any]:
        with self._attempt.lock:
            return dict(to_builtin_types(self._attempt.state.get_field(name)))

    @property
    def user_attrs(self) -> dict[str, Any]:
        """A copy of the attributes set with `set_user_attr`."""
        return self._copy_field("user_attrs")

    @property
    def constraints(self) -> dict[str, float]:
        """A copy of the constraint values set with `set_constraint`."""
        return self._copy_field("constraints")

    @property
    def case_values(self) -> dict[Case, float]:
        """A copy of the values from `report_case`, including those of earlier attempts."""
        with self._attempt.lock:
            return self._attempt.state.reports.cases.values.copy()

    @property
    def datetime_start(self) -> datetime:
        """The start time of this attempt, in local time."""
        return datetime.fromtimestamp(self._attempt.state.base.start_time or 0)

    @property
    def directory(self) -> Path:
        """The trial's own directory, created on first access and reused by reruns.

        Raises:
            ValueError: The storage is a database server, and the study has no `directory`.
        """
        return self._attempt.call_blocking(self._attempt.get_directory)

    @property
    def repeat_of(self) -> int | None:
        """The number of the trial that this one repeats for `Study.confirm`, or None."""
        original = self._attempt.state.base.repeat_of
        return original and original.number

    def require(self, condition: object) -> None:
        """Declare a parameter constraint. Violating values are resampled without using a trial.

        Under `optimize` the objective is restarted, so call this before any expensive work.

        Args:
            condition: Whether the values suggested so far satisfy the constraint.

        Raises:
            DrawRejected: `condition` is false, and the values were cleared. `optimize` handles
                this. After `ask`, catch it and suggest the parameters again.
            RuleNotMet: The values were enqueued, or 1,000 consecutive draws were rejected. The
                trial fails.
            SearchExhausted: After `ask`, a grid has no valid point left.

        Examples:
            >>> import tunekit
            >>> def objective(trial):
            ...     width = trial.suggest_int("width", 8, 64)
            ...     heads = trial.suggest_int("heads", 2, 8)
            ...     trial.require(width % heads == 0)
            ...     return width % heads
            >>> study = tunekit.create_study()
            >>> study.optimize(objective, n_trials=3)
            >>> [trial.value for trial in study.trials]
            [0.0, 0.0, 0.0]
        """
        attempt, resolver = self._attempt, self._resolver
        try:
            attempt.call_blocking(resolver.claim_values if condition else resolver.reject_values)
        except RuleNotMet as error:
            if attempt.lease is None:  # After `ask`, no `optimize` loop will fail the trial.
                result = TrialResult(attempt.key, convert_exception(error), attempt.close())
                finish_trial(attempt.handle.repository, result)
            raise

    def suggest(self, param: Param, default: Any = NO_DEFAULT) -> Any:
        return param.distribution.decode(self._resolver.suggest_code(param, default))

    def set_cost(self, amount: float) -> None:
        """Set the trial's cost, which replaces its duration and enables cost-aware sampling.

        Args:
            amount: The total cost so far, in money, tokens or any unit that all trials share.
                Before raising `TrialPruned`, set the amount spent.

        Raises:
            ValueError: `amount` is negative or not a finite number.
        """
        self._attempt.record_event((EventType.COST, check_cost(amount)))

    def add_cost(self, amount: float) -> None:
        """Add to the trial's cost, which accumulates over all its attempts. See `set_cost`.

        Args:
            amount: The amount just spent, in the unit that all trials share.

        Raises:
            ValueError: `amount` is negative or not a finite number.
        """
        self._attempt.add_cost(check_cost(amount))

    def set_user_attr(self, key: str, value: Any) -> None:
        """Store an attribute with the trial.

        Args:
            key: The key in `user_attrs`.
            value: A serializable value. NumPy values are converted to built-in types.

        Raises:
            TypeError: `value` is not serializable.
            ValueError: The attributes would exceed the size limit.
        """
        self._attempt.record_event((EventType.ATTR, *check_entry(key, value)))

    def set_constraint(self, key: str, value: float) -> None:
        """Set a constraint value. An infeasible trial is never the best trial.

        Args:
            key: The constraint's name.
            value: The amount of violation. A value <= 0 is feasible.

        Raises:
            ValueError: `value` is not a number.
        """
        entry = check_entry(key, check_constraint(key, value))
        self._attempt.record_event((EventType.CONSTRAINT, *entry))

    def report(self, value: float, step: int, metrics: Mapping[str, float] | None = None) -> None:
        """Report an intermediate value of the learning curve, for the pruner.

        Args:
            value: The current value of the (first) objective, or another training metric.
            step: The training step, such as the epoch. A duplicate step is ignored with a warning.
                A step that an earlier attempt reported replaces its reports from that step on.
            metrics: Additional values to store for this step, by name. Pruners ignore them.

        Raises:
            TypeError: `value` or a metric is not a number, or `step` is not an integer.
            ValueError: `step` is negative, or the trial has too many reports or metrics.

        Examples:
            >>> import tunekit
            >>> trial = tunekit.create_study().ask()
            >>> trial.report(0.9, step=1)
            >>> trial.should_prune()
            False
        """
        if not self._attempt.record_event((EventType.REPORT, *check_report(value, step, metrics))):
            self._attempt.handle.warn_once(
                "repeated step",
                f"Step {step} was reported twice; keeping the first value. To report folds, use "
                "report_case(), or distinct steps such as fold * n_epochs + epoch.",
            )

    def report_case(self, value: float, case: Case) -> None:
        """Report the result of one fold or test case. The objective returns their mean.

        The default pruner compares the trial with the best ones, on the cases that they share.

        Args:
            value: The case's own result. Pruners and samplers treat NaN as a missing result.
            case: The case's identifier, in any order. Reporting it again replaces its value.

        Raises:
            TypeError: `value` is not a number, or `case` is not an integer or a string.
            ValueError: The trial has called `report`, or has too many cases.

        Examples:
            >>> import tunekit
            >>> trial = tunekit.create_study().ask()
            >>> trial.report_case(0.5, "first")
            >>> trial.case_values
            {'first': 0.5}
        """
        self._attempt.record_event((EventType.CASE, *check_case(value, case)))

    def should_prune(self) -> bool:
        """Evaluate the study's pruner on the reports so far.

        Returns:
            Whether the objective should raise `TrialPruned`.
        """
        return self._attempt.call_blocking(self._attempt.should_prune)

    def __deepcopy__(self, memo: object) -> Trial:
        # scikit-learn's `clone` deep-copies callbacks, and a copy's reports would be lost.
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        if not self._attempt.handle.repository.storage.is_shared and not self.params:
            warnings.warn(
                "A pickled trial cannot access its in-memory study. Suggest the parameters before "
                "pickling the trial, or create the study with a storage.",
                stacklevel=2,
            )
        return Trial, (self.study, self._attempt, self.worker_index)

    def __repr__(self) -> str:
        return f"<Trial {self.number} RUNNING: {format_entries(self.params)}>"


def get_attempt(trial: Trial) -> Attempt:
    """Return the attempt of `trial`. For internal use by other packages of tunekit."""
    return trial._attempt


def adopt_prior(trial: object, library: str, prefix: str, constants: Mapping[str, Any]) -> None:
    """Give the sampler the prior of a built-in space. Replayed trials have no sampler."""
    if isinstance(trial, Trial):
        trial._attempt.call_blocking(trial._resolver.adopt_prior, library, prefix, constants)


def suggest_preset(trial: Trial, param: Param, value: Any) -> None:
    """Give `param` the `value` that the caller has chosen."""
    trial._attempt.state.suggestions.presets[param.name] = value
    trial.suggest(param)


def adjust_outcome(trial: object, outcome: Outcome) -> Outcome:
    """Return `PRUNED` instead of a `COMPLETE` `outcome` if a callback stopped the training."""
    is_pruned = isinstance(trial, Trial) and trial._attempt.status is AttemptStatus.PRUNED
    return Outcome(PRUNED) if is_pruned and outcome.state is COMPLETE else outcome


def start_trials(
    study: Any, handle: StudyHandle, count: int, params: Sequence[Param]
) -> list[Trial]:
    """Start `count` trials for `ask` and suggest `params` for each, in one transaction."""
    trials: dict[int, Trial] = {}

    def prepare_record(record: Record) -> Record:
        if record.interruptions or record.queued is not None:
            record = synchronize_directory(handle.directories, record)
        trial = trials[record.number] = Trial(study, Attempt(handle, record))
        trial._resolver.suggest_unsaved(params)
        return trial._attempt.take_snapshot()

    handle.recovery.requeue_if_due(has_lease=False)
    started = handle.scheduler.start_trials(count, prepare_record=prepare_record)
    return [trials[record.number] for record in started]
