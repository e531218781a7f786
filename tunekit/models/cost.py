"""Prediction of a trial's cost from its parameters."""

import numpy as np

from tunekit.core.records import COMPLETE, FAIL
from tunekit.distributions import IntDistribution
from tunekit.history import Array, History
from tunekit.history.ranking import get_refit_count
from tunekit.history.search_space import EncodedSpace
from tunekit.models.gp.kernel import Features, Hyperparameters
from tunekit.models.gp.regression import GaussianProcess, Observations
from tunekit.models.learning_curves import StepCountEstimator

_MAX_FITTED = 80
_NOISE = 0.05
#: Prior slope of the log cost in each integer parameter, which is often a tree or layer count.
_INTEGER_SLOPE = 1.5


class CostModel:
    """A Gaussian process of the log cost. Costs are smooth, so its hyperparameters are fixed."""

    def __init__(self, history: History, count: int) -> None:
        """Fit the model to the first `count` results."""
        self.count = count
        self._is_integer = [isinstance(p.distribution, IntDistribution) for p in history.params]
        rows = _select_informative_rows(history, count)
        points, log_costs = history.results.points[rows], np.log(_extrapolate_costs(history, rows))
        log_costs -= self._compute_prior_mean(points)
        hyper = Hyperparameters.from_prior(points.shape[1], _NOISE)
        features = Features(EncodedSpace.from_history(history).is_choice, points)
        values = log_costs - log_costs.mean() if rows else log_costs
        observed = Observations(points, values, 0 * values)
        self._model = GaussianProcess(features, hyper, observed) if rows else None

    @staticmethod
    def from_history(history: History) -> CostModel:
        count = get_refit_count(len(history.results))
        key = CostModel, history.has_set_costs
        latest = history.cached(key, lambda _: [CostModel(history, count)])
        if latest[0].count != count:
            latest[0] = CostModel(history, count)
        return latest[0]

    def _compute_prior_mean(self, points: Array) -> Array:
        return np.asarray(_INTEGER_SLOPE * np.nansum(points[:, self._is_integer] - 0.5, axis=1))

    def predict_log_cost(self, points: Array) -> Array:
        """Predict the log cost of each point, up to an additive constant."""
        residuals = self._model.predict_mean(points) if self._model else 0
        return self._compute_prior_mean(points) + residuals


def _select_informative_rows(history: History, count: int) -> list[int]:
    """Select training rows. Skip failures and cache hits, whose cost is unrelated to parameters."""
    records = history.results.records[:count]
    rows = [i for i, r in enumerate(records) if r.state is not FAIL and history.costs.get_cost(r)]
    older, latest = rows[: -_MAX_FITTED // 2], rows[-_MAX_FITTED // 2 :]
    return older[:: 1 + 2 * len(older) // _MAX_FITTED] + latest


def _extrapolate_costs(history: History, rows: list[int]) -> Array:
    """Return costs with partial trials scaled to full size, which a completed trial must pay."""
    records, costs = [history.results.records[row] for row in rows], history.results.costs[rows]
    costs /= history.results.fidelities[rows]
    if completed := [
        record
        for record in records
        if record.values and record.reports.steps and record.fidelity == 1
    ]:
        estimator = StepCountEstimator(completed, history.signs[0])
        for i, record in enumerate(records):
            if record.state is not COMPLETE and record.reports.steps:
                costs[i] *= max(1, estimator.estimate_median(record) / record.reports.n_steps_run)
    return costs
