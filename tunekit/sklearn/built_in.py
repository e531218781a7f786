"""Selection of the built-in search space for an estimator."""

from collections.abc import Callable
from numbers import Real
from typing import Any

from sklearn.pipeline import Pipeline

from tunekit.models.priors.libraries import LIBRARIES
from tunekit.trial import BaseTrial
from tunekit.trial.built_in_space import suggest_library_params

#: Classes are matched by name, so that no library has to be imported.
_LIBRARY_BY_CLASS = {
    "LGBMModel": "lightgbm",
    "XGBModel": "xgboost",
    "XGBRFClassifier": None,
    "XGBRFRegressor": None,
    "CatBoost": "catboost",
    "BaseHistGradientBoosting": "hist_gradient_boosting",
    "RandomForestClassifier": "random_forest",
    "RandomForestRegressor": "random_forest",
}


def find_built_in_space(estimator: Any) -> Callable[[BaseTrial], dict[str, Any]]:
    """Return the space of `estimator`, or of a pipeline's last step. Raise if there is none."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        step_name, estimator = estimator.steps[-1]
        prefix += f"{step_name}__"
    names = (cls.__name__ for cls in type(estimator).__mro__)
    library = next((_LIBRARY_BY_CLASS[name] for name in names if name in _LIBRARY_BY_CLASS), None)
    if library is None:
        raise ValueError(
            f"There is no built-in search space for {type(estimator).__name__}, so pass "
            f"param_distributions. Built-in spaces: {', '.join(sorted(LIBRARIES))}."
        )
    tuned = {name for name, entry in LIBRARIES[library].items() if entry.is_tuned}
    tuned.add("subsample_freq")  # LightGBM's default of 0 would disable `subsample`.
    # A parameter that is set under an alias stays fixed, as setting both names is an error.
    settings = estimator.get_params(deep=False).items()
    fixed = {
        name: value
        for name, value in settings
        if name not in tuned and isinstance(value, Real | str)
    }

    def suggest_params(trial: BaseTrial) -> dict[str, Any]:
        params = suggest_library_params(trial, library, fixed, prefix)
        return {prefix + name: value for name, value in params.items() if name not in fixed}

    return suggest_params
