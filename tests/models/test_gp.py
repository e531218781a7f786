import numpy as np
import pytest
from scipy import optimize
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from tunekit.models.gp import kernel
from tunekit.models.gp import regression as gp
from tunekit.models.gp.kernel import Features, HyperparameterPrior, Hyperparameters


def test_likelihood_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    points = rng.random((15, 3))
    points[:, 2], points[::3, 1] = rng.choice([0.25, 0.75], 15), np.nan
    observed = gp.Observations(points, rng.standard_normal(15), np.zeros(15))
    features = Features(np.array([False, False, True]), points)
    prior = HyperparameterPrior.from_dimension(3)
    compute_loss = gp.MarginalLikelihood(features, observed, prior).compute_loss_and_gradient
    logs = prior.means + 0.3 * rng.standard_normal(len(prior.means))
    numeric = optimize.approx_fprime(logs, lambda x: compute_loss(x)[0], 1e-6)
    assert compute_loss(logs)[1] == pytest.approx(numeric, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("trend_variance", [0.0, 0.6])
def test_posterior_matches_scikit_learn(trend_variance):
    rng = np.random.default_rng(0)
    points, test_points = rng.random((25, 3)), rng.random((10, 3))
    values, extra_noise = np.sin(4 * points).sum(axis=1), rng.uniform(0, 0.1, 25)
    lengthscales = np.array([0.3, 0.7, 1.5])
    hyper = Hyperparameters(lengthscales, smooth=1.7, rough=0.2, trend=trend_variance, noise=0.01)
    features = Features(np.zeros(3, dtype=bool), points)
    model = gp.GaussianProcess(features, hyper, gp.Observations(points, values, extra_noise))

    def build_inputs(x):
        """Return the scaled coordinates, followed by the trend features."""
        return np.hstack([x / lengthscales, features.transform_points(x)[1].T])

    def create_rational_quadratic(scale):
        """Return 1 / (1 + scale * r^2). scikit-learn's form is 1 / (1 + r^2 / (2 * length^2))."""
        return kernels.RationalQuadratic(length_scale=(2 * scale) ** -0.5, alpha=1)

    distance_kernel = hyper.smooth * create_rational_quadratic(1)
    distance_kernel += hyper.rough * create_rational_quadratic(kernel.ROUGH_SCALE)

    class ReferenceKernel(kernels.Kernel):
        """Applies scikit-learn's kernels to the two column groups of `build_inputs`."""

        def __init__(self):
            pass

        def __call__(self, X, Y=None):
            Y = X if Y is None else Y
            trend = hyper.trend * kernels.DotProduct(sigma_0=0)(X[:, 3:], Y[:, 3:])
            return distance_kernel(X[:, :3], Y[:, :3]) + trend + kernel.CONSTANT_VARIANCE

        def diag(self, X):
            return self(X).diagonal().copy()

        def is_stationary(self):
            return False

    reference = GaussianProcessRegressor(
        ReferenceKernel(), alpha=hyper.noise + extra_noise, optimizer=None
    ).fit(build_inputs(points), values)
    expected_mean, expected_cov = reference.predict(build_inputs(test_points), return_cov=True)

    mean, std = model.predict(test_points)
    # The tolerance allows for the jitter of 1e-8 in the Cholesky factorisation.
    assert mean == pytest.approx(expected_mean, abs=1e-6)
    assert std**2 == pytest.approx(expected_cov.diagonal(), abs=1e-6)
    assert model.predict_mean(test_points) == pytest.approx(expected_mean, abs=1e-6)
    assert model.predict_covariance(test_points) == pytest.approx(expected_cov, abs=1e-6)
    assert model.fitted == pytest.approx(reference.predict(build_inputs(points)), abs=1e-6)
