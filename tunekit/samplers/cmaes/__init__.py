"""The covariance matrix adaptation evolution strategy (Hansen 2016)."""

from tunekit.samplers.cmaes.sampler import CmaEsSampler

__all__ = ["CmaEsSampler"]
