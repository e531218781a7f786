"""The search for the parameters nearest to the defaults that are as good as the best result.

It is adaptive group testing: restore a group of defaults that is harmless with probability about
1/2, run it, and split the group if the result is worse. The search is replayed from the stored
trials before each check, so it never repeats a run that is already stored.
"""

import math
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from tunekit.analysis.candidates import list_candidates
from tunekit.analysis.confirmation import compute_confirmation
from tunekit.analysis.top_trials import is_ranked, select_top_records
from tunekit.core.records import WAITING, Record
from tunekit.exceptions import SearchExhausted
from tunekit.history import History
from tunekit.repository.scheduler import TrialSelector
from tunekit.trial.handle import StudyHandle
from tunekit.utils.values import get_identity_key

Values = Mapping[str, Any]

#: Runs of the best parameters that measure their mean and noise. Fewer if the budget is small.
_MAX_REFERENCE_RUNS = 4
#: For each further run of a check: the mean gap to the reference at or below which it passes, and
#: above which it fails, in standard deviations of the noise.
_SEQUENTIAL_LIMITS = (0.75, 3.0), (1.0, 2.0), (1.25, 1.25)
#: The budget that is left at the end verifies the result, with this many runs and this limit.
_N_FINAL_RUNS, _FINAL_LIMIT = 6, 1.5
#: The weight of the model's noise estimate against the reference runs, in degrees of freedom.
_MODEL_NOISE_WEIGHT = 2
_MIN_RESULTS_FOR_MODEL = 10
_MAX_PARAMS_FOR_MODEL = 300
#: A predicted change of the standardised loss of this size is harmful with probability 1/2.
_HARMFUL_CHANGE = 0.5
_DEFAULT_RISK, _RISK_BOUNDS = 0.2, (0.02, 0.9)


def simplify_params(
    handle: StudyHandle, run_checks: Callable[[TrialSelector], None], n_trials: int
) -> dict[str, Any]:
    """Return the simplified parameters. `run_checks` runs the trials of a selector, one by one."""
    history = handle.read_history()
    if not history.defaults:
        message = "No parameter has a default to restore. Pass default= to the suggest methods."
        warnings.warn(message, stacklevel=3)
    selector = CheckSelector(history, n_trials)
    with warnings.catch_warnings():
        # A restored default may select another branch, so a check enqueues the values of all.
        warnings.filterwarnings("ignore", "Trial .* did not suggest the enqueued parameter")
        run_checks(selector)
    return selector.select_result(handle.read_history())


class _MissingRunError(Exception):
    """The search needs another run of `values`."""

    def __init__(self, values: Values) -> None:
        self.values = values


