"""Pruners stop unpromising trials early. See docs/pruners.md for a comparison."""

from tunekit.pruners.auto import AutoPruner
from tunekit.pruners.base import BasePruner, NopPruner
from tunekit.pruners.halving import HyperbandPruner, SuccessiveHalvingPruner
from tunekit.pruners.patient import PatientPruner
from tunekit.pruners.percentile import MedianPruner, PercentilePruner
from tunekit.pruners.threshold import ThresholdPruner
from tunekit.pruners.wilcoxon import WilcoxonPruner

__all__ = [
    "AutoPruner",
    "BasePruner",
    "HyperbandPruner",
    "MedianPruner",
    "NopPruner",
    "PatientPruner",
    "PercentilePruner",
    "SuccessiveHalvingPruner",
    "ThresholdPruner",
    "WilcoxonPruner",
]
