"""Gaussian process regression. Equation numbers refer to Rasmussen and Williams (2006)."""

from contextlib import ContextDecorator
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize
from threadpoolctl import ThreadpoolController

from tunekit.history import Array, Mask
from tunekit.models.gp.kernel import (
    CONSTANT_VARIANCE,
    ROUGH_SCALE,
    Features,
    HyperparameterPrior,
    Hyperparameters,
    compute_distance_terms,
)
from tunekit.models.gp.levels import OFFSET_VARIANCE, Levels, compute_level_terms

_JITTERS = 1e-8, 1e-6, 1e-4, 1e-2, 1, 100


class _SingleThreadedBlas(ContextDecorator):
    """Limits BLAS to one thread, which is faster on small matrices and gives reproducible results.

    The limit is process-wide: the first thread to enter sets it, and the last to exit restores it.
    """

    def __init__(self) -> None:
        self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        self._lock, self._depth = Lock(), 0
        self._saved: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            self._depth += 1
            if self._depth == 1:
                self._saved = [(lib, n) for lib in self._libraries if (n := lib.num_threads) > 1]
                for library, _ in self._saved:
                    library.set_num_threads(1)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._depth -= 1
            for library, count in () if self._depth else self._saved:
                if library.num_threads == 1:  # Otherwise another thread has set a new limit.
                    library.set_num_threads(count)


single_threaded_blas = _SingleThreadedBlas()


class Observations(NamedTuple):
    points: Array
    values: Array
    #: Variance added to the fitted noise, for imputed or unreliable values.
    extra_noise: Array
    #: None if all values are from full runs.
    levels: Levels | None = None

    def select_rows(self, rows: slice | Mask) -> Observations:
        levels = self.levels and self.levels._replace(fidelities=self.levels.fidelities[rows])
        return Observations(self.points[rows], self.values[rows], self.extra_noise[rows], levels)


class MarginalLikelihood:
    """The log marginal likelihood of the observations plus the hyperparameters' log prior."""

    def __init__(
        self, features: Features, observed: Observations, prior: HyperparameterPrior
    ) -> None:
        self._param_indices, self._observed, self._prior = features.param_indices, observed, prior
        self._vectors, trends, means = features.transform_points(observed.points)
        self._trend_terms = trends.T @ trends
        self._y = observed.values - means
        self._factors, self._offsets = compute_level_terms(observed.levels)

    def compute_loss_and_gradient(self, logs: Array) -> tuple[float, Array]:
        """Return the negative log posterior at the log hyperparameters `logs`, and its gradient.

        See equations 5.8 and 5.9.
        """
        hyper, y = Hyperparameters.from_logs(logs), self._y
        x = self._vectors / hyper.lengthscales[self._param_indices, None]
        smooth, rough = compute_distance_terms(x, x, hyper)
        trend = hyper.trend * self._trend_terms
        noise = self._observed.extra_noise + hyper.noise
        K = (smooth + rough + trend + CONSTANT_VARIANCE) * self._factors + self._offsets
        L = _factor_cholesky(K, noise)
        L_inverse = _invert_lower_triangular(L)
        K_inverse = L_inverse.T @ L_inverse
        alpha = K_inverse @ y
        # Twice the derivative of the log likelihood with respect to each entry of K, then of r^2.
        d_K = (alpha[:, None] * alpha - K_inverse) * self._factors
        d_r2 = d_K * (smooth**2 / hyper.smooth + rough**2 * (ROUGH_SCALE / hyper.rough))
        d_feature = x**2 @ d_r2.sum(axis=0) - np.vecdot(x, x @ d_r2)
        d_variance = [np.vdot(d_K, term) for term in (smooth, rough, trend)]
        d_variance.append(hyper.noise * d_K.trace())
        d_lengthscale = 4 * np.bincount(self._param_indices, d_feature, len(hyper.lengthscales))
        offsets = logs - self._prior.means
        d_prior = self._prior.precisions @ offsets
        loss = (alpha @ y + offsets @ d_prior) / 2 + np.log(L.diagonal()).sum()
        return float(loss), d_prior - np.concatenate([d_lengthscale, d_variance]) / 2


class Fit(NamedTuple):
    hyper: Hyperparameters
    #: Up to a constant that depends only on the number of observations.
    log_posterior: float


def fit_hyperparameters(
    features: Features,
    observed: Observations,
    max_evaluations: int,
    prior: HyperparameterPrior | None = None,
) -> Fit:
    """Return the MAP estimate. `prior` defaults to `HyperparameterPrior.from_dimension`."""
    prior = prior or HyperparameterPrior.from_dimension(features.n_params)
    likelihood = MarginalLikelihood(features, observed, prior)
    # Optimise in units of the prior standard deviations, so the first steps are well scaled.
    scales = prior.precisions.diagonal() ** -0.5

    def compute_scaled_loss(x: Array) -> tuple[float, Array]:
        loss, gradient = likelihood.compute_loss_and_gradient(x * scales)
        return loss, gradient * scales

    result = optimize.minimize(
        compute_scaled_loss,
        prior.means / scales,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(prior.lows / scales, prior.highs / scales),
        options={"maxfun": max_evaluations, "ftol": 0.03 / max_evaluations, "gtol": 0.1},
    )
    return Fit(Hyperparameters.from_logs(result.x * scales), -result.fun)


