"""Plots of each parameter's effect on the objective."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tunekit.analysis.plot_data import sample_by_group
from tunekit.core.records import FAIL, PRUNED, Record
from tunekit.history import Array
from tunekit.study import Study
from tunekit.utils.optuna_compat import reject_optuna_arguments
from tunekit.utils.validation import require_params
from tunekit.visualization import style
from tunekit.visualization.columns import Column, estimate_label_height
from tunekit.visualization.completed import (
    CompletedTrials,
    Target,
    compute_plot_importances,
    get_target_name,
    select_params,
)
from tunekit.visualization.style import Layout, Panels, Trace, build_axis, build_figure

_MAX_PARAMS = 12
_MAX_MARKERS = 1500
_MAX_LINES = 1000
_MAX_BARS = 30
_SLICE_HOVER = "trial %{customdata}: %{y}<br>%{hovertext}<extra></extra>"


@reject_optuna_arguments
def plot_param_importances(
    study: Study,
    params: Sequence[str] | None = None,
    *,
    target: Target | None = None,
    target_name: str | None = None,
) -> Any:
    """Plot the result of `get_param_importances` as a bar chart.

    Args:
        study: The study to plot.
        params: The parameters to plot. Defaults to all, or the most important if there are many.
        target: Returns the value to plot for a completed trial. Defaults to the first objective.
        target_name: The label of the plotted value.

    Returns:
        A Plotly figure.

    Raises:
        ValueError: A name in `params` is not a parameter of any trial.
    """
    importances = compute_plot_importances(study, target)
    require_params(params if importances.indices else None, importances.indices)
    selected = importances.select_params(params).shares
    shares = list(selected.items())[:_MAX_BARS][::-1]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": [share for _, share in shares],
        "y": style.escape_labels([name for name, _ in shares], 40),
        "hovertext": [style.escape_text(name, 500) for name, _ in shares],
        "marker": {"color": style.BLUE},
        "texttemplate": "%{x:.0%}",
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "x+text",
    }
    target_label = get_target_name(study, target, target_name)
    layout = {
        "xaxis": build_axis(f"share of the effect on {target_label}", tickformat=".0%"),
        "yaxis": build_axis(type="category", showgrid=False, ticksuffix=" "),
        "height": 170 + 28 * len(shares),
    }
    note = f"Showing {len(shares)} of {len(selected)} parameters." * (len(shares) < len(selected))
    return build_figure("Parameter importance", [bars], layout, [note, importances.note])


def plot_slice(
    study: Study,
    params: Sequence[str] | None = None,
    *,
    target: Target | None = None,
    target_name: str | None = None,
) -> Any:
    """Plot the objective against each parameter.

    Pruned and failed trials are drawn as tick marks beyond the worst value.

    Args:
        study: The study to plot.
        params: The parameters to plot. Defaults to all, or the most important if there are many.
        target: Returns the value to plot for a completed trial. Defaults to the first objective.
        target_name: The label of the plotted value.

    Returns:
        A Plotly figure.

    Raises:
        ValueError: A name in `params` is not a parameter of any trial.
    """
    completed = CompletedTrials(study, target, target_name)
    rows, rows_note = completed.downsample_rows(_MAX_MARKERS)
    params, params_note = select_params(study, params, target, _MAX_PARAMS)
    unscored = [record for record in study.history.finished if not record.values]
    unscored = sample_by_group(unscored, lambda record: record.state, _MAX_MARKERS // 3)
    columns = completed.build_columns(params, rows, unscored if completed.records else ())
    y_axis, axis_note = style.build_value_axis(completed.values, completed.sign, completed.title)
    panels = Panels(len(columns), 4, estimate_label_height(columns))
    traces: list[Trace] = []
    for column in columns:
        shared = {"matches": "y"} if traces else {}
        hidden_labels = {} if panels.is_at_row_start else {"title": None, "showticklabels": False}
        axis_refs = panels.add_panel(column.build_axis(), y_axis | shared | hidden_labels, gap=0.02)
        x, unscored_x = np.split(column.add_jitter(), [len(rows)])
        hover_texts = np.array(column.format_hover_texts()[: len(rows)], dtype=object)
        tick_height = _get_tick_height(completed, y_axis)
        traces += _build_unscored_ticks(unscored, unscored_x, tick_height, axis_refs)
        for is_feasible, name in [(False, "infeasible"), (True, "complete")]:
            mask = ~np.isnan(x) & (completed.is_feasible[rows] == is_feasible)
            numbers, y = completed.numbers[rows[mask]], completed.values[rows[mask]]
            color = {"color": numbers, "coloraxis": "coloraxis"} if is_feasible else style.GREY
            hover = {"hovertext": hover_texts[mask], "hovertemplate": _SLICE_HOVER}
            traces.append(style.build_markers(x[mask], y, numbers, name, color) | axis_refs | hover)
    colorscale = [[0, "#b9d3ea"], [1, "#173a78"]]
    colors = {"colorscale": colorscale, "colorbar": style.build_colorbar("trial")}
    layout = panels.layout | {"coloraxis": colors, "showlegend": False}
    infeasible_note = "" if completed.is_feasible.all() else "Infeasible trials are grey."
    ticks_note = "Ticks mark pruned (grey) and failed (red) trials." if unscored else ""
    notes = [params_note, rows_note, axis_note, infeasible_note, ticks_note]
    return build_figure("Slices", traces, layout, notes)


def _get_tick_height(completed: CompletedTrials, y_axis: Layout) -> float:
    """Return the y coordinate of the tick marks, just inside the worse end of `y_axis`."""
    is_log, finite = y_axis.get("type") == "log", completed.values[np.isfinite(completed.values)]
    scaled = np.log10(finite) if is_log else finite if len(finite) else np.zeros(1)
    low, high = y_axis.get("range") or (scaled.min(), scaled.max())
    offset = -0.02 if "range" in y_axis else 0.06
    height = (high if completed.sign > 0 else low) + completed.sign * (high - low) * offset
    return float(10**height if is_log else height)


def _build_unscored_ticks(
    records: Sequence[Record], x: Array, height: float, axis_refs: Trace
) -> list[Trace]:
    traces, numbers = [], np.array([record.number for record in records])
    for state, name, color in [(PRUNED, "pruned", style.GREY), (FAIL, "failed", style.RED)]:
        mask = np.array([record.state is state for record in records], dtype=bool) & ~np.isnan(x)
        traces.append(style.build_ticks(x[mask], height, numbers[mask], name, color, **axis_refs))
    return traces


def plot_parallel_coordinate(
    study: Study,
    params: Sequence[str] | None = None,
    *,
    target: Target | None = None,
    target_name: str | None = None,
) -> Any:
    """Plot a line through the parameter values of each feasible trial. Better trials are darker.

    Args:
        study: The study to plot.
        params: The parameters to plot. Defaults to all, or the most important if there are many.
        target: Returns the value to plot for a completed trial. Defaults to the first objective.
        target_name: The label of the plotted value.

    Returns:
        A Plotly figure.

    Raises:
        ValueError: A name in `params` is not a parameter of any trial.
    """
    completed = CompletedTrials(study, target, target_name)
    rows, rows_note = completed.downsample_rows(_MAX_LINES)
    rows = rows[completed.is_feasible[rows]]
    rows = rows[completed.compute_ranks(rows).argsort()]
    params, params_note = select_params(study, params, target, _MAX_PARAMS)
    ranks = completed.compute_ranks(rows)
    rank_axis = {"label": completed.title, "values": ranks, **completed.build_rank_ticks(rows)}
    lines = {
        "type": "parcoords",
        "dimensions": [rank_axis, *map(_build_dimension, completed.build_columns(params, rows))],
        "line": {"color": ranks, "colorscale": style.RANK_COLORSCALE},
        "labelside": "bottom",
        "labelangle": 20,
    }
    layout = {"height": 500, "margin": {"l": 70, "r": 170, "t": 90, "b": 90}}
    traces = [lines] if len(rows) else []
    return build_figure("Parallel coordinates", traces, layout, [params_note, rows_note])


def _build_dimension(column: Column) -> Layout:
    values = column.scaled
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    if column.labels:
        ticks, labels = column.build_axis()["tickvals"], column.build_axis()["ticktext"]
    else:
        ticks = np.linspace(low, high, 5).tolist()
        if not column.is_log and np.nanmax(values % 1) == 0:
            ticks = sorted({math.floor(tick) for tick in ticks})
        labels = style.format_ticks([10**tick if column.is_log else tick for tick in ticks])
    if np.isnan(values).any():
        # A line cannot skip an axis, so trials without the parameter pass below its range.
        missing_tick = min(low, ticks[0]) - 0.15 * (high - low or 1)
        values = np.nan_to_num(values, nan=missing_tick)
        ticks, labels = [missing_tick, *ticks], ["n/a", *labels]
    return {"label": column.title, "values": values, "tickvals": ticks, "ticktext": labels}
