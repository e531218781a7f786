"""Calls the sampler with a random stream derived from the seed and the trial number."""

from collections.abc import Sequence

import numpy as np

from tunekit.core.params import Param
from tunekit.core.transitions import InvalidTransitionError
from tunekit.distributions import CategoricalDistribution
from tunekit.history import History, Source, Status, TrialIndex, TrialView
from tunekit.samplers import BaseSampler
from tunekit.samplers.base import SeededSampler
from tunekit.samplers.redraw import needs_fallback, redraw_point

_MAX_DISCOVERY_TRIALS = 10
MANY_PARAMS = 30


class Proposer:
    def __init__(self, sampler: BaseSampler, seed: int) -> None:
        self.sampler, self.seed = sampler, seed
        # Setting the Philox counter selects a stream ten times faster than seeding a generator.
        self._bit_generator = np.random.Philox(seed)
        self._rng = np.random.Generator(self._bit_generator)
        self._counter = [0, 0, 0, 0]
        self._state = self._bit_generator.state
        self._state["state"] = {"counter": self._counter, "key": self._state["state"]["key"]}  # type: ignore[typeddict-item]

    def draw_point(self, param: Param, trial: TrialView, history: History) -> dict[Param, float]:
        """Return unit coordinates for `param` and, keyed by column, for jointly sampled others."""
        self._counter[1:] = trial.n_rejections, trial.n_settled, trial.number
        self._bit_generator.state = self._state
        sample = redraw_point if needs_fallback(self.sampler, trial) else self.sampler.sample
        drawn = dict(sample(param, trial, history, self._rng))
        column = history.params[history.columns.get_index(param)]
        if column in drawn:
            drawn[param] = drawn.pop(column)
        units = drawn.values()
        if param not in drawn or not (min(units) >= 0 and max(units) <= 1 and sum(units) >= 0):
            raise ValueError(
                f"{type(self.sampler).__name__}.sample must return a coordinate for {param}, "
                f"and all coordinates must be in [0, 1]; got {drawn}."
            )
        return drawn

    def omit_unused_codes(self, param: Param, trial: TrialView, index: TrialIndex) -> TrialView:
        """Return `trial` without its codes, if they are many and cannot affect `param`.

        The time of a draw is linear in the number of codes. A study's first trial draws once per
        parameter, so its total time would otherwise be quadratic.
        """
        sampler = self.sampler
        if len(trial.codes) < MANY_PARAMS or not isinstance(sampler, SeededSampler):
            return trial
        is_independent = not sampler.is_adaptive or not index.has_finished_with(param.name)
        is_independent &= not (sampler.is_exhaustive or trial.rejections or index.rejections)
        return trial._replace(codes={}, n_left_out=len(trial.codes)) if is_independent else trial

    def plan_point(self, trial: TrialView, history: History) -> dict[Param, float]:
        """Sample the point in advance, so that other workers see it as soon as the trial starts."""
        latest = history.finished[-1].space if history.finished else ()
        first = history.columns.get_index(latest[0]) if latest else 0
        return self.draw_point(history.params[first], trial, history)


def require_shared_params(history: History, sources: Sequence[Source]) -> None:
    """Raise if one of `sources` shares no parameter with the study, once its space is known.

    Any categorical choice may activate more parameters, so the space is known only after each
    choice has been tried, or after `_MAX_DISCOVERY_TRIALS` trials.
    """
    names = {param.name for param in history.params}
    unrelated = [s for s in sources if names.isdisjoint(s.params[0])]
    if not (unrelated := [s for s in unrelated if names.isdisjoint(s.param_names)]):
        return
    tried = history.results.points[history.results.statuses != Status.FAILED]
    choices = [
        (param.distribution.size, set(tried[:, column].tolist()))
        for column, param in enumerate(history.params)
        if isinstance(param.distribution, CategoricalDistribution)
    ]
    if len(tried) >= _MAX_DISCOVERY_TRIALS or (len(tried) and all(n <= len(s) for n, s in choices)):
        raise InvalidTransitionError(
            f"Source study {unrelated[0].name!r} shares no parameter name with this study: it has "
            f"{sorted(unrelated[0].param_names)[:9]}, and this study has {sorted(names)[:9]}. "
            "Reopen the study with a learn_from that excludes it."
        )
