"""Pruning callback for LightGBM."""

from typing import TYPE_CHECKING, Any

from tunekit.integration.reporter import Reporter
from tunekit.trial import BaseTrial
from tunekit.utils.optuna_compat import create_module_getattr
from tunekit.utils.validation import require_integer


class LightGBMPruningCallback:
    """Reports a LightGBM metric and raises `TrialPruned` when the trial should be pruned.

    It works with `lightgbm.train`, `lightgbm.cv` and the scikit-learn estimators. A missing metric
    raises `ValueError` at the first report.

    Args:
        trial: The current trial.
        metric: The LightGBM metric name, such as "binary_logloss".
        valid_name: The name of the validation set.
        report_interval: The number of boosting rounds between reports.
    """

    def __init__(
        self, trial: BaseTrial, metric: str, valid_name: str = "valid_0", report_interval: int = 1
    ) -> None:
        require_integer("report_interval", report_interval, 1)
        self._reporter = Reporter(trial, f"{valid_name}-{metric}", "LightGBM")
        self._valid_name, self._interval = valid_name, report_interval

    def __call__(self, env: Any) -> None:
        if (env.iteration + 1) % self._interval:
            return
        values, results = {}, env.evaluation_result_list
        for name, metric, value, is_higher_better, *_ in results:
            # `lightgbm.cv` always names its only validation set "valid".
            is_cv_set = name == "valid" and all(row[0] != self._valid_name for row in results)
            values[key := f"{self._valid_name if is_cv_set else name}-{metric}"] = value
            if key == self._reporter.monitor:
                self._reporter.declare_direction(is_higher_better)
        self._reporter.require_metric(values)
        self._reporter.report_or_raise(values, env.iteration)


if not TYPE_CHECKING:
    __getattr__ = create_module_getattr(__name__)
