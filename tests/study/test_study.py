import logging

import numpy as np
import pytest

import tunekit
from tests.helpers import conditional_objective, quadratic_objective
from tests.study.helpers import create_study_with_values
from tunekit.distributions import IntDistribution
from tunekit.trial import TrialState


def test_best_trial_follows_direction_and_breaks_ties_by_finish_order():
    assert create_study_with_values(2, 1, 3, 1).best_trial.number == 1
    assert create_study_with_values(2, 1, 3, 3, direction="maximize").best_trial.number == 2
    assert [trial.number for trial in create_study_with_values(2, 1, 3, 1).best_trials] == [1, 3]
    with pytest.raises(ValueError, match="No trial has completed"):
        create_study_with_values().best_value  # noqa: B018


def test_tell_rejects_invalid_arguments_and_leaves_trial_unchanged():
    study = tunekit.create_study()
    trial = study.ask()
    for arguments in [("high",), ([1, 2],), (1, TrialState.PRUNED), (None, TrialState.COMPLETE)]:
        with pytest.raises(ValueError, match=r"Trial 0 is unchanged|values is required"):
            study.tell(trial, *arguments)
    with pytest.raises(ValueError, match="no trial 7"):
        study.tell(7, 1)
    assert study.tell(trial, 1).value == 1
    with pytest.raises(ValueError, match="already finished"):
        study.tell(trial, 2)
    assert study.tell(trial, 2, skip_if_finished=True).value == 1


def test_ask_batch_returns_distinct_trials_with_parameters(path):
    study = tunekit.create_study(storage=path)
    batch = study.ask_batch(12, {"a": IntDistribution(0, 3), "b": IntDistribution(0, 2)})
    assert len({tuple(trial.params.values()) for trial in batch}) == 12
    stored = tunekit.load_study(storage=path).running_trials()
    assert [trial.params for trial in stored] == [trial.params for trial in batch]


def test_queued_params_run_first_and_sampler_fills_the_rest():
    study = tunekit.create_study()
    for _ in range(2):
        study.enqueue_trial({"model": "tree", "depth": np.int64(3)}, {"by": "me"}, True)
    study.optimize(conditional_objective, n_trials=2)
    first = study.trials[0]
    assert (first.params["depth"], first.user_attrs, len(first.params)) == (3, {"by": "me"}, 4)
    study.enqueue_trial(study.trials[1].params, skip_if_exists=True)
    assert len(study.trials) == 2


def test_trials_are_copies_unless_deepcopy_is_false():
    study = tunekit.create_study()
    trial = study.ask()
    trial.set_user_attr("list", [])
    study.trials[0].user_attrs["list"].append(1)
    assert study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]) == []
    study.tell(trial, 1)
    assert study.get_trials(deepcopy=False)[0] is study.get_trials(deepcopy=False)[0]
    assert study.get_trials(deepcopy=False) == study.trials
    assert study.trials[0].user_attrs == {"list": []}


def test_reprs_and_log_lines_are_concise(caplog, capsys):
    tunekit.logging.set_verbosity(logging.INFO)
    study = tunekit.create_study(study_name="s")
    study.enqueue_trial({"x": 1 / 3})
    study.optimize(quadratic_objective, n_trials=1, show_progress_bar=True)
    expected = "Trial 0 returned 0.444444 with x=0.333333. Best: 0.444444 (trial 0)."
    assert caplog.messages[-1] == expected
    assert "Best: 0.444444" in capsys.readouterr().err
    assert repr(study) == "<Study 's' in memory: minimize>"
    assert repr(study.best_trial) == "<Trial 0 COMPLETE 0.444444: x=0.333333>"


def test_tell_rejects_trial_of_another_study():
    with pytest.raises(ValueError, match="belongs to"):
        create_study_with_values(1).tell(create_study_with_values().ask(), 1)
