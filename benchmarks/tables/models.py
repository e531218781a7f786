"""Training one model of each library on a split."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.tables.suite import Split

#: Maps features to predicted targets, or to class probabilities.
Predict = Callable[[np.ndarray], np.ndarray]

ROUND_COUNT, STOPPING_ROUNDS, BIN_COUNT, TREE_COUNT = 400, 25, 63, 60


def fit_lightgbm(params: dict[str, Any], split: Split, seed: int, stops_early: bool) -> Predict:
    import lightgbm

    objective = {0: "l2", 2: "binary"}.get(split.class_count, "multiclass")
    params = {"n_estimators": ROUND_COUNT, **params, "objective": objective, "seed": seed}
    params |= {"max_bin": BIN_COUNT, "num_threads": 1, "verbose": -1, "force_col_wise": True}
    params |= {"num_class": split.class_count} if split.class_count > 2 else {}
    train = lightgbm.Dataset(*split.train)
    options = {
        "valid_sets": [lightgbm.Dataset(*split.valid, reference=train)],
        "callbacks": [lightgbm.early_stopping(STOPPING_ROUNDS, verbose=False)],
    }
    model = lightgbm.train(params, train, **options if stops_early else {})
    return lambda X: model.predict(X, num_threads=1)


def fit_xgboost(params: dict[str, Any], split: Split, seed: int, stops_early: bool) -> Predict:
    import xgboost

    kind = xgboost.XGBClassifier if split.class_count else xgboost.XGBRegressor
    params = {"n_estimators": ROUND_COUNT, **params, "max_bin": BIN_COUNT, "random_state": seed}
    model = kind(**params, n_jobs=1, early_stopping_rounds=STOPPING_ROUNDS if stops_early else None)
    model.fit(*split.train, eval_set=[split.valid] if stops_early else None, verbose=False)
    return model.predict_proba if split.class_count else model.predict


def fit_catboost(params: dict[str, Any], split: Split, seed: int, stops_early: bool) -> Predict:
    import catboost

    kind = catboost.CatBoostClassifier if split.class_count else catboost.CatBoostRegressor
    params = {"n_estimators": ROUND_COUNT, **params, "border_count": 32, "random_seed": seed}
    model = kind(**params, thread_count=1, verbose=False, allow_writing_files=False)
    options = {"eval_set": split.valid, "early_stopping_rounds": STOPPING_ROUNDS}
    model.fit(*split.train, **options if stops_early else {})
    predict = model.predict_proba if split.class_count else model.predict
    return lambda X: predict(X, thread_count=1)


def fit_hist_gradient_boosting(
    params: dict[str, Any], split: Split, seed: int, stops_early: bool
) -> Predict:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    kind = HistGradientBoostingClassifier if split.class_count else HistGradientBoostingRegressor
    params = {"max_iter": ROUND_COUNT, **params, "random_state": seed}
    model = kind(**params, early_stopping=stops_early, n_iter_no_change=10)
    options = {"X_val": split.valid[0], "y_val": split.valid[1]}
    model.fit(*split.train, **options if stops_early else {})
    return model.predict_proba if split.class_count else model.predict


def fit_random_forest(params: dict[str, Any], split: Split, seed: int, _: bool) -> Predict:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    kind = RandomForestClassifier if split.class_count else RandomForestRegressor
    model = kind(**params | {"n_estimators": TREE_COUNT}, random_state=seed).fit(*split.train)
    if not split.class_count:
        return model.predict
    # A forest's probabilities can be exactly 0, where the log loss is infinite.
    return lambda X: 0.99 * model.predict_proba(X) + 0.01 / split.class_count


FIT_FUNCTIONS = {
    "lightgbm": fit_lightgbm,
    "xgboost": fit_xgboost,
    "catboost": fit_catboost,
    "hist_gradient_boosting": fit_hist_gradient_boosting,
    "random_forest": fit_random_forest,
}


def compute_loss(predict: Predict, X: np.ndarray, y: np.ndarray) -> float:
    """Return the squared error for float targets, and the log loss for integer ones."""
    predicted = predict(X)
    if y.dtype.kind == "f":
        return float(np.mean((predicted - y) ** 2))
    if predicted.ndim == 1:
        predicted = np.column_stack([1 - predicted, predicted])
    return float(-np.log(predicted[np.arange(len(y)), y].clip(1e-15)).mean())
