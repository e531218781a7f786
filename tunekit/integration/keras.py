"""Pruning callback for Keras."""

from typing import Any

from tunekit.integration.reporter import Reporter, explain_missing_import
from tunekit.trial import BaseTrial
from tunekit.utils.validation import require_integer

with explain_missing_import("Keras 3 and a backend", "keras"):
    from keras.callbacks import Callback


class KerasPruningCallback(Callback):  # type: ignore[misc]
    """Reports a metric after each epoch and raises `TrialPruned` when the trial should be pruned.

    Args:
        trial: The current trial.
        monitor: The metric name, such as "val_loss".
        interval: The number of epochs between reports.
    """

    def __init__(self, trial: BaseTrial, monitor: str, interval: int = 1) -> None:
        super().__init__()
        require_integer("interval", interval, 1)
        self._reporter, self._interval = Reporter(trial, monitor, "Keras"), interval
        self._last_period = 0
        self._is_new_run = False

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        self._last_period = 0

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        logs, monitor = logs or {}, self._reporter.monitor
        self._is_new_run |= epoch == 0
        self._reporter.add_names(logs)
        # With `validation_freq`, most epochs have no validation metrics.
        if monitor in logs and (period := (epoch + 1) // self._interval) > self._last_period:
            self._last_period = period
            if direction := _find_direction(self.model.metrics, monitor.removeprefix("val_")):
                self._reporter.declare_direction(is_higher_better=direction == "up")
            self._reporter.report_or_raise(logs, epoch)

    def on_train_end(self, logs: dict[str, Any] | None = None) -> None:
        if self._is_new_run:  # A resumed run may have no validation epochs left.
            self._reporter.require_metric()


def _find_direction(metrics: Any, name: str) -> str | None:
    """Return "up", "down" or None, from the attribute that Keras's `EarlyStopping` reads."""
    for metric in [inner for item in metrics for inner in getattr(item, "metrics", None) or [item]]:
        if metric.name == name:
            return "down" if name == "loss" else getattr(metric, "_direction", None)
    return None
