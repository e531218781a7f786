"""Metric reporting shared by all pruning callbacks."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from numbers import Real
from typing import Any

from tunekit.exceptions import TrialPruned
from tunekit.trial import BaseTrial, Trial
from tunekit.trial.attempt import Attempt, AttemptStatus
from tunekit.trial.attempt_state import EventType
from tunekit.trial.reports import MAX_METRIC_NAME, MAX_METRICS
from tunekit.trial.trial import get_attempt
from tunekit.utils.validation import suggest_similar_name


@contextmanager
def explain_missing_import(framework: str, extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This integration requires {framework}, but {error.name} is not installed. "
            f'In tunekit\'s checkout: pip install ".[{extra}]"'
        ) from None


def extract_scalars(logs: Mapping[str, Any]) -> dict[str, float]:
    """Return the scalar entries of `logs`. Frameworks also log arrays and text."""
    scalars = {}
    for name, value in logs.items():
        with suppress(ValueError, RuntimeError):  # An array with more than one element.
            if isinstance(value := value.item() if hasattr(value, "item") else value, Real):
                scalars[str(name)] = float(value)
    return scalars


class Reporter:
    def __init__(self, trial: BaseTrial, monitor: str, framework: str) -> None:
        if not isinstance(trial, BaseTrial):
            raise TypeError(f"trial must be a Trial; got trial={trial!r:.80}.")
        self.trial, self.monitor, self._framework = trial, monitor, framework
        self._pruned_step: int | None = None
        self._metric_names: dict[str, None] = {}

    def declare_direction(self, is_higher_better: bool) -> None:
        """Record the metric's direction, which may be opposite to the objective's."""
        sign, attempt = -1 if is_higher_better else 1, self._get_attempt()
        if attempt and attempt.state.get_field("report_sign") != sign:
            attempt.record_event((EventType.REPORT_SIGN, sign))

    def _get_attempt(self) -> Attempt | None:
        return get_attempt(self.trial) if isinstance(self.trial, Trial) else None

    def add_names(self, names: Iterable[str]) -> None:
        self._metric_names |= dict.fromkeys(names)

    def require_metric(self, names: Iterable[str] = ()) -> None:
        """Raise `ValueError` unless `monitor` was in `names`, a report or an earlier attempt."""
        self.add_names(names)
        attempt, known = self._get_attempt(), list(self._metric_names)
        if self.monitor not in known and not (attempt and attempt.state.base.reports.steps):
            raise ValueError(
                f"{self._framework} has no metric {self.monitor!r}. Available metrics: "
                f"{known or 'none'}.{suggest_similar_name(self.monitor, known)}"
            )

    def report_metrics(self, logs: Mapping[str, Any], step: int, may_prune: bool = True) -> bool:
        """Report `logs` at `step` if they contain `monitor`, and return whether to stop training.

        If the result is True, the trial is pruned even if the objective later returns a value.
        """
        self.add_names(metrics := extract_scalars(logs))
        if self.monitor not in metrics:
            return False
        value = metrics.pop(self.monitor)
        valid = (pair for pair in metrics.items() if 0 < len(pair[0]) <= MAX_METRIC_NAME)
        try:
            self.trial.report(value, step, dict(islice(valid, MAX_METRICS)))
        except ValueError:  # An invalid unmonitored metric must not abort training.
            self.trial.report(value, step)
        if not may_prune or not self.trial.should_prune():
            return False
        self._pruned_step = step
        if attempt := self._get_attempt():
            attempt.status = AttemptStatus.PRUNED
        return True

    def report_or_raise(self, logs: Mapping[str, Any], step: int) -> None:
        self.report_metrics(logs, step)
        self.check_pruned()

    def check_pruned(self) -> None:
        if self._pruned_step is not None:
            raise TrialPruned(f"Pruned at step {self._pruned_step}.")
