"""Low-fidelity runs."""

import asyncio

import pytest
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

import tunekit
from tests.helpers import MODEL_BASED_SAMPLERS, NON_ADAPTIVE_SAMPLERS, summarize_trials
from tunekit import samplers
from tunekit.sklearn import HalvingSearchCV


def compute_loss(trial):
    return sum((trial.suggest_float(name, 0, 1) - 0.8) ** 2 for name in "xyz")


def faithful_objective(trial):
    """Make cheap runs look better than full ones, so that they would otherwise be the best."""
    return compute_loss(trial) + trial.suggest_fidelity("steps", 10, 900) / 900


def list_amounts(study):
    return [trial.params["steps"] for trial in study.trials]


def run_study(objective, n_trials, **options):
    study = tunekit.create_study(**{"seed": 0, "load_if_exists": True, **options})
    study.optimize(objective, total_trials=n_trials)
    return study


def test_cheap_runs_guide_full_ones_but_are_never_best():
    study = run_study(faithful_objective, 22)
    assert set(list_amounts(study)) == {100, 900}
    assert sum(list_amounts(study)) < 7 * 900
    assert study.best_params["steps"] == 900
    assert study.best_value == pytest.approx(1, abs=0.02)
    assert set(tunekit.importance.get_param_importances(study)) == set("xyz")
    assert study.confirm(faithful_objective, 3).params == study.best_params
    assert set(list_amounts(study)[22:]) == {900}


def test_cheap_result_does_not_reach_target():
    study = tunekit.create_study()
    study.optimize(faithful_objective, 8, target=0.9)
    assert len(study.trials) == 8


def test_patience_counts_only_full_runs():
    study = tunekit.create_study()
    study.optimize(lambda trial: faithful_objective(trial) + trial.number, patience=2)
    assert list_amounts(study).count(900) == 3


def test_full_runs_continue_until_one_completes():
    study = tunekit.create_study()
    study.optimize(lambda t: faithful_objective(t) / (t.number > 1), 4, catch=ZeroDivisionError)
    assert list_amounts(study) == [900, 900, 900, 100]


@pytest.mark.parametrize("cheap_kind", ["reversed", "constant", "failing"])
def test_level_that_does_not_predict_is_dropped(cheap_kind):
    def objective(trial):
        loss = compute_loss(trial)
        if trial.suggest_fidelity("steps", 10, 900) == 900:
            return loss
        return {"reversed": -loss, "constant": 5, "failing": float("nan")}[cheap_kind]

    study = run_study(objective, 36)
    assert list_amounts(study).count(100) <= 18
    assert study.best_value < 0.01


def test_level_that_is_not_cheap_is_dropped():
    def objective(trial):
        trial.set_cost(1)
        return faithful_objective(trial)

    assert list_amounts(run_study(objective, 12)).count(100) == 3


@pytest.mark.parametrize(
    "sampler",
    [
        cls()
        for cls in [*MODEL_BASED_SAMPLERS[1:], *NON_ADAPTIVE_SAMPLERS, samplers.BruteForceSampler]
    ]
    + [samplers.GridSampler({"n": list(range(9))})],
    ids=lambda sampler: type(sampler).__name__,
)
def test_other_samplers_give_high(sampler):
    def objective(trial):
        return trial.suggest_fidelity("steps", 10, 900) + trial.suggest_int("n", 0, 8)

    assert list_amounts(run_study(objective, 9, sampler=sampler)) == [900] * 9


def test_study_with_built_in_prior_makes_no_cheap_runs():
    def objective(trial):
        subsample = tunekit.spaces.suggest_lightgbm_params(trial)["subsample"]
        return subsample / trial.suggest_fidelity("steps", 10, 900)

    assert list_amounts(run_study(objective, 3)) == [900] * 3


def test_replays_give_high():
    cheap = run_study(faithful_objective, 2).trials[1]
    assert cheap.params["steps"] == 100
    assert cheap.suggest_fidelity("steps", 10, 900) == 900
    assert tunekit.trial.FixedTrial({}).suggest_fidelity("steps", 10, 900) == 900


def test_type_follows_bounds_and_low_is_respected():
    study = tunekit.create_study()
    amounts = [
        study.ask().suggest_fidelity("a", *bounds) for bounds in [(1, 9.0), (3, 9), (1.0, 9)]
    ]
    assert repr(amounts) == "[9.0, 3, 1.0]"


