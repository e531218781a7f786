"""Samplers choose each trial's parameters. See docs/samplers.md for a comparison."""

from typing import TYPE_CHECKING

from tunekit.samplers.auto import AutoSampler
from tunekit.samplers.base import BaseSampler, ModelBasedSampler, SeededSampler
from tunekit.samplers.brute_force import BruteForceSampler
from tunekit.samplers.cmaes import CmaEsSampler
from tunekit.samplers.gp import GPSampler
from tunekit.samplers.grid import GridSampler
from tunekit.samplers.nsga2 import NSGAIISampler
from tunekit.samplers.partial_fixed import PartialFixedSampler
from tunekit.samplers.qmc import QMCSampler
from tunekit.samplers.random import RandomSampler
from tunekit.samplers.tpe import TPESampler
from tunekit.utils.optuna_compat import create_module_getattr, reject_optuna_arguments

__all__ = [
    "AutoSampler",
    "BaseSampler",
    "BruteForceSampler",
    "CmaEsSampler",
    "GPSampler",
    "GridSampler",
    "NSGAIISampler",
    "PartialFixedSampler",
    "QMCSampler",
    "RandomSampler",
    "TPESampler",
]

#: Samplers without required arguments, by the names that `SearchCV` and the CLI accept.
SAMPLERS_BY_NAME: dict[str, type[BaseSampler]] = {
    "auto": AutoSampler,
    "random": RandomSampler,
    "qmc": QMCSampler,
    "tpe": TPESampler,
    "cmaes": CmaEsSampler,
    "gp": GPSampler,
}


if not TYPE_CHECKING:
    for _sampler_class in SeededSampler.__subclasses__() + ModelBasedSampler.__subclasses__():
        _sampler_class.__init__ = reject_optuna_arguments(_sampler_class.__init__)
    __getattr__ = create_module_getattr(__name__)
