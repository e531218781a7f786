"""Real model training on scikit-learn's bundled datasets."""

from collections.abc import Callable
from functools import cache
from typing import Any

from benchmarks.problems.problem import Instance, Problem


def build_svm(trial: Any) -> Any:
    from sklearn.svm import SVR

    kernel = trial.suggest_categorical("kernel", ["rbf", "poly", "sigmoid"])
    return SVR(
        kernel=kernel,
        degree=trial.suggest_int("degree", 1, 4) if kernel == "poly" else 3,
        C=trial.suggest_float("C", 1e-2, 1e3, log=True),
        gamma=trial.suggest_float("gamma", 1e-4, 1, log=True),
        epsilon=trial.suggest_float("epsilon", 1e-3, 1, log=True),
        max_iter=5000,
    )


def build_lightgbm(trial: Any) -> Any:
    from lightgbm import LGBMRegressor

    return LGBMRegressor(
        n_estimators=trial.suggest_int("n_estimators", 10, 200, log=True),
        learning_rate=trial.suggest_float("learning_rate", 1e-3, 1, log=True),
        num_leaves=trial.suggest_int("num_leaves", 2, 64, log=True),
        min_child_samples=trial.suggest_int("min_child_samples", 2, 100, log=True),
        colsample_bytree=trial.suggest_float("colsample_bytree", 0.1, 1),
        reg_lambda=trial.suggest_float("reg_lambda", 1e-3, 100, log=True),
        n_jobs=1,
        verbose=-1,
    )


@cache
def _load_split(dataset: str, seed: int) -> list[Any]:
    from sklearn import datasets
    from sklearn.model_selection import train_test_split
    from sklearn.preprocessing import scale

    X, y = getattr(datasets, f"load_{dataset}")(return_X_y=True)
    return train_test_split(scale(X), scale(y), test_size=0.4, random_state=seed)


def create_training_problem(build_model: Callable[[Any], Any], dataset: str) -> Problem:
    def create_instance(seed: int) -> Instance:
        X, X_test, y, y_test = _load_split(dataset, seed)
        return Instance(lambda trial: 1 - build_model(trial).fit(X, y).score(X_test, y_test))

    model_name = build_model.__name__.removeprefix("build_")
    return Problem("training", f"{model_name}-{dataset}", create_instance)
