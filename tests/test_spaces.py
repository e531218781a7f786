"""The built-in search spaces and their priors."""

import json
import math
import subprocess
import sys
from importlib import resources

import numpy as np
import pytest
from sklearn.datasets import make_regression
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import tunekit
from tests.helpers import interrupt_after, summarize_trials
from tests.libraries import assert_bounds_are_accepted
from tunekit import spaces
from tunekit.distributions import IntDistribution
from tunekit.models.priors import libraries
from tunekit.samplers import AutoSampler, GPSampler
from tunekit.sklearn import SearchCV

X, Y = make_regression(60, 4, random_state=0)


def compute_loss(params):
    return math.log(params["learning_rate"] / 0.05) ** 2 + (params["subsample"] - 0.7) ** 2


def built_in_objective(trial):
    return compute_loss(spaces.suggest_lightgbm_params(trial))


def hand_written_objective(trial, prefix="", **options):
    trial.suggest_int(f"{prefix}num_leaves", 100, 120)
    trial.suggest_int(f"{prefix}min_data_in_leaf", 5, 100)
    learning_rate = trial.suggest_float(f"{prefix}learning_rate", 1e-3, 1, log=True, **options)
    subsample = trial.suggest_float(f"{prefix}bagging_fraction", 0.4, 1)
    return compute_loss({"learning_rate": learning_rate, "subsample": subsample})


def run_study(objective, n_trials, **options):
    study = tunekit.create_study(**{"seed": 0, "load_if_exists": True, **options})
    study.optimize(objective, total_trials=n_trials)
    return study


@pytest.mark.parametrize(
    ("library", "module_name", "class_name", "overrides"),
    [
        ("lightgbm", "lightgbm", "LGBMRegressor", {"n_estimators": 2, "verbose": -1}),
        ("xgboost", "xgboost", "XGBRegressor", {"n_estimators": 2}),
        ("xgboost", "xgboost", "XGBRegressor", {"n_estimators": 2, "eta": 0.1}),
        ("random_forest", "sklearn.ensemble", "RandomForestRegressor", {"n_estimators": 2}),
        (
            "random_forest",
            "sklearn.ensemble",
            "RandomForestRegressor",
            {"n_estimators": 2, "bootstrap": False},
        ),
        (
            "hist_gradient_boosting",
            "sklearn.ensemble",
            "HistGradientBoostingRegressor",
            {"max_iter": 2},
        ),
    ],
)
def test_library_accepts_bounds_of_its_space(library, module_name, class_name, overrides):
    estimator_class = getattr(pytest.importorskip(module_name), class_name)
    assert_bounds_are_accepted(library, estimator_class, overrides)


def test_spaces_import_no_library():
    script = (
        "import sys, tunekit; trial = tunekit.create_study().ask();"
        "tunekit.spaces.suggest_lightgbm_params(trial);"
        "assert not {'lightgbm', 'sklearn', 'xgboost', 'catboost'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_override_replaces_parameter_also_by_alias():
    trial = tunekit.create_study().ask()
    leaves = IntDistribution(3, 5)
    params = spaces.suggest_lightgbm_params(trial, num_leaves=leaves, min_data_in_leaf=7)
    assert trial.distributions["num_leaves"] == leaves
    assert params["min_data_in_leaf"] == 7
    assert "min_child_samples" not in params
    assert params == trial.params | {"min_data_in_leaf": 7}


def test_foreign_distribution_as_override_raises():
    from scipy.stats import uniform

    with pytest.raises(TypeError, match="subsample must be a constant or a tunekit distribution"):
        spaces.suggest_xgboost_params(tunekit.create_study().ask(), subsample=uniform())


def test_best_trial_replays_space():
    study = run_study(built_in_objective, 4)
    assert spaces.suggest_lightgbm_params(study.best_trial) == study.best_params


@pytest.mark.parametrize("prefix", ["", "model__", "gbm."])
def test_hand_written_space_gets_prior_within_its_ranges(prefix):
    study = run_study(lambda trial: hand_written_objective(trial, prefix), 6)
    assert "built-in prior for lightgbm" in study.summary()
    assert all(100 <= trial.params[f"{prefix}num_leaves"] <= 120 for trial in study.trials)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("learning_rate max_depth min_child_weight colsample_bytree", "xgboost"),
        ("eta num_leaves lambda_l1", "lightgbm"),
        ("depth l2_leaf_reg random_strength", "catboost"),
        ("max_leaf_nodes l2_regularization learning_rate", "hist_gradient_boosting"),
        ("max_features min_samples_split min_samples_leaf", "random_forest"),
        ("lr alpha gamma depth max_iter", None),
        ("num_leaves dropout", None),
    ],
)
def test_library_is_recognized_by_distinctive_names(names, expected):
    study = run_study(lambda trial: sum(trial.suggest_int(n, 2, 9) for n in names.split()), 1)
    assert study.summary().findings["priors"] == ([expected] if expected else [])


def test_use_priors_false_searches_as_plain_gp():
    study = run_study(hand_written_objective, 8, sampler=AutoSampler(use_priors=False))
    expected = run_study(hand_written_objective, 8, sampler=GPSampler())
    assert [trial.value for trial in study.trials] == [trial.value for trial in expected.trials]
    assert not study.summary().findings["priors"]