class GaussianProcess:
    def __init__(
        self,
        features: Features,
        hyper: Hyperparameters,
        observed: Observations,
        pending: Array | None = None,
        fidelity: float = 1,
    ) -> None:
        """Condition on `observed`, and on `pending` points at their predicted means.

        The pending points reduce the posterior variance without changing the posterior mean.
        Means are those of a full run. The deviations of `predict` are the part of their
        uncertainty that a run at `fidelity` would resolve.
        """
        pending = observed.points[:0] if pending is None else pending
        self._features, self._hyper = features, hyper
        self._scales = 1 / hyper.lengthscales[features.param_indices, None]
        points = np.concatenate([observed.points, pending])
        vectors, trends, means = features.transform_points(points)
        self._vectors, self._trends = vectors * self._scales, trends.T * hyper.trend
        K, n = self._compute_kernel(vectors, trends), len(observed.values)
        noise = np.concatenate([observed.extra_noise + hyper.noise, np.full(len(pending), 1e-6)])
        levels = observed.levels and observed.levels.append_level(fidelity, len(pending))
        factors, offsets = compute_level_terms(levels)
        # For the many predictions that follow, multiplying by the inverse is faster than solving.
        self._L_inverse = _invert_lower_triangular(_factor_cholesky(K * factors + offsets, noise))
        prior_mean = np.zeros(len(K)) + means
        residuals = observed.values - prior_mean[:n]
        self._alpha = (self._L_inverse[:n, :n] @ residuals) @ self._L_inverse[:n]
        self._offset_terms: Array | float = 0.0
        self._constant_variance, self._fidelity_correlation = CONSTANT_VARIANCE, 1.0
        if levels:
            factors, offsets = levels.compute_terms(fidelity)
            self._alpha *= levels.correlate_ratio(levels.fidelities)
            self._offset_terms = self._L_inverse @ offsets
            self._L_inverse *= factors.T
            self._constant_variance += OFFSET_VARIANCE * (fidelity < 1)
            self._fidelity_correlation = float(levels.correlate_ratio(fidelity))
        #: The posterior (denoised) mean at the observed points, then at the pending points.
        self.fitted: Array = self._alpha @ K + prior_mean

    def _compute_kernel(self, vectors: Array, trends: Array) -> Array:
        K, rough = compute_distance_terms(self._vectors, vectors * self._scales, self._hyper)
        K += rough
        K += self._trends @ trends
        K += CONSTANT_VARIANCE
        return K

    def predict_mean(self, points: Array) -> Array:
        vectors, trends, means = self._features.transform_points(points)
        return np.asarray(self._alpha @ self._compute_kernel(vectors, trends) + means)

    def predict_covariance(self, points: Array) -> Array:
        """Return the posterior covariance of the latent values, (n_points, n_points) (2.24)."""
        vectors, trends, _ = self._features.transform_points(points)
        v, x = self._L_inverse @ self._compute_kernel(vectors, trends), vectors * self._scales
        smooth, rough = compute_distance_terms(x, x, self._hyper)
        prior = smooth + rough + self._hyper.trend * trends.T @ trends
        return np.asarray(prior + CONSTANT_VARIANCE - v.T @ v)

    def predict(self, points: Array) -> tuple[Array, Array]:
        """Return the posterior mean and standard deviation at each point (algorithm 2.1)."""
        hyper, (vectors, trends, means) = self._hyper, self._features.transform_points(points)
        k = self._compute_kernel(vectors, trends)
        v = self._L_inverse @ k
        v += self._offset_terms
        variances = hyper.trend * np.einsum("ij,ij->j", trends, trends)
        variances -= np.einsum("ij,ij->j", v, v)
        variances += hyper.smooth + hyper.rough + self._constant_variance
        return self._alpha @ k + means, self._fidelity_correlation * np.sqrt(variances.clip(1e-12))


def _factor_cholesky(K: Array, noise: Array) -> Array:
    """Return the Cholesky factor of K + diag(`noise`), with the smallest jitter that succeeds."""
    for jitter in _JITTERS:
        L, has_failed = linalg.lapack.dpotrf(K + np.diag(noise + jitter), lower=True)
        if not has_failed:
            return np.asarray(L)
    raise linalg.LinAlgError(f"The kernel matrix is not positive definite with jitter={jitter}.")


def _invert_lower_triangular(L: Array) -> Array:
    return np.asarray(linalg.lapack.dtrtri(L, lower=True)[0])
