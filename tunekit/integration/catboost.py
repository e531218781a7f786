"""Pruning callback for CatBoost."""

import inspect
from contextlib import suppress
from typing import Any

from tunekit.integration.reporter import Reporter, explain_missing_import
from tunekit.trial import BaseTrial
from tunekit.utils.validation import require_integer

with explain_missing_import("CatBoost", "catboost"):
    import catboost

_FIRST_SET_NAMES = {"validation", "validation_0"}


class CatBoostPruningCallback:
    """Reports a CatBoost metric and stops training when the trial should be pruned.

    CatBoost wraps a callback's exception in its own type, so `fit` returns early instead of
    raising. The trial is then pruned regardless of the objective's return value. CatBoost does not
    run callbacks on a GPU.

    Args:
        trial: The current trial.
        metric: The CatBoost metric name, such as "Logloss".
        eval_set_index: The index of the validation set. Defaults to the first.
    """

    def __init__(self, trial: BaseTrial, metric: str, eval_set_index: int | None = None) -> None:
        require_integer("eval_set_index", eval_set_index, 0, optional=True)
        self._reporter = Reporter(trial, metric, "CatBoost's validation set")
        self._set_names = {f"validation_{eval_set_index}"} if eval_set_index else _FIRST_SET_NAMES
        self._n_values: int | None = None
        self._first_step = 0

    def after_iteration(self, info: Any) -> bool:
        """Report the latest metrics. CatBoost calls this after each iteration.

        Args:
            info: The 1-based iteration number and the metric history of each data set.

        Returns:
            Whether to continue training.
        """
        curves = {
            metric if name in self._set_names else f"{name}-{metric}": values
            for name, metrics in info.metrics.items()
            for metric, values in metrics.items()
            if values
        }
        # With `metric_period`, most iterations add no value.
        n_previous, self._n_values = self._n_values, len(curves.get(self._reporter.monitor, ()))
        latest = {name: values[-1] for name, values in curves.items()}
        self._reporter.require_metric(latest)
        if n_previous is None or info.iteration == 1:
            self._first_step = _count_initial_trees()
            with suppress(catboost.CatBoostError):  # A custom metric's direction is unknown.
                is_higher_better = catboost.core.is_maximizable_metric(self._reporter.monitor)
                self._reporter.declare_direction(is_higher_better)
        elif n_previous == self._n_values:
            return True
        return not self._reporter.report_metrics(latest, self._first_step + info.iteration - 1)

    def check_pruned(self) -> None:
        """Raise `TrialPruned` if training was stopped, to skip the rest of the objective."""
        self._reporter.check_pruned()


def _count_initial_trees() -> int:
    """Return the number of trees in `init_model`.

    CatBoost does not pass it to callbacks, so it is read from the stack frame of `_train`.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code.co_qualname != "_CatBoostBase._train":
        frame = frame.f_back
    model = frame.f_locals.get("init_model") if frame else None
    return 0 if model is None else int(model.tree_count_)
