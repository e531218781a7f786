"""Source text for the copy buttons. `repr` and `json.dumps` emit invalid non-finite floats."""

import json
import math
from collections.abc import Mapping
from typing import Any


def _format_infinity(value: float) -> str:
    """Return a literal that overflows to `value` in Python and in JSON parsers."""
    return "1e999" if value > 0 else "-1e999"


def format_python(value: Any) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return "float('nan')" if math.isnan(value) else _format_infinity(value)
    if isinstance(value, Mapping):
        entries = (f"{format_python(key)}: {format_python(item)}" for key, item in value.items())
        return f"{{{', '.join(entries)}}}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(format_python, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    return repr(value)


def format_json(value: Any) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return '"nan"' if math.isnan(value) else _format_infinity(value)
    if isinstance(value, Mapping):
        entries = (f"{json.dumps(str(key))}: {format_json(item)}" for key, item in value.items())
        return f"{{{', '.join(entries)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(format_json, value))}]"
    return json.dumps(value, default=repr)
