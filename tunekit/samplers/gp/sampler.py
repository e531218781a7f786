"""The Gaussian process sampler."""

from dataclasses import dataclass
from importlib import import_module

from numpy.random import Generator

from tunekit.core.params import Param
from tunekit.history import History, TrialView
from tunekit.samplers.base import ModelBasedSampler, Proposal
from tunekit.samplers.context import SamplingContext
from tunekit.samplers.exploration import is_warm_start, sample_around_best, sample_initial_design
from tunekit.samplers.fidelity import needs_full_design
from tunekit.utils.validation import require_integer


@dataclass(frozen=True, kw_only=True)
class GPSampler(ModelBasedSampler):
    """Fits a Gaussian process to the objective and maximises the expected improvement.

    It is the most sample-efficient sampler, and takes several milliseconds per trial.

    Args:
        n_startup_trials: The number of results to collect before fitting the model.
        deterministic_objective: Whether the same parameters always give the same result. If True,
            the model interpolates the results. Otherwise it estimates their noise.
        seed: The random seed. Overrides the study's seed.
    """

    n_startup_trials: int = 5
    deterministic_objective: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_integer("n_startup_trials", self.n_startup_trials, 0)

    def prepare(self) -> None:
        import_module("tunekit.samplers.gp.portfolio")  # Imports SciPy.

    def sample(self, param: Param, trial: TrialView, history: History, rng: Generator) -> Proposal:
        from tunekit.samplers.gp.portfolio import count_startup_trials, insert_portfolio_member
        from tunekit.samplers.gp.search import maximize_acquisition

        context = SamplingContext(param, trial, history, rng)
        n_startup = count_startup_trials(history, self.n_startup_trials)
        if len(context.results) < n_startup or context.results.n_scored < 2:
            proposal = sample_initial_design(context, n_strata=5, coverage=0.65)
        elif needs_full_design(context, n_startup):
            proposal = sample_around_best(context, n_strata=5, coverage=0.65)
        else:
            proposal = maximize_acquisition(context, self.deterministic_objective)
        if history.priors and not trial.n_rejections and not is_warm_start(context):
            return insert_portfolio_member(context, proposal)
        return proposal