class CheckSelector:
    """Selects the next trial that the search needs, until it has started `n_trials`."""

    def __init__(self, history: History, n_trials: int) -> None:
        confirmed = compute_confirmation(history)
        best = confirmed.original if confirmed else select_top_records(history, 1, False)[0]
        repeats = confirmed.runs if confirmed else []
        # A repeat also has the parameters that the objective has gained since the original ran.
        latest = repeats[-1] if repeats else best
        defaults = _select_restorable_defaults(history, latest)
        n_reference_runs = min(_MAX_REFERENCE_RUNS, max(1, n_trials // 4))
        risks, noise = _estimate_risks(history, latest, defaults), _estimate_noise(history)
        # A discrete metric, such as accuracy, can reproduce a result by chance.
        values = [
            record.value for record in history.finished if record.values and not record.queued
        ]
        n_exact_runs = min(3, n_reference_runs) if len(set(values)) < 0.9 * len(values) else 1
        self._plan = _Plan(latest, repeats, defaults, risks, noise, n_reference_runs, n_exact_runs)
        self._n_remaining = n_trials

    def select_trial(self, history: History) -> Record:
        if self._n_remaining:
            try:
                _Search(self._plan, history).run_search()
            except _MissingRunError as missing:
                self._n_remaining -= 1
                key = _get_key(missing.values)
                for record in history.under_way:
                    if record.state is WAITING and _get_key(record.queued or {}) == key:
                        return record
                return history.get_unused_record()._replace(uid=0, queued=missing.values)
        raise SearchExhausted

    def exclude_candidate(self, repeat: Record, reason: str) -> None:
        """Stop: the objective could not run a check, so selecting it again would be useless."""
        self._n_remaining = 0

    def select_result(self, history: History) -> dict[str, Any]:
        search = _Search(self._plan, history)
        with suppress(_MissingRunError):
            search.run_search()
        return search.accepted[-1].params


class _Plan(NamedTuple):
    best: Record
    #: The runs of `best` from `confirm`.
    repeats: list[Record]
    defaults: Values
    #: For each parameter that is not at its default, the probability that restoring it is harmful.
    risks: Mapping[str, float]
    #: The model's estimate of the noise's standard deviation, if the study has enough results.
    noise: float | None
    n_reference_runs: int
    #: The objective is noiseless if this many first runs of `best` reproduce its result.
    n_exact_runs: int


class _Search:
    """One replay of the search, which raises `_MissingRunError` at the first missing run."""

    def __init__(self, plan: _Plan, history: History) -> None:
        self._plan, self._sign = plan, history.signs[0]
        #: The best trial, then a run of each check that passed. Each has more defaults restored.
        self.accepted = [plan.best]
        self._runs: dict[str, list[Record]] = {_get_key(plan.best.params): [*plan.repeats]}
        for record in history.finished:
            if record.queued and not record.repeat_of and record.uid != plan.best.uid:
                self._runs.setdefault(_get_key(record.queued), []).append(record)

    def run_search(self) -> None:
        risks = dict(self._plan.risks)
        group = list(risks)  # The defaults may be as good only together, so try all of them first.
        while group:
            if self._try_defaults(group) or len(group) == 1:
                risks = {name: risk for name, risk in risks.items() if name not in group}
            else:  # Bayes' rule, given that at least one of them is harmful.
                probability = 1 - math.prod(1 - risks[name] for name in group)
                risks |= {name: min(risks[name] / probability, 1.0) for name in group}
            risks = {name: risks[name] for name in risks if name in self.accepted[-1].params}
            group = _select_group(risks)
        while len(self.accepted) > 1 and not self._verify_check(self.accepted[-1]):
            self.accepted.pop()

    def _get_run(self, values: Values, index: int) -> Record:
        runs = self._runs.get(_get_key(values), [])
        if index >= len(runs):
            raise _MissingRunError(values)
        return runs[index]

    def _get_loss(self, values: Values, index: int) -> float:
        """Return a run's loss, which is infinite if it has no result or is out of range."""
        run = self._get_run(values, index)
        pairs = zip(run.space, run.params.values(), strict=True)
        is_valid = is_ranked(run) and all(p.distribution.contains(value) for p, value in pairs)
        return self._sign * run.value if is_valid else math.inf

    @cached_property
    def _reference(self) -> tuple[float, float]:
        """The best trial's mean loss, without its selection bias, and the noise's deviation."""
        plan, original = self._plan, self._sign * self._plan.best.value
        losses: list[float] = []
        for index in range(max(plan.n_reference_runs, len(plan.repeats))):
            losses.append(self._get_loss(plan.best.params, index))
            if len(losses) == plan.n_exact_runs and all(math.isclose(x, original) for x in losses):
                return original, 0.0
        losses = [loss for loss in losses if math.isfinite(loss)] or [original]
        mean, weight = fmean(losses), _MODEL_NOISE_WEIGHT
        squares = sum((loss - mean) ** 2 for loss in losses)
        prior_noise = abs(mean - original) if plan.noise is None else plan.noise
        return mean, math.sqrt((squares + weight * prior_noise**2) / (len(losses) - 1 + weight))

    def _is_within_noise(self, losses: list[float], n_deviations: float) -> bool:
        loss, original = fmean(losses), self._sign * self._plan.best.value
        # Matching the best trial's own, optimistic result needs no reference runs.
        if loss <= original or math.isclose(loss, original):
            return True
        return loss <= self._reference[0] + n_deviations * self._reference[1]

    def _try_defaults(self, names: list[str]) -> bool:
        """Test the last accepted parameters with `names` restored, and accept them if they pass."""
        defaults = self._plan.defaults
        values = {**defaults, **self.accepted[-1].params, **{n: defaults[n] for n in names}}
        losses: list[float] = []
        for index, (pass_limit, fail_limit) in enumerate(_SEQUENTIAL_LIMITS):
            losses.append(self._get_loss(values, index))
            run = self._get_run(values, index)
            if self._is_within_noise(losses, pass_limit):
                self.accepted.append(run)
                return True
            # If a new branch sampled a parameter, another run would have another value.
            if not self._is_within_noise(losses, fail_limit) or run.params.keys() - values.keys():
                break
        return False

    def _verify_check(self, run: Record) -> bool:
        """Return whether more runs confirm an accepted check. Small losses can have accumulated."""
        values = run.queued or {}
        if math.isclose(run.value, self._plan.best.value) or run.params.keys() - values.keys():
            return True
        if not self._reference[1]:
            return True
        losses: list[float] = []
        for index in range(_N_FINAL_RUNS):
            losses.append(self._get_loss(values, index))
            # The limit falls to `_FINAL_LIMIT`, so that a clear failure leaves runs for the next.
            limit = _FINAL_LIMIT * math.sqrt(_N_FINAL_RUNS / len(losses))
            if not self._is_within_noise(losses, limit):
                return False
        return True


def _select_restorable_defaults(history: History, best: Record) -> Values:
    """Return the defaults that leave every value of `best` within its range."""
    defaults, precedes_dependent_range = dict(history.defaults), False
    for param in reversed(best.space):
        if precedes_dependent_range or not param.distribution.contains(defaults.get(param.name)):
            defaults.pop(param.name, None)
        precedes_dependent_range |= history.columns.is_dependent(param.name)
    return defaults


def _get_key(values: Values) -> str:
    return get_identity_key([(name, values[name]) for name in sorted(values)])


def _select_group(risks: Mapping[str, float]) -> list[str]:
    """Return the safest names: as many as are harmless together with probability 1/2, or one."""
    names = sorted(risks, key=risks.__getitem__)
    survival = np.cumprod([1 - risks[name] for name in names])
    return names[: max(1, int(np.sum(survival >= 0.5)))]


def _estimate_risks(history: History, best: Record, defaults: Values) -> dict[str, float]:
    names = [
        param.name
        for param, code in zip(best.space, best.codes, strict=True)
        if param.name in defaults and param.distribution.encode(defaults[param.name]) != code
    ]
    if not names or not _can_fit_model(history):
        return dict.fromkeys(names, _DEFAULT_RISK)
    from tunekit.analysis.surrogate import Surrogate

    origin = history.columns.encode_points([best])[0]
    points = np.tile(origin, (len(names), 1))
    for point, name in zip(points, names, strict=True):
        restored = history.columns.encode_values({name: defaults[name]})
        np.copyto(point, restored, where=~np.isnan(restored))
    changes = np.abs(Surrogate.from_history(history).predict_changes(origin, points)[0])
    risks = (changes / (changes + _HARMFUL_CHANGE)).clip(*_RISK_BOUNDS)
    return dict(zip(names, risks.tolist(), strict=True))


def _estimate_noise(history: History) -> float | None:
    if not _can_fit_model(history) or not (candidates := list_candidates(history)):
        return None
    from tunekit.analysis.posterior import CandidatePosterior

    return CandidatePosterior(history, candidates).noise


def _can_fit_model(history: History) -> bool:
    has_enough_results = len(history.results) >= _MIN_RESULTS_FOR_MODEL
    return has_enough_results and 0 < len(history.params) <= _MAX_PARAMS_FOR_MODEL
