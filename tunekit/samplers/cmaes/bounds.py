"""Boundary handling: folding the Gaussian's unbounded space onto the unit cube.

The map is quadratic near a bound and mirrored beyond it, so an optimum on the bound becomes an
ordinary smooth optimum. Clipping would create a plateau that stalls the search.
"""

import numpy as np

from tunekit.history import Array

#: The quadratic section starts this far inside a bound, and the mirror axis is this far outside.
_BOUND_MARGIN = 0.02
_RADIUS = 0.5 + _BOUND_MARGIN


def fold_points(unbounded: Array) -> Array:
    offsets = unbounded - 0.5
    if np.abs(offsets).max() <= 0.5 - _BOUND_MARGIN:
        return unbounded
    offsets = np.abs((offsets - _RADIUS) % (4 * _RADIUS) - 2 * _RADIUS) - _RADIUS
    depths = np.maximum(np.abs(offsets) - (0.5 - _BOUND_MARGIN), 0)
    return np.clip(0.5 + offsets - np.sign(offsets) * depths**2 / (4 * _BOUND_MARGIN), 0, 1)


def unfold_points(units: Array) -> Array:
    """Invert `fold_points`, returning the preimage between the two mirror axes."""
    gaps = np.maximum(0.5 - np.abs(units - 0.5), 0)
    if gaps.min() >= _BOUND_MARGIN:
        return units
    near_bound = 0.5 + np.sign(units - 0.5) * (_RADIUS - 2 * np.sqrt(_BOUND_MARGIN * gaps))
    return np.where(gaps < _BOUND_MARGIN, near_bound, units)


def find_nearest_image(unbounded: Array, reference: Array) -> Array:
    """Return the coordinates nearest to `reference` that fold to the same point as `unbounded`."""
    images: Array = np.array([unbounded, 1 + 2 * _RADIUS - unbounded])
    images += 4 * _RADIUS * np.rint((reference - images) / (4 * _RADIUS))
    distances = np.abs(images - reference)
    return np.asarray(np.where(distances[1] < distances[0], images[1], images[0]))


def select_first_inside(draws: Array, means: Array) -> Array:
    """Select each sample's first in-bounds draw, or its first draw if there is none.

    `draws` has shape (n_samples, n_alternatives, dimension). Folding would bend a long valley that
    crosses a bound, which slows convergence. Draws may still cross a bound that the mean has
    reached, because the optimum may lie on it.
    """
    if np.abs(draws[:, 0] - 0.5).max() <= 0.5:
        return draws[:, 0]
    is_outside = draws > np.where(means < 1 - _BOUND_MARGIN, 1, np.inf)
    is_outside |= draws < np.where(means > _BOUND_MARGIN, 0, -np.inf)
    return np.asarray(draws[np.arange(len(draws)), is_outside.any(axis=2).argmin(axis=1)])
