"""Trial log messages and the progress bar."""

import sys
from typing import Any

from tunekit.core.records import DISCARDED, FAIL, PRUNED, Record
from tunekit.history import TrialIndex
from tunekit.logging import INFO, WARNING, get_logger
from tunekit.repository import StudyRepository
from tunekit.running.limits import Limits
from tunekit.utils.labels import escape_controls
from tunekit.utils.values import format_entries, format_value

_logger = get_logger("tunekit.study")


def log_trial(record: Record, repository: StudyRepository) -> None:
    level = WARNING if record.state is FAIL else INFO
    if not _logger.isEnabledFor(level) or record.state is DISCARDED:
        return
    params = format_entries(record.params) or "no parameters"
    if record.state is FAIL:
        message = f"failed with {params}. {record.error.cause if record.error else ''}"
    elif record.state is PRUNED:
        step_note = f" at step {record.reports.steps[-1]}" if record.reports.steps else ""
        step_note = f" after {len(record.case_values)} case(s)" if record.case_values else step_note
        message = f"was pruned{step_note} with {params}."
    else:
        values = ", ".join(map(format_value, record.values or ()))
        note = (
            " (low fidelity)" if record.fidelity < 1 else " (infeasible)" * (not record.is_feasible)
        )
        # `_describe_best` rebuilds the index after a correction: quadratic for many corrections.
        best = "" if record.edits else f" {repository.read_cached(_describe_best)}."
        message = f"returned {values}{note} with {params}.{best}"
    repeat = f", a repeat of {record.repeat_of.number}," if record.repeat_of else ""
    _logger.log(level, "Trial %d%s %s", record.number, repeat, escape_controls(message))


def _describe_best(index: TrialIndex) -> str:
    if not index.front:
        return "No trial is feasible yet" if index.n_complete else "No result yet"
    if len(index.signs) > 1:
        return f"Pareto front size: {len(index.front)}"
    best = index.finished[index.front[0]]
    return f"Best: {format_value(best.value)} (trial {best.number})"


class ProgressBar:
    def __init__(self, repository: StudyRepository, limits: Limits) -> None:
        from tqdm.auto import tqdm

        self._repository, self._limits = repository, limits
        options: dict[str, Any] = {"unit": "trial", "total": limits.n_trials}
        if limits.total_cost is not None:
            options = {"unit": " cost", "unit_scale": True, "total": limits.total_cost}
        elif limits.total_trials is not None:
            options["total"] = limits.total_trials
        initial = repository.read_cached(self._measure_progress) or 0
        self._bar: Any = tqdm(initial=initial, **options)

    def _measure_progress(self, index: TrialIndex) -> float | None:
        """Return the progress toward `total_cost` or `total_trials`, or None if neither is set."""
        if self._limits.total_cost is not None:
            return min(index.compute_spent(), self._limits.total_cost)
        n_finished = len(index.finished) + len(index.abandoned)
        return None if self._limits.total_trials is None else n_finished

    def add_trial(self, record: Record) -> None:
        if record.state is FAIL or _logger.isEnabledFor(INFO):
            with self._bar.external_write_mode(file=sys.stderr):
                log_trial(record, self._repository)
        self._bar.set_description_str(self._repository.read_cached(_describe_best), refresh=False)
        progress = self._repository.read_cached(self._measure_progress)
        self._bar.update(1 if progress is None else progress - self._bar.n)

    def close(self) -> None:
        self._bar.close()
