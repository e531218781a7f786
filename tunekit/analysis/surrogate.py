"""A Gaussian process of a study's results, for questions about single parameters."""

from typing import Self

import numpy as np

from tunekit.history import Array, EncodedSpace, History, Mask, rank_rows
from tunekit.models.gp.kernel import Features, HyperparameterPrior
from tunekit.models.gp.regression import (
    GaussianProcess,
    MarginalLikelihood,
    Observations,
    fit_hyperparameters,
    single_threaded_blas,
)
from tunekit.models.gp.targets import build_targets
from tunekit.models.gp.warping import standardize_values, warp_logarithmic

#: The fit uses this many of the first results, of the best, and of evenly spaced others.
_GROUP_SIZE = 40


class Surrogate:
    """Models the first objective's warped and standardised loss."""

    @single_threaded_blas
    def __init__(self, is_choice: Mask, observed: Observations) -> None:
        #: Best first.
        self.observed = observed
        self._is_choice, self._features = is_choice, Features(is_choice, observed.points)
        self._hyper = fit_hyperparameters(self._features, observed, 40).hyper
        self._model = GaussianProcess(self._features, self._hyper, observed)

    @classmethod
    def from_history(cls, history: History) -> Self:
        """Fit to a subset of the results that has a bounded size."""
        results, is_choice = history.results, EncodedSpace.from_history(history).is_choice
        rows = np.arange(len(results))
        if len(rows) > 3 * _GROUP_SIZE:
            spaced = np.linspace(_GROUP_SIZE, len(rows) - 1, _GROUP_SIZE).astype(np.intp)
            best = rank_rows(results, rows)[:_GROUP_SIZE]
            rows = np.unique(np.concatenate([rows[:_GROUP_SIZE], spaced, best]))
        rows = rank_rows(results, rows)
        features = Features(is_choice, results.points[rows])
        return cls(is_choice, build_targets(history, rows, features, warp_logarithmic)[0].observed)

    def fit_better_half(self) -> Surrogate:
        """Fit to the better half of the results, with each ordered column scaled to their span."""
        half = self.observed.select_rows(slice(len(self.observed.values) // 2))
        points, values = half.points, standardize_values(half.values)
        lows, highs = np.fmin.reduce(points), np.fmax.reduce(points)
        scaled = (points - lows) / np.where(highs > lows, highs - lows, 1)
        points = np.where(self._is_choice, points, scaled)
        return Surrogate(self._is_choice, half._replace(points=points, values=values))

    @single_threaded_blas
    def predict_changes(self, origin: Array, points: Array) -> tuple[Array, Array]:
        """Return the mean and standard deviation of each point's loss minus that at `origin`."""
        points = np.vstack([origin, points])
        means, covariance = self._model.predict_mean(points), self._model.predict_covariance(points)
        variances = covariance.diagonal() + covariance[0, 0] - 2 * covariance[0]
        return means[1:] - means[0], np.sqrt(variances[1:].clip(1e-12))

    def predict_profile(self, column: int, units: Array) -> tuple[Array, Array]:
        """Return `predict_changes` for the best point with `column` set to each of `units`."""
        points = np.tile(self.observed.points[0], (len(units), 1))
        points[:, column] = units
        return self.predict_changes(self.observed.points[0], points)

    @single_threaded_blas
    def compute_log_likelihood(self, removed_columns: list[int]) -> float:
        """Return the log marginal likelihood without `removed_columns`, up to a constant."""
        points = self.observed.points.copy()
        points[:, removed_columns] = np.nan
        prior = HyperparameterPrior.from_dimension(len(self._is_choice))
        likelihood = MarginalLikelihood(
            self._features, self.observed._replace(points=points), prior
        )
        return -likelihood.compute_loss_and_gradient(self._hyper.to_logs())[0]
