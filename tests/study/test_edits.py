import pytest

import tunekit
from tests.helpers import MODEL_BASED_SAMPLERS, get_states, quadratic_objective
from tunekit import pruners, samplers
from tunekit.storages import InMemoryStorage
from tunekit.trial import TrialState


def test_discarded_trials_keep_contents_and_are_excluded_from_best_and_budget(storage):
    def objective(trial):
        trial.set_cost(1)
        trial.report(0, 0, metrics={"m": 1})
        return trial.suggest_float("x", 0, 1) + trial.number

    study = tunekit.create_study(storage=storage)
    study.optimize(objective, total_trials=4)
    study.enqueue_trial({"x": 0.5})
    before, other = study.trials, tunekit.load_study(storage=storage)
    other.discard([0, 1, 4], reason="a bug")
    assert get_states(study) == ["DISCARDED"] * 2 + ["COMPLETE"] * 2 + ["DISCARDED"]
    assert study.best_trial.number == 2
    assert "3 discarded" in study.summary()
    get_contents = lambda trials: [(t.params, t.values, t.metrics) for t in trials]  # noqa: E731
    assert get_contents(study.trials) == get_contents(before)
    assert study.trials_dataframe()["discard_reason"][0] == "a bug"
    study.optimize(objective, total_trials=4)
    study.optimize(objective, total_cost=5)
    assert study.count_trials([TrialState.COMPLETE]) == 5
    other.restore(range(5))
    assert get_states(study)[:5] == ["COMPLETE"] * 4 + ["WAITING"]
    assert study.best_trial.number == 0
    assert [edit.action for edit in study.trials[0].edits] == ["discard", "restore"]


@pytest.mark.parametrize("sampler", MODEL_BASED_SAMPLERS)
def test_restore_undoes_discard_for_sampler(sampler):
    edited, control = (tunekit.create_study(sampler=sampler(), seed=0) for _ in range(2))
    for study in (edited, control):
        study.optimize(quadratic_objective, n_trials=12)
    edited.discard([7, 2])
    edited.discard(5)
    edited.restore([5, 2, 7])
    for study in (edited, control):
        study.optimize(quadratic_objective, n_trials=4)
    assert [t.params for t in edited.trials] == [t.params for t in control.trials]


@pytest.mark.parametrize(
    "sampler", [samplers.GridSampler({"n": [1, 2]}), samplers.BruteForceSampler()]
)
def test_grid_reruns_discarded_point(sampler):
    study = tunekit.create_study(sampler=sampler)
    study.optimize(lambda trial: trial.suggest_int("n", 1, 2))
    study.discard(0)
    study.optimize(lambda trial: trial.suggest_int("n", 1, 2))
    assert [trial.params for trial in study.trials[2:]] == [study.trials[0].params]


def test_running_trial_pruner_ignores_discarded_trial(path):
    study = tunekit.create_study(storage=path, pruner=pruners.MedianPruner(1))
    study.add_trial(tunekit.create_trial(value=0, intermediate_values={0: 0, 1: 0}))
    trial = study.ask()
    trial.report(1, 0)
    assert trial.should_prune()
    tunekit.load_study(storage=path).discard(0)
    trial.report(1, 1)
    assert not trial.should_prune()


@pytest.mark.parametrize("numbers", [[0, 1], [0, 2], range(10**12), [0, -1], "0", [0.5]])
def test_invalid_discard_changes_nothing(numbers):
    study = tunekit.create_study()
    study.tell(study.ask(), 1)
    study.ask()
    with pytest.raises((ValueError, TypeError)):
        study.discard(numbers)
    assert get_states(study) == ["COMPLETE", "RUNNING"]


def test_overwrite_keeps_old_result_and_survives_copy(storage):
    study = tunekit.create_study(storage=storage)
    for value in (1, 2, None):
        study.tell(study.ask(), value)
    end_time, other = study.trials[0].datetime_complete, tunekit.load_study(storage=storage)
    with pytest.raises(ValueError, match="overwrite=True"):
        other.tell(0, 10)
    other.tell(0, 10, overwrite=True)
    other.tell(2, 3, overwrite=True)
    other.discard(1)
    with pytest.raises(ValueError, match="Restore it first"):
        other.tell(1, 0, overwrite=True)
    first, _, last = study.trials
    assert (first.value, first.edits[0].values, first.datetime_complete) == (10, (1,), end_time)
    assert study.best_trial == last
    assert last.error is None
    assert last.edits[0].error
    copy, added = InMemoryStorage(), tunekit.create_study()
    tunekit.copy_study(from_study_name=None, from_storage=storage, to_storage=copy)
    assert tunekit.load_study(storage=copy).trials == study.trials
    added.add_trials(study.trials)
    added.restore(1)
    assert [trial.value for trial in added.trials] == [10, 2, 3]


def test_parameter_limit_applies_to_added_and_queued_trials():
    def create_wide_trial(names):
        ranges = dict.fromkeys(map(str, names), tunekit.distributions.IntDistribution(0, 1))
        return tunekit.create_trial(params=dict.fromkeys(ranges, 0), distributions=ranges, value=0)

    study = tunekit.create_study()
    study.add_trial(create_wide_trial(range(6000)))
    for add in [
        lambda: study.add_trial(create_wide_trial(range(20_000))),
        lambda: study.add_trial(create_wide_trial(range(6000, 12_000))),
        lambda: study.enqueue_trial(dict.fromkeys(map(str, range(20_000)), 0)),
    ]:
        with pytest.raises(ValueError, match="10,000 parameter names"):
            add()
    assert len(study.trials) == 1


def test_corrections_do_not_rebuild_index(monkeypatch):
    study, builds = tunekit.create_study(), []
    study.optimize(lambda trial: trial.number, n_trials=50)
    tunekit.logging.set_verbosity(tunekit.logging.INFO)
    index_type = tunekit.history.TrialIndex
    monkeypatch.setattr(
        tunekit.repository.replica,
        "TrialIndex",
        lambda *args: builds.append(1) or index_type(*args),
    )
    for number in range(50):
        study.tell(number, -number, overwrite=True)
        study.discard(number)
        study.restore(number)
    assert (study.best_value, len(builds)) == (-49, 1)
