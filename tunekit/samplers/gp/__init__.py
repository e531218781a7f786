"""Bayesian optimisation with Gaussian processes."""

from tunekit.samplers.gp.sampler import GPSampler

__all__ = ["GPSampler"]
