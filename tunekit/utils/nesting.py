"""Conversion between dotted parameter names and nested configurations."""

from collections.abc import Mapping
from typing import Any

from tunekit.utils.values import MAX_DEPTH

#: The key of a parameter that is also a group, such as `optimizer` next to `optimizer.lr`.
VALUE_KEY = "_value"


def nest_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return `params` as nested dicts, with one level for each dot in a name."""
    paths = {name: _split_name(name) for name in params}
    groups = {path[:length] for path in paths.values() for length in range(1, len(path))}
    nested: dict[str, Any] = {}
    for name, path in paths.items():
        *parents, key = (*path, VALUE_KEY) if path in groups else path
        group = nested
        for parent in parents:
            group = group.setdefault(parent, {})
        group[key] = params[name]
    return nested


def get_nested_value(config: Mapping[str, Any], name: str) -> Any:
    """Return the parameter `name` from a result of `nest_params`. Raise `KeyError` if absent."""
    value: Any = config
    for key in _split_name(name):
        if not isinstance(value, Mapping):
            raise KeyError(name)
        value = value[key]
    return value.get(VALUE_KEY, value) if isinstance(value, Mapping) else value


def _split_name(name: str) -> tuple[str, ...]:
    """Split `name` at its dots, unless nesting it would be ambiguous or exceed `MAX_DEPTH`."""
    path = tuple(name.split("."))
    return path if all(path) and VALUE_KEY not in path and len(path) <= MAX_DEPTH else (name,)
