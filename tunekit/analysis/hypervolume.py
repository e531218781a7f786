"""The hypervolume of a study's Pareto front as a function of the trial number."""

from collections.abc import Sequence, Set
from typing import NamedTuple

import numpy as np

from tunekit.history import History

#: The maximum number of trials at which the volume is computed. Lower with many objectives.
_MAX_POINTS = 200
#: Above this many objectives, the exact volume is too slow and is approximated.
_MAX_EXACT_OBJECTIVES = 5


class Hypervolumes(NamedTuple):
    #: The trial numbers at which the volume was computed, and the cumulative volume at each.
    numbers: list[int]
    volumes: list[float]
    #: The reference point, as objective values instead of losses.
    reference: list[float]


def compute_hypervolumes(
    history: History,
    reference: Sequence[float] | None = None,
    trial_numbers: Set[int] | None = None,
) -> Hypervolumes:
    """Return the cumulative hypervolumes of the feasible, finite results.

    `reference` defaults to 10% of the range beyond the worst results.
    If `trial_numbers` is given, only
    those trial numbers add volume, and the reference point is unchanged.
    """
    import moocore

    signs = np.array(history.signs)
    records = [r for r in history.records if r.values and r.is_feasible]
    losses = np.array([r.values for r in records]).reshape(-1, len(signs)) * signs
    is_finite = np.isfinite(losses).all(axis=1)
    numbers, losses = np.array([r.number for r in records])[is_finite], losses[is_finite]
    if not len(losses):
        return Hypervolumes([], [], list(reference or ()))
    spans = np.ptp(losses, axis=0)
    default = losses.max(axis=0) + 0.1 * np.where(spans, spans, 1)
    reference_losses = default if reference is None else np.array(reference) * signs
    if trial_numbers is not None:
        is_selected = [number in trial_numbers for number in numbers.tolist()]
        numbers, losses = numbers[is_selected], losses[is_selected]
        if not len(losses):
            return Hypervolumes([], [], (reference_losses * signs).tolist())
    count = min(len(losses), _MAX_POINTS if len(signs) <= 4 else _MAX_POINTS // 10)
    ends = np.unique(np.linspace(1, len(losses), count).round().astype(int))
    is_exact = len(signs) <= _MAX_EXACT_OBJECTIVES
    compute_volume = moocore.hypervolume if is_exact else moocore.hv_approx
    front, volumes = losses[:0], []
    for batch in np.split(losses, ends[:-1]):
        front = moocore.filter_dominated(np.concatenate([front, batch]))
        volumes.append(float(compute_volume(front, ref=reference_losses)))
    return Hypervolumes(numbers[ends - 1].tolist(), volumes, (reference_losses * signs).tolist())
