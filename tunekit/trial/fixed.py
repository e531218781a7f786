"""Trials that run an objective on fixed parameter values, without a study."""

import json
import tempfile
import warnings
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from tunekit.core.directories import get_temporary_root
from tunekit.core.params import Param
from tunekit.core.records import Case
from tunekit.distributions import BaseDistribution, ChoiceDistribution, FidelityDistribution
from tunekit.trial.base import NO_DEFAULT, BaseTrial, check_constraint, check_cost, check_default
from tunekit.trial.cases import check_case
from tunekit.utils.nesting import get_nested_value
from tunekit.utils.validation import suggest_similar_name
from tunekit.utils.values import compact_json, format_value, set_entry


class ReplayingTrial(BaseTrial):
    """Base class of the trials that suggest stored values instead of sampling."""

    user_attrs: dict[str, Any]
    constraints: dict[str, float]
    case_values: dict[Case, float]
    cost: float | None
    worker_index = 0

    def set_user_attr(self, key: str, value: Any) -> None:
        self.user_attrs = set_entry(self.user_attrs, key, value)

    def set_constraint(self, key: str, value: float) -> None:
        self.constraints = set_entry(self.constraints, key, check_constraint(key, value))

    def set_cost(self, amount: float) -> None:
        self.cost = check_cost(amount)

    def add_cost(self, amount: float) -> None:
        self.cost = (self.cost or 0) + check_cost(amount)

    def report_case(self, value: float, case: Case) -> None:
        value, case = check_case(value, case)
        self.case_values[case] = value

    @staticmethod
    def _replay_value(param: Param, values: Mapping[str, Any], default: Any) -> Any:
        name, distribution = param.name, param.distribution
        if isinstance(distribution, FidelityDistribution):
            return distribution.high
        if name not in values:
            if default is not NO_DEFAULT:
                return check_default(param, default)
            raise ValueError(f"Missing parameter {name!r}.{suggest_similar_name(name, values)}")
        try:
            value = distribution.decode(distribution.encode(values[name]))
        except ValueError as error:
            raise ValueError(f"Parameter {name!r}: {error}.") from None
        if not distribution.contains(value):
            warnings.warn(f"{name}={format_value(value)} is outside {distribution}.", stacklevel=4)
        return value


class FixedTrial(ReplayingTrial):
    """A trial that runs an objective on fixed parameter values, without a study.

    Args:
        params: A value for each parameter that the objective suggests without a default. Dotted
            names may be nested, as in the files that `tunekit best` writes.
        number: The value of `trial.number`.

    Examples:
        >>> import tunekit
        >>> tunekit.trial.FixedTrial({"x": 0.25}).suggest_float("x", 0, 1)
        0.25
    """

    def __init__(self, params: Mapping[str, Any], number: int = 0) -> None:
        self.number = number
        self.params: dict[str, Any] = {}
        self.distributions: dict[str, BaseDistribution] = {}
        self.user_attrs, self.constraints, self.case_values, self.cost = {}, {}, {}, None
        self.datetime_start = datetime.now()
        self._fixed_params = dict(params)

    def suggest(self, param: Param, default: Any = NO_DEFAULT) -> Any:
        values = self._fixed_params
        with suppress(KeyError):
            values = {param.name: _restore_tuples(param, self._get_value(param.name))}
        self.params[param.name] = self._replay_value(param, values, default)
        self.distributions[param.name] = param.distribution
        return self.params[param.name]

    def _get_value(self, name: str) -> Any:
        values = self._fixed_params
        return values[name] if "." in name and name in values else get_nested_value(values, name)

    @cached_property
    def directory(self) -> Path:
        """An empty, temporary directory."""
        get_temporary_root().mkdir(0o700, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix="fixed-", dir=get_temporary_root()))

    def __repr__(self) -> str:
        return f"FixedTrial({self._fixed_params})"


def _restore_tuples(param: Param, value: Any) -> Any:
    """Return the choice that became `value` in JSON, YAML or TOML, which have no tuples."""
    distribution = param.distribution
    if not isinstance(distribution, ChoiceDistribution) or distribution.contains(value):
        return value
    matches = (item for item in distribution.choices if json.loads(compact_json(item)) == value)
    return next(matches, value) if isinstance(value, list | dict) else value
