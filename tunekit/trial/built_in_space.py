"""The built-in search spaces in declarative form."""

from collections.abc import Mapping
from typing import Any

from tunekit.core.params import Param
from tunekit.distributions import BaseDistribution, CategoricalDistribution
from tunekit.models.priors.libraries import CONFLICTS, CONSTANTS, LIBRARIES, get_canonical_names
from tunekit.space.declared import DeclaredSpace, Dimension
from tunekit.trial.base import BaseTrial
from tunekit.trial.trial import adopt_prior


def suggest_library_params(
    trial: BaseTrial, library: str, overrides: Mapping[str, Any], prefix: str = ""
) -> dict[str, Any]:
    """Suggest `library`'s space with `overrides`. Names in the trial start with `prefix`."""
    entries = LIBRARIES[library]
    canonical = get_canonical_names(library) | {"bagging_freq": "subsample_freq"}
    space = {name: entry.distribution for name, entry in entries.items() if entry.is_tuned}
    # Suggesting the constants puts them in `best_params`, which is then complete.
    space |= {n: CategoricalDistribution([v]) for n, v in CONSTANTS.get(library, {}).items()}
    fixed = {}
    for name, value in overrides.items():
        space.pop(canonical.get(name, name), None)
        if isinstance(value, BaseDistribution):
            space[name] = value
        elif hasattr(value, "rvs") or type(value).__module__ == "optuna.distributions":
            raise TypeError(f"{name} must be a constant or a tunekit distribution; got {value!r}.")
        else:
            fixed[name] = value
    for (name, value), conflicting in CONFLICTS.items():
        if name in fixed and fixed[name] == value:
            space.pop(conflicting, None)
    adopt_prior(trial, library, prefix, fixed)
    dimensions = [Dimension(Param(prefix + name, d), key=name) for name, d in space.items()]
    return DeclaredSpace(dimensions).suggest_values(trial) | fixed
