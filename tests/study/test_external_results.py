"""`tell(params=...)` and `add_dataframe`."""

import pandas
import pytest

import tunekit
from tests.helpers import conditional_objective, get_states
from tunekit.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from tunekit.samplers import RandomSampler

DISTRIBUTIONS = {
    "x": FloatDistribution(0.1, 1, log=True),
    "n": IntDistribution(1, 5),
    "kind": CategoricalDistribution(["alpha", "beta", None]),
}


def test_told_params_are_stored_even_outside_distributions(storage):
    study = tunekit.create_study(storage=storage)
    trial = study.ask(DISTRIBUTIONS)
    study.tell(trial, 1, params={"x": 0, "kind": "other"}, cost=3)
    [stored] = tunekit.load_study(storage=storage).trials
    assert stored.params == {"x": 0, "n": trial.params["n"], "kind": "other"}
    assert stored.cost == 3


def test_search_continues_within_distributions_after_repeated_edits():
    study = tunekit.create_study(seed=0)
    for number in range(14):
        trial = study.ask(DISTRIBUTIONS)
        assert all(DISTRIBUTIONS[name].contains(value) for name, value in trial.params.items())
        edits = [{"kind": "other"}, {"n": 2.5}, {"x": 0}, {}][number % 4]
        study.tell(trial, trial.params["x"], params=edits)
    assert study.summary().findings["n_trials"] == 14


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"params": {"xx": 1}}, "Did you mean 'x'"),
        ({"params": {"x": "high"}}, "'x': 'high' is not a finite number"),
        ({"params": {"x": 0.5}, "cost": -1}, "cost must be"),
        ({"params": {"x": 0.5}, "cost": 1, "values": [1, 2]}, "2 value"),
    ],
)
def test_invalid_tell_leaves_trial_unchanged(path, arguments, expected_message):
    study = tunekit.create_study(storage=path)
    study.ask(DISTRIBUTIONS)
    before = study.trials
    with pytest.raises(ValueError, match=expected_message):
        study.tell(0, **{"values": 1} | arguments)
    assert tunekit.load_study(storage=path).trials == before


def test_params_of_finished_trial_change_only_with_overwrite():
    study = tunekit.create_study()
    study.tell(study.ask(DISTRIBUTIONS), 1, params={"n": 1})
    assert study.tell(0, 1, params={"n": 2}, skip_if_finished=True).params["n"] == 1
    assert study.tell(0, 1, params={"n": 2}, overwrite=True).params["n"] == 2


def test_dataframe_is_added_once(storage):
    frame = pandas.DataFrame(
        {"x": [0.5, 7, 0.2], "n": [2, None, 1], "kind": ["old", None, "beta"], "loss": [1, 2, None]}
    )
    study = tunekit.create_study(storage=storage)
    assert study.add_dataframe(frame, "loss", DISTRIBUTIONS) == 2
    assert study.add_dataframe(frame, ["loss"]) == 0
    assert [(trial.params, trial.value) for trial in study.trials] == [
        ({"x": 0.5, "n": 2, "kind": "old"}, 1),
        ({"x": 7, "kind": None}, 2),
    ]


@pytest.mark.parametrize("multi_index", [False, True])
def test_trials_dataframe_round_trips_and_search_continues(multi_index):
    source = tunekit.create_study(sampler=RandomSampler(seed=0))
    source.optimize(conditional_objective, n_trials=12)
    study = tunekit.create_study(seed=0)
    study.add_dataframe(source.trials_dataframe(multi_index=multi_index), "value")
    assert [(t.params, t.value) for t in study.trials] == [
        (t.params, t.value) for t in source.trials
    ]
    study.optimize(conditional_objective, n_trials=2)
    assert get_states(study) == ["COMPLETE"] * 14


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (("loss",), "row b, column 'x': 'n/a' is not a number"),
        (("loss", {"x": DISTRIBUTIONS["x"]}), "row b, column 'x'"),
        (("los",), "Did you mean 'loss'"),
        (("loss", {"n": DISTRIBUTIONS["n"]}), "no column 'n'"),
        ((["loss", "x"],), "value_columns must name 1"),
    ],
)
def test_invalid_dataframe_adds_nothing(arguments, expected_message):
    frame = pandas.DataFrame({"x": [0.5, "n/a"], "loss": [1, 2]}, index=["a", "b"])
    study = tunekit.create_study()
    with pytest.raises(ValueError, match=expected_message):
        study.add_dataframe(frame, *arguments)
    assert not study.trials