def test_queued_trial_and_default_run_first():
    study = tunekit.create_study(seed=0)
    study.enqueue_trial({"learning_rate": 0.9})
    study.optimize(lambda trial: hand_written_objective(trial, default=0.002), 2)
    assert [trial.params["learning_rate"] for trial in study.trials] == [0.9, 0.002]


@pytest.mark.parametrize("objective", [built_in_objective, hand_written_objective])
def test_resume_equals_unbroken_run_after_shipped_prior_changes(objective, tmp_path, monkeypatch):
    expected = summarize_trials(run_study(objective, 8))
    interrupt_after(run_study(objective, 1, storage=tmp_path / "s.db"), objective)
    data = json.loads(resources.files(libraries).joinpath("data/lightgbm.json").read_text())
    data["model"]["layers"][-1] = (-np.array(data["model"]["layers"][-1])).tolist()
    (tmp_path / "data").mkdir()
    (tmp_path / "data/lightgbm.json").write_text(json.dumps(data))
    monkeypatch.setattr(libraries.resources, "files", lambda _: tmp_path)
    assert summarize_trials(run_study(objective, 8)) != expected
    assert summarize_trials(run_study(objective, 8, storage=tmp_path / "s.db")) == expected


def test_prior_survives_discarding_first_trial_and_copying(tmp_path):
    study = run_study(built_in_objective, 2, storage=tmp_path / "a.db", study_name="s")
    study.discard(0)
    tunekit.copy_study(
        from_study_name="s", from_storage=tmp_path / "a.db", to_storage=tmp_path / "b.db"
    )
    copy = run_study(built_in_objective, 4, storage=tmp_path / "b.db", study_name="s")
    assert copy.summary().findings["priors"] == ["lightgbm"]


def test_batch_has_distinct_points():
    trials = tunekit.create_study(seed=0).ask_batch(8)
    assert len({str(spaces.suggest_xgboost_params(trial)) for trial in trials}) == 8


def test_spaces_work_as_branches_of_model_choice():
    def objective(trial):
        name = trial.suggest_categorical("model", ["lightgbm", "random_forest", "linear"])
        if name == "linear":
            return 3 + trial.suggest_float("ridge", 0, 1)
        params = getattr(spaces, f"suggest_{name}_params")(trial)
        return compute_loss(params) if name == "lightgbm" else 2 + params["max_features"]

    study = run_study(objective, 20)
    assert study.summary().findings["priors"] == ["lightgbm", "random_forest"]
    assert study.best_value < 0.2


def test_search_escapes_wrong_prior():
    def objective(trial):
        params = spaces.suggest_lightgbm_params(trial)
        return math.log(params["learning_rate"] / 0.4) ** 2 + (params["subsample"] - 0.3) ** 2

    study = run_study(objective, 30)
    assert study.best_value < study.trials[0].value / 30


@pytest.mark.parametrize(
    ("estimator", "expected_key"),
    [
        (RandomForestRegressor(2, bootstrap=False), "max_features"),
        (
            make_pipeline(StandardScaler(), HistGradientBoostingRegressor(max_iter=2)),
            "histgradientboostingregressor__learning_rate",
        ),
    ],
)
def test_search_without_space_uses_built_in_one(estimator, expected_key, tmp_path):
    options = {"cv": 2, "storage": tmp_path / "s.db", "error_score": "raise"}
    SearchCV(estimator, n_trials=2, **options).fit(X, Y)
    search = SearchCV(estimator, n_trials=3, **options).fit(X, Y)
    assert expected_key in search.best_params_
    assert len(search.study_.summary().findings["priors"]) == 1
    assert len(tunekit.get_all_study_names(tmp_path / "s.db")) == 1


def test_search_without_space_keeps_untuned_settings():
    lightgbm = pytest.importorskip("lightgbm")
    estimator = lightgbm.LGBMRegressor(n_estimators=3, min_data_in_leaf=4, verbose=-1)
    params = SearchCV(estimator, n_trials=2, cv=2).fit(X, Y).best_estimator_.get_params()
    assert (params["n_estimators"], params["min_data_in_leaf"]) == (3, 4)
    assert params["subsample_freq"] == 1


def test_search_without_built_in_space_raises():
    with pytest.raises(ValueError, match="no built-in search space for SVR"):
        SearchCV(SVR()).fit(X, Y)


@pytest.mark.parametrize("is_built_in", [True, False])
def test_unequal_curve_lengths_end_only_a_recognized_prior(is_built_in, path):
    def objective(trial):
        if is_built_in:
            tunekit.spaces.suggest_lightgbm_params(trial)
        else:
            trial.suggest_int("num_leaves", 2, 64)
            trial.suggest_float("lambda_l1", 1e-3, 1, log=True)
        for step in range(3 + (trial.number == 2)):
            trial.report(1, step)
        return 1

    study = tunekit.create_study(storage=path, pruner=tunekit.pruners.NopPruner())
    study.optimize(objective, 2)
    assert study.history.priors
    study.optimize(objective, 3)
    assert bool(tunekit.load_study(storage=path).history.priors) == is_built_in
    study.discard(2)
    assert study.history.priors
