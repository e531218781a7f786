import pytest

import tunekit
from tests.helpers import conditional_objective, summarize_trials
from tests.samplers.helpers import run_study, suggest_vector
from tunekit.samplers import AutoSampler, auto


@pytest.mark.parametrize(
    "objective", [conditional_objective, lambda trial: (suggest_vector(trial, 3) ** 2).sum()]
)
def test_resume_is_deterministic_across_sampler_switch(objective, path, monkeypatch):
    monkeypatch.setattr(auto, "MAX_GP_TRIALS", 15)
    for n_trials in (14, 1, 1, 9, 35):
        study = tunekit.create_study(storage=path, seed=0, load_if_exists=True)
        study.optimize(objective, n_trials=n_trials)
    assert summarize_trials(study) == summarize_trials(run_study(AutoSampler(), objective, 60))


def test_mostly_continuous_space_converges_after_gp_limit(monkeypatch):
    def objective(trial):
        values = [trial.suggest_float(name, -5, 5) for name in "xyz"]
        return sum((value - 1) ** 2 for value in [*values, trial.suggest_int("n", -5, 5)])

    monkeypatch.setattr("tunekit.samplers.auto.MAX_GP_TRIALS", 20)
    (study := tunekit.create_study(seed=0)).optimize(objective, 400)
    assert study.best_value < 1e-5
