import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest

import tunekit
from tests.helpers import get_states, summarize_trials
from tunekit.samplers import AutoSampler, RandomSampler, TPESampler, auto
from tunekit.storages import schema


class FakeClock:
    """A replacement for `time.time` that advances only when a test changes `now`."""

    def __init__(self, now):
        self.now = now

    def __call__(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    fake_clock = FakeClock(float(round(time.time())))  # Whole seconds keep the sums exact.
    monkeypatch.setattr(time, "time", fake_clock)
    return fake_clock


def costed_objective(trial, best_size=None):
    """`size` is the cost. It affects the loss only if `best_size` is given."""
    size = trial.suggest_float("size", 1, 1000, log=True)
    trial.set_cost(size)
    loss = sum((trial.suggest_float(name, 0, 1) - 0.3) ** 2 for name in "xy")
    return loss + (abs(np.log(size / best_size)) / 5 if best_size else 0)


@pytest.mark.parametrize("cost", [-1, float("nan"), float("inf"), "3", None, True])
def test_cost_must_be_finite_and_non_negative(cost):
    for trial in (tunekit.create_study().ask(), tunekit.trial.FixedTrial({})):
        with pytest.raises(ValueError, match="finite number of at least 0"):
            trial.set_cost(cost)


def test_cost_is_declared_value_or_duration_of_all_attempts(storage, clock):
    def objective(trial):
        clock.now += 7 if attempts else 3
        if not attempts:
            attempts.append(1)
            raise KeyboardInterrupt
        return trial.number and (trial.set_cost(np.float32(2.5)) or 0)

    study, attempts = tunekit.create_study(storage=storage), []
    with pytest.raises(KeyboardInterrupt):
        study.optimize(objective)
    study.optimize(objective, n_trials=1)
    (timed_trial,) = study.get_trials(deepcopy=False)
    assert timed_trial.duration.total_seconds() == 7
    assert timed_trial.cost == 3 + 7
    study.optimize(objective, n_trials=1)
    assert [trial.cost for trial in study.get_trials(deepcopy=False)] == [0, 2.5]
    assert study.trials_dataframe(["cost"])["cost"].tolist() == [0, 2.5]


def test_cost_excludes_time_after_last_heartbeat(start_blocked_worker, path, clock):
    worker, study = start_blocked_worker(path)
    worker.kill()
    worker.wait()
    # Two hours have passed since the trial started, and at least one since its last heartbeat.
    clock.now = study.history.records[0].start_time + 7200
    with closing(sqlite3.connect(path, autocommit=True)) as connection:
        connection.execute(f"UPDATE {schema.trials.name} SET alive_until = alive_until - 3600")
    study.optimize(lambda trial: 0, total_trials=1)
    assert 0 < study.trials[0].cost <= 3600


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_total_cost_is_shared_across_workers_and_restarts(path, n_jobs, capsys):
    for budget in (10, 10, 25):
        study = tunekit.create_study(storage=path, load_if_exists=True, sampler=RandomSampler())
        options = {"total_cost": budget, "n_jobs": n_jobs, "show_progress_bar": True}
        study.optimize(lambda trial: trial.set_cost(4) or 0, **options)
        assert budget <= sum(trial.cost for trial in study.trials) < budget + 4 * n_jobs
    assert set(get_states(study)) == {"COMPLETE"}
    assert "25.0/25.0" in capsys.readouterr().err
    assert "100% on complete trials" in study.summary()


def test_time_budget_makes_sampler_prefer_short_trials(clock):
    def objective(trial):
        clock.now += trial.suggest_float("duration", 0.002, 0.2, log=True)
        return (trial.suggest_float("x", 0, 1) - 0.3) ** 2

    study = tunekit.create_study(seed=0)
    study.optimize(objective, total_trials=25, total_cost=600)
    assert np.median([trial.params["duration"] for trial in study.trials[5:]]) < 0.015


@pytest.mark.parametrize("sampler_class", [AutoSampler, TPESampler])
def test_prefers_low_cost_before_and_after_sampler_switch(sampler_class, monkeypatch):
    monkeypatch.setattr(auto, "MAX_GP_TRIALS", 30)
    study = tunekit.create_study(sampler=sampler_class(), seed=0)
    study.optimize(costed_objective, n_trials=90)
    costs = [trial.cost for trial in study.trials]
    assert max(np.median(costs[10:30]), np.median(costs[30:])) < 15
    assert study.best_value < 0.002


def test_finds_optimum_at_highest_cost():
    for seed in range(3):
        study = tunekit.create_study(seed=seed)
        study.optimize(lambda trial: costed_objective(trial, best_size=1000), total_cost=20_000)
        assert study.best_params["size"] > 800


def test_resume_with_declared_costs_is_deterministic(path):
    uninterrupted = tunekit.create_study(seed=0)
    uninterrupted.optimize(costed_objective, n_trials=25)
    for n_trials in (1, 3, 8, 13):
        study = tunekit.create_study(storage=path, seed=0, load_if_exists=True)
        study.optimize(costed_objective, n_trials=n_trials)
    assert summarize_trials(study) == summarize_trials(uninterrupted)
