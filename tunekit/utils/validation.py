"""Argument validation with consistent error messages."""

import math
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from numbers import Integral, Real


def require_integer(name: str, value: object, minimum: int, *, optional: bool = False) -> None:
    if value is None and optional:
        return
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer >= {minimum}; got {name}={value!r}.")


def require_number(
    name: str, value: object, low: float, high: float = math.inf, *, optional: bool = False
) -> None:
    if value is None and optional:
        return
    if not isinstance(value, Real) or not low <= float(value) <= high:
        bounds = f">= {low}" if high == math.inf else f"in [{low}, {high}]"
        raise ValueError(f"{name} must be a number {bounds}; got {name}={value!r}.")


def require_one_of(name: str, value: object, options: Iterable[object]) -> None:
    if value not in (options := list(options)):
        raise ValueError(f"{name} must be one of {options}; got {name}={value!r}.")


def suggest_similar_name(name: str, known: Iterable[str], cutoff: float = 0.5) -> str:
    """Return a "Did you mean" suffix for an error message, or "" if `known` has no close match."""
    matches = get_close_matches(name, list(known), n=1, cutoff=cutoff)
    return f" Did you mean {matches[0]!r}?" if matches else ""


def require_params(requested: Iterable[str] | None, known: Collection[str]) -> None:
    for name in sorted(set(requested or ()).difference(known)):
        raise ValueError(f"Unknown name {name!r} in params.{suggest_similar_name(name, known)}")
