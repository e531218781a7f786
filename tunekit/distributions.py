"""Parameter distributions.

A value has two other representations. Its *code* is the stored form: the number itself, or the
index of a choice. Its *unit coordinate* is the form that samplers use: a number in [0, 1], scaled
so that a uniform coordinate is a random sample from the distribution.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Set, Sized
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum
from functools import cached_property
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NamedTuple

from tunekit.exceptions import NewerFormatError
from tunekit.utils.optuna_compat import create_module_getattr
from tunekit.utils.values import (
    MAX_BYTES,
    format_value,
    get_identity_key,
    replace_enum_member,
    to_builtin_types,
    to_json,
)

__all__ = [
    "BaseDistribution",
    "CategoricalDistribution",
    "FidelityDistribution",
    "FloatDistribution",
    "IntDistribution",
    "OrdinalDistribution",
]

MAX_CHOICES = 100_000
#: Keeps samples strictly inside a continuous range, because a bound such as 0 is often invalid.
_BOUND_MARGIN = 1e-12


class Axis(NamedTuple):
    """The transform `unit = (code - origin) / span`, applied to `log(code)` if `log` is true."""

    origin: float
    span: float
    log: bool = False
    #: The distance between adjacent codes, or 0 for a continuous range.
    gap: float = 0.0


def _create_discrete_axis(first: float, gap: float, count: float) -> Axis:
    """Return an axis that divides [0, 1] equally among `count` codes."""
    return Axis(first - gap / 2, gap * count, False, gap)


class BaseDistribution(ABC):
    axis: Axis
    #: The number of distinct values; infinite for a continuous range.
    size: float

    @abstractmethod
    def unit_to_code(self, unit: float) -> float:
        """Return the code at the unit coordinate `unit`."""

    @abstractmethod
    def encode(self, value: Any) -> float:
        """Return the code of `value`, even if out of range. Raise `ValueError` if it has none."""

    @abstractmethod
    def contains(self, value: Any) -> bool: ...

    @abstractmethod
    def nth(self, index: int) -> Any:
        """Return the value at `index`, which is in the range [0, `size`)."""

    def decode(self, code: float) -> Any:
        return code

    def to_unit(self, value: Any) -> float:
        """Return the unit coordinate: outside [0, 1] if out of range, NaN if not encodable."""
        try:
            code = self.encode(value)
            return ((math.log(code) if self.axis.log else code) - self.axis.origin) / self.axis.span
        except ValueError:
            return math.nan

    def _set_attributes(self, **attributes: Any) -> None:
        vars(self).update(attributes)  # Subclasses are frozen dataclasses.


def _check_range(low: float, high: float, log: bool, step: float | None) -> None:
    if not all(isinstance(bound, Real) for bound in (low, high)):
        raise ValueError(f"low and high must be numbers; got {low=}, {high=}.")
    if not math.isfinite(float(high) - float(low)):
        raise ValueError(f"low and high must be finite; got low={low}, high={high}.")
    if low > high:
        raise ValueError(f"low must not exceed high; got low={low}, high={high}.")
    if log and low <= 0:
        raise ValueError(f"low must be positive when log=True; got low={low}.")
    if step is not None and not (isinstance(step, Real) and 0 < step < math.inf):
        raise ValueError(f"step must be a positive number; got {step=}.")
    if log and step is not None:
        raise ValueError(f"step cannot be combined with log=True; got step={step}.")


def _to_decimal(number: float) -> Decimal:
    """Convert via `str`, so that steps of 0.1 reach 0.3 and not 0.30000000000000004."""
    return Decimal(str(number))


@dataclass(frozen=True)
class FloatDistribution(BaseDistribution):
    """A range of floating-point values.

    Args:
        low: The lower bound.
        high: The upper bound. With `step`, it is rounded down to the last step.
        log: Whether to sample on a log scale. Requires `low` > 0.
        step: Restricts values to `low`, `low + step` and so on. Incompatible with `log`.

    Raises:
        ValueError: The range is empty or not finite, or `log` or `step` is invalid for it.
    """

    low: float
    high: float
    log: bool = False
    step: float | None = None

    def __post_init__(self) -> None:
        _check_range(self.low, self.high, self.log, self.step)
        if self.step is None:
            self._set_attributes(low=float(self.low), high=float(self.high))
            scale = math.log if self.log else float
            span = scale(self.high) - scale(self.low)
            axis = Axis(scale(self.low), span, bool(self.log))
            if not span:
                axis = _create_discrete_axis(self.low, 1, 1)
            self._set_attributes(size=math.inf if span else 1, axis=axis)
        else:
            low, high, step = map(_to_decimal, (self.low, self.high, self.step))
            size = int((high - low) / step + Decimal("1e-9")) + 1
            last = low + (size - 1) * step
            last = high if high - last < step * Decimal("1e-9") else last
            self._set_attributes(low=float(low), high=float(last), step=float(step), size=size)
            self._set_attributes(axis=_create_discrete_axis(self.low, self.step, size))
        self._set_attributes(log=bool(self.log))

    def unit_to_code(self, unit: float) -> float:
        origin, span, log, gap = self.axis
        if gap:
            return self.nth(min(int(unit * self.size), int(self.size) - 1))
        if not 0 < unit < 1:
            unit = 1 - _BOUND_MARGIN if unit >= 1 else _BOUND_MARGIN
        value = math.exp(origin + unit * span) if log else origin + unit * span
        if self.low < value < self.high:
            return value
        nearest, other = (self.low, self.high) if value <= self.low else (self.high, self.low)
        return math.nextafter(nearest, other)

    def nth(self, index: int) -> float:
        if index >= self.size - 1:
            return self.high
        return float(_to_decimal(self.low) + index * _to_decimal(self.step or 0))

    def encode(self, value: Any) -> float:
        if not isinstance(value, float | Real) or not math.isfinite(value):
            raise ValueError(f"{format_value(value)} is not a finite number")
        return float(value)

    def contains(self, value: Any) -> bool:
        if not isinstance(value, float | Real) or not self.low <= float(value) <= self.high:
            return False
        steps = (float(value) - self.low) / self.step if self.step else 0
        return abs(steps - round(steps)) < 1e-8

    def __repr__(self) -> str:
        options = ", log=True" if self.log else f", step={self.step}" if self.step else ""
        return f"FloatDistribution({self.low}, {self.high}{options})"


@dataclass(frozen=True)
class IntDistribution(BaseDistribution):
    """A range of integers.

    Args:
        low: The lower bound, inclusive.
        high: The upper bound, inclusive. It is rounded down to the last step.
        log: Whether to sample on a log scale. Requires `low` > 0.
        step: The distance between values. Must be 1 if `log` is true.

    Raises:
        ValueError: The range is empty or not integral, or `log` or `step` is invalid for it.
    """

    low: int
    high: int
    log: bool = False
    step: int = 1

    def __post_init__(self) -> None:
        _check_range(self.low, self.high, self.log, None if self.step == 1 else self.step)
        low, high, step = int(self.low), int(self.high), int(self.step)
        if (low, high, step) != (self.low, self.high, self.step):
            raise ValueError(
                f"low, high and step must be integers; got low={self.low}, high={self.high}, "
                f"step={self.step}. Round them, or use a float parameter."
            )
        size = (high - low) // step + 1
        last = low + (size - 1) * step
        self._set_attributes(low=low, high=last, step=step, log=bool(self.log), size=size)
        if self.log and size > 1:
            origin = math.log(low - 0.5)
            self._set_attributes(axis=Axis(origin, math.log(high + 0.5) - origin, True, 1))
        else:
            self._set_attributes(axis=_create_discrete_axis(low, step, size))

    def unit_to_code(self, unit: float) -> int:
        origin, span, log, _ = self.axis
        if log:
            return min(max(round(math.exp(origin + unit * span)), self.low), self.high)
        value = self.low + int(unit * self.size) * self.step
        return value if value < self.high else self.high

    def nth(self, index: int) -> int:
        return self.low + index * self.step

    def encode(self, value: Any) -> int:
        if not isinstance(value, int | Real) or not float(value).is_integer():
            raise ValueError(f"{format_value(value)} is not an integer")
        number: Any = value
        return int(number)

    def contains(self, value: Any) -> bool:
        if not isinstance(value, int | Real):
            return False
        number: Any = value
        return bool(self.low <= number <= self.high and (number - self.low) % self.step == 0)

    def __repr__(self) -> str:
        options = ", log=True" if self.log else f", step={self.step}" if self.step > 1 else ""
        return f"IntDistribution({self.low}, {self.high}{options})"


class ChoiceDistribution(BaseDistribution):
    """Base class of the distributions over a list of choices."""

    def __init__(self, choices: Iterable[Any]) -> None:
        if isinstance(choices, str | Set) and not isinstance(choices, type({}.keys())):
            raise ValueError(f"choices must be an ordered list; got {format_value(choices)}.")
        if isinstance(choices, Sized) and (count := len(choices)) > MAX_CHOICES:
            raise ValueError(f"got {count:,} choices (maximum {MAX_CHOICES:,}). Use an integer.")
        choices = list(choices)
        try:
            self.choices = tuple(map(to_builtin_types, map(replace_enum_member, choices)))
        except TypeError as error:
            raise TypeError(
                f"choices must be serializable: {error}. Use labels such as 'adam', "
                "and map them to the objects with a dict."
            ) from None
        if not self.choices:
            raise ValueError("choices must contain at least one value; got [].")
        for member in {choice for choice in choices if isinstance(choice, Enum)}:
            if choices.count(member) < self.choices.count(member.name):
                raise ValueError(f"choices has different values named {member.name!r}.")
        self._identity = get_identity_key(self.choices)
        if len(self._identity) > MAX_BYTES // 20 and len(to_json(self.choices)) > MAX_BYTES:
            raise ValueError(f"choices exceeds {MAX_BYTES:,} bytes as JSON. Use short labels.")
        self.size = len(self.choices)
        self.axis = _create_discrete_axis(0, 1, self.size)

    def unit_to_code(self, unit: float) -> int:
        return int(unit * self.size) if unit < 1 else len(self.choices) - 1

    def nth(self, index: int) -> Any:
        return to_builtin_types(self.choices[index])  # Copied, as the objective may mutate it.

    def decode(self, code: float) -> Any:
        return self.nth(int(code))

    @cached_property
    def _choice_indexes(self) -> dict[str, int]:
        return {get_identity_key(item): i for i, item in reversed(list(enumerate(self.choices)))}

    def encode(self, value: Any) -> int:
        if isinstance(value, Enum) and value.name in self.choices:
            value = value.name
        with suppress(TypeError):  # A value that cannot be stored is not a choice either.
            value = to_builtin_types(value)
        if (index := self._choice_indexes.get(get_identity_key(value))) is not None:
            return index
        if value in self.choices:  # An equal value of another type, such as 1 for 1.0.
            return self.choices.index(value)
        raise ValueError(f"{format_value(value)} is not one of {format_value(list(self.choices))}")

    def contains(self, value: Any) -> bool:
        return not math.isnan(self.to_unit(value))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other._identity == self._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self.choices)})"


class CategoricalDistribution(ChoiceDistribution):
    """Unordered choices.

    Args:
        choices: Serializable values: None, booleans, numbers, strings, and lists, tuples and dicts
            of these. Enum members are replaced by their names.

    Raises:
        ValueError: `choices` is empty or too large.
        TypeError: A choice is not serializable.
    """


class OrdinalDistribution(ChoiceDistribution):
    """Ordered choices. Samplers assume that adjacent values give similar results.

    Args:
        values: Serializable values, as for `CategoricalDistribution`, in order.

    Raises:
        ValueError: `values` is empty or too large.
        TypeError: A value is not serializable.
    """

    def __init__(self, values: Iterable[Any]) -> None:
        super().__init__(values)

    @property
    def values(self) -> tuple[Any, ...]:
        return self.choices


@dataclass(frozen=True)
class FidelityDistribution(BaseDistribution):
    """The amount of a resource that a trial gets. See `Trial.suggest_fidelity`.

    It is not a dimension of the search: samplers see a parameter with the single value `high`.

    Args:
        low: The smallest useful amount.
        high: The full amount. Amounts are integers if both bounds are.

    Raises:
        ValueError: The range is empty, not finite or not positive.
    """

    low: float
    high: float
    is_integer: bool = field(init=False, repr=False)

    def __post_init__(self) -> None:
        _check_range(self.low, self.high, False, None)
        if self.low <= 0:
            raise ValueError(f"low must be positive; got low={self.low}.")
        is_integer = isinstance(self.low, Integral) and isinstance(self.high, Integral)
        self._set_attributes(is_integer=is_integer, size=1)
        self._set_attributes(low=self.decode(self.low), high=self.decode(self.high))
        # One cell, so wide that every amount has the same unit coordinate.
        self._set_attributes(axis=_create_discrete_axis(0, 2.0**60 * self.high, 1))

    def compute_amount(self, fraction: float) -> float:
        """Return the amount in range that is nearest to `fraction` of `high`."""
        return max(self.low, self.decode(fraction * self.high)) if fraction < 1 else self.high

    def unit_to_code(self, unit: float) -> float:
        return self.high

    def nth(self, index: int) -> float:
        return self.high

    def encode(self, value: Any) -> float:
        if not isinstance(value, Real) or not 0 < float(value) < math.inf:
            raise ValueError(f"{format_value(value)} is not a positive, finite number")
        if not self.decode(float(value)):
            raise ValueError(f"{format_value(value)} rounds to an amount of 0")
        return self.decode(float(value))

    def decode(self, code: float) -> float:
        return round(code) if self.is_integer else float(code)

    def contains(self, value: Any) -> bool:
        return isinstance(value, Real) and self.low <= float(value) <= self.high


_KINDS: dict[str, type[BaseDistribution]] = {
    "float": FloatDistribution,
    "int": IntDistribution,
    "categorical": CategoricalDistribution,
    "ordinal": OrdinalDistribution,
    "fidelity": FidelityDistribution,
}


def encode_distribution(distribution: BaseDistribution) -> dict[str, Any]:
    """Return `distribution` as a dict of built-in types, for `decode_distribution`."""
    kind = next(name for name, cls in _KINDS.items() if isinstance(distribution, cls))
    if isinstance(distribution, ChoiceDistribution):
        return {"kind": kind, "choices": list(distribution.choices)}
    fields = vars(distribution)
    return {"kind": kind} | {k: fields[k] for k in ("low", "high", "log", "step") if k in fields}


def decode_distribution(encoded: Mapping[str, Any]) -> BaseDistribution:
    if encoded["kind"] not in _KINDS:
        raise NewerFormatError(f"the distribution {encoded['kind']!r}")
    fields = [encoded[k] for k in ("choices", "low", "high", "log", "step") if k in encoded]
    return _KINDS[encoded["kind"]](*fields)


if not TYPE_CHECKING:
    __getattr__ = create_module_getattr(__name__)
