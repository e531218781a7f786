"""Colours, axes, traces and layout shared by all plots."""

import html
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from tunekit.history import Array
from tunekit.utils.labels import shorten_labels

Trace = dict[str, Any]
Layout = dict[str, Any]

BLUE, ORANGE, RED, GREY, GREEN = "#2a6fb0", "#e8842c", "#c8423f", "#939ca6", "#3d9a6a"
PALETTE = [BLUE, ORANGE, GREEN, RED, "#8563b0", "#8c6a55"]
#: From worst to best.
RANK_COLORSCALE = [[0, "#f3efdc"], [0.35, "#b5d9c3"], [0.7, "#4a9dbd"], [1, "#173a78"]]
#: SVG is sharper and more portable than WebGL, but slow above this many points.
_MAX_SVG_POINTS = 6000

#: Plotly cannot draw larger coordinates.
_MAX_COORDINATE = 1e304

_AXIS = {"gridcolor": "white", "zeroline": False, "automargin": True, "exponentformat": "e"}


def escape_text(text: object, width: int = 60) -> str:
    """Shorten `text` to `width` and escape it, because Plotly parses text as HTML."""
    return escape_labels([str(text)], width)[0]


def escape_labels(labels: Sequence[str], width: int) -> list[str]:
    """Shorten `labels` to `width`, keeping them distinct, and escape them."""
    return [html.escape(item, quote=False) for item in shorten_labels(labels, width)]


def build_axis(title: str = "", **settings: Any) -> Layout:
    return {**_AXIS, "title": {"text": title, "standoff": 8}, **settings}


def build_value_axis(
    values: Array, sign: float, title: str, required: Sequence[float] | Array = ()
) -> tuple[Layout, str]:
    """Return an axis whose range excludes bad outliers, and a note on the omitted `values`.

    The range includes `required`. With `sign=0` the direction is unknown, so nothing is an outlier.
    This matches `buildValueScale` in the dashboard's scales.js. A browser test compares the two.
    """
    finite = values[np.abs(values) < _MAX_COORDINATE]
    n_infinite, n_huge = np.isinf(values).sum(), np.isfinite(values).sum() - len(finite)
    notes = [
        f"Not drawn: {n_infinite:,} infinite." if n_infinite else "",
        f"Not drawn: {n_huge:,} beyond ±{_MAX_COORDINATE}." if n_huge else "",
    ]
    settings: Layout = {}
    if len(finite) >= 5:
        low, high = np.quantile(finite, [0.02, 0.9], method="lower")
        is_log = bool(finite.min() > 0 and high > 200 * low)
        settings["type"] = "log" if is_log else "linear"
        losses = sign * (np.log10(finite) if is_log else finite)
        threshold = losses[np.isin(finite, required)].max(initial=_find_outlier_threshold(losses))
        if len(inliers := losses[losses <= threshold]) < len(losses):
            best, worst = inliers.min(), inliers.max()
            padding = 0.06 * (worst - best)
            settings["range"] = sorted([sign * (best - padding), sign * (worst + padding)])
            notes.insert(0, f"Outliers outside the axis: {len(losses) - len(inliers):,}.")
    return build_axis(title, **settings), " ".join(filter(None, notes))


def _find_outlier_threshold(losses: Array) -> float:
    """Return the highest loss that is not an outlier. `losses` is in trial order."""
    # Later trials cluster near the best, so the first 20 also bound the typical loss.
    early = np.quantile(losses[:20], 0.5, method="lower")
    best, typical = losses.min(), max(np.quantile(losses, 0.8, method="lower"), early)
    return float(typical + 8 * (typical - best)) if typical > best else np.inf


def format_ticks(values: Sequence[float]) -> list[str]:
    """Format `values` with the fewest digits, at least 4, that keep distinct ones distinct."""
    candidates = ([f"{value:.{digits}g}" for value in values] for digits in range(4, 18))
    return next(labels for labels in candidates if len(set(labels)) == len(set(map(repr, values))))


def build_markers(x: Any, y: Any, numbers: Any, name: str, color: Any, **settings: Any) -> Trace:
    """Return a scatter trace with trial `numbers` on hover. `color` may be a marker dict."""
    marker = color if isinstance(color, dict) else {"color": color, "opacity": 0.75}
    return {
        "type": "scatter",
        "mode": "markers",
        "x": x,
        "y": y,
        "name": name,
        "customdata": numbers,
        "marker": {"size": 7 if len(numbers) < 500 else 4, **marker},
        "hovertemplate": "trial %{customdata}<br>%{x}, %{y}<extra></extra>",
        **settings,
    }


