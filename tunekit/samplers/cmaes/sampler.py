"""The CMA-ES sampler and its warm start."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator

from tunekit.core.params import Param
from tunekit.history import Array, History, TrialView
from tunekit.samplers.base import ModelBasedSampler, Proposal
from tunekit.samplers.cmaes.replay import DEFAULT_SIGMA, InitialState, Replay
from tunekit.samplers.context import SamplingContext
from tunekit.utils.validation import require_integer, require_number, require_one_of
from tunekit.utils.values import get_identity_key, merge_entries

#: Draws per trial in a discrete space. The first untried one is used.
_N_CANDIDATES = 4


@dataclass(frozen=True, kw_only=True)
class CmaEsSampler(ModelBasedSampler):
    """CMA-ES, for hundreds or thousands of trials over mostly continuous parameters.

    Args:
        x0: Initial parameter values. Other parameters start at their defaults, at a source study's
            best values, or at the centre of their ranges.
        sigma0: The initial step size, as a fraction of each range.
        popsize: The number of results per generation. Defaults to 4 + 3 ln(dimension).
        restart_strategy: "ipop", "bipop", or None to continue without restarts.
        use_separable_cma: Whether to learn only a diagonal covariance. Defaults to True above 100
            parameters.
        source_trials: Trials of a similar study with the same direction. The initial distribution
            is fitted to the best 10% (Nomura et al. 2021).
        seed: The random seed. Overrides the study's seed.
    """

    x0: Mapping[str, Any] | None = field(default=None, hash=False)
    sigma0: float | None = None
    popsize: int | None = None
    restart_strategy: str | None = "ipop"
    use_separable_cma: bool | None = None
    source_trials: Sequence[Any] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("sigma0", self.sigma0, 1e-12, 1, optional=True)
        require_integer("popsize", self.popsize, 4, optional=True)
        require_one_of("restart_strategy", self.restart_strategy, ["ipop", "bipop", None])
        if self.x0 is not None:
            object.__setattr__(self, "x0", merge_entries({}, self.x0))
        if self.source_trials is not None:
            if self.x0 is not None or self.sigma0 is not None:
                raise ValueError(
                    "x0 and sigma0 must be None when source_trials is set; "
                    f"got x0={self.x0!r}, sigma0={self.sigma0!r}."
                )
            object.__setattr__(self, "source_trials", _select_extreme_params(self.source_trials))

    def sample(self, param: Param, trial: TrialView, history: History, rng: Generator) -> Proposal:
        if len(history.signs) > 1:
            raise ValueError(
                f"CmaEsSampler supports one objective; got {len(history.signs)} directions. "
                "Use the default sampler or NSGAIISampler."
            )
        replay = history.cached((self, get_identity_key(history.defaults)), self._create_replay)
        return sample_from_replay(replay, param, trial, history, rng)

    def avoids_running_trials(self, history: History, is_budgeted: bool) -> bool:
        return False

    def _create_replay(self, history: History) -> Replay:
        initial = self._create_initial_state(history)
        return Replay(history, initial, self.popsize, self.restart_strategy, self.use_separable_cma)

    def _create_initial_state(self, history: History) -> InitialState:
        if not self.source_trials:
            values = history.defaults or (history.sources[0].params[0] if history.sources else {})
            mean = _encode_values(history, {**values, **(self.x0 or {})})
            return InitialState(mean, self.sigma0 or DEFAULT_SIGMA, np.ones(len(mean)))
        ordered = self.source_trials[:: int(history.signs[0])]
        points = np.array([_encode_values(history, p) for p in ordered[: len(ordered) // 2]])
        offsets = points - points.mean(axis=0)
        covariance = offsets.T @ offsets / len(points) + 0.1**2 * np.eye(points.shape[1])
        sigma = math.sqrt(covariance.diagonal().mean())
        return InitialState(points.mean(axis=0), sigma, covariance / sigma**2)


def sample_from_replay(
    replay: Replay, param: Param, trial: TrialView, history: History, rng: Generator
) -> Proposal:
    replay.add_results(history)
    if replay.is_continuous and not trial.n_rejections and not history.rejections:
        point = replay.sample_points(trial.number, 1, rng)[0]
        return dict(zip(history.params, point.tolist(), strict=True))
    context = SamplingContext(param, trial, history, rng)
    points = replay.sample_points(trial.number, _N_CANDIDATES, rng)
    # The first point is fixed by the trial number, so skip it after a rejection.
    points = points[1:] if trial.n_rejections else points
    return context.propose_untried(context.repair_points(points))


def _encode_values(history: History, values: Mapping[str, Any]) -> Array:
    return np.asarray(np.nan_to_num(history.columns.encode_values(values), nan=0.5).clip(0, 1))


def _select_extreme_params(trials: Sequence[Any]) -> list[Any]:
    """Return the parameters of the lowest and highest 10%, as the direction is not known yet."""
    if trials and all(isinstance(trial, Mapping) for trial in trials):
        return list(trials)  # Already selected: the sampler was loaded from storage.
    completed = sorted((t for t in trials if t.values), key=lambda trial: trial.values[0])
    if not completed:
        raise ValueError(
            f"source_trials must include a completed trial; got {len(trials)} trials, 0 completed."
        )
    count = min(200, math.ceil(len(completed) / 10))
    return [trial.params for trial in (*completed[:count], *completed[-count:])]
