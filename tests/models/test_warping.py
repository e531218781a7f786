import numpy as np
import pytest

from tunekit.models.gp import warping


@pytest.mark.parametrize("warp", [warping.warp_half_rank, warping.warp_logarithmic])
@pytest.mark.parametrize("diverged", [1e6, 1e300, np.inf])
def test_warp_is_monotonic_and_robust_to_outlier(warp, diverged):
    values = warping.standardize_values(warp(np.append(np.linspace(1, 2, 29), diverged)))
    assert np.all(np.diff(values) > 0)
    assert values[-2] - values[0] > 0.7
