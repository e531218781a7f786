"""Conversion of objective results and exceptions to outcomes, and saving of finished trials."""

import traceback
import warnings
from collections.abc import Iterable, Mapping, Sequence, Set
from math import isnan
from typing import Any, NamedTuple

from tunekit.core.records import COMPLETE, FAIL, Record, TrialError, TrialKey
from tunekit.core.transitions import Amendment, InvalidTransitionError, Outcome
from tunekit.exceptions import StorageError, TunekitError
from tunekit.logging import get_logger
from tunekit.repository import StudyRepository
from tunekit.utils.threads import call_with_timeout
from tunekit.utils.validation import suggest_similar_name
from tunekit.utils.values import format_value

_logger = get_logger(__name__)
_MAX_TEXT_LENGTH = 20_000
#: The timeout for each final write after SIGINT or SIGTERM.
SHUTDOWN_TIMEOUT_SECONDS = 3.0


def convert_values(result: Any, n_objectives: int | None = None) -> tuple[float, ...]:
    """Return an objective's `result` as floats. Raise `ValueError` if it is not numeric."""
    try:
        values = tuple(map(float, _list_items(result)))
    except TypeError, ValueError, OverflowError:
        raise ValueError(f"expected a number or numbers; got {format_value(result)}") from None
    if n_objectives not in (None, len(values)):
        raise ValueError(f"got {len(values)} value(s) for {n_objectives} objective(s)")
    return values


def _list_items(result: Any) -> Iterable[Any]:
    if isinstance(result, Mapping | Set):
        raise TypeError
    if len(shape := getattr(result, "shape", ())) > 1:  # A DataFrame would yield column labels.
        if sorted(shape)[-2] > 1:
            raise ValueError
        result = (result.to_numpy() if hasattr(result, "to_numpy") else result).reshape(-1)
    is_sequence = isinstance(result, Iterable) and getattr(result, "ndim", 1) > 0
    return list(result) if is_sequence and not isinstance(result, str | bytes) else [result]


def convert_result(result: Any, n_objectives: int) -> Outcome:
    """Return the outcome for `result`: `FAIL` if NaN. Raise `ValueError` if it is invalid."""
    is_single_float = type(result) is float and n_objectives == 1
    values = (result,) if is_single_float else convert_values(result, n_objectives)
    if any(map(isnan, values)):
        return create_failure("InvalidResult", "the result was NaN")
    return Outcome(COMPLETE, values)


def convert_exception(error: BaseException) -> Outcome:
    formatted = "".join(traceback.format_exception(error))
    return create_failure(type(error).__name__, str(error), formatted)


def create_failure(error_type: str, message: str, traceback: str = "") -> Outcome:
    error = TrialError(error_type, _truncate_text(message), _truncate_text(traceback))
    return Outcome(FAIL, error=error)


def _truncate_text(text: str) -> str:
    """Truncate `text` in the middle, because the cause may be at either end."""
    half = _MAX_TEXT_LENGTH // 2
    return text if len(text) <= _MAX_TEXT_LENGTH else f"{text[: half - 7]}\n[...]\n{text[-half:]}"


class TrialResult(NamedTuple):
    key: TrialKey
    outcome: Outcome
    #: The attempt's final record, or None to finish the stored version.
    record: Record | None = None
    amend: Amendment | None = None


def finish_trial(repository: StudyRepository, result: TrialResult) -> Record | None:
    """Store `result`, or include it in the error or log. Return None if already finished."""
    try:
        record = repository.finish_trial(*result)
    except Exception as error:
        if isinstance(error, InvalidTransitionError) and result.record is None:
            raise  # A usage error, and the caller still has the result.
        message = f"{error} {_describe_unsaved(repository, result)}"
        if isinstance(error, TunekitError):
            raise type(error)(message) from None
        raise StorageError(message) from error
    except BaseException:
        finish_trials_with_timeout(repository, [result])
        raise
    if record and record.queued and record.state is not FAIL:
        params = record.params
        for name in record.queued.keys() - params.keys():
            message = f"Trial {record.number} did not suggest the enqueued parameter {name!r}."
            warnings.warn(message + suggest_similar_name(name, params), stacklevel=2)
    return record


def finish_trials_with_timeout(repository: StudyRepository, results: Sequence[TrialResult]) -> None:
    """Store `results` at shutdown. Log those not stored within `SHUTDOWN_TIMEOUT_SECONDS`."""
    unsaved = list(results)

    def store_results() -> None:
        while unsaved:
            repository.finish_trial(*unsaved[0])
            unsaved.pop(0)

    try:
        if unsaved:
            call_with_timeout(SHUTDOWN_TIMEOUT_SECONDS, store_results)
    finally:  # A second SIGINT aborts the wait.
        for result in unsaved.copy():
            _logger.critical("%s", _describe_unsaved(repository, result))


def _describe_unsaved(repository: StudyRepository, result: TrialResult) -> str:
    record = result.record or repository.replica.find_record(result.key)
    params = f", params={record.params}" if record else ""
    return f"Not saved: trial {result.key.number}, result={result.outcome}{params}."
