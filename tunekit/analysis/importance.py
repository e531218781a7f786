"""Parameter importances from a history."""

from collections.abc import Callable, Sequence, Set
from typing import NamedTuple, Self

import numpy as np

from tunekit.analysis.sensitivity import clip_outliers, compute_total_indices
from tunekit.core.params import find_fidelities
from tunekit.core.records import Record
from tunekit.history import EncodedSpace, History, Status
from tunekit.models.estimates import estimate_pruned_losses

_MAX_TRIALS = 400
#: The first trials cover the space best, so subsampling keeps all of these.
_N_FIRST = 100


class Importances(NamedTuple):
    #: Total Sobol indices in descending order.
    indices: dict[str, float]
    #: A description of the trials that were excluded, subsampled or clipped.
    note: str

    @property
    def shares(self) -> dict[str, float]:
        """The indices, scaled to sum to 1."""
        total = sum(self.indices.values()) or 1
        return {name: index / total for name, index in self.indices.items()}

    def select_params(self, names: Sequence[str] | None) -> Self:
        """Return a copy with only the parameters in `names`, or with all if it is None."""
        kept = {n: index for n, index in self.indices.items() if names is None or n in names}
        return self._replace(indices=kept)


def compute_importances(
    history: History,
    target: Callable[[Record], float] | None,
    trial_numbers: Set[int] | None = None,
) -> Importances:
    """Compute the importances for `target`, or for the first objective if it is None.

    If `trial_numbers` is given, use only those trials and the parameter ranges that they span.
    """
    results = history.results
    # Pruned trials identify the poor regions of the space, so their losses are imputed.
    is_usable = ~np.isnan(results.losses[:, 0]) if target else results.statuses != Status.FAILED
    rows = np.flatnonzero(is_usable)
    n_outside = len(history.finished) - len(results)
    if trial_numbers is not None:
        is_selected = np.array(
            [record.number in trial_numbers for record in results.records], dtype=bool
        )
        rows = rows[is_selected[rows]]
        n_outside = sum(r.number in trial_numbers for r in history.finished) - int(
            is_selected.sum()
        )
    notes = [f"{n_outside:,} trial(s) outside the current ranges are excluded."] * bool(n_outside)
    if len(rows) > _MAX_TRIALS:
        notes.append(f"Computed from {_MAX_TRIALS} of {len(rows):,} trials.")
        later = np.linspace(_N_FIRST, len(rows) - 1, _MAX_TRIALS - _N_FIRST).astype(int)
        rows = np.concatenate([rows[:_N_FIRST], rows[later]])
    if target is None:
        values, _ = estimate_pruned_losses(history, rows, results.losses[rows, 0])
    else:
        values = np.array([target(results.records[row]) for row in rows], dtype=float)
    rows, values = rows[~np.isnan(values)], values[~np.isnan(values)]
    if len(rows) < 2:
        raise ValueError(
            f"Importance requires at least 2 results that are not NaN; got {len(rows)}."
        )
    if n_clipped := np.sum((clip_outliers(values) != values) | np.isinf(values)):
        notes.append(f"{n_clipped} outlying or infinite result(s) were clipped.")
    by_name = dict.fromkeys((param.name for param in history.params), 0.0)
    if by_name:
        space, points = EncodedSpace.from_history(history), results.points[rows]
        indices = compute_total_indices(
            space, points, values, is_local=trial_numbers is not None
        ).tolist()
        # A parameter has one column per range that it alternates between, so sum over them.
        for param, index in zip(history.params, indices, strict=True):
            by_name[param.name] += index
    for column, _ in find_fidelities(tuple(history.params)):  # Only full runs are compared.
        by_name.pop(history.params[column].name, None)
    return Importances(dict(sorted(by_name.items(), key=lambda pair: -pair[1])), " ".join(notes))
