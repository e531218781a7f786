"""Builders of the JSON data that the page shows in addition to the trial table."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence, Set
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tunekit.analysis.confirmation import compute_confirmation
from tunekit.analysis.hypervolume import compute_hypervolumes
from tunekit.analysis.plot_data import downsample_curve, find_improvements, infer_metric_sign
from tunekit.analysis.summary import Summary
from tunekit.core.curve import Curve
from tunekit.core.presentation import DisplayContext, get_display_state, get_display_values
from tunekit.core.records import Record
from tunekit.dashboard.cells import MAX_METRICS, encode_number, encode_value
from tunekit.dashboard.literals import format_json, format_python
from tunekit.history import History
from tunekit.study import Study
from tunekit.utils.labels import format_label, shorten_labels
from tunekit.utils.nesting import nest_params

_OBJECTIVE_LABEL_WIDTH = 32
_MAX_RUNNING = 300
_MAX_FAILURES = 20
_MAX_CASES = 200
_MAX_ATTR_LENGTH = 10_000
#: Summary sections that the page renders itself, from more recent data.
_EXCLUDED_SECTIONS = "Goal", "Trials", "Best", "Confirmed", "Failures"


class Snapshot(NamedTuple):
    """The state of a study at one read. Using it never queries the database."""

    name: str
    history: History
    metric_names: list[str] | None
    orphaned: Collection[int]
    context: DisplayContext

    @classmethod
    def from_study(cls, study: Study) -> Snapshot:
        history = study.history
        orphaned = study.handle.find_orphaned_trials(history)
        context = study.handle.get_display_context()
        return cls(study.study_name, history, study.metric_names, orphaned, context)


def build_overview(snapshot: Snapshot) -> dict[str, Any]:
    """Return the data that is cheap to compute for a study of any size."""
    history, signs = snapshot.history, snapshot.history.signs
    defaults = ["value"] if len(signs) == 1 else [f"objective {i}" for i in range(len(signs))]
    front = sorted((history.finished[i] for i in history.front), key=lambda r: signs[0] * r.value)
    running = history.running[:_MAX_RUNNING]
    names = snapshot.metric_names or defaults
    objectives = zip(names, shorten_labels(names, _OBJECTIVE_LABEL_WIDTH), signs, strict=True)
    return {
        "name": snapshot.name,
        "objectives": [{"name": n, "shortName": s, "sign": sign} for n, s, sign in objectives],
        "nTrials": len(history.records),
        "hasSetCosts": history.has_set_costs,
        "front": [record.number for record in front],
        "best": _describe_result(front[0]) if front else None,
        "hasRepeats": any(record.repeat_of for record in history.finished),
        "running": [_describe_running(record) for record in running],
        "orphaned": sorted(snapshot.orphaned),
        "nRunning": len(history.running),
    }


def _describe_result(record: Record) -> dict[str, Any]:
    params = record.presets if record.is_unstarted else record.params
    return {
        "number": record.number,
        "values": [encode_number(value) for value in get_display_values(record) or ()],
        **_describe_params(params),
    }


def _describe_params(params: dict[str, Any]) -> dict[str, Any]:
    return {
        "params": [[name, encode_value(value)] for name, value in params.items()],
        "python": format_python(params),
        "json": format_json(params),
        "nested": format_json(nest_params(params)) if any("." in name for name in params) else None,
    }


def _describe_running(record: Record) -> dict[str, Any]:
    lease = record.lease
    worker = lease and f"process {lease.pid}" + f" on {lease.host}" * bool(lease.host)
    return {"number": record.number, "worker": worker}


def build_analysis(snapshot: Snapshot) -> dict[str, Any]:
    """Return the data that requires a model or a pass over all trials."""
    history, orphaned = snapshot.history, snapshot.orphaned
    summary = Summary.from_history(snapshot.name, snapshot.metric_names, history, "", orphaned)
    failures, winner = summary.findings["failures"], summary.findings["confirmed"]
    names = dict.fromkeys(name for record in history.records for name in record.metrics)
    metrics = [None, *list(names)[:MAX_METRICS]]
    return {
        "confirmed": winner and _describe_winner(winner),
        "metricSigns": [[m or "", infer_metric_sign(history, m)] for m in metrics],
        "nFinished": len(history.finished),
        "sections": [item for item in summary.sections if item[0] not in _EXCLUDED_SECTIONS],
        "failures": failures[:_MAX_FAILURES],
        "nMoreFailures": sum(group["count"] for group in failures[_MAX_FAILURES:]),
        **compute_metrics(history),
    }


def _describe_winner(winner: dict[str, Any]) -> dict[str, Any]:
    return {
        "number": winner["number"],
        "values": [encode_number(winner["mean"])],
        "stderr": encode_number(winner["stderr"]),
        "nRuns": winner["n_runs"],
        "isClear": bool(winner["is_clear"]),
        "isNoisy": winner["is_noisy"],
        **_describe_params(winner["params"]),
    }


def compute_metrics(history: History, trial_numbers: Set[int] | None = None) -> dict[str, Any]:
    """Return the importances and hypervolume, limited to `trial_numbers` if given."""
    objectives = range(len(history.signs))
    volumes = (
        compute_hypervolumes(history, trial_numbers=trial_numbers)._asdict()
        if len(objectives) > 1
        else {}
    )
    return {
        "importances": [
            _describe_importances(history, index, trial_numbers) for index in objectives
        ],
        "hypervolume": {key: [*map(encode_number, item)] for key, item in volumes.items()},
    }


def _describe_importances(
    history: History, objective: int, trial_numbers: Set[int] | None
) -> dict[str, Any] | None:
    if history.n_complete < 2:
        return None
    from tunekit.analysis.importance import compute_importances

    target: Callable[[Record], float] = lambda record: (record.values or [])[objective]  # noqa: E731
    try:
        result = compute_importances(
            history, target if len(history.signs) > 1 else None, trial_numbers
        )
    except ValueError:  # Too few results are selected or within the current parameter ranges.
        return None
    return {"shares": list(result.shares.items()), "note": result.note}


def build_study_summary(snapshot: Snapshot) -> dict[str, Any]:
    """Return the data for a study's row in the list of studies."""
    history, overview, orphaned = snapshot.history, build_overview(snapshot), snapshot.orphaned
    states = Counter(
        "LOST" if r.number in orphaned else get_display_state(r) for r in history.records
    )
    can_have_winner = overview["hasRepeats"] and len(history.signs) == 1
    winner = compute_confirmation(history) if can_have_winner else None
    return {key: overview[key] for key in ("name", "objectives", "nTrials", "best")} | {
        "confirmedMean": winner and encode_number(winner.mean),
        "nFront": len(history.front),
        "states": dict(sorted(states.items())),
        "hasLiveWorker": any(r.lease and r.number not in orphaned for r in history.running),
        "lastActivity": max((r.end_time or r.start_time or 0 for r in history.records), default=0),
        "hasSetCosts": history.has_set_costs,
        "progress": _list_improvements(history),
    }


