"""Plots of a study's progress over time."""

import time
from collections.abc import Sequence
from datetime import datetime
from itertools import cycle
from operator import attrgetter
from typing import Any

import numpy as np

from tunekit.analysis.plot_data import (
    downsample_curve,
    find_improvements,
    infer_metric_sign,
    list_top_trials,
    sample_by_group,
    sample_evenly,
)
from tunekit.core.curve import NO_REPORTS
from tunekit.core.records import COMPLETE, DISCARDED, FAIL, PRUNED, RUNNING, Record
from tunekit.history import Array
from tunekit.study import Study
from tunekit.utils.optuna_compat import reject_optuna_arguments
from tunekit.utils.validation import require_one_of
from tunekit.visualization import style
from tunekit.visualization.completed import CompletedTrials, Target
from tunekit.visualization.style import Trace, build_axis, build_figure, build_line

_MAX_MARKERS = 4000
_MAX_CURVES = 200
_TOP_COLORS = [style.ORANGE, "#26303a", "#8563b0", "#8c6a55", "#d65fb0"]
_MAX_BARS = 1000
_STATE_STYLES = {
    PRUNED: ("pruned", style.GREY),
    FAIL: ("failed", style.RED),
    RUNNING: ("running", style.GREEN),
    COMPLETE: ("complete", style.BLUE),
}


@reject_optuna_arguments
def plot_optimization_history(
    study: Study | Sequence[Study], *, target: Target | None = None, target_name: str | None = None
) -> Any:
    """Plot each trial's value and the best value so far.

    Pruned and failed trials are drawn as tick marks at the bottom.

    Args:
        study: A study, or a list of studies to compare.
        target: Returns the value to plot for a completed trial. Defaults to the first objective.
        target_name: The label of the plotted value.

    Returns:
        A Plotly figure.
    """
    studies = [study] if isinstance(study, Study) else list(study)
    results = [CompletedTrials(item, target, target_name) for item in studies]
    traces, notes, is_single_study = [], [], len(studies) == 1
    names = style.escape_labels([item.study_name for item in studies], 60)
    for item, study_name, completed, color in zip(studies, names, results, cycle(style.PALETTE)):
        name = "complete" if is_single_study else study_name
        improvements = find_improvements(completed.compute_losses()).tolist()
        rows, note = completed.downsample_rows(_MAX_MARKERS, improvements)
        for label, fill, is_feasible in [(name, color, True), ("infeasible", style.GREY, False)]:
            subset = rows[completed.is_feasible[rows] == is_feasible]
            x, y = completed.numbers[subset], completed.values[subset]
            traces.append(style.build_markers(x, y, x, label, fill))
        line = _build_best_line(completed, improvements, style.ORANGE if is_single_study else color)
        traces.append(line | {"showlegend": is_single_study})
        traces += _build_state_ticks(item) if is_single_study else []
        notes.append(note)
    values = np.concatenate([completed.values for completed in results])
    y_axis, note = style.build_value_axis(values, results[0].sign, results[0].title)
    tick_axis = {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True}
    layout = {"xaxis": build_axis("trial"), "yaxis": y_axis, "yaxis2": tick_axis}
    return build_figure("Optimization history", traces, layout, [notes[0], note])


def _build_best_line(completed: CompletedTrials, improvements: list[int], color: str) -> Trace:
    numbers, values = completed.numbers[improvements], completed.values[improvements]
    if improvements and numbers[-1] < completed.numbers[-1]:
        numbers, values = np.r_[numbers, completed.numbers[-1]], np.r_[values, values[-1]]
    line = {"shape": "hv", "color": color, "width": 2}
    return build_line(numbers, values, line, name="best so far")


def _build_state_ticks(study: Study) -> list[Trace]:
    traces = []
    unscored = [record for record in study.history.records if not record.values]
    for state in (PRUNED, FAIL):
        x = np.array(sample_evenly([r.number for r in unscored if r.state is state], _MAX_BARS))
        traces.append(style.build_ticks(x, 0.015, x, *_STATE_STYLES[state], yaxis="y2"))
    return traces


