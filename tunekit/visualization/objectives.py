"""Plots of objective values, independent of the parameters."""

from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any

import numpy as np

from tunekit.analysis.hypervolume import compute_hypervolumes
from tunekit.study import Study
from tunekit.trial import FrozenTrial
from tunekit.trial.frozen import freeze_record
from tunekit.utils.optuna_compat import reject_optuna_arguments
from tunekit.visualization import style
from tunekit.visualization.completed import CompletedTrials, Target, get_objective_name
from tunekit.visualization.style import build_axis, build_figure, escape_text

_MAX_MARKERS = 4000


def plot_edf(
    study: Study | Sequence[Study], *, target: Target | None = None, target_name: str | None = None
) -> Any:
    """Plot the empirical distribution function of the feasible completed trials' values.

    Args:
        study: A study, or a list of studies to compare.
        target: Returns the value to plot for a completed trial. Defaults to the first objective.
        target_name: The label of the plotted value.

    Returns:
        A Plotly figure.
    """
    studies = [study] if isinstance(study, Study) else list(study)
    results = [CompletedTrials(item, target, target_name) for item in studies]
    traces = []
    names = style.escape_labels([item.study_name for item in studies], 60)
    for name, completed, color in zip(names, results, cycle(style.PALETTE)):
        values = np.sort(completed.values[completed.is_feasible & np.isfinite(completed.values)])
        rows = np.linspace(0, len(values) - 1, min(len(values), 1000)).astype(int)
        fractions, line = (rows + 1) / max(1, len(values)), {"shape": "hv", "color": color}
        traces.append(style.build_line(values[rows], fractions, line, name=name))
    values = np.concatenate([completed.values for completed in results])
    x_axis, note = style.build_value_axis(values, results[0].sign, results[0].title)
    y_axis = build_axis("fraction of trials", range=[0, 1.02], tickformat=".0%")
    layout = {"xaxis": x_axis, "yaxis": y_axis}
    return build_figure("Distribution of results", traces, layout, [note])


@reject_optuna_arguments
def plot_pareto_front(
    study: Study,
    *,
    target_names: Sequence[str] | None = None,
    include_dominated_trials: bool = True,
    targets: Callable[[FrozenTrial], Sequence[float]] | None = None,
) -> Any:
    """Plot two or three objectives against each other and highlight the Pareto front.

    Args:
        study: The study to plot.
        target_names: The axis labels. Defaults to the study's metric names.
        include_dominated_trials: Whether to show the trials that are not on the front.
        targets: Returns a trial's two or three coordinates. Required with more objectives.

    Returns:
        A Plotly figure.

    Raises:
        ValueError: The number of coordinates is not 2 or 3, or differs from that of the names.
    """
    history, completed = study.history, CompletedTrials(study)
    signs = list(history.signs)
    if len(signs) > 1 and not completed.records:
        return build_figure("Pareto front", [], {})
    columns = [completed.get_objective_values(index) for index in range(len(signs))]
    names = [get_objective_name(study, index) for index in range(len(signs))]
    if targets is not None:
        points = [targets(freeze_record(record)) for record in completed.records]
        columns = list(np.array(points, dtype=float).T)
        names = [f"target {index}" for index in range(len(columns))]
    names = [escape_text(name) for name in target_names] if target_names else names
    if len(columns) not in (2, 3) or len(names) != len(columns):
        raise ValueError(
            f"A Pareto plot requires 2 or 3 targets and as many target_names; got {len(columns)} "
            f"and {len(names)}. Select objectives with targets=lambda trial: trial.values[:2]."
        )
    is_front = np.isin(completed.numbers, [history.finished[i].number for i in history.front])
    rows, note = completed.downsample_rows(_MAX_MARKERS)
    rows = rows[~is_front[rows]] if include_dominated_trials else rows[:0]
    # Among overlapping markers, Plotly's hover prefers the smaller, and then the one drawn on top.
    size = 7 if len(rows) < 500 else 5
    front_marker = {"color": style.ORANGE, "line": {"color": "#26303a", "width": 1}}
    groups = [
        ("infeasible", style.GREY, rows[~completed.is_feasible[rows]]),
        ("dominated", style.BLUE, rows[completed.is_feasible[rows]]),
        ("Pareto front", front_marker, np.flatnonzero(is_front)),
    ]
    lines = [f"{name}: %{{{key}}}" for name, key in zip(names, "xyz", strict=False)]
    hover = {"hovertemplate": "<br>".join(["trial %{customdata}", *lines]) + "<extra></extra>"}
    traces: list[style.Trace] = []
    for name, color, subset in groups:
        x, y = columns[0][subset], columns[1][subset]
        traces.append(style.build_markers(x, y, completed.numbers[subset], name, color) | hover)
        traces[-1]["marker"]["size"] = size if len(columns) == 2 else 3
        if len(columns) == 3:
            traces[-1] |= {"type": "scatter3d", "z": columns[2][subset]}
    keys = ["xaxis", "yaxis", "zaxis"]
    if len(columns) == 3:
        scene = {key: {"title": {"text": name}} for key, name in zip(keys, names, strict=True)}
        return build_figure("Pareto front", traces, {"scene": scene, "height": 600}, [note])
    layout: dict[str, Any] = {"height": 480, "showlegend": True}
    for key, column, sign, name in zip(keys, columns, signs, names, strict=False):
        # The front's endpoints are extreme in one objective, but are not outliers.
        layout[key], axis_note = style.build_value_axis(
            column, 0 if targets else sign, name, column[is_front]
        )
        note = f"{note} {axis_note}".strip()
    return build_figure("Pareto front", traces, layout, [note])


def plot_hypervolume_history(study: Study, reference_point: Sequence[float] | None = None) -> Any:
    """Plot the hypervolume dominated by the feasible results after each trial.

    Args:
        study: A multi-objective study.
        reference_point: The worst value that contributes, for each objective. Defaults to 10% of
            the range beyond the worst result.

    Returns:
        A Plotly figure.

    Raises:
        ValueError: The study has one objective, or `reference_point` has the wrong length.
    """
    history, n_objectives = study.history, len(study.directions)
    if n_objectives == 1:
        raise ValueError(
            "study must have at least 2 objectives; got 1. Use plot_optimization_history instead."
        )
    if reference_point is not None and len(reference_point) != n_objectives:
        raise ValueError(
            f"reference_point must have {n_objectives} values, one per objective; "
            f"got {reference_point=}."
        )
    numbers, volumes, reference = compute_hypervolumes(history, reference_point)
    trace = style.build_line(numbers, volumes, {"shape": "hv", "color": style.BLUE})
    n_results = sum(record.is_feasible for record in history.finished if record.values)
    notes = [
        f"Reference point: ({', '.join(f'{x:.4g}' for x in reference)})." * bool(numbers),
        f"Computed at {len(numbers)} of {n_results:,} results." * (len(numbers) < n_results),
    ]
    layout = {"xaxis": build_axis("trial"), "yaxis": build_axis("hypervolume")}
    return build_figure("Hypervolume", [trace], layout, notes)