@pytest.mark.parametrize("bounds", [(0, 9), (9, 1), (1, float("inf")), ("1", 9)])
def test_invalid_bounds_raise(bounds):
    with pytest.raises(ValueError, match="Parameter 'steps': low"):
        tunekit.create_study().ask().suggest_fidelity("steps", *bounds)


def test_resume_equals_unbroken_run_with_branches_constraints_and_reports(storage):
    def objective(trial):
        loss, steps = compute_loss(trial), trial.suggest_fidelity("steps", 2, 18)
        if trial.suggest_categorical("kind", ["a", "b"]) == "b":
            loss += trial.suggest_float("w", 0, 1)
        trial.require(trial.params["y"] > 0.3)
        trial.set_constraint("limit", trial.params["x"] - 0.7)
        for step in range(steps):
            trial.report(loss + 1 / (1 + step), step)
            if trial.should_prune():
                raise tunekit.TrialPruned
        return loss + 1 / steps

    for n_trials in (3, 16, 24):
        study = run_study(objective, n_trials, storage=storage)
    assert summarize_trials(study) == summarize_trials(run_study(objective, 24))
    assert {t.state.name for t in study.trials if t.params["steps"] < 18} == {"COMPLETE"}
    assert study.best_params["x"] <= 0.7


def test_small_discrete_space_runs_each_point_once_per_level():
    def objective(trial):
        return abs(trial.suggest_int("n", 0, 3) - 3) + 9 / trial.suggest_fidelity("steps", 1, 9)

    study = run_study(objective, 7)
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 7
    assert study.best_params == {"n": 3, "steps": 9}


def test_many_workers_share_levels():
    async def objective(trial):
        loss = faithful_objective(trial)
        return await asyncio.sleep(trial.params["steps"] / 9000, loss)

    (study := tunekit.create_study(seed=0)).optimize(objective, 64, n_jobs=32)
    assert 10 <= list_amounts(study).count(100) <= 58
    assert len({trial.params["x"] for trial in study.trials}) > 50
    assert study.best_value == pytest.approx(1, abs=0.1)


def test_halving_search_records_its_resource():
    space = {"ccp_alpha": tunekit.distributions.FloatDistribution(0, 0.5)}
    search = HalvingSearchCV(
        DecisionTreeClassifier(), space, n_candidates=9, min_resources=30, cv=2
    )
    study = search.fit(*load_iris(return_X_y=True)).study_
    amounts = [trial.params["n_samples"] for trial in study.trials]
    assert amounts == search.cv_results_["n_resources"].tolist()
    assert study.best_value == search.best_score_


def test_exported_table_keeps_fidelities():
    study, copy = run_study(faithful_objective, 4), tunekit.create_study()
    copy.add_dataframe(study.trials_dataframe(), "value")
    assert copy.best_params == study.best_params


def test_enqueued_amount_that_rounds_to_zero_is_ignored():
    (study := tunekit.create_study()).enqueue_trial({"steps": 0.1})
    with pytest.warns(UserWarning, match="rounds to an amount of 0"):
        study.optimize(faithful_objective, 1)
    assert list_amounts(study) == [900]


@pytest.mark.parametrize("first_loss", [1e20, 1.7e308])
def test_diverged_first_run_does_not_hide_cheap_results(first_loss):
    study = run_study(lambda trial: faithful_objective(trial) + first_loss * (not trial.number), 13)
    assert list_amounts(study) == [900, *[100] * 11, 900]
    assert study.best_value < 1.05


def test_discarded_full_runs_are_replaced_as_in_a_newly_loaded_study(path):
    study = run_study(faithful_objective, 14, storage=path)
    study.discard([trial for trial in study.trials if trial.params["steps"] == 900])
    target = tunekit.storages.InMemoryStorage()
    tunekit.copy_study(from_study_name=study.study_name, from_storage=path, to_storage=target)
    for each in (study, copy := tunekit.load_study(storage=target)):
        each.optimize(faithful_objective, 4)
    assert list_amounts(study)[14] == study.best_params["steps"] == 900
    assert summarize_trials(study) == summarize_trials(copy)
