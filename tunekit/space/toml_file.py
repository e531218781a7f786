"""Parsing of search space files: a TOML table with one entry per parameter."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tunekit.core.params import Param
from tunekit.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FidelityDistribution,
    FloatDistribution,
    IntDistribution,
    OrdinalDistribution,
)
from tunekit.space.declared import NO_DEFAULT, DeclaredSpace, Dimension, check_default
from tunekit.utils.validation import suggest_similar_name

_KEYS = ("low", "high", "log", "step", "choices", "values", "default", "when", "fidelity")
_MAX_BYTES = 4_000_000
_MAX_DEPTH = 10
#: Matches comments and blank lines, and then a document marker or `key:`.
_YAML_START = re.compile(r"(?:#[^\n]*+|\s)*+(?:---|[\w.-]++:\s)")
_DESCRIPTION = (
    "A space file is TOML, with a range or a list of choices for each parameter to tune, such as "
    '`lr = { low = 1e-5, high = 1.0, log = true }` or `kernel = ["rbf", "poly"]`.'
)


def read_space(path: Path) -> dict[str, Any]:
    """Read and validate the search space file at `path`, and return its TOML table."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError(f"the file exceeds the size limit of {_MAX_BYTES:,} bytes")
        table = tomllib.loads(text := path.read_text(encoding="utf-8-sig"))
        parse_space(table)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        if path.suffix.lower() in (".yaml", ".yml") or _YAML_START.match(text):
            raise ValueError(f"{path} is YAML. {_DESCRIPTION}") from None
        raise ValueError(f"{path} is not valid TOML: {error}. {_DESCRIPTION}") from None
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply.") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return table


def parse_space(table: Mapping[str, Any]) -> DeclaredSpace:
    dimensions = {}
    for name, entry in _flatten_groups(table):
        try:
            dimensions[name] = _parse_dimension(name, entry)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"parameter {name!r}: {error}") from None
    if not dimensions:
        raise ValueError("the search space defines no parameters.")
    return DeclaredSpace(dimensions.values())


def _flatten_groups(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each entry under its dotted name. TOML parses `model.lr = ...` as a nested table."""
    if prefix.count(".") > _MAX_DEPTH:
        raise ValueError(f"{prefix} is nested more than {_MAX_DEPTH} levels deep.")
    for key, entry in table.items():
        if isinstance(entry, dict) and _is_group(entry):
            yield from _flatten_groups(entry, f"{prefix}{key}.")
        else:
            yield prefix + key, entry


def _is_group(table: Mapping[str, Any]) -> bool:
    """Return whether `table` is a group, and not a parameter entry (even with a misspelt key)."""
    has_subtable = any(isinstance(value, dict) for key, value in table.items() if key != "when")
    # A group may contain a parameter named "default".
    keys = {key.lower() for key in table} - {"default"}
    has_entry_keys = not keys.isdisjoint((*_KEYS, "min", "max", "lower", "upper", "type"))
    has_range = bool(table.keys() & {"low", "choices", "values"})
    return bool(table) and (not has_entry_keys or (has_subtable and not has_range))


def _parse_dimension(name: str, entry: Any) -> Dimension:
    if not isinstance(entry, dict):
        entry = {"choices": entry if isinstance(entry, list) else [entry]}
    for key in entry.keys() - set(_KEYS):
        hint = suggest_similar_name(key.lower(), _KEYS)
        raise ValueError(f"unknown key {key!r}; expected one of {', '.join(_KEYS)}.{hint}")
    when = entry.get("when", {})
    if not isinstance(when, dict):
        raise ValueError(f'when must be a table, such as {{ kernel = "poly" }}; got {when=}.')
    allowed = {key: item if isinstance(item, list) else [item] for key, item in _flatten_keys(when)}
    fields = {key: value for key, value in entry.items() if key not in ("when", "default")}
    param = Param(name, _parse_distribution(fields))
    if "default" in entry and isinstance(param.distribution, FidelityDistribution):
        raise ValueError(f"a fidelity has no default; got default={entry['default']!r}.")
    default = check_default(param, entry["default"]) if "default" in entry else NO_DEFAULT
    return Dimension(param, default, allowed)


def _flatten_keys(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, entry in table.items():
        if isinstance(entry, dict):
            yield from _flatten_keys(entry, f"{prefix}{key}.")
        else:
            yield prefix + key, entry


def _parse_distribution(fields: dict[str, Any]) -> BaseDistribution:
    for key, kind in [("choices", CategoricalDistribution), ("values", OrdinalDistribution)]:
        if key in fields:
            if len(fields) > 1 or not isinstance(fields[key], list):
                raise ValueError(f"{key} must be a list, without other range keys; got {fields}.")
            return kind(fields[key])
    if not {"low", "high"} <= fields.keys():
        raise ValueError(f"expected low and high, or a list of choices; got {fields}.")
    for key in ("log", "fidelity"):
        if not isinstance(flag := fields.get(key, False), bool):
            raise ValueError(f"{key} must be true or false, without quotes; got {key}={flag!r}.")
    is_fidelity = fields.pop("fidelity", False)
    numbers = {key: value for key, value in fields.items() if key != "log"}
    for key, number in numbers.items():
        if type(number) not in (int, float):
            raise ValueError(f"{key} must be a number, without quotes; got {key}={number!r}.")
    if is_fidelity:
        if len(fields) > 2:
            raise ValueError(f"a fidelity has only low and high; got {fields}.")
        return FidelityDistribution(**fields)
    is_integer = all(isinstance(number, int) for number in numbers.values())
    return IntDistribution(**fields) if is_integer else FloatDistribution(**fields)
