"""Parameters, and the space of those that one trial suggested."""

import math
import os
from collections.abc import Iterable
from functools import lru_cache
from threading import RLock
from typing import Any
from weakref import WeakValueDictionary

from tunekit.distributions import BaseDistribution, FidelityDistribution

MAX_PARAMS = 10_000


class Param:
    """A parameter name and its distribution. Instances are interned, so they hash by identity."""

    __slots__ = ("__weakref__", "distribution", "name")
    name: str
    distribution: BaseDistribution

    def __new__(cls, name: str, distribution: BaseDistribution) -> Param:
        if not isinstance(name, str):
            raise TypeError(f"A parameter name must be a string; got {name=}.")
        if not isinstance(distribution, BaseDistribution):
            raise TypeError(f"{name!r} requires a tunekit distribution; got {distribution!r:.80}.")
        param = super().__new__(cls)
        param.name, param.distribution = str(name), distribution
        with _PARAMS_LOCK:  # A weak dictionary's `setdefault` is not atomic.
            return _PARAMS.setdefault((name, distribution), param)

    def __reduce__(self) -> tuple[Any, ...]:
        return Param, (self.name, self.distribution)

    def __repr__(self) -> str:
        return f"Param({self.name!r}, {self.distribution})"


_PARAMS: WeakValueDictionary[tuple[str, BaseDistribution], Param] = WeakValueDictionary()
_PARAMS_LOCK = RLock()
if hasattr(os, "register_at_fork"):
    # This lock is acquired while fork-safe locks are held, so a fork must not wait for it.
    os.register_at_fork(after_in_child=lambda: globals().update(_PARAMS_LOCK=RLock()))

#: The parameters of one trial, in suggestion order.
Space = tuple[Param, ...]


@lru_cache(maxsize=4096)
def intern_space(space: Space) -> Space:
    """Return the canonical instance of `space`, so that trials share one tuple in memory."""
    return space


@lru_cache(maxsize=4096)
def find_fidelities(space: Space) -> tuple[tuple[int, FidelityDistribution], ...]:
    """Return the index and the distribution of each fidelity in `space`."""
    distributions = enumerate(param.distribution for param in space)
    return tuple((i, d) for i, d in distributions if isinstance(d, FidelityDistribution))


def is_discrete(params: Iterable[Param]) -> bool:
    return all(param.distribution.size < math.inf for param in params)


def require_param_count(count: int) -> None:
    if count > MAX_PARAMS:
        raise ValueError(f"A study is limited to {MAX_PARAMS:,} parameter names; got {count:,}.")
