"""Sampling with some parameters fixed."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from numpy.random import Generator

from tunekit.core.params import Param
from tunekit.history import History, TrialView
from tunekit.samplers.base import BaseSampler, Proposal
from tunekit.utils.values import merge_entries


@dataclass(frozen=True)
class PartialFixedSampler(BaseSampler):
    """Fixes some parameters in every trial, and delegates the rest to another sampler.

    A queued value overrides a fixed one. An out-of-range number is used, with a warning.

    Args:
        fixed_params: The fixed values, by parameter name.
        base_sampler: Samples the other parameters, conditioned on the fixed ones.

    Raises:
        TypeError: A value is not serialisable, or `base_sampler` is not a `BaseSampler`.
    """

    fixed_params: Mapping[str, Any] = field(hash=False)
    base_sampler: BaseSampler = field(hash=False)

    def __post_init__(self) -> None:
        if not isinstance(base := self.base_sampler, BaseSampler):
            raise TypeError(f"base_sampler must be a BaseSampler; got base_sampler={base!r}.")
        fixed = merge_entries(base.fixed, self.fixed_params)
        names = "seed", "is_adaptive", "is_model_based", "is_exhaustive", "use_priors"
        flags = {name: getattr(base, name) for name in names}
        vars(self).update(flags, fixed_params=merge_entries({}, self.fixed_params), fixed=fixed)

    def prepare(self) -> None:
        self.base_sampler.prepare()

    def choose_fidelity(self, history: History, uses_durations: bool) -> float:
        return self.base_sampler.choose_fidelity(history, uses_durations)

    def assign(self, queued: Mapping[str, Any], history: History) -> Mapping[str, Any]:
        return self.assign_with({}, queued, history)

    def assign_with(
        self, fixed: Mapping[str, Any], queued: Mapping[str, Any], history: History
    ) -> Mapping[str, Any]:
        return self.base_sampler.assign_with({**self.fixed, **fixed}, queued, history)

    def sample(self, param: Param, trial: TrialView, history: History, rng: Generator) -> Proposal:
        codes, requested = dict(trial.codes), {item.name for item in trial.codes}
        for column in history.params:
            if column.name in self.fixed_params and column.name not in requested:
                with suppress(ValueError):  # The trial warns when the parameter is requested.
                    codes[column] = column.distribution.encode(self.fixed_params[column.name])
        return self.base_sampler.sample(param, trial._replace(codes=codes), history, rng)