def plot_intermediate_values(study: Study, metric: str | None = None) -> Any:
    """Plot each trial's intermediate values, coloured by state. The top five are named.

    Args:
        study: The study to plot.
        metric: The name of a reported metric to plot instead of the intermediate values.

    Returns:
        A Plotly figure.

    Raises:
        ValueError: No trial has reported `metric`.
    """
    history = study.history
    records = [record for record in history.records if record.state is not DISCARDED]
    if metric is not None:
        require_one_of("metric", metric, {name: None for r in records for name in r.metrics})
        records = [r._replace(reports=r.metrics.get(metric, NO_REPORTS)) for r in records]
    reporting = [record for record in records if record.reports.steps]
    by_number = {record.number: record for record in reporting}
    ranked = [record.number for record in list_top_trials(history, len(_TOP_COLORS))]
    top = {number: by_number.pop(number) for number in ranked if number in by_number}
    others = sample_by_group([*by_number.values()], attrgetter("state"), _MAX_CURVES - len(top))
    traces = [
        _build_curves([record for record in others if record.state is state], name, color, 1)
        for state, (name, color) in _STATE_STYLES.items()
    ]
    for record, color in reversed([*zip(top.values(), _TOP_COLORS, strict=False)]):
        is_best = record.number == ranked[0]
        name = f"trial {record.number}" + ", best" * is_best
        traces.append(_build_curves([record], name, color, 3 if is_best else 2))
    values = np.concatenate([trace["y"] for trace in traces])
    title = style.escape_text(metric or "reported value")
    finals = [record.reports.values[-1] for record in top.values()]
    y_axis, note = style.build_value_axis(values, infer_metric_sign(history, metric), title, finals)
    rows_note = style.describe_downsampling(len(others) + len(top), len(reporting))
    layout = {"xaxis": build_axis("step"), "yaxis": y_axis, "legend": {"orientation": "v"}}
    return build_figure("Learning curves", traces, layout, [rows_note, note])


def _build_curves(records: Sequence[Record], name: str, color: str, width: int) -> Trace:
    """Return one trace with all curves separated by NaN, which is much faster than one each."""
    parts: list[Array] = [np.empty((3, 0))]
    for record in records:
        steps, values = record.reports
        curve = np.array([steps, values, np.full(len(steps), record.number)])
        parts += [curve[:, downsample_curve(record.reports)], np.full((3, 1), np.nan)]
    x, y, numbers = np.concatenate(parts, axis=1)
    # A marker on each curve's last point makes a trial with one report visible.
    is_last = np.isnan(np.roll(x, -1))
    marker = {"size": np.where(is_last, 5, 0), "color": color, "line": {"width": 0}}
    hover = "trial %{customdata}<br>step %{x}: %{y}<extra></extra>"
    appearance = {"mode": "lines+markers", "marker": marker, "opacity": 1 if width > 1 else 0.6}
    line = {"color": color, "width": width}
    return build_line(x, y, line, name=name, customdata=numbers, hovertemplate=hover, **appearance)


def plot_timeline(study: Study, n_recent_trials: int | None = None) -> Any:
    """Plot the start and end time of each trial.

    Args:
        study: The study to plot.
        n_recent_trials: If given, plot only this many of the most recent trials.

    Returns:
        A Plotly figure.
    """
    history = study.history
    orphaned = study.handle.find_orphaned_trials(history)
    started = [record for record in history.records if record.start_time is not None]
    started = started[-n_recent_trials:] if n_recent_trials else started
    plotted = sample_by_group(started, attrgetter("state"), _MAX_BARS)
    now, traces = time.time(), []
    groups = [
        (name, color, [r for r in plotted if r.state is state and r.number not in orphaned])
        for state, (name, color) in _STATE_STYLES.items()
    ]
    # The time of a worker's death is unknown, so its trial is a mark at the start time.
    lost = [r._replace(end_time=r.start_time) for r in started if r.number in orphaned]
    for name, color, records in [*groups, ("worker lost", style.ORANGE, lost)]:
        spans = [(r.number, r.start_time or 0, r.end_time or now) for r in records]
        bars = {
            "y": np.array([number for number, _, _ in spans]),
            "base": [datetime.fromtimestamp(start).isoformat() for _, start, _ in spans],
            "x": np.array([(end - start) * 1e3 for _, start, end in spans]),
            "width": 0.8 * len(started) / max(1, len(plotted)),
        }
        # The outline keeps the shortest trials visible.
        marker = {"color": color, "line": {"color": color, "width": 1}}
        appearance = {"marker": marker, "hovertemplate": "trial %{y}<extra></extra>"}
        traces.append({"type": "bar", "orientation": "h", "name": name, **bars, **appearance})
    rows_note = style.describe_downsampling(len(plotted), len(started))
    layout = {"xaxis": build_axis(type="date"), "yaxis": build_axis("trial"), "barmode": "overlay"}
    return build_figure("Timeline", traces, layout | {"showlegend": True}, [rows_note])
