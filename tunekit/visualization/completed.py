"""Selection of the completed trials and parameters to plot."""

from collections.abc import Callable, Sequence

import numpy as np

from tunekit.analysis.importance import Importances, compute_importances
from tunekit.analysis.plot_data import sample_by_group
from tunekit.core.records import Record, group_rows_by_space
from tunekit.core.table import build_param_columns
from tunekit.history import Array, Indices
from tunekit.study import Study
from tunekit.trial import FrozenTrial
from tunekit.trial.frozen import freeze_record
from tunekit.utils.validation import require_params
from tunekit.visualization.columns import Column, build_column
from tunekit.visualization.style import Layout, escape_labels, escape_text, format_ticks

Target = Callable[[FrozenTrial], float]
#: A target is maximised if its rank correlation with the loss is below this.
_MAXIMIZED_CORRELATION = -0.8


def get_objective_name(study: Study, index: int) -> str:
    if names := study.metric_names:
        return escape_text(names[index])
    return "value" if len(study.directions) == 1 else f"objective {index}"


def get_target_name(study: Study, target: Target | None, target_name: str | None) -> str:
    if target_name:
        return escape_text(target_name)
    return "target" if target else get_objective_name(study, 0)


def _rank_values(values: Array) -> Array:
    """Return ranks from 0 to 1. Ties get their average rank."""
    ordered = np.sort(values)
    totals = ordered.searchsorted(values) + ordered.searchsorted(values, "right") - 1
    return np.asarray(totals / max(1, 2 * (len(values) - 1)))


class CompletedTrials:
    """The trials of a study that completed at full fidelity, ordered by trial number."""

    def __init__(self, study: Study, target: Target | None = None, name: str | None = None) -> None:
        history = study.history
        self.records = [r for r in history.records if r.values and r.fidelity == 1]
        self.numbers = np.array([record.number for record in self.records], dtype=np.intp)
        self.is_feasible = np.array([record.is_feasible for record in self.records], dtype=bool)
        self.sign = history.signs[0]
        if target is None:
            self.values = self.get_objective_values(0)
        else:
            self.values = np.array([target(freeze_record(r)) for r in self.records], dtype=float)
            self.sign = self._infer_target_sign(history.signs)
        self.title = get_target_name(study, target, name)
        self._param_names = list({param.name: None for param in history.params})

    def get_objective_values(self, index: int) -> Array:
        return np.array([r.values[index] for r in self.records if r.values], dtype=float)

    def _infer_target_sign(self, signs: Sequence[float]) -> float:
        """Return the direction of the objective that the target follows, or else 1 (minimise)."""
        objectives = list(map(self.get_objective_values, range(len(signs))))
        for sign, values in zip(signs, objectives, strict=True):
            if (self.values == values).all():
                return sign
        if len(signs) > 1 or len(self.values) < 5:
            return 1.0
        x, y = (_rank_values(values) - 0.5 for values in (self.values, signs[0] * objectives[0]))
        return -1.0 if x @ y < _MAXIMIZED_CORRELATION * np.sqrt((x @ x) * (y @ y)) else 1.0

    def compute_losses(self) -> Array:
        """Return the values with lower being better, and NaN for infeasible trials."""
        return np.where(self.is_feasible, self.sign * self.values, np.nan)

    def downsample_rows(self, max_count: int, required: Sequence[int] = ()) -> tuple[Indices, str]:
        """Return about `max_count` rows, including the best and `required`, and a note."""
        count = len(self.records)
        if count <= max_count:
            return np.arange(count), ""
        best = self.compute_losses().argsort(kind="stable")[: max_count // 10].tolist()
        get_feasibility = self.is_feasible.tolist().__getitem__
        others = sample_by_group(range(count), get_feasibility, max_count - len(best))
        rows = np.unique([*best, *others, *required])
        return rows, f"Showing {len(rows):,} of {count:,} trials, the best included."

    def compute_ranks(self, rows: Indices) -> Array:
        """Return the ranks of `rows` from 0 (worst) to 1 (best), which are robust to outliers."""
        return _rank_values(-self.sign * self.values[rows])

    def build_rank_ticks(self, rows: Indices) -> Layout:
        """Return ticks for a colour bar of ranks, labelled with objective values."""
        ordered = np.sort(self.values[rows])[:: -int(self.sign)]
        quantiles = [0, 0.25, 0.5, 0.75, 1] if len(rows) else []
        labels = format_ticks([ordered[round(q * (len(rows) - 1))] for q in quantiles])
        return {"tickvals": quantiles, "ticktext": labels}

    def build_columns(
        self, names: Sequence[str] | None, rows: Indices, extra: Sequence[Record] = ()
    ) -> list[Column]:
        """Return a column for each of `names` (all if None), over `rows` followed by `extra`."""
        if isinstance(names, str):
            names = [names]
        require_params(names if self.records else None, self._param_names)
        records = [*(self.records[row] for row in rows), *extra]
        params = {p.name: p for space in group_rows_by_space(records) for p in space}
        cells = build_param_columns(records)
        selected = [name for name in names or self._param_names if name in params]
        titles = zip(selected, escape_labels(selected, 24), strict=True)
        return [build_column(n, title, cells[n], params[n].distribution) for n, title in titles]


def compute_plot_importances(study: Study, target: Target | None) -> Importances:
    """Return the parameter importances, which are empty with fewer than two completed trials."""
    history = study.history
    if history.n_complete < 2:
        return Importances({}, "")
    if target is None and len(history.signs) > 1:
        return compute_importances(history, lambda record: record.value)
    return compute_importances(history, target and (lambda record: target(freeze_record(record))))


def select_params(
    study: Study, params: Sequence[str] | None, target: Target | None, max_count: int
) -> tuple[Sequence[str] | None, str]:
    """Return the parameters to plot (None for all) and a note if any are omitted.

    If `params` is None and the study has more than `max_count`, select the most important.
    """
    names = list({param.name: None for param in study.history.params})
    if params is not None or len(names) <= max_count:
        return params, ""
    selected = list(compute_plot_importances(study, target).indices or names)[:max_count]
    return selected, f"Showing the {max_count} most important of {len(names)} parameters."
