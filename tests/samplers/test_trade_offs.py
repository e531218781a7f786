"""Multi-objective and constrained optimisation."""

from functools import partial

import moocore
import numpy as np
import pytest

import tunekit
from tests.helpers import summarize_trials
from tunekit.samplers import CmaEsSampler, GPSampler, NSGAIISampler, RandomSampler, TPESampler

DIRECTIONS = ["minimize", "maximize"]
BUDGETS = {GPSampler: 30, TPESampler: 120, partial(NSGAIISampler, population_size=20): 400}


def zdt1_objective(trial):
    x = np.array([trial.suggest_float(f"x{i}", 0, 1) for i in range(4)])
    g = 1 + 9 * x[1:].mean()
    return x[0], -g * (1 - np.sqrt(x[0] / g))


def constrained_objective(trial):
    x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
    trial.set_constraint("distance", np.hypot(x - 0.8, y - 0.7) - 0.15)
    return x + y


def run_study(sampler_class, objective, n_trials, **options):
    study = tunekit.create_study(sampler=sampler_class(seed=0), **options)
    study.optimize(objective, n_trials=n_trials)
    return study


def test_pareto_front_round_trips_through_storage_and_dataframe(storage):
    study = tunekit.create_study(storage=storage, directions=DIRECTIONS)
    study.set_metric_names(["loss", "speed"])
    results = [(1, 1), (2, 3), (2, 2), (0, 9), (1, 1), (np.inf, np.inf), (3, np.nan)]
    for number, values in enumerate(results):
        trial = study.ask()
        trial.set_constraint("c", number == 3)
        study.tell(trial, values)
    study = tunekit.load_study(storage=storage)
    assert [trial.number for trial in study.best_trials] == [0, 1, 4, 5]
    assert list(study.trials_dataframe()["values_speed"][:3]) == [1, 3, 2]
    with pytest.raises(RuntimeError, match="best_trials"):
        study.best_params  # noqa: B018


@pytest.mark.parametrize("sampler_class", BUDGETS)
def test_hypervolume_exceeds_random_search(sampler_class):
    def compute_hypervolume(create_sampler):
        study = run_study(
            create_sampler, zdt1_objective, BUDGETS[sampler_class], directions=DIRECTIONS
        )
        return moocore.hypervolume([(t.values[0], -t.values[1]) for t in study.trials], ref=[1, 2])

    assert compute_hypervolume(sampler_class) > compute_hypervolume(RandomSampler) + 0.2


@pytest.mark.parametrize("sampler_class", [*BUDGETS, CmaEsSampler])
def test_converges_to_constrained_optimum(sampler_class):
    study = run_study(sampler_class, constrained_objective, BUDGETS.get(sampler_class, 200))
    assert study.best_trial.is_feasible
    assert study.best_value == pytest.approx(1.5 - 0.15 * np.sqrt(2), abs=0.03)


@pytest.mark.parametrize("sampler_class", BUDGETS)
def test_constrained_multi_objective_resume_is_deterministic(sampler_class, path):
    def objective(trial):
        constrained_objective(trial)
        return zdt1_objective(trial)

    run_study(sampler_class, objective, 3, storage=path, directions=DIRECTIONS)
    for n_trials in (9, 18):
        (study := tunekit.load_study(storage=path)).optimize(objective, n_trials=n_trials)
    assert summarize_trials(study) == summarize_trials(
        run_study(sampler_class, objective, 30, directions=DIRECTIONS)
    )


def test_infeasible_trial_is_never_reported_as_best(path):
    study = tunekit.create_study(storage=path)
    study.optimize(lambda trial: trial.set_constraint("c", 1) or 0, n_trials=3, target=1)
    with pytest.raises(ValueError, match="No trial is feasible"):
        study.best_value  # noqa: B018
    assert (len(study.trials), study.best_trials) == (3, [])
    assert tunekit.get_all_study_summaries(path)[0].best_trial is None
    assert "no trial is feasible" in study.summary()


def test_patience_and_target_use_pareto_front():
    results = [(3, 3), (2, 2), (9, 0), (3, 3), (0, 9)]
    for limit, n_trials in [({"patience": 2}, 4), ({"target": (2, 2)}, 2)]:
        study = tunekit.create_study(directions=DIRECTIONS)
        study.optimize(lambda trial: results[trial.number], **limit)
        assert len(study.trials) == n_trials