def build_ticks(x: Any, y: float, numbers: Any, name: str, color: str, **settings: Any) -> Trace:
    """Return a trace of tick marks at height `y`, for trials that have no value."""
    marker = {"symbol": "line-ns-open", "color": color, "size": 9}
    hover = {"hovertemplate": f"trial %{{customdata}}: {name}<extra></extra>"}
    return build_markers(x, np.full(len(numbers), y), numbers, name, marker, **hover, **settings)


def build_line(x: Any, y: Any, line: dict[str, Any], **settings: Any) -> Trace:
    mode = "lines" if len(x) > 1 else "lines+markers"  # A line through one point is invisible.
    return {"type": "scatter", "mode": mode, "x": x, "y": y, "line": line, **settings}


def describe_downsampling(n_plotted: int, n_trials: int) -> str:
    return f"Showing {n_plotted:,} of {n_trials:,} trials." if n_plotted < n_trials else ""


def build_colorbar(title: str, **settings: Any) -> Layout:
    heading = {"text": title, "side": "right"}
    return {"title": heading, "thickness": 12, "outlinewidth": 0, "len": 0.9, **settings}


class Panels:
    """A grid of subplots, filled row by row. Plotly's `make_subplots` is too slow."""

    def __init__(self, count: int, max_columns: int, label_height: int) -> None:
        """`label_height` is the extra room, in pixels, for rotated labels below each row."""
        self._n_rows = max(1, -(-count // max_columns))
        self._n_columns = max(1, -(-count // self._n_rows))
        self.layout: Layout = {"height": max(420, 130 + (270 + label_height) * self._n_rows)}
        self._row_gap = (81 + label_height) / (270 + label_height) / self._n_rows
        self._count = 0

    @property
    def is_at_row_start(self) -> bool:
        return self._count % self._n_columns == 0

    def add_panel(self, x_axis: Layout, y_axis: Layout, gap: float) -> Trace:
        """Add a panel and return the axis references that assign a trace to it."""
        row, column = divmod(self._count, self._n_columns)
        self._count += 1
        suffix = str(self._count) if self._count > 1 else ""
        top_down = _compute_domain(row, self._n_rows, self._row_gap)
        x_domain = {"domain": _compute_domain(column, self._n_columns, gap), "anchor": f"y{suffix}"}
        y_domain = {"domain": [1 - top_down[1], 1 - top_down[0]], "anchor": f"x{suffix}"}
        self.layout |= {f"xaxis{suffix}": x_axis | x_domain, f"yaxis{suffix}": y_axis | y_domain}
        return {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"}


def _compute_domain(index: int, count: int, gap: float) -> list[float]:
    size = (1 - gap * (count - 1)) / count
    return [index * (size + gap), min(1, index * (size + gap) + size)]


def _drop_overflowing_points(trace: Trace, layout: Layout) -> None:
    """Drop points that are so far outside a linear axis that SVG's 32-bit coordinates overflow."""
    for key in "xy":
        axis = layout.get(trace.get(f"{key}axis", key).replace(key, f"{key}axis"), {})
        if axis.get("type") == "linear" and "range" in axis:
            low, high = map(float, axis["range"])
            limit = 1e30 * (high - low)
            trace[key] = np.where(np.abs(trace[key]) > limit, np.nan, trace[key])


def build_figure(
    title: str, traces: Sequence[Trace], layout: Layout, notes: Iterable[str] = ()
) -> Any:
    traces = [trace for trace in traces if "x" not in trace or len(trace["x"])]
    scatters = [trace for trace in traces if trace["type"] == "scatter"]
    for trace in scatters:
        _drop_overflowing_points(trace, layout)
    if sum(len(trace["x"]) for trace in scatters if trace["mode"] == "markers") > _MAX_SVG_POINTS:
        for trace in scatters:
            trace["type"] = "scattergl"
    if not traces:
        placeholder = {"text": "No data yet", "showarrow": False, "font": {"color": GREY}}
        hidden = {"visible": False}
        layout = {"annotations": [placeholder], "xaxis": hidden, "yaxis": hidden, "height": 220}
    subtitle = {"text": " ".join(filter(None, notes)), "font": {"size": 12, "color": "#68727d"}}
    common = {
        "template": {},
        "title": {"text": title, "subtitle": subtitle, "x": 0.01, "font": {"size": 17}},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#26303a"},
        "margin": {"l": 70, "r": 30, "t": 90, "b": 55},
        "legend": {"orientation": "h", "x": 1, "xanchor": "right", "y": 1.01, "yanchor": "bottom"},
        "plot_bgcolor": "#f5f7f9",
        "hovermode": "closest",
        "modebar": {"remove": ["sendChartToCloud", "sendDataToCloud"]},
        "height": 420,
    }
    return go.Figure(traces, common | layout)
