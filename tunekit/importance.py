"""Hyperparameter importance."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from tunekit.analysis.importance import compute_importances
from tunekit.study import Study
from tunekit.trial import FrozenTrial
from tunekit.trial.frozen import freeze_record
from tunekit.utils.optuna_compat import create_module_getattr, reject_optuna_arguments
from tunekit.utils.validation import require_params

__all__ = ["get_param_importances"]


@reject_optuna_arguments
def get_param_importances(
    study: Study,
    *,
    params: Sequence[str] | None = None,
    target: Callable[[FrozenTrial], float] | None = None,
    normalize: bool = True,
) -> dict[str, float]:
    """Estimate each parameter's importance as its total Sobol index over the search space.

    The index is the fraction of the objective's variance that involves the parameter, alone or in
    interactions, estimated from a surrogate model of the trials. A conditional parameter is
    weighted by how often its branch is active.

    Args:
        study: The study to analyse.
        params: The parameter names to include. The default is all of them.
        target: Returns the quantity to analyse instead of the objective value. Required for a
            multi-objective study.
        normalize: Whether to scale the indices to sum to 1.

    Returns:
        The index of each parameter by name, in descending order.

    Raises:
        ValueError: The study has fewer than two results, or `params` contains an unknown name.

    Examples:
        >>> import tunekit
        >>> study = tunekit.create_study(seed=0)
        >>> study.optimize(lambda t: t.suggest_int("a", 0, 1) + t.suggest_float("b", 0, 9), 12)
        >>> list(tunekit.importance.get_param_importances(study))
        ['b', 'a']
    """
    history = study.history
    if target is None and len(history.signs) > 1:
        raise ValueError(
            "target is required for a multi-objective study; got target=None. "
            "Pass, for example, target=lambda trial: trial.values[0]."
        )
    require_params(params, [param.name for param in history.params])
    record_target = None if target is None else lambda record: target(freeze_record(record))
    importances = compute_importances(history, record_target).select_params(params)
    return importances.shares if normalize else importances.indices


if not TYPE_CHECKING:
    __getattr__ = create_module_getattr(__name__)
