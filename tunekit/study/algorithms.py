"""Serialisation of samplers and pruners as class names and settings.

Only tunekit's own classes are ever instantiated from stored data.
"""

import dataclasses
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from numpy.random import Generator

from tunekit import pruners, samplers
from tunekit.core.params import Param
from tunekit.exceptions import TunekitError
from tunekit.history import History, TrialView
from tunekit.utils.values import to_builtin_types


class UnrestoredAlgorithm(samplers.BaseSampler, pruners.BasePruner):
    """Placeholder for a sampler or pruner that cannot be restored. Keeps its study readable."""

    def __init__(self, role: str, name: str, cause: str) -> None:
        self._name = name
        self._message = f"The {role} {name} {cause}. Pass {role}={name}(...) to load_study."

    def create_error(self) -> TunekitError:
        return TunekitError(self._message)

    def sample(
        self, param: Param, trial: TrialView, history: History, rng: Generator
    ) -> Mapping[Param, float]:
        raise self.create_error()

    def should_prune(self, trial: TrialView, history: History) -> bool:
        raise self.create_error()

    def __repr__(self) -> str:
        return f"<{self._name}, not restored>"


_ROLES: dict[str, tuple[ModuleType, type]] = {
    "sampler": (samplers, samplers.BaseSampler),
    "pruner": (pruners, pruners.BasePruner),
}


def encode_algorithm(role: str, algorithm: Any) -> dict[str, Any]:
    """Return the class name of `algorithm`, and its settings if it can be restored from them."""
    module, base = _ROLES[role]
    if not isinstance(algorithm, base):
        raise TypeError(f"{role} must be a {base.__name__} instance; got {role}={algorithm!r}.")
    name = type(algorithm).__name__
    if _find_builtin_class(module, name) is not type(algorithm):
        return {"name": name}
    settings, parts = {}, {}
    for field in (f for f in dataclasses.fields(algorithm) if f.init):  # type: ignore[arg-type]
        value = getattr(algorithm, field.name)
        if isinstance(value, base):
            parts[field.name] = encode_algorithm(role, value)
        else:
            try:
                settings[field.name] = to_builtin_types(value)
            except TypeError:
                return {"name": name}
    return {"name": name, "settings": settings, "parts": parts}


def decode_algorithm(role: str, encoded: Mapping[str, Any]) -> Any:
    cls = _find_builtin_class(_ROLES[role][0], encoded["name"])
    parts = {key: decode_algorithm(role, part) for key, part in encoded.get("parts", {}).items()}
    has_unrestored_part = any(isinstance(part, UnrestoredAlgorithm) for part in parts.values())
    if cls is None or "settings" not in encoded or has_unrestored_part:
        cause = "could not be stored, because it is custom or was given a callable"
        return UnrestoredAlgorithm(role, encoded["name"], cause)
    try:
        return cls(**encoded["settings"], **parts)
    except (TypeError, ValueError) as error:
        cause = f"has a setting that this version of tunekit does not support ({error})"
        return UnrestoredAlgorithm(role, encoded["name"], cause)


def _find_builtin_class(module: ModuleType, name: str) -> Any:
    cls = getattr(module, name) if name in module.__all__ else None
    return cls if dataclasses.is_dataclass(cls) else None
