"""The parameter values of a running trial, and the lookup of the next value."""

import math
import warnings
from collections import ChainMap
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from tunekit.core.params import Param, is_discrete
from tunekit.core.records import Record
from tunekit.distributions import FidelityDistribution
from tunekit.history import TrialView
from tunekit.history.ranges import get_moving_column
from tunekit.repository.proposer import MANY_PARAMS
from tunekit.utils.values import format_value

Sample = Callable[[Param, TrialView], dict[Param, float]]
_warn_user = partial(warnings.warn, skip_file_prefixes=(__file__.rpartition("trial")[0],))


class Suggestions:
    """Looks up a value in order: an earlier attempt, a preset, the plan, then a new draw."""

    def __init__(self, record: Record, fixed: Mapping[str, Any]) -> None:
        self.codes: dict[Param, float] = dict(zip(record.space, record.codes, strict=True))
        #: Unit coordinates sampled in advance for parameters that are not suggested yet.
        self.plan = dict(record.plan)
        #: The parameters that this attempt has suggested, by name.
        self.suggested: dict[str, Param] = {}
        self.presets = {**record.assigned, **fixed, **(record.queued or {})}
        #: The parameters in `codes` from an earlier attempt that this one has not suggested yet.
        self.inherited = {param.name: param for param in record.space}
        #: Whether a fidelity in `codes` is below its `high`.
        self.is_low_fidelity = record.fidelity < 1
        self._view = TrialView(
            record.number,
            self.codes,
            is_budgeted=record.is_budgeted,
            rejections=record.rejections,
            n_rejections=record.n_rejections,
            fidelity=record.planned_fidelity,
        )

    def get_code(self, param: Param) -> float:
        if (suggested := self.suggested[param.name]) is not param:
            raise ValueError(
                f"Parameter {param.name!r} was suggested as {suggested.distribution} and then as "
                f"{param.distribution} in one trial. Use the same distribution or different names."
            )
        return self.codes[param]

    def find_code(self, param: Param) -> float | None:
        """Return the code for a `param` not yet in `suggested`, or None if it needs a draw."""
        name, distribution = param.name, param.distribution
        if previous := self.inherited.get(name):
            if previous is param:
                return self.codes[param]
            if distribution.contains(value := previous.distribution.decode(self.codes[previous])):
                return distribution.encode(value)
        if name in self.presets and (code := self._encode_preset(param)) is not None:
            return code
        if type(distribution) is FidelityDistribution:
            return distribution.compute_amount(self._view.fidelity)
        unit = self.plan.get(param)
        if unit is None and self.plan:
            unit = self.plan.get(get_moving_column(name))
        return None if unit is None else distribution.unit_to_code(unit)

    def is_invalidated(self, param: Param) -> bool:
        """Return whether an earlier attempt's value for `param` is no longer valid."""
        name, distribution = param.name, param.distribution
        if (previous := self.inherited.get(name)) is param:
            return False
        if name in self.presets:  # A number is used even if it is out of range.
            return math.isnan(distribution.to_unit(self.presets[name]))
        if previous is None:
            return False
        return not distribution.contains(previous.distribution.decode(self.codes[previous]))

    def set_code(self, param: Param, code: float) -> None:
        self.codes[param], self.suggested[param.name] = code, param
        if type(param.distribution) is FidelityDistribution:
            self.is_low_fidelity |= code < param.distribution.high
        if self.inherited and (previous := self.inherited.pop(param.name, param)) is not param:
            del self.codes[previous]
        if self.plan.pop(param, None) is None and self.plan:
            self.plan.pop(get_moving_column(param.name), None)

    def remove_value(self, name: str) -> None:
        if param := self.suggested.pop(name, None) or self.inherited.pop(name, None):
            del self.codes[param]

    def draw_plan(self, param: Param, sample: Sample) -> dict[Param, float]:
        """Return a new plan that includes `param` and excludes parameters that have a value."""
        plan = sample(param, self._view)
        if self.codes or self.presets:
            known = ChainMap[str, Any](self.suggested, self.inherited, self.presets)
            plan = {p: unit for p, unit in plan.items() if p is param or p.name not in known}
        return plan

    def is_small_with(self, param: Param) -> bool:
        """Return whether the space with `param` is small enough for two workers to collide."""
        return len(self.codes) < MANY_PARAMS and is_discrete((param, *self.codes))

    def merge_stored(self, stored: Record) -> None:
        """Add the values in `stored` that another copy of the trial suggested."""
        for param, code in zip(stored.space, stored.codes, strict=True):
            if param.name not in self.suggested and param.name not in self.inherited:
                self.set_code(param, code)

    def _encode_preset(self, param: Param) -> float | None:
        name, distribution, value = param.name, param.distribution, self.presets[param.name]
        try:
            code = distribution.encode(value)
        except ValueError as error:
            del self.presets[name]
            _warn_user(f"The preset value of {name!r} is ignored: {error}.")
            return None
        if not distribution.contains(value):
            _warn_user(f"{name}={format_value(value)} is outside {distribution}; using it anyway.")
        return code
