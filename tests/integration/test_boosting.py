import lightgbm
import pytest
import xgboost
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer

import tunekit
from tests.helpers import get_states
from tunekit.integration import LightGBMPruningCallback, XGBoostPruningCallback

X, y = load_breast_cancer(return_X_y=True)


LIGHTGBM_PARAMS = {
    "objective": "binary",
    "verbose": -1,
    "num_threads": 1,
    "metric": ["binary_logloss", "auc"],
}


XGBOOST_PARAMS = {"objective": "binary:logistic", "nthread": 1}


def train_lightgbm(trial, rate, metric="binary_logloss"):
    data, callbacks = lightgbm.Dataset(X, y), [LightGBMPruningCallback(trial, metric)]
    valid = [lightgbm.Dataset(X[:99], y[:99])]
    lightgbm.train({**LIGHTGBM_PARAMS, "learning_rate": rate}, data, 8, valid, callbacks=callbacks)


def cross_validate_lightgbm(trial, rate):
    callbacks = [LightGBMPruningCallback(trial, "binary_logloss")]
    lightgbm.cv(
        {**LIGHTGBM_PARAMS, "learning_rate": rate}, lightgbm.Dataset(X, y), 8, callbacks=callbacks
    )


def fit_xgboost(trial, rate, key="validation_0-logloss"):
    callbacks = [XGBoostPruningCallback(trial, key)]
    model = xgboost.XGBClassifier(n_estimators=8, learning_rate=rate, n_jobs=1, callbacks=callbacks)
    model.set_params(eval_metric=["auc", "logloss"])
    model.fit(X, y, eval_set=[(X, y)], verbose=False)


def cross_validate_xgboost(trial, rate):
    callbacks = [XGBoostPruningCallback(trial, "test-logloss")]
    xgboost.cv({**XGBOOST_PARAMS, "eta": rate}, xgboost.DMatrix(X, y), 8, callbacks=callbacks)


@pytest.mark.parametrize(
    "train", [train_lightgbm, cross_validate_lightgbm, fit_xgboost, cross_validate_xgboost]
)
def test_boosting_reports_each_round_and_is_pruned(train):
    study = tunekit.create_study(pruner=tunekit.pruners.MedianPruner(1, n_warmup_steps=2))
    study.optimize(lambda trial: train(trial, [0.3, 0.001][trial.number]) or 0, n_trials=2)
    assert get_states(study) == ["COMPLETE", "PRUNED"]
    assert [trial.last_step for trial in study.trials] == [7, 2]


@pytest.mark.parametrize(
    ("train", "metric", "message"),
    [(train_lightgbm, "l9", "auc"), (fit_xgboost, "x", "logloss")],
)
def test_unknown_metric_error_lists_available_metrics(train, metric, message):
    with pytest.raises(ValueError, match=message):
        train(tunekit.create_study().ask(), 0.1, metric)


def test_callback_of_cloned_estimator_reports_to_trial():
    study, (data, labels) = tunekit.create_study(), load_breast_cancer(return_X_y=True)
    callback = tunekit.integration.XGBoostPruningCallback(trial := study.ask(), "validation_0-auc")
    model = xgboost.XGBClassifier(
        n_estimators=3, eval_metric=["auc", "error"], callbacks=[callback]
    )
    clone(model).fit(data, labels, eval_set=[(data, labels)], verbose=False)
    finished = study.tell(trial, 1)
    assert (
        list(finished.intermediate_values)
        == list(finished.metrics["validation_0-error"])
        == [0, 1, 2]
    )


@pytest.mark.parametrize(
    ("train", "metric"), [(train_lightgbm, "auc"), (fit_xgboost, "validation_0-auc")]
)
def test_metric_with_opposite_direction_prunes_worse_trial(train, metric):
    study = tunekit.create_study(pruner=tunekit.pruners.MedianPruner(1, n_warmup_steps=6))
    study.optimize(lambda trial: train(trial, [0.01, 0.5, 1e-9][trial.number], metric) or 0, 3)
    assert get_states(study) == ["COMPLETE", "COMPLETE", "PRUNED"]


def test_xgboost_steps_continue_from_initial_model():
    study, data, model = tunekit.create_study(), xgboost.DMatrix(X, y), None
    trial = study.ask()
    for _ in range(2):
        callbacks = [XGBoostPruningCallback(trial, "valid-logloss")]
        options = {"evals": [(data, "valid")], "xgb_model": model, "verbose_eval": False}
        model = xgboost.train(XGBOOST_PARAMS, data, 3, callbacks=callbacks, **options)
    assert list(study.tell(trial, 0).intermediate_values) == list(range(6))
