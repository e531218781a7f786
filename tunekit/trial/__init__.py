"""Trial classes: `Trial` for objectives, `FrozenTrial` for results and `FixedTrial` for tests."""

from tunekit.core.records import TrialEdit, TrialError, TrialState
from tunekit.trial.base import BaseTrial
from tunekit.trial.fixed import FixedTrial
from tunekit.trial.frozen import FrozenTrial, create_trial
from tunekit.trial.trial import Trial

__all__ = [
    "BaseTrial",
    "FixedTrial",
    "FrozenTrial",
    "Trial",
    "TrialEdit",
    "TrialError",
    "TrialState",
    "create_trial",
]
