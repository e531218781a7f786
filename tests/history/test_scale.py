import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.strategies import ranges
from tunekit.history import Scale


@given(ranges, st.floats(0, 1))
def test_snap_points_matches_distribution_rounding(distribution, unit):
    points = np.array([[unit]])
    Scale([distribution]).snap_points(points)
    if distribution.size < math.inf:
        assert points[0, 0] == pytest.approx(
            distribution.to_unit(distribution.decode(distribution.unit_to_code(points[0, 0])))
        )
    else:
        assert points[0, 0] == unit
