import numpy as np
import pytest
from scipy import stats

from tunekit.samplers.tpe.estimator import Kernel, compute_log_mixture


def test_tpe_densities_match_scipy():
    rng = np.random.default_rng(0)
    points, centres = rng.random((5, 3)), rng.random((4, 3))
    points[:, 2], centres[:, 2] = [0.125, 0.375, 0.125, 0.875, 0.625], [0.125, 0.375, 0.375, 0.875]
    kernel = Kernel(
        np.array([0.1, 0.3, 0.2]), np.array([False, False, True]), np.array([9e9, 9e9, 4])
    )
    weights = np.array([4.0, 3, 2, 1])
    gaussians = stats.norm.pdf(points[:, None, :2], centres[:, :2], [0.1, 0.3]).prod(axis=2)
    probabilities = np.where(points[:, None, 2] == centres[:, 2], 0.8 + 0.2 / 4, 0.2 / 4)
    expected = (gaussians * probabilities * 4) @ weights + 2
    log_density = compute_log_mixture(kernel.compute_log_density(points, centres), weights, 2)
    assert np.exp(log_density) == pytest.approx(expected)
    draws = kernel.perturb_centres(np.repeat(centres[:1], 4000, axis=0), rng)
    assert stats.kstest(draws[:, 1], stats.laplace(centres[0, 1], 0.27).cdf).pvalue > 0.01
    assert np.mean(draws[:, 2] < 0.25) == pytest.approx(0.85, abs=0.02)
