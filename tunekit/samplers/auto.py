"""The default sampler."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from tunekit.core.params import Param
from tunekit.history import EncodedSpace, History, TrialView, rank_rows
from tunekit.samplers.base import BaseSampler, ModelBasedSampler, Proposal
from tunekit.samplers.cmaes.replay import InitialState, Replay
from tunekit.samplers.cmaes.sampler import sample_from_replay
from tunekit.samplers.fidelity import can_use_fidelity, choose_fidelity
from tunekit.samplers.gp import GPSampler
from tunekit.samplers.nsga2 import NSGAIISampler
from tunekit.samplers.tpe import TPESampler

#: Beyond either limit, the GP's run time grows faster than its advantage.
MAX_GP_TRIALS = 200
MAX_GP_PARAMS = 300
#: The limit on all results. `MAX_GP_TRIALS` omits those from a low fidelity or a part of the cases.
MAX_PARTIAL_GP_TRIALS = 1000
#: Multi-objective studies switch from TPE to NSGA-II at this many results.
MAX_TPE_TRIALS = 1000

#: CMA-ES needs this share of the parameters to be continuous, or ranges of this many values.
_MIN_FINE_SHARE, _MIN_FINE_SIZE = 0.65, 20

_GP, _TPE, _NSGA = GPSampler(), TPESampler(), NSGAIISampler()


@dataclass(frozen=True)
class AutoSampler(ModelBasedSampler):
    """A Gaussian process for the first 200 results, then a method with constant cost per trial.

    The second method is CMA-ES, initialised from the best results, if the space is mostly
    continuous and has no branches, and the study is not cost-aware. Otherwise it is TPE, followed
    by NSGA-II in multi-objective studies.

    Args:
        use_priors: Whether to use a built-in prior for the spaces of `tunekit.spaces`, and for
            hand-written spaces with the same parameter names.
        seed: The random seed. Overrides the study's seed.
    """

    use_priors: bool = field(default=True, kw_only=True)

    def prepare(self) -> None:
        _GP.prepare()

    def choose_fidelity(self, history: History, uses_durations: bool) -> float:
        is_possible = can_use_fidelity(history) and _uses_gp(history)
        return choose_fidelity(history, uses_durations) if is_possible else 1

    def avoids_running_trials(self, history: History, is_budgeted: bool) -> bool:
        return not isinstance(_select_method(history, is_budgeted), Replay)

    def sample(self, param: Param, trial: TrialView, history: History, rng: Generator) -> Proposal:
        if isinstance(method := _select_method(history, trial.is_budgeted), Replay):
            return sample_from_replay(method, param, trial, history, rng)
        return method.sample(param, trial, history, rng)


def _select_method(history: History, is_budgeted: bool) -> BaseSampler | Replay:
    n_results = len(history.results)
    if _uses_gp(history):
        return _GP
    if n_results < MAX_GP_TRIALS or history.results.n_partial:
        return _TPE
    if len(history.signs) > 1:
        return _TPE if n_results < MAX_TPE_TRIALS else _NSGA
    if is_budgeted or history.has_set_costs:
        return _TPE  # CMA-ES has no candidate set to rank by cost.
    return history.cached(AutoSampler, _start_cmaes_from_best) or _TPE


def _uses_gp(history: History) -> bool:
    """Return whether the GP is within its limits. Only it can weigh partial evaluations."""
    results = history.results
    is_small = len(history.params) <= MAX_GP_PARAMS and len(results) < MAX_PARTIAL_GP_TRIALS
    n_full = len(results) - results.n_partial
    return is_small and (n_full or len(results)) < MAX_GP_TRIALS


def _start_cmaes_from_best(history: History) -> Replay | None:
    """Initialise CMA-ES from the GP's best results. Return None if the space is unsuitable."""
    results = history.results
    points = results.points[rank_rows(results, np.arange(MAX_GP_TRIALS))]
    space = EncodedSpace.from_history(history)
    is_fine = space.is_ordered & (space.sizes >= _MIN_FINE_SIZE)
    if np.isnan(points).any() or is_fine.sum() < _MIN_FINE_SHARE * np.sum(space.sizes > 1):
        return None
    if not np.isinf(space.sizes).any():  # It would converge on points that have already run.
        return None
    offsets = points[1:12] - points[0]
    stds = np.sqrt(np.mean(offsets**2, axis=0))
    stds = np.maximum(stds, max(0.3 * stds.mean(), 1e-3)) * 0.7
    sigma = math.sqrt(np.mean(stds**2))
    initial = InitialState(points[0], sigma, (stds / sigma) ** 2, MAX_GP_TRIALS)
    return Replay(history, initial, popsize=None, restart_strategy="ipop", is_separable=None)
