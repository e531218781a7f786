import json
import math

import numpy as np
import pytest

import tunekit
from tests.studies import run_study
from tunekit.samplers import BruteForceSampler
from tunekit.trial import create_trial

LOSSES = np.random.default_rng(0).exponential(size=30).tolist()


def create_study_from_values(values, **options):
    study = tunekit.create_study(**options)
    study.add_trials([create_trial(value=value) for value in values])
    return study


def test_forecast_grows_with_n_trials_from_zero():
    study = create_study_from_values(LOSSES)
    medians, uppers = zip(*map(study.estimate_improvement, (0, 1, 30, 1000, 10**400)), strict=True)
    assert medians[0] == uppers[0] == 0
    assert list(medians) == sorted(medians)
    assert list(uppers) == sorted(set(uppers))
    assert 0 < medians[3] < uppers[3]


def test_forecast_is_in_the_units_of_the_objective_in_both_directions():
    expected = 50 * np.array(create_study_from_values(LOSSES).estimate_improvement(200))
    study = create_study_from_values([7 - 50 * loss for loss in LOSSES], direction="maximize")
    assert study.estimate_improvement(200) == pytest.approx(expected)


@pytest.mark.parametrize("penalty", [1e10, 1.7e308, math.inf])
def test_diverged_trial_barely_changes_the_forecast(penalty):
    expected = create_study_from_values([5, *LOSSES]).estimate_improvement(100).upper
    study = create_study_from_values([penalty, *LOSSES])
    assert study.estimate_improvement(100).upper == pytest.approx(expected, rel=0.3)
    assert "more trials may help" in study.summary()


def test_forecast_ignores_discarded_trials():
    study = create_study_from_values([*LOSSES, -100])
    study.discard([30])
    assert study.estimate_improvement(50) == create_study_from_values(LOSSES).estimate_improvement(
        50
    )


def test_exhausted_grid_has_nothing_left_to_gain():
    study = run_study(lambda trial: trial.suggest_int("n", 1, 7), 7, BruteForceSampler)
    assert study.estimate_improvement(100) == (0, 0)
    assert "little left to gain" in study.summary()


def test_mostly_pruned_study_has_a_forecast():
    study = create_study_from_values([3, 1, 2])
    study.add_trials([create_trial(state=tunekit.trial.TrialState.PRUNED) for _ in range(17)])
    assert study.estimate_improvement(20).upper > 0


def test_infinitely_good_result_cannot_improve():
    study = create_study_from_values([*LOSSES, -math.inf])
    assert study.estimate_improvement(100) == (0, 0)
    assert "little left to gain" in study.summary()


def test_forecast_requires_enough_results_and_one_objective():
    with pytest.raises(ValueError, match=r"requires 5 finished trials, 2 of them .* got 4 and 4"):
        create_study_from_values(LOSSES[:4]).estimate_improvement(10)
    with pytest.raises(ValueError, match="n_trials=-1"):
        create_study_from_values(LOSSES).estimate_improvement(-1)
    with pytest.raises(RuntimeError, match="best_trials"):
        tunekit.create_study(directions=["minimize"] * 2).estimate_improvement(10)


def test_summary_gives_the_forecast_as_plain_data():
    study = create_study_from_values(LOSSES)
    summary = study.summary()
    forecast = json.loads(json.dumps(summary.findings["forecast"]))
    median, upper = study.estimate_improvement(forecast["n_trials"])
    assert (forecast["median"], forecast["upper"]) == (median, upper)
    assert f"at most {upper:.2g}" in dict(summary.sections)["Progress"][0]


def test_recent_large_improvement_is_not_reported_as_converged():
    values = [*np.geomspace(1e5, 23.1, 20), *np.linspace(23.2, 24, 60), 17.6, *[25] * 9]
    assert "more trials may help" in create_study_from_values(values).summary()
    values[80] = 23.05
    assert "little left to gain" in create_study_from_values(values).summary()


def test_equal_results_are_not_reported_as_converged():
    assert "no forecast: all results are equal" in create_study_from_values([1] * 9).summary()
