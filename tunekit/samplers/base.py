"""The sampler interface."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from numpy.random import Generator

from tunekit.core.params import Param
from tunekit.history import History, TrialView
from tunekit.utils.optuna_compat import reject_optuna_sampler
from tunekit.utils.validation import require_integer

Proposal = Mapping[Param, float]


class BaseSampler(ABC):
    """Base class of samplers, which choose each trial's parameters.

    A proposal is a pure function of the seed, the trial number and the history. Samplers are
    stateless, so a resumed study gives the same trials as an uninterrupted one.
    """

    #: Overrides the study's seed.
    seed: int | None = None
    #: Whether proposals depend on other trials. If so, each one is stored as the trial starts, and
    #: is made again if another worker has proposed nearly the same point meanwhile.
    is_adaptive: ClassVar[bool] = True
    #: Whether the sampler warm-starts from defaults and source studies.
    is_model_based: ClassVar[bool] = False
    #: Whether the sampler runs each point exactly once, through `assign`.
    is_exhaustive: ClassVar[bool] = False
    #: Whether `History.priors` has the built-in priors that match the parameters.
    use_priors: bool = False
    #: Parameter values for every trial. Queued values take precedence.
    fixed: ClassVar[Mapping[str, Any]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        reject_optuna_sampler(cls)

    @abstractmethod
    def sample(self, param: Param, trial: TrialView, history: History, rng: Generator) -> Proposal:
        """Propose a value for `param`, and optionally for other parameters.

        Args:
            param: The parameter that the objective is requesting.
            trial: The running trial's number and its parameter values so far.
            history: The other trials.
            rng: The only permitted source of randomness, seeded for this call.

        Returns:
            Unit coordinates in [0, 1] for `param` and any other keys of `history.params`. The trial
            stores the extra ones for its later suggestions.
        """

    def assign(self, queued: Mapping[str, Any], history: History) -> Mapping[str, Any]:
        """Assign exact values, such as a grid point, to a trial that is about to start.

        Args:
            queued: The values that the user queued for the trial, if any.
            history: The other trials.

        Returns:
            Values by parameter name. If empty, `sample` chooses the values.

        Raises:
            SearchExhausted: No untried points remain.
        """
        return {}

    def assign_with(
        self, fixed: Mapping[str, Any], queued: Mapping[str, Any], history: History
    ) -> Mapping[str, Any]:
        """Assign values under `PartialFixedSampler`. Override this if `fixed` excludes points.

        Args:
            fixed: The parameter values that are fixed for every trial.
            queued: See `assign`.
            history: See `assign`.

        Returns:
            See `assign`.
        """
        return self.assign(queued, history)

    def choose_fidelity(self, history: History, uses_durations: bool) -> float:
        """Choose the fidelity of a trial that is about to start.

        Args:
            history: The other trials.
            uses_durations: Whether the choice may depend on durations, as it may under a budget.

        Returns:
            The fraction of `high` that `Trial.suggest_fidelity` gives the trial.
        """
        return 1

    def avoids_running_trials(self, history: History, is_budgeted: bool) -> bool:
        """Return whether proposals avoid the neighbourhood of running trials.

        If not, a point with a continuous parameter is stored with the trial's next save, which can
        save a commit.

        Args:
            history: The other trials.
            is_budgeted: Whether the run has a `total_cost`.

        Returns:
            True by default.
        """
        return True

    def prepare(self) -> None:
        """Run slow imports. Called before the study lock is acquired for `sample`."""
        return


@dataclass(frozen=True)
class SeededSampler(BaseSampler):
    """Base class of the built-in samplers. The study stores their dataclass fields."""

    seed: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        require_integer("seed", self.seed, 0, optional=True)


@dataclass(frozen=True)
class ModelBasedSampler(SeededSampler):
    is_model_based: ClassVar[bool] = True
