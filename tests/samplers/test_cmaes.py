from collections import deque

import numpy as np
import pytest
from scipy import stats

import tunekit
from tests.samplers.helpers import get_sorted_points, run_study, suggest_vector
from tunekit.distributions import FloatDistribution
from tunekit.samplers import CmaEsSampler, RandomSampler


def test_cmaes_converges_on_rotated_ellipsoid():
    rotation = stats.ortho_group.rvs(5, random_state=0)
    scales = 1e6 ** np.linspace(0, 1, 5)
    study = run_study(
        CmaEsSampler(),
        lambda t: scales @ (rotation @ (suggest_vector(t, 5) - 1)) ** 2,
        2200,
        target=1e-8,
    )
    assert study.best_value <= 1e-8


def test_cmaes_converges_on_bounds_and_in_high_dimensions():
    assert run_study(CmaEsSampler(), lambda t: suggest_vector(t, 4).sum(), 900).best_value < -19.99
    study = run_study(CmaEsSampler(), lambda t: ((suggest_vector(t, 200) - 1) ** 2).sum(), 4000)
    assert study.best_value < 60


@pytest.mark.parametrize("strategy", ["ipop", "bipop"])
def test_cmaes_restart_escapes_local_optimum(strategy):
    def objective(trial):
        x = suggest_vector(trial, 2)
        return min(((x + 4) ** 2).sum() + 1, ((x - 2) ** 2).sum())

    start = {"x0": {"x0": -4, "x1": -4}, "sigma0": 0.01}
    assert run_study(CmaEsSampler(**start, restart_strategy=None), objective, 1500).best_value >= 1
    sampler = CmaEsSampler(**start, restart_strategy=strategy)
    assert run_study(sampler, objective, 5000, target=1e-4).best_value < 1e-4


def test_cmaes_warm_starts_from_best_source_trials():
    source = run_study(
        RandomSampler(), lambda trial: ((suggest_vector(trial, 2) - 3) ** 2).sum(), 200
    )
    study = run_study(
        CmaEsSampler(source_trials=source.trials), lambda trial: suggest_vector(trial, 2).sum(), 6
    )
    assert np.mean(get_sorted_points(study), axis=0) == pytest.approx([3, 3], abs=1.2)


def test_cmaes_converges_on_categorical_and_integer_params():
    def objective(trial):
        n_mismatches = sum(
            trial.suggest_categorical(f"c{i}", list("abcd")) != "c" for i in range(3)
        )
        distance = sum(abs(trial.suggest_int(f"n{i}", 0, 40) - 33) for i in range(3))
        return n_mismatches + distance / 100 + 100 * (suggest_vector(trial, 3) ** 2).sum()

    study = run_study(CmaEsSampler(), objective, 2500, target=1e-6)
    assert study.best_value <= 1e-6
    assert np.mean([trial.params["c0"] == "c" for trial in study.trials[-100:]]) > 0.8


def test_cmaes_converges_with_delayed_results():
    study, pending = tunekit.create_study(sampler=CmaEsSampler(seed=0)), deque()
    for _ in range(1300):
        pending.append(study.ask({f"x{i}": FloatDistribution(-5, 5) for i in range(5)}))
        if len(pending) == 16:
            study.tell(trial := pending.popleft(), ((suggest_vector(trial, 5) - 1) ** 2).sum())
    assert study.best_value < 1e-8
