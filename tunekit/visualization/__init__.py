"""Plots of a study. Each function returns a Plotly figure.

`target` returns the value to plot for each completed trial, and `target_name` labels that value.
A multi-objective study plots its first objective by default.
"""

from typing import TYPE_CHECKING

from tunekit.utils.optuna_compat import create_module_getattr

try:
    import plotly  # noqa: F401
except ModuleNotFoundError:
    raise ImportError("tunekit.visualization requires Plotly: pip install plotly") from None

from tunekit.visualization.objectives import plot_edf, plot_hypervolume_history, plot_pareto_front
from tunekit.visualization.pairs import plot_contour, plot_rank
from tunekit.visualization.parameters import (
    plot_parallel_coordinate,
    plot_param_importances,
    plot_slice,
)
from tunekit.visualization.progress import (
    plot_intermediate_values,
    plot_optimization_history,
    plot_timeline,
)

__all__ = [
    "plot_contour",
    "plot_edf",
    "plot_hypervolume_history",
    "plot_intermediate_values",
    "plot_optimization_history",
    "plot_parallel_coordinate",
    "plot_param_importances",
    "plot_pareto_front",
    "plot_rank",
    "plot_slice",
    "plot_timeline",
]


if not TYPE_CHECKING:
    __getattr__ = create_module_getattr(__name__)
