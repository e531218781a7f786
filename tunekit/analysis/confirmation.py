"""Scheduling repeats of the best candidates, and summarising their results."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from importlib import import_module
from itertools import chain, dropwhile
from statistics import fmean
from typing import Any, NamedTuple, Self

from tunekit.analysis.candidates import (
    has_shown_noise,
    is_noiseless,
    is_rejected_repeat,
    list_candidates,
)
from tunekit.core.records import WAITING, Record, TrialKey
from tunekit.exceptions import SearchExhausted
from tunekit.history import History
from tunekit.logging import get_logger
from tunekit.trial import FrozenTrial
from tunekit.trial.handle import StudyHandle
from tunekit.utils.values import format_entries, format_value


class RepeatSelector:
    """Selects repeats until `n_trials` follow the last non-repeat result in `history`.

    The count comes from the stored trials, so all workers and restarts continue one confirmation.
    """

    def __init__(self, history: History, n_trials: int) -> None:
        # Import SciPy now, because it is slow and the study lock is not yet held.
        import_module("tunekit.analysis.posterior")
        self._n_trials = n_trials
        earlier = dropwhile(lambda record: record.repeat_of, history.finished[::-1])
        self._earlier_uids = {record.uid for record in earlier}
        #: The reason that the objective cannot repeat each excluded candidate.
        self.unrepeatable: dict[TrialKey, str] = {}

    def exclude_candidate(self, repeat: Record, reason: str) -> None:
        if repeat.repeat_of:
            self.unrepeatable[repeat.repeat_of] = reason

    def select_trial(self, history: History) -> Record:
        from tunekit.analysis.posterior import CandidatePosterior

        excluded = tuple(key.uid for key in self.unrepeatable)
        candidates = list_candidates(history, excluded)
        started = chain(history.finished, history.under_way)
        repeats = [r for r in started if r.repeat_of and r.uid not in self._earlier_uids]
        repeats = [record for record in repeats if not is_rejected_repeat(record)]
        if waiting := [record for record in repeats if record.state is WAITING]:
            return min(waiting, key=lambda record: record.number)
        if len(repeats) >= self._n_trials or not candidates or is_noiseless(candidates):
            raise SearchExhausted
        original = candidates[0].original
        if has_shown_noise(candidates):
            pending = [r.repeat_of.uid for r in history.running if r.repeat_of]
            posterior, n_done = CandidatePosterior(history, candidates), len(repeats)
            original = posterior.select_next_repeat(pending, n_done, self._n_trials - n_done)
        return history.get_unused_record()._replace(
            uid=0, queued=original.params, repeat_of=original.key, unrepeatable_uids=excluded
        )


class ConfirmationResult(NamedTuple):
    original: Record
    #: The repeats that gave a feasible result.
    runs: list[Record]
    mean: float
    stderr: float
    is_clear: bool
    #: The standard deviation of a run near the optimum, or None if no repeat has varied.
    noise: float | None


def compute_confirmation(
    history: History, excluded_uids: Collection[int] = ()
) -> ConfirmationResult | None:
    """Return the confirmed winner, or None if no repeat has a result yet."""
    latest = next((record for record in reversed(history.finished) if record.repeat_of), None)
    unrepeatable_uids = latest.unrepeatable_uids if latest else ()
    candidates = list_candidates(history, {*excluded_uids, *unrepeatable_uids})
    noise = None
    if has_shown_noise(candidates):
        from tunekit.analysis.posterior import CandidatePosterior

        winner, is_clear = (posterior := CandidatePosterior(history, candidates)).select_winner()
        stderr, noise = posterior.compute_stderr(winner), posterior.noise
    elif candidates and candidates[0].runs:
        winner, stderr, best = candidates[0], 0.0, candidates[0].original
        is_clear = all(r.params == best.params for r, _ in candidates if r.value == best.value)
    else:
        return None
    mean = fmean(run.value for run in winner.runs)
    return ConfirmationResult(winner.original, winner.runs, mean, stderr, is_clear, noise)


@dataclass(frozen=True, repr=False)
class Confirmation:
    """The winning candidate of `Study.confirm`.

    Attributes:
        params: The winner's parameters.
        mean: The mean of its repeats. The original run is excluded because of selection bias.
        stderr: The standard error of `mean`.
        n_runs: The number of repeats in `mean`.
        is_clear: Whether it is significantly better than every other candidate.
        is_noisy: False if every repeat reproduced its original result exactly.
        trial: The original trial.
        best_run: The best repeat, whose `directory` holds the model to use.
        skipped: The reason, by trial number, for each candidate that the current objective cannot
            repeat. These candidates do not consume a trial.
    """

    params: dict[str, Any]
    mean: float
    stderr: float
    n_runs: int
    is_clear: bool
    is_noisy: bool
    trial: FrozenTrial
    best_run: FrozenTrial
    skipped: dict[int, str]

    @classmethod
    def from_history(
        cls, history: History, handle: StudyHandle, unrepeatable: Mapping[TrialKey, str]
    ) -> Self:
        skipped = {key.number: reason for key, reason in unrepeatable.items()}
        if (result := compute_confirmation(history, [key.uid for key in unrepeatable])) is None:
            errors = [r.error for r in history.finished if r.error and r.repeat_of is not None]
            cause = f"The last error was {errors[-1]}" if errors else "No trial can be repeated."
            cause += _describe_skipped(skipped)
            raise ValueError(f"No repeat gave a feasible result, so none is confirmed. {cause}")
        original, runs, mean, stderr, is_clear, noise = result
        is_noisy = noise is not None
        best = min(runs, key=lambda record: history.signs[0] * record.value)
        trials = handle.freeze_record(original), handle.freeze_record(best)
        winner = cls(best.params, mean, stderr, len(runs), is_clear, is_noisy, *trials, skipped)
        get_logger("tunekit.study").info("%s", winner)
        return winner

    def __repr__(self) -> str:
        text = describe_confirmation(
            self.mean, self.stderr, self.n_runs, self.is_clear, self.is_noisy
        )
        text += f".{_describe_skipped(self.skipped)}" if self.skipped else ""
        return f"<Confirmed trial {self.trial.number}, {format_entries(self.params)}: {text}>"


def _describe_skipped(skipped: Mapping[int, str]) -> str:
    if not skipped:
        return ""
    number, reason = next(iter(skipped.items()))
    return f" {len(skipped)} candidate(s) could not be repeated, such as trial {number}: {reason}."


def describe_confirmation(
    mean: float, stderr: float, n_runs: int, is_clear: bool, is_noisy: bool
) -> str:
    runs = f"{n_runs} run{'s' * (n_runs > 1)}"
    if not is_noisy:
        return f"{format_value(mean)} reproduced in {runs}: no noise, or the seed is fixed"
    comparison = f"{'' if is_clear else 'not '}significantly better than the runner-up"
    return f"{format_value(mean)} ± {stderr:.2g} over {runs}; {comparison}"
