import math
import sys
import time

import numpy as np
import pytest

import tunekit
from tests.helpers import get_states, quadratic_objective
from tunekit.exceptions import TunekitError


def test_n_trials_is_per_call_and_total_trials_is_per_study():
    study = tunekit.create_study()
    for limits, expected_count in [
        ({"n_trials": 3}, 3),
        ({"n_trials": 2}, 5),
        ({"total_trials": 6}, 6),
    ]:
        study.optimize(quadratic_objective, **limits)
        assert len(study.trials) == expected_count
    study.enqueue_trial({"x": 0})
    study.optimize(quadratic_objective, total_trials=6)
    assert get_states(study)[6:] == ["WAITING"]


def test_timeout_lets_running_trial_finish():
    study = tunekit.create_study()
    study.optimize(lambda trial: time.sleep(0.6) or 1, timeout=0.5)
    assert get_states(study) == ["COMPLETE"]


@pytest.mark.parametrize(("limit", "expected_count"), [({"patience": 3}, 5), ({"target": 4}, 2)])
def test_patience_and_target_are_evaluated_on_stored_study(path, limit, expected_count):
    results = [5, 4, 4, 6, 7, 1]
    for _ in range(2):
        study = tunekit.create_study(storage=path, load_if_exists=True)
        study.optimize(lambda trial: results[trial.number], **limit)
        assert len(study.trials) == expected_count


def test_callbacks_receive_each_trial_and_can_stop_run():
    study, calls = tunekit.create_study(), []
    callbacks = [lambda s, t: calls.append((s, t.number)), tunekit.study.MaxTrialsCallback(3)]
    study.optimize(quadratic_objective, callbacks=callbacks, gc_after_trial=True)
    assert calls == [(study, 0), (study, 1), (study, 2)]
    study.optimize(lambda trial: trial.study.stop() or 0)
    assert len(study.trials) == 4


def test_exception_fails_trial_and_propagates_unless_caught():
    study = tunekit.create_study()
    with pytest.raises(ZeroDivisionError):
        study.optimize(lambda trial: 1 / 0, n_trials=5)
    study.optimize(lambda trial: 1 / 0, n_trials=2, catch=ArithmeticError)
    assert get_states(study) == ["FAIL"] * 3
    error = study.trials[0].error
    assert (error.type, error.message) == ("ZeroDivisionError", "division by zero")
    assert "1 / 0" in error.traceback


@pytest.mark.parametrize("result", [math.nan, None, "high", [1, 2], {}, np.array([[1, 2]])])
def test_invalid_result_fails_trial_and_run_continues(result):
    study = tunekit.create_study()
    study.optimize(lambda trial: np.float32(2) if trial.number else result, n_trials=2)
    assert [trial.value for trial in study.trials] == [None, 2.0]


def test_twenty_initial_failures_stop_run_and_later_run_continues():
    study = tunekit.create_study()
    with pytest.raises(TunekitError, match=r"first 20 .*KeyError: 'lr'"):
        study.optimize(lambda trial: {}["lr"], n_trials=100, catch=[KeyError])
    study.optimize(lambda trial: 1 if trial.number == 22 else None, n_trials=30)
    assert len(study.trials) == 50


def test_sys_exit_in_objective_fails_trial():
    study = tunekit.create_study()
    with pytest.raises(SystemExit):
        study.optimize(lambda trial: sys.exit(2), n_trials=1)
    study.optimize(lambda trial: sys.exit(2), n_trials=1, catch=SystemExit)
    assert get_states(study) == ["FAIL"] * 2
