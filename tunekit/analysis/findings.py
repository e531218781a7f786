"""The study summary as built-in types."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from tunekit.analysis.candidates import list_candidates
from tunekit.analysis.confirmation import ConfirmationResult, compute_confirmation
from tunekit.analysis.forecast import summarize_forecast
from tunekit.analysis.top_trials import is_ranked
from tunekit.core.records import COMPLETE, DISCARDED, FAIL, PRUNED, RUNNING, WAITING, Record
from tunekit.history import EncodedSpace, History
from tunekit.models.learning_curves import StepCountEstimator
from tunekit.utils.values import get_identity_key

#: Differences below this fraction of the gap between the best and a typical result are negligible.
_MARGIN_FRACTION = 0.02
_MIN_RESULTS_FOR_ADVICE = 8
_MIN_RESULTS_FOR_SOURCES = 10
_MIN_RESULTS_FOR_NOISE = 15
#: Scatter counts as noise above this fraction of the gap between the best and the median result.
_MIN_RELATIVE_NOISE = 0.04
#: A gain above this fraction of the value is significant, regardless of the other results.
_MIN_RELATIVE_GAIN = 0.01
#: What precedes the class name in "ValueError: package.module.InnerError: message".
_WRAPPER_PREFIX = re.compile(r"^\w+: (\w+\.)*(?=\w*(Error|Exception|Warning)\w*(:|$))")
_STATES = COMPLETE, PRUNED, FAIL, RUNNING, WAITING, DISCARDED


def compute_findings(history: History, lost_numbers: Collection[int]) -> dict[str, Any]:
    """Return the findings. `lost_numbers` are the running trials whose workers have died."""
    states = Counter(WAITING if r.number in lost_numbers else r.state for r in history.records)
    feasible = list(filter(is_ranked, history.finished))
    front = [history.finished[position] for position in history.front]
    front.sort(key=lambda record: _get_loss(history, record))
    best = front[0] if front and len(history.signs) == 1 else None
    margin = _compute_margin(history, feasible) if best else 0.0
    has_repeats = any(record.repeat_of for record in history.finished)
    confirmed = compute_confirmation(history) if best and has_repeats else None
    forecast = summarize_forecast(history)
    n_low_fidelity = sum(bool(r.values) and r.fidelity < 1 for r in history.finished)
    advice = _advise_on_ranges(history) if best else []
    return {
        "directions": ["minimize" if sign > 0 else "maximize" for sign in history.signs],
        "n_trials": len(history.records),
        "states": {s.name.lower(): states[s] for s in _STATES},
        "n_lost": len(lost_numbers),
        "n_infeasible": history.n_complete - len(feasible) - n_low_fidelity,
        "n_low_fidelity": n_low_fidelity,
        "n_retries": sum(record.n_retries for record in history.records),
        "has_cases": any(record.case_values for record in history.finished),
        "best": best and _describe_trial(best),
        "front": [_describe_trial(record) for record in front],
        "rivals": best and _compare_runners_up(history, best, feasible, margin, confirmed),
        "confirmed": confirmed and _describe_confirmation(confirmed),
        "branches": _summarize_branches(history),
        "failures": _group_failures(history.records),
        "pruning": _summarize_pruning(history),
        "cost": _summarize_cost(history, best),
        "defaults": _compare_defaults(history, best),
        "sources": _summarize_sources(history),
        "priors": sorted({prior["library"] for prior in history.priors.values()}),
        "progress": _summarize_progress(history, margin, forecast),
        "forecast": forecast,
        "range_advice": advice,
        "edges": [entry for entry in advice if entry["action"] == "widen"],
    }


def _get_loss(history: History, record: Record) -> float:
    return history.signs[0] * record.value if is_ranked(record) else math.inf


def _describe_trial(record: Record) -> dict[str, Any]:
    return {"number": record.number, "values": list(record.values or ()), "params": record.params}


def _compute_margin(history: History, feasible: Sequence[Record]) -> float:
    losses = [loss for record in feasible if math.isfinite(loss := _get_loss(history, record))]
    if not losses:
        return 0.0
    # Later results cluster around the incumbent, so the first ones define a typical result. Their
    # median is adjusted for trials without a result, which are assumed to be worse.
    first = sorted(losses[:20])
    middle = (len(first) - 1) * len(history.finished) // (2 * len(losses))
    return _MARGIN_FRACTION * first[min(middle, len(first) - 1)] - _MARGIN_FRACTION * min(losses)


def _compare_runners_up(
    history: History,
    best: Record,
    feasible: Sequence[Record],
    margin: float,
    confirmed: ConfirmationResult | None,
) -> dict[str, Any] | None:
    best_loss = _get_loss(history, best)
    uid = (best.repeat_of or best.key).uid
    others = [_get_loss(history, r) for r in feasible if (r.repeat_of or r.key).uid != uid]
    gaps = [0.0 if loss == best_loss else loss - best_loss for loss in others]
    if not gaps:
        return None
    n_close = sum(0 < gap <= margin for gap in gaps)
    noise = confirmed.noise if confirmed else _estimate_noise(history)
    n_within_noise = sum(gap < 2 * math.sqrt(2) * noise for gap in gaps) if noise else 0
    counts = {"n_tied": gaps.count(0), "n_close": n_close, "n_within_noise": n_within_noise}
    return counts | {"margin": margin, "lead": min(gaps), "noise": noise}


def _estimate_noise(history: History) -> float | None:
    """Estimate the noise standard deviation without repeats. Return None if it is insignificant."""
    candidates = list_candidates(history)
    losses = np.array([history.signs[0] * candidate.original.value for candidate in candidates])
    losses = losses[np.abs(losses) < 1e150]
    if len(losses) < _MIN_RESULTS_FOR_NOISE or any(candidate.runs for candidate in candidates):
        return None
    from tunekit.analysis.posterior import CandidatePosterior

    noise = CandidatePosterior(history, candidates).noise
    is_large = noise > _MIN_RELATIVE_NOISE * (losses[len(losses) // 2] - losses[0])
    # Real noise would also separate the best results. If they cluster, it is only model error.
    return noise if is_large and np.ptp(np.unique(losses)[:5]) > noise / 5 else None


def _describe_confirmation(result: ConfirmationResult) -> dict[str, Any]:
    findings = {"mean": result.mean, "stderr": result.stderr, "n_runs": len(result.runs)}
    flags = {"is_clear": result.is_clear, "is_noisy": result.noise is not None}
    return _describe_trial(result.original) | {"params": result.runs[-1].params} | findings | flags


def _summarize_branches(history: History) -> list[dict[str, Any]]:
    if not history.params:
        return []
    space = EncodedSpace.from_history(history)
    names = [
        space.params[c].name for c in space.branches.parent_columns if space.sizes[c] < math.inf
    ]
    groups: dict[str, tuple[dict[str, Any], list[Record]]] = {}
    for record in history.finished if names else ():
        params = record.params
        if condition := {name: params[name] for name in names if name in params}:
            groups.setdefault(get_identity_key(condition), (condition, []))[1].append(record)
    rows = []
    for condition, records in groups.values():
        best = min(records, key=lambda record: _get_loss(history, record))
        summary = _describe_trial(best) if best.values and best.is_feasible else None
        row = {"where": condition, "n_trials": len(records), "best": summary}
        rows.append((_get_loss(history, best), row))
    return [row for _, row in sorted(rows, key=lambda pair: pair[0])]


def _group_failures(records: Sequence[Record]) -> list[dict[str, Any]]:
    groups: dict[str, dict[str, Any]] = {}
    for record in records:
        if record.state is FAIL:
            cause = record.error.cause if record.error else "no cause recorded"
            # Group messages that differ only in their numbers, or in an exception that wraps them.
            key = re.sub(r"[-+]?\d[\d.e+-]*", "#", _WRAPPER_PREFIX.sub("", cause))
            first = {"cause": cause, "count": 0, "first_trial": record.number}
            groups.setdefault(key, first)["count"] += 1
    return sorted(groups.values(), key=lambda group: -group["count"])


def _summarize_pruning(history: History) -> dict[str, Any] | None:
    reporting = [r for r in history.finished if r.reports.steps and r.fidelity == 1]
    if not reporting:
        return None
    completed = [record for record in reporting if record.state is COMPLETE]
    pruned = [record for record in reporting if record.state is PRUNED]
    if _are_steps_unordered(completed, pruned):
        saved_cases = sum(len(completed[0].reports.steps) - len(r.reports.steps) for r in pruned)
        return {
            "steps_run": sum(len(r.reports.steps) for r in reporting),
            "steps_saved": saved_cases,
        }
    saved: int | None = None if pruned else 0
    if completed and pruned:
        estimator = StepCountEstimator(completed, history.signs[0])
        remaining = [estimator.estimate_median(r) - r.reports.n_steps_run for r in pruned]
        # If most pruned trials ran longer than the completed ones, their full length is unknown.
        is_known = sum(steps > 0 for steps in remaining) > len(pruned) / 2
        saved = round(sum(max(0, steps) for steps in remaining)) if is_known else None
    return {"steps_run": sum(r.reports.n_steps_run for r in reporting), "steps_saved": saved}


def _are_steps_unordered(completed: Sequence[Record], pruned: Sequence[Record]) -> bool:
    """Return whether the steps are ids of test cases, which pruned trials ran in another order."""
    if not completed or any(r.reports.steps != completed[0].reports.steps for r in completed):
        return False
    all_steps, partial = completed[0].reports.steps, [record.reports.steps for record in pruned]
    has_gaps = any(steps != all_steps[: len(steps)] for steps in partial)
    return has_gaps and set().union(*partial) <= set(all_steps)


def _summarize_cost(history: History, best: Record | None) -> dict[str, Any] | None:
    """Summarise costs. Omit durations unless they are the budget, as they are not reproducible."""
    finished = history.finished
    get_cost = history.costs.get_cost
    total = sum(map(get_cost, finished))
    if not total or not (history.has_set_costs or any(r.is_budgeted for r in finished)):
        return None
    most_expensive = max(finished, key=get_cost)
    until_best = finished[: history.front[0] + 1] if best else ()
    return {
        "total": total,
        "is_seconds": not history.has_set_costs,
        "by_state": {
            state.name.lower(): sum(get_cost(r) for r in finished if r.state is state)
            for state in (COMPLETE, PRUNED, FAIL)
        },
        "dearest": {"number": most_expensive.number, "cost": get_cost(most_expensive)},
        "until_best": sum(map(get_cost, until_best)) if best else None,
    }


def _compare_defaults(history: History, best: Record | None) -> dict[str, Any] | None:
    baseline = next((r for r in history.finished if r.is_baseline and r.defaults), None)
    if not baseline or not baseline.values or not best or not best.values:
        return None
    gain = history.signs[0] * (baseline.values[0] - best.values[0])
    return {**_describe_trial(baseline), "gain": gain if baseline.is_feasible else None}


def _summarize_sources(history: History) -> list[dict[str, Any]]:
    if not history.sources or len(history.results) < _MIN_RESULTS_FOR_SOURCES:
        return [{"name": source.name, "agreement": None} for source in history.sources]
    from tunekit.models.priors.ensemble import PriorMeanEnsemble

    ensemble = PriorMeanEnsemble.from_history(history)
    correlations = ensemble.compute_rank_correlations(history, len(history.results)).tolist()
    return [{"name": s.name, "agreement": correlations[i]} for i, s in enumerate(history.sources)]


def _summarize_progress(
    history: History, margin: float, forecast: dict[str, Any] | None
) -> dict[str, Any] | None:
    if not history.front or len(history.finished) < 5:
        return None
    if len(history.signs) > 1:
        row = history.front[-1]
    else:
        # The last significant gain is the first trial within `margin` of the best.
        losses = [_get_loss(history, record) for record in history.finished]
        best_loss = min(losses)
        row = next(row for row, loss in enumerate(losses) if loss <= best_loss + margin)
        if row == 0 and losses[0] - best_loss > _MIN_RELATIVE_GAIN * abs(losses[0]):
            threshold = best_loss + _MIN_RELATIVE_GAIN * abs(losses[0])
            row = next(row for row, loss in enumerate(losses) if loss <= threshold)
    n_since = len(history.finished) - 1 - row
    is_improving = row > 0 and n_since < max(10, len(history.finished) / 3)
    return {
        "trials_since_gain": n_since,
        "is_improving": not forecast["is_converged"] if forecast else is_improving,
        "has_improved": row > 0,
    }


def _advise_on_ranges(history: History) -> list[dict[str, Any]]:
    if len(history.results) < _MIN_RESULTS_FOR_ADVICE:
        return []
    from tunekit.analysis.range_advice import compute_range_advice

    return compute_range_advice(history)
