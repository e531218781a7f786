"""The tree-structured Parzen estimator (Bergstra et al. 2011; Watanabe 2023)."""

from tunekit.samplers.tpe.sampler import TPESampler

__all__ = ["TPESampler"]
