import pytest

import tunekit
from tests.helpers import conditional_objective
from tests.studies import run_study


def run_points(points, objective, **options):
    study = tunekit.create_study(**options)
    for point in points:
        study.enqueue_trial(point)
    study.optimize(objective, n_trials=len(points))
    return study


def list_numbers(trials):
    return [trial.number for trial in trials]


def test_top_trials_exclude_infeasible_pruned_and_discarded_trials():
    def objective(trial):
        x = trial.suggest_int("x", 0, 9)
        trial.set_constraint("limit", x - 8)
        if x == 7:
            raise tunekit.TrialPruned
        return x

    study = run_points([{"x": x} for x in (3, 9, 7, 8, 5, 5)], objective, direction="maximize")
    study.discard([3])
    assert list_numbers(study.get_top_trials(9)) == [4, 5, 0]
    assert study.get_top_trials(1) == [study.best_trial]
    assert study.get_top_trials(0) == []


def test_diverse_skips_near_duplicates_on_the_parameter_scale():
    def objective(trial):
        trial.suggest_categorical("kind", list(range(30)))
        return trial.suggest_float("rate", 1e-6, 1, log=True)

    pairs = (0, 1e-6), (0, 2e-6), (1, 3e-6), (0, 1e-4), (0, 0.5), (0, 0.9)
    study = run_points([{"kind": kind, "rate": rate} for kind, rate in pairs], objective)
    assert list_numbers(study.get_top_trials(9, diverse=True)) == [0, 2, 3, 4]
    assert list_numbers(study.get_top_trials(2, diverse=True)) == [0, 2]


def test_diverse_skips_repeats_and_keeps_each_branch():
    study = run_study(conditional_objective, 30)
    study.confirm(conditional_objective, n_trials=3)
    trials = study.get_top_trials(40, diverse=True)
    assert {trial.repeat_of for trial in trials} == {None}
    assert {tuple(t.params) for t in trials} == {tuple(t.params) for t in study.trials}


@pytest.mark.parametrize("diverse", [False, True])
def test_empty_study_has_no_top_trials(diverse):
    assert tunekit.create_study().get_top_trials(3, diverse) == []
