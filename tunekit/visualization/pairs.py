"""Plots over pairs of parameters."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from tunekit.history import Array
from tunekit.study import Study
from tunekit.visualization import style
from tunekit.visualization.columns import Column, estimate_label_height
from tunekit.visualization.completed import CompletedTrials, Target, select_params
from tunekit.visualization.style import Panels, Trace, build_colorbar, build_figure, build_markers

_MAX_PARAMS = 4
_MAX_MARKERS = 1000
_GRID_SIZE = 40
_MAX_Y_LABEL_PIXELS = 32
#: Grid points further than this fraction of the axes from every trial are left blank.
_MAX_FILL_DISTANCE = 0.2


def plot_contour(
    study: Study,
    params: Sequence[str] | None = None,
    *,
    target: Target | None = None,
    target_name: str | None = None,
) -> Any:
    """Plot the smoothed results over each pair of parameters. Regions without trials are blank.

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
    return _plot_pairs("Contours", study, params, target, target_name, _build_surface)


def plot_rank(
    study: Study,
    params: Sequence[str] | None = None,
    *,
    target: Target | None = None,
    target_name: str | None = None,
) -> Any:
    """Plot the trials over each pair of parameters that occur together, coloured by rank.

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
    return _plot_pairs("Ranks", study, params, target, target_name, None)


def _plot_pairs(
    title: str,
    study: Study,
    params: Sequence[str] | None,
    target: Target | None,
    target_name: str | None,
    build_background: Callable[[Column, Column, Array], Trace] | None,
) -> Any:
    if params is not None and (isinstance(params, str) or len(params) < 2):
        raise ValueError(f"params must name at least two parameters; got {params=}.")
    completed = CompletedTrials(study, target, target_name)
    rows, rows_note = completed.downsample_rows(_MAX_MARKERS)
    rows = rows[completed.compute_ranks(rows).argsort()]  # The best are drawn last, on top.
    params, params_note = select_params(study, params, target, _MAX_PARAMS)
    pairs = [
        (x._replace(values=x.values[mask]), y._replace(values=y.values[mask]), mask)
        for x, y in combinations(completed.build_columns(params, rows), 2)
        if (mask := ~np.isnan(x.values + y.values)).any()
    ]
    # Long choice labels on a y axis would cover the panel to its left.
    has_long_y_labels = estimate_label_height([y for _, y, _ in pairs]) > _MAX_Y_LABEL_PIXELS
    panels = Panels(
        len(pairs), 1 if has_long_y_labels else 3, estimate_label_height([x for x, _, _ in pairs])
    )
    traces, ranks = [], completed.compute_ranks(rows)
    for x, y, mask in pairs:
        axis_refs = panels.add_panel(x.build_axis(), y.build_axis(), gap=0.1)
        if build_background:
            traces.append(build_background(x, y, ranks[mask]) | axis_refs)
        is_feasible = completed.is_feasible[rows[mask]]
        marker = {
            "color": ranks[mask],
            "coloraxis": "coloraxis",
            "line": {"width": 0.5, "color": "#68727d"},
            "symbol": "circle" if is_feasible.all() else np.where(is_feasible, 0, 4),
        }
        numbers, values = completed.numbers[rows[mask]], completed.values[rows[mask]].tolist()
        lines = zip(values, x.format_hover_texts(), y.format_hover_texts(), strict=True)
        hover = {
            "hovertext": [f"{value:.6g}<br>{first}<br>{second}" for value, first, second in lines],
            "hovertemplate": "trial %{customdata}: %{hovertext}<extra></extra>",
        }
        points = build_markers(x.add_jitter(), y.add_jitter(1), numbers, "trials", marker)
        traces.append(points | axis_refs | hover)
    colorbar = build_colorbar(completed.title, **completed.build_rank_ticks(rows))
    colors = {"colorscale": style.RANK_COLORSCALE, "cmin": 0, "cmax": 1, "colorbar": colorbar}
    layout = panels.layout | {"coloraxis": colors, "showlegend": False}
    infeasible_note = "" if completed.is_feasible.all() else "Crosses mark infeasible trials."
    return build_figure(title, traces, layout, [params_note, rows_note, infeasible_note])


def _build_surface(x: Column, y: Column, ranks: Array) -> Trace:
    """Return a contour trace of the kernel-weighted average of `ranks`.

    Wider kernels dominate where trials are sparse. Points far from every trial are NaN.
    """
    (xs, dx), (ys, dy) = _build_grid(x), _build_grid(y)
    bandwidth = 0.4 / len(ranks) ** (1 / 3)
    rank_sums = weight_sums = np.zeros((len(ys), len(xs)))
    for scale, weight in [(bandwidth / 2, 1), (bandwidth, 0.1), (4 * bandwidth, 1e-4)]:
        x_weights, y_weights = (np.exp(-((d / scale) ** 2) / 2) for d in (dx, dy))
        rank_sums = rank_sums + weight * (y_weights * ranks) @ x_weights.T
        weight_sums = weight_sums + weight * y_weights @ x_weights.T
    near_x, near_y = np.abs(dx) < _MAX_FILL_DISTANCE, np.abs(dy) < _MAX_FILL_DISTANCE
    is_near = near_y.astype(float) @ near_x.T > 0
    z = np.where(is_near, rank_sums / np.maximum(weight_sums, 1e-300), np.nan)
    # Plotly hangs if contours share a colour axis with markers.
    colors = {"colorscale": style.RANK_COLORSCALE, "zmin": 0, "zmax": 1, "showscale": False}
    levels = {"start": 0.1, "end": 0.9, "size": 0.1, "showlines": False}
    appearance = {"contours": levels, "opacity": 0.85, "hoverinfo": "skip"}
    return {"type": "contour", "x": xs, "y": ys, "z": z, **colors, **appearance}


def _build_grid(column: Column) -> tuple[Array, Array]:
    """Return grid positions, and their distances to each trial as a fraction of the axis."""
    values = column.scaled
    if column.labels:
        positions = np.linspace(-0.499, len(column.labels) - 0.501, _GRID_SIZE)
        return positions, (np.rint(positions)[:, None] != values).astype(float)
    span = np.ptp(values) or 1
    positions = np.linspace(values.min() - 0.06 * span, values.max() + 0.06 * span, _GRID_SIZE)
    return 10**positions if column.is_log else positions, (positions[:, None] - values) / span
