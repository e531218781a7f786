"""Search spaces for common models, each with a prior that was learned from many data sets.

None of these functions imports its library. The number of trees is not tuned: pass it as an
override, such as `n_estimators=500`, so that the prior accounts for it.
"""

from typing import Any

from tunekit.trial import BaseTrial
from tunekit.trial.built_in_space import suggest_library_params

__all__ = [
    "suggest_catboost_params",
    "suggest_hist_gradient_boosting_params",
    "suggest_lightgbm_params",
    "suggest_random_forest_params",
    "suggest_xgboost_params",
]


def suggest_lightgbm_params(trial: BaseTrial, **overrides: Any) -> dict[str, Any]:
    """Suggest parameters for LightGBM's estimators and its `train` function.

    Args:
        trial: The trial.
        **overrides: A constant or a distribution for any of the library's parameters.

    Returns:
        The keyword arguments, including `overrides`.

    Examples:
        >>> import tunekit
        >>> trial = tunekit.create_study().ask()
        >>> params = tunekit.spaces.suggest_lightgbm_params(trial, n_estimators=500)
        >>> params["n_estimators"], 2 <= params["num_leaves"] <= 256
        (500, True)
    """
    return suggest_library_params(trial, "lightgbm", overrides)


def suggest_xgboost_params(trial: BaseTrial, **overrides: Any) -> dict[str, Any]:
    """Suggest parameters for XGBoost's estimators and its `train` function.

    Args:
        trial: The trial.
        **overrides: A constant or a distribution for any of the library's parameters.

    Returns:
        The keyword arguments, including `overrides`.
    """
    return suggest_library_params(trial, "xgboost", overrides)


def suggest_catboost_params(trial: BaseTrial, **overrides: Any) -> dict[str, Any]:
    """Suggest parameters for CatBoost's estimators.

    Args:
        trial: The trial.
        **overrides: A constant or a distribution for any of the library's parameters.

    Returns:
        The keyword arguments, including `overrides`.
    """
    return suggest_library_params(trial, "catboost", overrides)


def suggest_hist_gradient_boosting_params(trial: BaseTrial, **overrides: Any) -> dict[str, Any]:
    """Suggest parameters for scikit-learn's `HistGradientBoostingClassifier` and regressor.

    Args:
        trial: The trial.
        **overrides: A constant or a distribution for any of the library's parameters.

    Returns:
        The keyword arguments, including `overrides`.
    """
    return suggest_library_params(trial, "hist_gradient_boosting", overrides)


def suggest_random_forest_params(trial: BaseTrial, **overrides: Any) -> dict[str, Any]:
    """Suggest parameters for scikit-learn's `RandomForestClassifier` and regressor.

    Args:
        trial: The trial.
        **overrides: A constant or a distribution for any of the library's parameters.

    Returns:
        The keyword arguments, including `overrides`.
    """
    return suggest_library_params(trial, "random_forest", overrides)
