import pickle

import pytest

import tunekit
from tests.helpers import quadratic_objective


def test_unused_or_invalid_enqueued_value_warns():
    study = tunekit.create_study()
    study.enqueue_trial({"learning_rat": 0.1})
    with pytest.warns(UserWarning, match="'learning_rat'.*Did you mean 'learning_rate'"):
        study.optimize(lambda trial: trial.suggest_float("learning_rate", 0, 1), n_trials=1)
    study.enqueue_trial({"x": 99})
    with pytest.warns(UserWarning, match="x=99 is outside"):
        study.optimize(quadratic_objective, n_trials=1)
    study.enqueue_trial({"c": "z"})
    with pytest.warns(UserWarning, match="'c' is ignored"):
        assert study.ask().suggest_categorical("c", ["a"]) == "a"
    assert study.trials[1].params == {"x": 99.0}


@pytest.mark.parametrize("reader", ["study", "copy", "pickle", "tell"])
def test_planned_values_after_ask_are_visible_to_every_reader(storage, reader):
    def suggest_values(trial):
        return sum(trial.suggest_float(name, 0, 1) for name in "abcd")

    study = tunekit.create_study(storage=storage)
    other = tunekit.load_study(storage=storage)
    study.optimize(suggest_values, 1)
    suggest_values(trial := study.ask())
    if reader == "copy":
        target = tunekit.storages.InMemoryStorage()
        tunekit.copy_study(
            from_study_name=study.study_name, from_storage=storage, to_storage=target
        )
        other = tunekit.load_study(storage=target)
    elif reader == "pickle":
        other = pickle.loads(pickle.dumps(other))
    elif reader == "tell":
        other.tell(trial.number, 1)
    assert other.trials[1].params == trial.params


def test_planned_value_of_trial_that_was_told_elsewhere_raises(storage):
    study = tunekit.create_study(storage=storage)
    study.optimize(lambda trial: sum(trial.suggest_float(name, 0, 1) for name in "abc"), 1)
    (trial := study.ask()).suggest_float("a", 0, 1)
    tunekit.load_study(storage=storage).tell(trial.number, 1)
    with pytest.raises(ValueError, match="finished trial"):
        trial.suggest_float("b", 0, 1)


def test_deleted_study_with_deferred_write_does_not_affect_another():
    storage = tunekit.storages.InMemoryStorage()
    study, other = (tunekit.create_study(storage=storage, study_name=name) for name in "ab")
    study.optimize(lambda trial: sum(trial.suggest_float(name, 0, 1) for name in "xy"), 1)
    trial = study.ask()
    assert trial.suggest_float("x", 0, 1) != trial.suggest_float("y", 0, 1)
    tunekit.delete_study(storage=storage, study_name="a")
    assert other.trials == []
