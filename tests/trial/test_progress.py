import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

import tunekit


def test_unpickled_trial_saves_suggestions(path):
    study = tunekit.create_study(storage=path)
    trial = study.ask()
    x = pickle.loads(pickle.dumps(trial)).suggest_float("x", 0, 1)
    assert study.tell(trial, 1).params == {"x": x}


def test_batched_saves_keep_all_reports():
    study = tunekit.create_study()
    trial = study.ask()
    for step in range(3000):
        trial.report(step, step)
    assert len(study.tell(trial.number, 0).intermediate_values) == 3000


def test_changes_from_trial_copies_are_merged(path):
    study = tunekit.create_study(storage=path)
    trial = study.ask()
    duplicate = pickle.loads(pickle.dumps(trial))
    duplicate.suggest_int("n", 3, 3)
    duplicate.report(1, 0)
    duplicate.set_constraint("c", 1)
    trial.set_user_attr("job", 7)
    finished = study.tell(trial, 0)
    assert (finished.params, finished.last_step, finished.user_attrs) == ({"n": 3}, 0, {"job": 7})
    assert not finished.is_feasible


@pytest.mark.parametrize("uses_ask", [True, False])
def test_trial_is_thread_safe(path, uses_ask):
    def objective(trial):
        def use_trial(thread):
            barrier.wait()
            values = [trial.suggest_int(f"n{i}", 0, 9) for i in range(4)]
            trial.set_user_attr(f"thread {thread}", thread)
            trial.report(thread, thread)
            return [*values, trial.suggest_float("x", 0, 1)]

        barrier = Barrier(4)
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(use_trial, range(4))) == [list(trial.params.values())] * 4
        return 0

    study, interval = tunekit.create_study(storage=path), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        for _ in range(8 * uses_ask):
            study.tell(trial := study.ask(), objective(trial))
        study.optimize(objective, total_trials=8)
    finally:
        sys.setswitchinterval(interval)
    trials = tunekit.load_study(storage=path).trials
    assert {(len(t.params), len(t.user_attrs), len(t.intermediate_values)) for t in trials} == {
        (5, 4, 4)
    }
