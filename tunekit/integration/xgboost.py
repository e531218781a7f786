"""Pruning callback for XGBoost."""

import re
from typing import Any

from tunekit.integration.reporter import Reporter, explain_missing_import
from tunekit.trial import BaseTrial

with explain_missing_import("XGBoost", "xgboost"):
    from xgboost.callback import TrainingCallback

#: Matches a built-in metric at the end of a key. The direction of a custom metric is unknown.
_KNOWN_METRIC = re.compile(
    r"-((?P<higher>auc|aucpr|pre|map|ndcg)|rmse|rmsle|mae|mape|mphe|m?logloss|m?error|nloglik"
    r"|deviance|quantile)(@[\d.]+)?-?$"
)


class XGBoostPruningCallback(TrainingCallback):  # type: ignore[misc]
    """Reports an XGBoost metric and raises `TrialPruned` when the trial should be pruned.

    The step is the boosting round, including the rounds of `xgb_model`. A missing metric raises
    `ValueError` at the first report.

    Args:
        trial: The current trial.
        observation_key: "<data set>-<metric>", such as "validation-logloss" for `xgboost.train`,
            "test-logloss" for `xgboost.cv` and "validation_0-logloss" for the estimators.
    """

    def __init__(self, trial: BaseTrial, observation_key: str) -> None:
        super().__init__()
        self._reporter = Reporter(trial, observation_key, "XGBoost")

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        latest = {
            # `xgboost.cv` logs (mean, standard deviation) tuples.
            f"{name}-{metric}": values[-1][0] if isinstance(values[-1], tuple) else values[-1]
            for name, metrics in evals_log.items()
            for metric, values in metrics.items()
        }
        if match := _KNOWN_METRIC.search(self._reporter.monitor):
            self._reporter.declare_direction(is_higher_better=bool(match["higher"]))
        self._reporter.require_metric(latest)
        # With `xgb_model`, `epoch` restarts at 0.
        self._reporter.report_or_raise(latest, model.num_boosted_rounds() - 1)
        return False
