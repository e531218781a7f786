"""Formatting of a study's findings as text."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Self

from tunekit.analysis.confirmation import describe_confirmation
from tunekit.analysis.findings import compute_findings
from tunekit.history import History
from tunekit.utils.labels import escape_controls
from tunekit.utils.values import format_entries, format_value

_MAX_ROWS = 8
_STATE_LABELS = {"fail": "failed"}
_MIN_CORRELATION = 0.3


class Summary(str):
    """The human-readable summary. `findings` holds the same data as built-in types."""

    findings: dict[str, Any]
    #: The text as (title, lines) pairs.
    sections: list[tuple[str, list[str]]]

    @classmethod
    def from_history(
        cls,
        name: str,
        metric_names: list[str] | None,
        history: History,
        schedule: str,
        lost_numbers: Collection[int],
    ) -> Self:
        findings: dict[str, Any] = {"study": name, "metric_names": metric_names}
        findings |= compute_findings(history, lost_numbers)
        if findings["pruning"]:
            findings["pruning"]["schedule"] = schedule
        sections = [(title, lines) for title, func in _SECTIONS if (lines := list(func(findings)))]
        text = [f"Study {name!r}"]
        for title, lines in sections:
            text += [f"  {title if i == 0 else '':10}{line}" for i, line in enumerate(lines)]
        summary = cls(escape_controls("\n".join(text)))
        summary.findings, summary.sections = findings, sections
        return summary

    __repr__ = str.__str__


def _format_count(number: int, noun: str = "trial") -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _format_values(values: Sequence[float]) -> str:
    return ", ".join(map(format_value, values))


def _format_result(trial: dict[str, Any]) -> str:
    return f"{_format_values(trial['values'])} (trial {trial['number']})"


def _limit_lines(lines: Iterable[str]) -> Iterator[str]:
    lines = list(lines)
    yield from lines[:_MAX_ROWS]
    if len(lines) > _MAX_ROWS:
        yield f"and {len(lines) - _MAX_ROWS:,} more"


def _format_directions(findings: dict[str, Any]) -> Iterator[str]:
    directions = findings["directions"]
    names = findings["metric_names"] or [""] * len(directions)
    yield ", ".join(f"{d} {name}".strip() for d, name in zip(directions, names, strict=True))


def _format_trials(findings: dict[str, Any]) -> Iterator[str]:
    counts = [f"{n:,} {_STATE_LABELS.get(s, s)}" for s, n in findings["states"].items() if n]
    yield f"{findings['n_trials']:,}: {', '.join(counts)}" if counts else "none yet"
    if n_lost := findings["n_lost"]:
        yield f"{_format_count(n_lost)} lost a worker and will be requeued when the study resumes"
    if n_infeasible := findings["n_infeasible"]:
        yield f"{_format_count(n_infeasible)} completed but violated a constraint"
    if n_low_fidelity := findings["n_low_fidelity"]:
        yield f"{_format_count(n_low_fidelity)} completed at a low fidelity, and cannot be the best"
    if n_retries := findings["n_retries"]:
        yield f"{_format_count(n_retries, 'attempt')} had a transient error, and ran again"


def _format_best(findings: dict[str, Any]) -> Iterator[str]:
    if findings["n_infeasible"] and not findings["front"]:
        yield "none: no trial is feasible yet"
    elif best := findings["best"]:
        yield _format_result(best)
        yield format_entries(best["params"], max_count=50)
    elif front := findings["front"]:
        yield f"{_format_count(len(front))} on the Pareto front, sorted by the first objective:"
        for index in sorted({i * (len(front) - 1) // (_MAX_ROWS - 1) for i in range(_MAX_ROWS)}):
            yield f"{_format_result(front[index])}: {format_entries(front[index]['params'], 6)}"


def _format_margin(findings: dict[str, Any]) -> Iterator[str]:
    if not (stats := findings["rivals"]):
        return
    lead, n_tied, n_close = stats["lead"], stats["n_tied"], stats["n_close"]
    if n_within_noise := stats["n_within_noise"]:
        subject = f"the margin of {lead:.2g} is" if lead else "the best is tied, and"
        yield (
            f"{subject} within the noise or scatter of similar trials, "
            f"about ±{stats['noise']:.2g}: {_format_count(n_within_noise)} may be as good"
        )
        if not findings["confirmed"]:
            yield "if runs are noisy, the best value is optimistic: see study.confirm(objective)"
        return
    if n_tied:
        yield f"{_format_count(n_tied, 'other trial')} tied with the best"
    if n_close:
        yield f"{_format_count(n_close)} within {stats['margin']:.2g} of the best"
    if not n_tied and not n_close:
        yield f"the runner-up is worse by {lead:.2g}"


def _format_confirmation(findings: dict[str, Any]) -> Iterator[str]:
    if winner := findings["confirmed"]:
        details = (winner[key] for key in ("mean", "stderr", "n_runs", "is_clear", "is_noisy"))
        yield f"trial {winner['number']}: {describe_confirmation(*details)}"
        yield format_entries(winner["params"], max_count=50)


def _format_branches(findings: dict[str, Any]) -> Iterator[str]:
    lines = []
    for branch in findings["branches"]:
        result = _format_result(branch["best"]) if branch["best"] else "no result"
        count = _format_count(branch["n_trials"])
        lines.append(f"{format_entries(branch['where'])}: {result}, of {count}")
    return _limit_lines(lines)


def _format_failures(findings: dict[str, Any]) -> Iterator[str]:
    return _limit_lines(
        f"{group['count']:,} x {group['cause']} (first in trial {group['first_trial']})"
        for group in findings["failures"]
    )


def _format_pruning(findings: dict[str, Any]) -> Iterator[str]:
    if pruning := findings["pruning"]:
        if saved := pruning["steps_saved"]:
            fraction = saved / (saved + pruning["steps_run"])
            unit = "case" if findings["has_cases"] else "step"
            yield f"saved about {_format_count(saved, unit)}, {fraction:.0%} of the total"
        if pruning["schedule"]:
            yield f"schedule: {pruning['schedule']}"


def _format_cost(findings: dict[str, Any]) -> Iterator[str]:
    if cost := findings["cost"]:
        total, unit = cost["total"], " s" * cost["is_seconds"]
        by_state = {_STATE_LABELS.get(s, s): c for s, c in cost["by_state"].items() if c}
        fractions = ", ".join(f"{c / total:.0%} on {state}" for state, c in by_state.items())
        yield f"{total:,.4g}{unit}: {fractions} trials"
        trial = cost["dearest"]
        yield f"trial {trial['number']} was the most expensive, at {trial['cost'] / total:.0%}"
        if cost["until_best"] is not None:
            yield f"the best was found after {cost['until_best'] / total:.0%} of the total cost"


def _format_defaults(findings: dict[str, Any]) -> Iterator[str]:
    if defaults := findings["defaults"]:
        result, gain = _format_result(defaults), defaults["gain"]
        if gain is None:
            yield f"{result}, which violated a constraint"
        elif gain > 0:
            yield f"{result}; the best improved on it by {gain:.4g}"
        else:
            yield f"{result}; no trial improved on it"


def _format_sources(findings: dict[str, Any]) -> Iterator[str]:
    lines = []
    for source in findings["sources"]:
        if (correlation := source["agreement"]) is None:
            lines.append(f"{source['name']!r}: too few results to evaluate")
        else:
            label = "informative" if correlation >= _MIN_CORRELATION else "uninformative"
            lines.append(f"{source['name']!r} was {label}: rank correlation {correlation:.2f}")
    return _limit_lines(lines)


def _format_priors(findings: dict[str, Any]) -> Iterator[str]:
    if libraries := findings["priors"]:
        yield f"the search uses the built-in prior for {' and '.join(libraries)}"


def _format_progress(findings: dict[str, Any]) -> Iterator[str]:
    if forecast := findings["forecast"]:
        yield _describe_forecast(**forecast)
    elif progress := findings["progress"]:
        status = "still improving" if progress["is_improving"] else "plateaued"
        count = progress["trials_since_gain"]
        when = f"{_format_count(count)} ago" if count else "in the latest trial"
        text = f"{status}: the last significant improvement was {when}"
        yield text if progress["has_improved"] else "no significant improvement on the first trial"


def _describe_forecast(n_trials: int, median: float, upper: float, is_converged: bool) -> str:
    if not upper:
        return "little left to gain" if is_converged else "no forecast: all results are equal"
    status = "little left to gain" if is_converged else "more trials may help"
    gain = f"about {median:.2g}, and " * bool(median) + f"at most {upper:.2g} (90% probability)"
    return f"{status}: {n_trials:,} more would improve the best by {gain}"


def _format_range_advice(findings: dict[str, Any]) -> Iterator[str]:
    advice = findings["range_advice"]
    yield from _limit_lines(_describe_range_edit(e) for e in advice if e["action"] != "fix")
    if fixed := {entry["name"]: entry["value"] for entry in advice if entry["action"] == "fix"}:
        pronoun = "them" if len(fixed) > 1 else "it"
        yield f"no detectable effect: {format_entries(fixed, max_count=60)}. Fix {pronoun}."


def _describe_range_edit(entry: dict[str, Any]) -> str:
    best, old = f"{entry['name']}={format_value(entry['value'])}", _format_values(entry["range"])
    new = f"to [{_format_values(entry['new_range'])}]" if entry["new_range"] else "if possible"
    if entry["action"] == "widen":
        return f"{best} is at the {entry['side']} end of [{old}]. Widen the range {new}."
    if entry["action"] == "narrow":
        return f"{best} is in the only good part of [{old}]. Narrow the range {new}."
    edit = "" if entry["new_range"] == entry["range"] else f", and change the range {new}"
    return f"{best} is small for a linear scale on [{old}]. Use log=True{edit}."


_SECTIONS = (
    ("Goal", _format_directions),
    ("Trials", _format_trials),
    ("Best", _format_best),
    ("Confirmed", _format_confirmation),
    ("Defaults", _format_defaults),
    ("Margin", _format_margin),
    ("Branches", _format_branches),
    ("Failures", _format_failures),
    ("Pruning", _format_pruning),
    ("Cost", _format_cost),
    ("Sources", _format_sources),
    ("Priors", _format_priors),
    ("Progress", _format_progress),
    ("Bounds", _format_range_advice),
)
