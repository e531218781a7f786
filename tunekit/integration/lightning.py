"""Pruning callback for Lightning."""

import math
import os
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from importlib import import_module
from importlib.util import find_spec
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.context import get_spawning_popen
from threading import Thread
from typing import Any

from tunekit.integration.distributed.trial import DistributedTrial
from tunekit.integration.reporter import Reporter, explain_missing_import, extract_scalars
from tunekit.trial import BaseTrial, Trial

# Lightning has two package names, and a Trainer accepts only callbacks from its own package.
_is_legacy = "lightning" not in sys.modules and (
    "pytorch_lightning" in sys.modules
    or bool(find_spec("pytorch_lightning") and not find_spec("lightning"))
)
with explain_missing_import("Lightning", "lightning"):
    _package = import_module("pytorch_lightning" if _is_legacy else "lightning.pytorch")
Callback: Any = _package.Callback


@dataclass
class _CallbackState:
    """The callback's state. Lightning saves these fields by name in its checkpoints."""

    #: "training" or "validation", once the metric has been logged.
    source: str = ""
    #: Whether the module logs the metric in `on_train_epoch_end`, which runs after the callback's.
    is_late: bool = False
    postponed_epoch: int | None = None
    #: The metrics of a validation that has not been reported yet.
    validated: dict[str, float] = field(default_factory=dict)
    n_validations: int = 0


class PyTorchLightningPruningCallback(Callback):  # type: ignore[misc]
    """Reports a logged metric and stops training when the trial should be pruned.

    The step is the epoch, or the validation index if an epoch has several validations. In a single
    process, and with "ddp" under `optimize_distributed`, it raises `TrialPruned`. With "ddp_spawn"
    or "ddp_fork", all ranks stop together, `fit` returns, and the trial is pruned regardless of the
    objective's return value.

    Args:
        trial: The current trial.
        monitor: The metric name passed to `self.log`.
    """

    def __init__(self, trial: BaseTrial, monitor: str) -> None:
        self._reporter: Reporter = Reporter(trial, monitor, "Lightning")
        self._monitor, self._pid = monitor, os.getpid()
        self._state = _CallbackState()
        #: Whether every rank has the trial, which then shares its decisions by itself.
        self._is_distributed = isinstance(trial, DistributedTrial)
        # Rank 0 may be a subprocess. It reports through this process, the trial's only writer.
        self._pipe, server_end = Pipe()
        args = server_end, self._reporter
        Thread(target=_serve_requests, args=args, name="tunekit", daemon=True).start()

    def check_pruned(self) -> None:
        """Raise `TrialPruned` if training was stopped, to skip the rest of the objective."""
        self._reporter.check_pruned()

    def on_fit_start(self, trainer: Any, module: Any) -> None:
        has_local_trial = os.getpid() == self._pid and isinstance(self._reporter.trial, Trial)
        if has_local_trial and not trainer.is_global_zero and not self._is_distributed:
            raise ValueError(
                "Each rank ran the whole script and created its own trial. "
                'Use strategy="ddp_spawn", or optimize_distributed under torchrun.'
            )

    def on_validation_start(self, trainer: Any, module: Any) -> None:
        if _is_fitting(trainer) and self._monitor in trainer.callback_metrics:
            self._state.source = self._state.source or "training"

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        state, metrics = self._state, extract_scalars(trainer.callback_metrics)
        if _is_fitting(trainer) and state.source != "training" and self._monitor in metrics:
            state.source = "validation"
            state.n_validations += 1
            if _validates_at_epoch_end(trainer):
                state.validated = metrics  # The epoch's training metrics are not logged yet.
            else:
                self._report_metrics(trainer, metrics, _count_validations(trainer, state) - 1)

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        state, metrics = self._state, extract_scalars(trainer.callback_metrics)
        if state.source == "validation":
            if validated := state.validated:
                state.validated = {}
                self._report_metrics(trainer, validated | metrics, trainer.current_epoch)
        elif state.is_late or self._monitor not in metrics:
            state.postponed_epoch = trainer.current_epoch
        else:
            state.source = "training"
            self._report_metrics(trainer, metrics, trainer.current_epoch)

    def on_train_epoch_start(self, trainer: Any, module: Any) -> None:
        self._report_postponed(trainer, may_prune=True)

    def on_train_end(self, trainer: Any, module: Any) -> None:
        self._report_postponed(trainer, may_prune=False)
        if not self._state.source:
            self._call_reporter(trainer, "require_metric", list(trainer.callback_metrics))

    def _report_postponed(self, trainer: Any, may_prune: bool) -> None:
        state, metrics = self._state, extract_scalars(trainer.callback_metrics)
        epoch, state.postponed_epoch = state.postponed_epoch, None
        if epoch is not None and self._monitor in metrics:
            state.source, state.is_late = "training", True
            self._report_metrics(trainer, metrics, epoch, may_prune)

    def _report_metrics(
        self, trainer: Any, metrics: dict[str, float], step: int, may_prune: bool = True
    ) -> None:
        for callback in (*trainer.checkpoint_callbacks, *trainer.early_stopping_callbacks):
            if getattr(callback, "monitor", None) == self._monitor:
                self._call_reporter(trainer, "declare_direction", callback.mode == "max")
        # Training may already be stopping, because of early stopping or an earlier prune.
        may_prune &= not trainer.should_stop
        is_pruned = self._call_reporter(trainer, "report_metrics", metrics, step, may_prune)
        trainer.should_stop |= is_pruned
        if self._is_distributed or (trainer.world_size == 1 and os.getpid() == self._pid):
            self.check_pruned()

    def _call_reporter(self, trainer: Any, *request: Any) -> Any:
        """Call a `Reporter` method on rank 0 and broadcast its result or exception to all ranks."""
        if self._is_distributed:
            return getattr(self._reporter, request[0])(*request[1:])
        result = None
        if trainer.is_global_zero and os.getpid() == self._pid:
            result = _call_method(self._reporter, *request)
        elif trainer.is_global_zero:
            self._pipe.send(request)
            result = self._pipe.recv()
        if isinstance(result := trainer.strategy.broadcast(result), Exception):
            raise result
        return result

    def state_dict(self) -> dict[str, Any]:
        return asdict(self._state)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._state = _CallbackState(**state_dict)

    def __deepcopy__(self, memo: object) -> PyTorchLightningPruningCallback:
        return self

    def __getstate__(self) -> dict[str, Any]:
        # A pipe can be pickled only while a process is being spawned.
        return vars(self) | {"_reporter": None, "_pipe": get_spawning_popen() and self._pipe}


