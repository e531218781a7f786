"""The base class of all trials, with the `suggest_*` methods."""

import math
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from numbers import Real
from typing import TYPE_CHECKING, Any, cast

from tunekit.core.params import Param
from tunekit.core.records import NO_ENTRIES, Case
from tunekit.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FidelityDistribution,
    FloatDistribution,
    IntDistribution,
    OrdinalDistribution,
)
from tunekit.exceptions import RuleNotMet
from tunekit.space import config_class
from tunekit.space.declared import NO_DEFAULT as NO_DEFAULT
from tunekit.space.declared import check_default as check_default
from tunekit.utils.optuna_compat import create_missing_name_error
from tunekit.utils.values import format_value

# An objective suggests the same parameters in every trial, so cache the validated instances.
_CACHE_SIZE = 16384
_choice_params: dict[tuple[str, type, bytes], Param] = {}


def _create_param(name: str, kind: Callable[..., BaseDistribution], *args: Any) -> Param:
    try:
        distribution = kind(*args)
    except (TypeError, ValueError) as error:
        raise type(error)(f"Parameter {name!r}: {error}") from None
    return Param(name, distribution)


_get_range_param = lru_cache(_CACHE_SIZE)(_create_param)


def _get_choice_param(
    name: str, kind: type[BaseDistribution], choices: Iterable[Any]
) -> tuple[Param, Mapping[str, Enum]]:
    """Return the parameter, and the enum members among `choices` by name."""
    try:
        # Never unpickled. This is the fastest key that distinguishes 1 from 1.0 and accepts lists.
        key = name, kind, pickle.dumps(choices)
    except Exception:
        key = None
    if key and (param := _choice_params.get(key)):
        return param, NO_ENTRIES
    choices = list(choices) if isinstance(choices, Iterator) else choices
    param = _create_param(name, kind, choices)
    members = {choice.name: choice for choice in choices if isinstance(choice, Enum)}
    if key and not members:  # An enum is pickled by name, and a notebook may redefine it.
        if len(_choice_params) >= _CACHE_SIZE:
            _choice_params.clear()
        _choice_params[key] = param
    return param, members


