"""Callbacks for `Study.optimize`."""

from collections.abc import Container
from dataclasses import dataclass

from tunekit.core.records import TrialState
from tunekit.study.study import Study
from tunekit.trial import FrozenTrial


@dataclass(frozen=True)
class MaxTrialsCallback:
    """A callback for `optimize` that stops the run once the study has `n_trials` trials.

    Trials that are running at that moment still finish. For an exact budget use `total_trials`.

    Args:
        n_trials: The trial count at which to stop.
        states: The states to count. None counts all states.
    """

    n_trials: int
    states: Container[TrialState] | None = (TrialState.COMPLETE,)

    def __call__(self, study: Study, trial: FrozenTrial) -> None:
        if study.count_trials(self.states) >= self.n_trials:
            study.stop()