def _is_fitting(trainer: Any) -> bool:
    return bool(trainer.state.fn == "fit" and not trainer.sanity_checking)


def _count_validations(trainer: Any, state: _CallbackState) -> int:
    """Return the number of validations so far.

    It is derived from the batch count where possible, as resuming may skip or repeat a validation.
    """
    interval, epoch_length = trainer.val_check_batch, trainer.num_training_batches
    batches, period = trainer.fit_loop.epoch_loop.batch_progress, trainer.check_val_every_n_epoch
    if not isinstance(interval, int) or (period and epoch_length == math.inf):
        return state.n_validations
    if period is None:
        return int(batches.total.ready // interval)
    n_earlier = trainer.current_epoch // period * (epoch_length // interval)
    return int(n_earlier + batches.current.ready // interval)


def _validates_at_epoch_end(trainer: Any) -> bool:
    """Return whether `val_check_interval` is 1.0. The integer 1 means after every batch."""
    return isinstance(trainer.val_check_interval, float) and trainer.val_check_interval == 1


def _call_method(reporter: Reporter, name: str, *arguments: Any) -> Any:
    """Return the method's result or exception, so that all ranks can raise it and none blocks."""
    try:
        return getattr(reporter, name)(*arguments)
    except Exception as error:
        return error


def _serve_requests(pipe: Connection, reporter: Reporter) -> None:
    with pipe, suppress(EOFError, OSError):  # Ends when the callback is garbage-collected.
        while True:
            pipe.send(_call_method(reporter, *pipe.recv()))