class BaseTrial(ABC):
    __slots__ = ()

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise create_missing_name_error(type(self).__name__, name)

    @abstractmethod
    def suggest(self, param: Param, default: Any = NO_DEFAULT) -> Any:
        """Suggest a value for `param`. All the `suggest_*` methods call this.

        Args:
            param: The parameter's name and distribution.
            default: The value to use without tuning.

        Returns:
            The suggested value. Repeated calls in one trial return the same value.

        Raises:
            ValueError: The trial has already suggested this name with another distribution.
        """

    def suggest_float(
        self,
        name: str,
        low: float,
        high: float,
        *,
        step: float | None = None,
        log: bool = False,
        default: float = NO_DEFAULT,
    ) -> float:
        """Suggest a floating-point value.

        Args:
            name: The parameter's name.
            low: The lower bound. Without `step`, sampled values are strictly inside the bounds.
            high: The upper bound. With `step`, it is rounded down to the last step.
            step: Restricts values to `low`, `low + step` and so on.
            log: Whether to sample on a log scale, for a range that spans orders of magnitude.
            default: The value to use without tuning. The search starts from it.

        Returns:
            The suggested value. Repeated calls in one trial return the same value.

        Raises:
            ValueError: The range is invalid or excludes `default`, or the trial has already
                suggested `name` with another distribution.

        Examples:
            >>> import tunekit
            >>> trial = tunekit.create_study().ask()
            >>> round(trial.suggest_float("rate", 1e-4, 1, log=True), 6)
            0.01
        """
        param = _get_range_param(name, FloatDistribution, low, high, log, step)
        value: float = self.suggest(param, default)
        return value

    def suggest_int(
        self,
        name: str,
        low: int,
        high: int,
        *,
        step: int = 1,
        log: bool = False,
        default: int = NO_DEFAULT,
    ) -> int:
        """Suggest an integer value.

        Args:
            name: The parameter's name.
            low: The lower bound, inclusive.
            high: The upper bound, inclusive. It is rounded down to the last step.
            step: The distance between values.
            log: Whether to sample on a log scale, for a range that spans orders of magnitude.
            default: The value to use without tuning. The search starts from it.

        Returns:
            The suggested value. Repeated calls in one trial return the same value.

        Raises:
            ValueError: The range is invalid or excludes `default`, or the trial has already
                suggested `name` with another distribution.
        """
        param = _get_range_param(name, IntDistribution, low, high, log, step)
        value: int = self.suggest(param, default)
        return value

    def suggest_categorical[T](
        self, name: str, choices: Iterable[T], *, default: T = NO_DEFAULT
    ) -> T:
        """Suggest one of the unordered `choices`.

        Args:
            name: The parameter's name.
            choices: Serializable values, or an `Enum` class or its members, which are stored by
                name. For other objects, use labels and map them with a dict.
            default: The value to use without tuning. The search starts from it.

        Returns:
            The suggested choice. Repeated calls in one trial return the same value.

        Raises:
            ValueError: `choices` is empty or excludes `default`, or the trial has already
                suggested `name` with another distribution.
            TypeError: A choice is not serializable.
        """
        return cast(T, self._suggest_choice(name, CategoricalDistribution, choices, default))

    def suggest_ordinal[T](self, name: str, values: Iterable[T], *, default: T = NO_DEFAULT) -> T:
        """Suggest one of the ordered `values`. Adjacent values should give similar results.

        Args:
            name: The parameter's name.
            values: Serializable values, or an `Enum` class or its members, in order.
            default: The value to use without tuning. The search starts from it.

        Returns:
            The suggested value. Repeated calls in one trial return the same value.

        Raises:
            ValueError: `values` is empty or excludes `default`, or the trial has already
                suggested `name` with another distribution.
            TypeError: A value is not serializable.
        """
        return cast(T, self._suggest_choice(name, OrdinalDistribution, values, default))

    def _suggest_choice(
        self, name: str, kind: type[BaseDistribution], choices: Iterable[Any], default: Any
    ) -> Any:
        param, members = _get_choice_param(name, kind, choices)
        value = self.suggest(param, default)
        return members.get(value, value) if members and isinstance(value, str) else value

    def suggest_config[T](self, cls: type[T]) -> T:
        """Build a configuration, suggesting each field that has a distribution or `Tunable`.

        A parameter's name is the field's dotted path, and its `default` is the field's default.

        Args:
            cls: A dataclass or a pydantic model, which may contain others.

        Returns:
            An instance of `cls`. Fields that are not tuned have their defaults.

        Raises:
            TypeError: An annotation cannot be tuned, or a field has neither a range nor a default.
            ValueError: `cls` has no field to tune, or contains itself.

        Examples:
            >>> import dataclasses, typing, tunekit
            >>> @dataclasses.dataclass
            ... class Config:
            ...     use_bias: typing.Annotated[bool, tunekit.Tunable] = True
            ...     epochs: int = 10
            >>> tunekit.create_study().ask().suggest_config(Config)
            Config(use_bias=True, epochs=10)
        """
        return cast(T, config_class.suggest_config(self, cls))

    def suggest_fidelity[T: (int, float)](self, name: str, low: T, high: T) -> T:
        """Suggest how much of a resource, such as rows or steps, this trial gets.

        Make a complete run at that size, with any schedule scaled to fit. The default sampler uses
        cheap runs for as long as they predict the full ones. Other samplers always give `high`.

        Args:
            name: The resource's name in `params`.
            low: The smallest useful amount.
            high: The full amount. Only results at `high` can be the best.

        Returns:
            The amount, which is an integer if both bounds are.

        Raises:
            ValueError: The range is invalid or not positive.

        Examples:
            >>> import tunekit
            >>> study = tunekit.create_study()
            >>> [study.ask().suggest_fidelity("steps", 10, 900) for _ in range(3)]
            [900, 100, 100]
        """
        return cast(T, self.suggest(_create_param(name, FidelityDistribution, low, high)))

    def require(self, condition: object) -> None:
        """Raise `RuleNotMet` if `condition` is false. Only `Trial` resamples instead."""
        if not condition:
            raise RuleNotMet("The trial's parameter values violate a require() constraint.")

    def report(self, value: float, step: int, metrics: Mapping[str, float] | None = None) -> None:
        """Report an intermediate `value` at `step`. Only `Trial` stores reports."""
        return

    def report_case(self, value: float, case: Case) -> None:
        """Report the `value` of one fold or test case. Only `Trial` uses it for pruning."""
        return

    def should_prune(self) -> bool:
        """Return whether the objective should raise `TrialPruned`."""
        return False


def check_constraint(key: str, value: float) -> float:
    try:
        violation = float(value)
    except TypeError, ValueError:
        violation = math.nan
    if math.isnan(violation):
        raise ValueError(f"The value of constraint {key!r} must be a number; got {value=}.")
    return violation


def check_cost(amount: Any) -> float:
    amount = amount.item() if hasattr(amount, "item") else amount  # NumPy scalars and tensors
    is_number = isinstance(amount, Real | Decimal) and not isinstance(amount, bool)
    if not is_number or not 0 <= float(amount) < math.inf:
        raise ValueError(f"cost must be a finite number of at least 0; got {format_value(amount)}.")
    return float(amount)