def _list_improvements(history: History) -> list[list[float]]:
    """Return the progress of the first objective, at each improvement and at the last trial.

    Each entry is [number of finished trials, cumulative cost, best value].
    """
    finished, sign = history.finished, history.signs[0]
    losses = np.array([sign * r.value if r.is_feasible else np.nan for r in finished], dtype=float)
    rows = find_improvements(losses).tolist()
    costs = list(accumulate(map(history.costs.get_cost, finished)))
    points = [[row + 1, costs[row], finished[row].value] for row in rows]
    if rows and rows[-1] < len(finished) - 1:
        points.append([len(finished), costs[-1], points[-1][2]])
    return points


def encode_curves(record: Record, names: Sequence[str] | None = None) -> dict[str, Any]:
    """Return the curves in `names` (all if None). The intermediate values have the name ""."""
    curves = {"": record.reports, **record.metrics}
    selected = {name: curve for name, curve in curves.items() if names is None or name in names}
    return {name: _encode_curve(curve) for name, curve in selected.items() if curve.steps}


def _encode_curve(curve: Curve) -> dict[str, Any]:
    rows = downsample_curve(curve)
    steps, values = [curve.steps[i] for i in rows], [encode_number(curve.values[i]) for i in rows]
    return {"steps": steps, "values": values, "nSteps": len(curve.steps)}


def build_detail(record: Record, context: DisplayContext) -> dict[str, Any]:
    directory, cases = context.get_directory(record), islice(record.case_values.items(), _MAX_CASES)
    return _describe_result(record) | {
        "attrs": [[key, _format_attr(value)] for key, value in record.user_attrs.items()],
        "constraints": [[key, encode_number(value)] for key, value in record.constraints.items()],
        "cases": [[str(case), encode_number(value)] for case, value in cases],
        "nCases": len(record.case_values),
        "interruptions": record.interruptions,
        "edits": [
            [edit.time, edit.action, edit.state.name, [*map(repr, edit.values or ())], edit.reason]
            for edit in record.edits
        ],
        "error": record.error and (record.error.traceback or str(record.error)),
        "directory": directory,
        "hasDirectory": directory is not None and Path(directory).is_dir(),
        "curves": encode_curves(record),
    }


def _format_attr(value: Any) -> str:
    text = value if isinstance(value, str) and "\n" in value else format_label(value)
    excess = len(text) - _MAX_ATTR_LENGTH
    return text if excess <= 0 else f"{text[:_MAX_ATTR_LENGTH]}… and {excess:,} more characters"
