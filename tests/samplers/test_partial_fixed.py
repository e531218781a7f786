import pytest

import tunekit
from tests.helpers import MODEL_BASED_SAMPLERS, NON_ADAPTIVE_SAMPLERS, conditional_objective
from tunekit.samplers import BruteForceSampler, GPSampler, GridSampler, PartialFixedSampler


@pytest.mark.parametrize("sampler_class", MODEL_BASED_SAMPLERS + NON_ADAPTIVE_SAMPLERS)
def test_fixed_values_apply_to_every_trial_after_resume(sampler_class, path):
    sampler = PartialFixedSampler({"model": "net", "drop": 0.1}, sampler_class(seed=0))
    tunekit.create_study(storage=path, sampler=sampler).optimize(conditional_objective, n_trials=6)
    study = tunekit.load_study(storage=path)
    study.enqueue_trial({"drop": 0.3})
    study.optimize(conditional_objective, n_trials=6)
    assert study.sampler == sampler
    assert {trial.params["model"] for trial in study.trials} == {"net"}
    assert [trial.params["drop"] for trial in study.trials] == [0.1] * 6 + [0.3] + [0.1] * 5
    assert len({trial.params["rate"] for trial in study.trials}) == 12


def test_free_params_are_conditioned_on_fixed_values():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        return (x - y) ** 2 + y

    study = tunekit.create_study(seed=0)
    study.optimize(objective, n_trials=25)
    study.sampler = PartialFixedSampler({"y": 0.8}, GPSampler())
    study.optimize(objective, n_trials=12)
    assert min(trial.value for trial in study.trials[25:]) < 0.81


def test_brute_force_enumerates_only_free_params():
    study = tunekit.create_study(sampler=PartialFixedSampler({"a": 1}, BruteForceSampler()))
    study.optimize(lambda t: t.suggest_int("a", 0, 3) + t.suggest_int("b", 0, 2), n_trials=20)
    assert sorted(trial.value for trial in study.trials) == [1, 2, 3]


@pytest.mark.parametrize("base", [BruteForceSampler(), GridSampler(dict.fromkeys("abc", range(3)))])
def test_exhaustive_sampler_runs_each_remaining_point_once(base):
    sampler = PartialFixedSampler({"a": 1}, PartialFixedSampler({"b": 2}, base))
    study = tunekit.create_study(sampler=sampler)
    study.optimize(lambda trial: sum(trial.suggest_int(n, 0, 2) for n in "abc"), n_trials=20)
    assert sorted(trial.value for trial in study.trials) == [3, 4, 5]
