"""The covariance between results at different fidelities.

The objective drifts as the fidelity falls, so its optimum can move: the correlation of two levels
decays exponentially with the logarithm of their ratio. Each low level also has its own offset.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from tunekit.history import Array

#: The prior variance of a low level's offset, for standardised values.
OFFSET_VARIANCE = 10.0


class Levels(NamedTuple):
    #: The fraction of the full fidelity that each observation got.
    fidelities: Array
    #: The correlation between two levels that are a factor of 9 apart.
    correlation: float

    def correlate_ratio(self, ratio: Array | float) -> Array:
        """Return the correlation between two levels whose fidelities have the given `ratio`."""
        return np.asarray(self.correlation ** np.abs(np.log(ratio) / math.log(9)))

    def compute_terms(self, others: Array | float) -> tuple[Array, Array]:
        """Return the factor on the kernel and the term to add, with a row for each observation."""
        column = self.fidelities[:, None]
        has_same_offset = (column == others) & (column < 1)
        return self.correlate_ratio(column / others), OFFSET_VARIANCE * has_same_offset

    def append_level(self, fidelity: float, count: int) -> Self:
        return self._replace(fidelities=np.append(self.fidelities, [fidelity] * count))


def compute_level_terms(levels: Levels | None) -> tuple[Array | float, Array | float]:
    """Return `Levels.compute_terms` between the observations themselves."""
    return levels.compute_terms(levels.fidelities) if levels else (1.0, 0.0)
