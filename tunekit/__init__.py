"""Sample-efficient, fault-tolerant hyperparameter optimisation with an ask-and-tell interface."""

from importlib import import_module
from typing import TYPE_CHECKING

# Importing it adds migration hints to errors such as that of `import tunekit.terminator`.
from tunekit.utils import optuna_compat

__version__ = "0.3.0.dev0"

_MODULES = (
    "distributions",
    "exceptions",
    "importance",
    "integration",
    "logging",
    "pruners",
    "samplers",
    "sklearn",
    "spaces",
    "storages",
    "study",
    "trial",
    "visualization",
)
_MODULES_BY_NAME = {
    "Trial": "trial",
    "TrialPruned": "exceptions",
    "Tunable": "space.config_class",
    "create_trial": "trial",
}

__all__ = [
    "Study",
    "Trial",
    "TrialPruned",
    "Tunable",
    "copy_study",
    "create_study",
    "create_trial",
    "delete_study",
    "get_all_study_names",
    "get_all_study_summaries",
    "load_study",
]

if TYPE_CHECKING:
    from tunekit import distributions as distributions
    from tunekit import exceptions as exceptions
    from tunekit import importance as importance
    from tunekit import integration as integration
    from tunekit import logging as logging
    from tunekit import pruners as pruners
    from tunekit import samplers as samplers
    from tunekit import sklearn as sklearn
    from tunekit import spaces as spaces
    from tunekit import storages as storages
    from tunekit import study as study
    from tunekit import trial as trial
    from tunekit import visualization as visualization
    from tunekit.exceptions import TrialPruned
    from tunekit.space.config_class import Tunable
    from tunekit.study import (
        Study,
        copy_study,
        create_study,
        delete_study,
        get_all_study_names,
        get_all_study_summaries,
        load_study,
    )
    from tunekit.trial import Trial, create_trial
else:

    def __getattr__(name: str) -> object:
        # Import lazily, so that `import tunekit` does not load unused dependencies.
        if name in _MODULES:
            return import_module(f"tunekit.{name}")
        if name in __all__:
            module = import_module(f"tunekit.{_MODULES_BY_NAME.get(name, 'study')}")
            globals()[name] = getattr(module, name)
            return globals()[name]
        raise optuna_compat.create_missing_name_error(__name__, name)

    def __dir__() -> list[str]:
        return [*__all__, *_MODULES, "__version__"]
