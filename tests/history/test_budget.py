import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tunekit
from tests.helpers import get_states, interrupt_after
from tunekit.core.records import COMPLETE, RUNNING, Lease, Record
from tunekit.history.budget import CostTracker
from tunekit.samplers import RandomSampler


@pytest.mark.parametrize("fault", ["error", "timeout", "interrupt"])
@pytest.mark.parametrize("faulty_number", [0, 3])
def test_durations_are_ignored_when_trials_call_set_cost(path, tmp_path, fault, faulty_number):
    def objective(trial):
        if trial.number == faulty_number and not (tmp_path / "has_failed").exists():
            (tmp_path / "has_failed").touch()
            time.sleep(600 if fault == "timeout" else 0.05)
            raise KeyboardInterrupt if fault == "interrupt" else KeyError
        trial.set_cost(0.001)
        return 0

    study = tunekit.create_study(storage=path, sampler=RandomSampler())
    options = {
        "total_cost": 0.01,
        "catch": KeyError,
        "trial_timeout": 1 if fault == "timeout" else None,
    }
    if fault == "interrupt":
        with pytest.raises(KeyboardInterrupt):
            study.optimize(objective, **options)
    study.optimize(objective, **options)
    assert get_states(study).count("COMPLETE") == 10
    assert sum(trial.cost for trial in study.trials) == pytest.approx(0.01)
    assert study.summary().findings["cost"]["total"] == pytest.approx(0.01)


def test_interrupted_trial_reruns_even_if_its_cost_exhausts_budget():
    study = tunekit.create_study()
    interrupt_after(study, lambda trial: trial.set_cost(5), total_cost=5)
    study.optimize(lambda trial: 1, total_cost=5)
    assert get_states(study) == ["COMPLETE"]


@pytest.mark.parametrize("is_set_first", [True, False])
def test_running_trials_reserve_expected_cost(is_set_first):
    def objective(trial):
        trial.set_cost(1 if is_set_first else 0.01)
        time.sleep(0.3)
        trial.set_cost(1)
        return 0

    study = tunekit.create_study(sampler=RandomSampler())
    with ThreadPoolExecutor(50) as pool:
        study.optimize(objective, total_cost=10, executor=pool)
    assert get_states(study) == ["COMPLETE"] * 10
    assert study.trials[9].datetime_start < study.trials[2].datetime_complete


def test_unfinished_ask_trials_do_not_block_total_cost():
    study = tunekit.create_study()
    study.ask_batch(5)
    study.optimize(lambda trial: trial.set_cost(1) or 0, total_cost=3)
    assert get_states(study).count("COMPLETE") == 3


def test_zero_cost_trials_do_not_bias_sampler():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        trial.set_cost(0 if x < 0.3 else 1)
        return (x - 0.7) ** 2

    study = tunekit.create_study(seed=0)
    study.optimize(objective, total_cost=20)
    assert {trial.cost for trial in study.trials} == {0, 1}
    assert np.mean([trial.cost for trial in study.trials]) > 0.7


def test_reservation_allows_for_cheap_trials_finishing_first():
    tracker, lease = CostTracker(), Lease("machine", 1, 1)
    for cost in [1, 1, 1, 10]:
        tracker.add_finished(Record(0, COMPLETE, declared_cost=cost))
    running = [Record(0, RUNNING, lease=lease, declared_cost=cost) for cost in [5, 5, 0]]
    # The two at 5 will cost 10, so the new one costs 1 or 10 with equal odds: 5.5 ± 4.5.
    assert tracker.has_budget(13 + 20 + 5.5 + 2 * 4.5 + 0.01, running, now=0)
    assert not tracker.has_budget(13 + 20 + 5.5 + 2 * 4.5 - 0.01, running, now=0)
