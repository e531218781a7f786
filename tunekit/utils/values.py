"""Validation and JSON encoding of user-supplied values.

The serializable types are None, booleans, numbers, strings, and lists, tuples and dicts of these.
Every storage accepts exactly this set, so a study behaves the same in memory as in a database.
"""

import json
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

MAX_DEPTH = 64
#: Well below the 16 MB packet size at which MariaDB drops a connection.
MAX_BYTES = 8_000_000

_SCALARS = frozenset({type(None), bool, int, float, str})


def to_builtin_types(value: Any, depth: int = 0) -> Any:
    """Return a deep copy of `value` in built-in types. Raise `TypeError` if not serializable."""
    if type(value) in _SCALARS:
        return value
    if depth >= MAX_DEPTH:
        raise ValueError(f"the value is circular or nested more than {MAX_DEPTH} levels deep")
    if hasattr(value, "tolist") and not isinstance(value, type):  # NumPy arrays and tensors
        return to_builtin_types(value.tolist(), depth + 1)
    if isinstance(value, tuple):
        return tuple(to_builtin_types(item, depth + 1) for item in value)
    if isinstance(value, list | range):
        return [to_builtin_types(item, depth + 1) for item in value]
    if isinstance(value, Mapping):
        pairs = value.items()
        return {to_builtin_types(k, depth + 1): to_builtin_types(v, depth + 1) for k, v in pairs}
    for scalar in (int, float, str):
        if isinstance(value, scalar) and not isinstance(value, Enum):
            return scalar(value)
    raise TypeError(f"{value!r:.80} is not a number, string, boolean, None, list, tuple or dict")


def replace_enum_member(value: Any) -> Any:
    """Return the name of an enum member, which is its stored form, or else `value` itself."""
    return value.name if isinstance(value, Enum) else value


def merge_entries(entries: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of `entries` updated with `extra`. Raise if the result cannot be stored."""
    if not isinstance(extra, Mapping):
        raise TypeError(f"Expected a dict of names and values; got {format_value(extra)}.")
    merged = {**entries, **dict(check_entry(*pair) for pair in extra.items())}
    if extra:
        _check_size_limit(measure_escaped_size(to_json(merged)), extra)
    return merged


def convert_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return user-supplied parameter values in their stored form."""
    if not isinstance(params, Mapping):
        raise TypeError(f"params must be a dict of names and values; got {format_value(params)}.")
    return merge_entries({}, {name: replace_enum_member(value) for name, value in params.items()})


class SizeLimitedDict(dict[str, Any]):
    """A dict that tracks its serialized size, so that checking the limit is O(1) per update."""

    def __init__(self, entries: Mapping[str, Any]) -> None:
        super().__init__(entries)
        self._sizes = {key: _measure_entry(key, value) for key, value in entries.items()}
        self._total = sum(self._sizes.values())

    def set_checked(self, key: str, value: Any) -> None:
        """Set `key` to `value`, which must be of built-in types. Raise if over `MAX_BYTES`."""
        size = _measure_entry(key, value)
        _check_size_limit(total := self._total - self._sizes.get(key, 0) + size, [key])
        self[key], self._sizes[key], self._total = value, size, total


def set_entry(entries: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    """Return `entries` with `key` set to `value`. Only the first call copies `entries`."""
    checked = entries if isinstance(entries, SizeLimitedDict) else SizeLimitedDict(entries)
    checked.set_checked(*check_entry(key, value))
    return checked


def check_entry(key: str, value: Any) -> tuple[str, Any]:
    if not isinstance(key, str):
        raise TypeError(f"key must be a string; got {key=}.")
    try:
        return str(key), to_builtin_types(value)
    except (TypeError, ValueError) as error:
        raise type(error)(f"Cannot serialize the value of {key!r}: {error}.") from None


def _measure_entry(key: str, value: Any) -> int:
    return measure_escaped_size(to_json([key, value]))


def _check_size_limit(size: int, keys: Iterable[str]) -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"Cannot store {', '.join(map(repr, keys))}: the total size of {size:,} bytes exceeds "
            f"the limit of {MAX_BYTES:,}. Store a file path instead."
        )


def measure_escaped_size(text: str) -> int:
    """Return the length of `text` after a database driver escapes quotes and backslashes."""
    return len(text) + sum(map(text.count, "\\\"'"))


def tag_types(value: Any) -> Any:
    """Tag the types that JSON cannot round-trip: tuples, and dicts with non-string or $ keys."""
    if isinstance(value, list):
        return [tag_types(item) for item in value]
    if isinstance(value, tuple):
        return {"$tuple": [tag_types(item) for item in value]}
    if not isinstance(value, dict):
        return value
    if all(isinstance(key, str) and not key.startswith("$") for key in value):
        return {key: tag_types(item) for key, item in value.items()}
    return {"$dict": [[tag_types(key), tag_types(item)] for key, item in value.items()]}


def untag_types(value: Any) -> Any:
    if isinstance(value, list):
        return [untag_types(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "$tuple" in value:
        return tuple(untag_types(item) for item in value["$tuple"])
    if "$dict" in value:
        return {untag_types(key): untag_types(item) for key, item in value["$dict"]}
    return {key: untag_types(item) for key, item in value.items()}


compact_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def to_json(value: Any) -> str:
    return compact_json(tag_types(value))


def from_json(text: str) -> Any:
    return untag_types(json.loads(text))


def get_identity_key(value: Any) -> str:
    """Return a key for `value` that distinguishes 1, 1.0 and True, and equates NaN with NaN."""
    return repr(value)


def format_value(value: Any) -> str:
    """Format `value` for log lines and summaries, in at most 60 characters."""
    if isinstance(value, float):
        return f"{value:.6g}"
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def format_entries(entries: Mapping[str, Any], max_count: int = 12) -> str:
    parts = [f"{key}={format_value(value)}" for key, value in list(entries.items())[:max_count]]
    if len(entries) > max_count:
        parts.append(f"and {len(entries) - max_count} more")
    return ", ".join(parts)
