"""A digest of everything that a search's scores depend on.

Pickling alone is insufficient: it identifies a function only by name, rejects lambdas, and orders
sets differently in each process.
"""

import site
import sysconfig
from collections.abc import Mapping, Set
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import joblib
import numpy as np

_MAX_DEPTH = 40
_LIBRARIES = ("sklearn", "numpy", "scipy", "pandas", "tunekit")
_SITE_PATHS = *site.getsitepackages(), site.getusersitepackages()
_INSTALL_PATHS = "<frozen", sysconfig.get_path("stdlib"), *_SITE_PATHS
_SCALAR_TYPES = (type(None), bool, int, float, str, bytes)


def compute_fingerprint(*parts: Any) -> str:
    """Return a digest of `parts` that is stable across processes."""
    return str(joblib.hash(_describe_object(parts, ())))[:16]


def _describe_object(value: Any, ancestors: tuple[int, ...]) -> Any:
    if isinstance(value, _SCALAR_TYPES):
        return repr(value)
    if id(value) in ancestors or len(ancestors) > _MAX_DEPTH:
        return "..."
    describe = partial(_describe_object, ancestors=(*ancestors, id(value)))
    if isinstance(value, type) and (methods := _list_user_methods(value)):
        return value.__name__, describe(methods)
    if isinstance(value, type | ModuleType):
        return value.__name__
    if isinstance(value, Mapping):
        return [(repr(key), describe(value[key])) for key in sorted(value, key=repr)]
    if isinstance(value, list | tuple | Set):
        return [*map(describe, sorted(value, key=repr) if isinstance(value, Set) else value)]
    if (parts := _get_components(value)) is not None:
        return describe(type(value)), describe(parts)
    try:
        return joblib.hash(value)
    except Exception:
        return type(value).__name__


def _list_user_methods(cls: type) -> dict[str, FunctionType]:
    """Return the methods of `cls` that are not from an installed package and so may be edited."""
    members = {name: item for base in reversed(cls.__mro__) for name, item in vars(base).items()}
    return {
        name: item
        for name, item in members.items()
        if isinstance(item, FunctionType)
        and (item.__module__ or "").partition(".")[0] not in _LIBRARIES
        and not item.__code__.co_filename.startswith(_INSTALL_PATHS)
    }


def _get_components(value: Any) -> Any:
    """Return the attributes that determine the behaviour of `value`, or None for plain data."""
    if isinstance(value, FunctionType):
        if (value.__module__ or "").partition(".")[0] in _LIBRARIES:
            return value.__module__, value.__qualname__
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__code__, value.__defaults__, cells, _list_globals(value)
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_consts
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if hasattr(value, "ppf") and hasattr(value, "support"):
        # A SciPy distribution references the mutable global random state, so use its quantiles.
        return value.ppf(np.linspace(0.01, 0.99, 25)).tolist()
    if hasattr(value, "columns") and hasattr(value, "to_numpy"):
        # Equal DataFrames may differ in their internal memory layout.
        return [(str(c), str(value[c].dtype), value[c].to_numpy()) for c in value.columns]
    has_behavior = callable(value) or hasattr(value, "get_params") or hasattr(value, "rvs")
    is_custom = has_behavior and _list_user_methods(type(value))
    return getattr(value, "__dict__", None) or (() if is_custom else None) if has_behavior else None


def _list_globals(function: FunctionType) -> dict[str, Any]:
    """Return the helper functions and constants that `function` references.

    A list or dict may be mutable state, such as a log, so it needs an uppercase name to count.
    """
    names, codes = set[str](), [function.__code__]
    for code in codes:
        names.update(code.co_names)
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    referenced = {name: function.__globals__.get(name) for name in names}
    return {
        name: value
        for name, value in referenced.items()
        if isinstance(value, (*_SCALAR_TYPES, tuple, np.ndarray))
        or (isinstance(value, FunctionType) and value.__module__ == function.__module__)
        or (name.isupper() and isinstance(value, list | dict))
    }
