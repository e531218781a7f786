"""Conversion of Hydra's sweep overrides to a search space, and of a trial's values to overrides."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from tunekit.core.params import Param
from tunekit.distributions import (
    MAX_CHOICES,
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
    OrdinalDistribution,
)
from tunekit.space.declared import DeclaredSpace, Dimension
from tunekit.trial import BaseTrial
from tunekit.trial.base import NO_DEFAULT


class OverrideSpace:
    def __init__(
        self, params: Mapping[str, str], arguments: Sequence[str], config: Any, config_loader: Any
    ) -> None:
        """Parse `hydra.sweeper.params` and the command-line `arguments`, which override it."""
        self._parser, self._config = OverridesParser.create(config_loader), config
        overrides = self._parser.parse_overrides(list(arguments))
        names = set(map(_get_name, overrides))
        configured = self._parser.parse_overrides([f"{k}={v}" for k, v in params.items()])
        overrides = [item for item in configured if _get_name(item) not in names] + overrides
        self._overrides = overrides
        sweeps = {_get_name(item): item for item in overrides if item.is_sweep_override()}
        if not sweeps:
            raise ValueError(
                "The sweep has no parameter to tune. Pass an override such as 'x=interval(0,1)', "
                f"or set hydra.sweeper.params; got {list(arguments)}."
            )
        self._space = DeclaredSpace(map(self._create_dimension, sweeps.values()))

    def suggest_overrides(self, trial: BaseTrial) -> list[str]:
        texts = self._space.suggest_values(trial)
        return [
            f"{item.get_key_element()}={texts[_get_name(item)]}"
            if item.is_sweep_override()
            else item.input_line
            for item in self._overrides
        ]

    def _create_dimension(self, override: Any) -> Dimension:
        name = _get_name(override)
        try:
            if override.is_choice_sweep():
                return self._create_choice_dimension(name, override)
            distribution = _convert_numeric_sweep(override)
        except (TypeError, ValueError) as error:
            raise ValueError(f"Invalid override {override.input_line!r}: {error}") from None
        return Dimension(Param(name, distribution), self._find_default(name, distribution))

    def _create_choice_dimension(self, name: str, override: Any) -> Dimension:
        sweep = override.value()
        if tags := getattr(sweep, "tags", None):  # A glob has no tags.
            raise ValueError(f"a choice accepts no tags; got {sorted(tags)}.")
        sweep.shuffle = False  # The stored choices must be equal in every run.
        # The study stores parsed values, and a job gets the original text, with its quoting.
        texts = list(override.sweep_string_iterator())
        choices = CategoricalDistribution(
            [self._parser.parse_override(f"key={text}").value() for text in texts]
        )
        default = self._find_default(name, choices)
        return Dimension(Param(name, choices), default, convert=lambda v: texts[choices.encode(v)])

    def _find_default(self, name: str, distribution: BaseDistribution) -> Any:
        """Return the value that the program has without the sweep, if it is in range."""
        if (value := self._config.hydra.runtime.choices.get(name)) is None:  # Not a config group.
            value = OmegaConf.select(
                self._config, name, default=NO_DEFAULT, throw_on_resolution_failure=False
            )
        value = OmegaConf.to_container(value) if OmegaConf.is_config(value) else value
        return value if value is not NO_DEFAULT and distribution.contains(value) else NO_DEFAULT


def _get_name(override: Any) -> str:
    return str(override.get_key_element().lstrip("+~"))


def _convert_numeric_sweep(override: Any) -> BaseDistribution:
    sweep = override.value()
    if sweep.tags - {"log"}:
        raise ValueError(f"the only supported tag is 'log'; got {sorted(sweep.tags)}.")
    log = "log" in sweep.tags
    if override.is_interval_sweep():
        cls = IntDistribution if isinstance(sweep.start, int) else FloatDistribution
        return cls(sweep.start, sweep.end, log)
    start, stop, step = (Decimal(str(item)) for item in (sweep.start, sweep.stop, sweep.step))
    if not step or (count := math.ceil((stop - start) / step)) < 1:
        raise ValueError("the range is empty.")
    low, high = sorted((start, start + (count - 1) * step))  # `stop` is exclusive.
    if sweep.transformers:  # A cast such as int(range(0, 5, 1.5)) gives uneven steps.
        if log or count > MAX_CHOICES:
            raise ValueError(f"a cast range has at most {MAX_CHOICES:,} values, and no tag.")
        return OrdinalDistribution(sorted(set(sweep)))
    if isinstance(sweep.range(), range):
        return IntDistribution(int(low), int(high), log, int(abs(step)))
    return FloatDistribution(float(low), float(high), log, float(abs(step)))
