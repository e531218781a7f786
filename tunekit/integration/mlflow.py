"""Logging of trials to an MLflow tracking server."""

import re
from collections import deque
from collections.abc import Sequence
from itertools import count
from threading import Lock, Thread
from typing import Any
from zlib import crc32

from tunekit.integration.reporter import explain_missing_import
from tunekit.logging import get_logger
from tunekit.study import Study
from tunekit.trial import FrozenTrial, TrialState
from tunekit.utils.optuna_compat import reject_optuna_arguments

with explain_missing_import("MLflow", "mlflow"):
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param, RunTag
    from mlflow.exceptions import MlflowException

_logger = get_logger(__name__)
_SEND_TIMEOUT_SECONDS = 30
_STATUSES = {TrialState.COMPLETE: "FINISHED", TrialState.PRUNED: "KILLED"}
#: Errors for which a retry would fail in the same way.
_PERMANENT_ERRORS = {"INVALID_PARAMETER_VALUE", "INVALID_STATE", "RESOURCE_DOES_NOT_EXIST"}
# MLflow's limits.
_MAX_KEY_LENGTH, _MAX_VALUE_LENGTH = 250, 6000


class MLflowCallback:
    """A callback for `optimize` that logs each trial as a run, with one experiment per study.

    A run has the trial's parameters, values, curves, attributes and state. If the tracking server
    is unreachable, the search continues and the runs are sent when the server recovers.

    Args:
        tracking_uri: The tracking server's URI. Defaults to MLflow's configured URI.
        metric_name: The metric name for the objective value, or one name per objective.
    """

    @reject_optuna_arguments
    def __init__(
        self, tracking_uri: str | None = None, metric_name: str | Sequence[str] = "value"
    ) -> None:
        self._uri, self._metric_name = tracking_uri, metric_name
        self._queue: deque[tuple[str, list[str], FrozenTrial]] = deque()
        #: The run created for the head of `_queue`, so that a retry does not create a duplicate.
        self._run_id: str | None = None
        self._lock, self._sender = Lock(), Thread()
        #: One thread sends at a time, and at most one other waits for this lock.
        self._send_lock = Lock()
        self._has_backlog = self._is_sender_waiting = False

    def __call__(self, study: Study, trial: FrozenTrial) -> None:
        metric_names = self._get_metric_names(len(study.directions))
        with self._lock:
            self._queue.append((study.study_name, metric_names, trial))
            if not self._is_sender_waiting:
                self._is_sender_waiting = True
                self._sender = Thread(target=self._send_queued_runs, name="tunekit", daemon=True)
                self._sender.start()
            # MLflow retries for minutes, which must not block the search.
            self._sender.join(0.2 if self._has_backlog else _SEND_TIMEOUT_SECONDS)
            if self._queue:
                self._warn_of_backlog("no response yet")

    def _get_metric_names(self, n_objectives: int) -> list[str]:
        name = self._metric_name
        if isinstance(name, str):
            return [name] if n_objectives == 1 else [f"{name}_{i}" for i in range(n_objectives)]
        if len(name) != n_objectives:
            raise ValueError(f"metric_name must have {n_objectives} name(s); got {list(name)}.")
        return list(name)

    def _warn_of_backlog(self, cause: str) -> None:
        if not self._has_backlog:
            self._has_backlog = True
            _logger.warning("Cannot send trials to MLflow: %s. They are saved in the study.", cause)

    def _send_queued_runs(self) -> None:
        with self._send_lock:
            self._is_sender_waiting = False
            try:
                client = MlflowClient(self._uri)
                while self._queue:
                    try:
                        self._send_run(client, *self._queue[0])
                    except MlflowException as error:
                        if error.error_code not in _PERMANENT_ERRORS:
                            raise
                        number, cause = self._queue[0][2].number, _describe_error(error)
                        _logger.warning("MLflow rejected trial %d: %s.", number, cause)
                    self._run_id = None
                    self._queue.popleft()
                self._has_backlog = False
            except Exception as error:
                self._warn_of_backlog(_describe_error(error))

    def _send_run(self, client: Any, experiment: str, names: list[str], trial: FrozenTrial) -> None:
        times = trial.datetime_start, trial.datetime_complete
        start, end = (int(1000 * time.timestamp()) if time else 0 for time in times)
        if self._run_id is None:
            experiment_id = _get_or_create_experiment(client, experiment)
            run = client.create_run(experiment_id, start, run_name=str(trial.number))
            self._run_id = run.info.run_id
        curves = {f"{names[0]}_reported": trial.intermediate_values, **trial.metrics}
        curves = {name: curve for name, curve in curves.items() if name not in names}
        points = [(name, v, step) for name, curve in curves.items() for step, v in curve.items()]
        points += [(name, value, 0) for name, value in zip(names, trial.values or (), strict=False)]
        tags: dict[str, Any] = {"number": trial.number, "state": trial.state.name}
        tags |= {"error": trial.error.cause} if trial.error else {}
        tags |= {f"user_{k}" if k in tags else k: value for k, value in trial.user_attrs.items()}
        client.log_batch(
            self._run_id,
            [Metric(_sanitize_key(name), value, end, step) for name, value, step in points],
            [Param(*pair) for pair in _encode_entries(trial.params).items()],
            [RunTag(*pair) for pair in _encode_entries(tags).items()],
        )
        client.set_terminated(self._run_id, _STATUSES.get(trial.state, "FAILED"), end)

    def __reduce__(self) -> tuple[Any, ...]:
        return MLflowCallback, (self._uri, self._metric_name)


def _get_or_create_experiment(client: Any, name: str) -> str:
    """Return the experiment's ID. Add a suffix to `name` if a deleted experiment still has it."""
    name = _encode_text(name)[:_MAX_KEY_LENGTH]
    for suffix in count(1):
        candidate = name if suffix == 1 else f"{name} ({suffix})"
        if client.get_experiment_by_name(candidate) is None:
            try:
                return str(client.create_experiment(candidate))
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":  # Created by another worker.
                    raise
        experiment = client.get_experiment_by_name(candidate)
        if experiment and experiment.lifecycle_stage == "active":
            break
    return str(experiment.experiment_id)


def _encode_text(text: str) -> str:
    """Escape lone surrogates and NUL, which the tracking database rejects."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")


def _describe_error(error: Exception) -> str:
    return re.sub(r"://\S*@", "://***@", str(error))[:300]


def _sanitize_key(name: str) -> str:
    """Return a valid MLflow key. MLflow rejects most punctuation and non-normalised paths."""
    parts = re.sub(r"[^\w./ -]", "_", name[:_MAX_KEY_LENGTH]).split("/")
    key = "/".join(re.sub(r"^\.*$|^\.\.", "_", part) for part in parts)
    # A modified name gets a checksum to avoid collisions.
    return key if key == name else f"{key[: _MAX_KEY_LENGTH - 9]}_{crc32(ascii(name).encode()):08x}"


def _encode_entries(entries: dict[str, Any]) -> dict[str, str]:
    return {_sanitize_key(k): _encode_text(str(v))[:_MAX_VALUE_LENGTH] for k, v in entries.items()}
