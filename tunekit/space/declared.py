"""The internal representation of a declarative search space: a list of conditional dimensions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from graphlib import CycleError, TopologicalSorter
from itertools import takewhile
from typing import Any, NamedTuple, Protocol

from tunekit.core.params import Param
from tunekit.core.records import NO_ENTRIES
from tunekit.utils.validation import suggest_similar_name


class _NoDefault(Enum):
    """A sentinel. An enum member keeps its identity when unpickled."""

    NONE = 0

    def __repr__(self) -> str:
        return "<none>"


#: The sentinel for an omitted `default`, as None is a valid choice.
NO_DEFAULT: Any = _NoDefault.NONE


def check_default(param: Param, default: Any) -> Any:
    """Validate `default` and return it in the type of `param`, such as 1.0 for 1."""
    distribution = param.distribution
    try:
        value = distribution.decode(distribution.encode(default))
    except (TypeError, ValueError) as error:
        raise ValueError(f"Invalid default of {param.name!r}: {error}.") from None
    if not distribution.contains(value):
        raise ValueError(f"Invalid default of {param.name!r}: {value} is outside {distribution}.")
    return value


class ParamSource(Protocol):
    """The part of a trial's interface that a space uses."""

    def suggest(self, param: Param, default: Any) -> Any: ...


class Dimension(NamedTuple):
    param: Param
    default: Any = NO_DEFAULT
    #: For each parent parameter, the values for which this dimension is active.
    when: Mapping[str, Sequence[Any]] = NO_ENTRIES
    #: The key in the result of `suggest_values`, if it differs from the parameter name.
    key: str = ""
    #: Converts the stored value to the value passed to user code.
    convert: Callable[[Any], Any] | None = None


class DeclaredSpace:
    def __init__(self, dimensions: Iterable[Dimension]) -> None:
        """Initialize the space. Dimensions with mutually exclusive conditions may share a name."""
        dimensions = list(dimensions)
        self.names = list(dict.fromkeys(dimension.param.name for dimension in dimensions))
        self.dimensions = _sort_parents_first(dimensions)

    @property
    def leading_params(self) -> list[Param]:
        """The unconditional parameters before the first default, which `ask` can suggest."""
        leading = takewhile(lambda dimension: dimension.default is NO_DEFAULT, self.dimensions)
        return [dimension.param for dimension in leading if not dimension.when]

    def suggest_values(self, trial: ParamSource) -> dict[str, Any]:
        stored: dict[str, Any] = {}
        values = {}
        for param, default, when, key, convert in self.dimensions:
            if is_active(when, stored):
                value = stored[param.name] = trial.suggest(param, default)
                values[key or param.name] = convert(value) if convert else value
        return values


def is_active(when: Mapping[str, Sequence[Any]], params: Mapping[str, Any]) -> bool:
    """Return whether `params` meets all the conditions in `when`."""
    return all(name in params and params[name] in allowed for name, allowed in when.items())


def _sort_parents_first(dimensions: Sequence[Dimension]) -> list[Dimension]:
    indexes: dict[str, list[int]] = {}
    for index, dimension in enumerate(dimensions):
        indexes.setdefault(dimension.param.name, []).append(index)
    sorter = TopologicalSorter(dict.fromkeys(range(len(dimensions)), ()))  # Preserves order.
    for index, dimension in enumerate(dimensions):
        for parent, allowed in dimension.when.items():
            prefix = f"parameter {dimension.param.name!r} depends on {parent!r}, which"
            if parent not in indexes:
                hint = suggest_similar_name(parent, indexes)
                raise ValueError(f"{prefix} is not in the space.{hint}")
            distributions = [dimensions[i].param.distribution for i in indexes[parent]]
            for value in allowed:
                if not any(distribution.contains(value) for distribution in distributions):
                    raise ValueError(f"{prefix} is never {value!r}.")
            sorter.add(index, *indexes[parent])
    try:
        return [dimensions[index] for index in sorter.static_order()]
    except CycleError as error:
        names = " -> ".join(dimensions[index].param.name for index in error.args[1])
        raise ValueError(f"these parameters depend on each other: {names}.") from None
