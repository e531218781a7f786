import shutil

import pytest

import tunekit
from tests.helpers import get_states, interrupt_after, quadratic_objective, summarize_trials
from tunekit.trial import TrialState


def train_with_checkpoints(trial, epoch_count, log):
    loss, checkpoint = trial.suggest_float("x", 0, 1) + trial.number, trial.directory / "epoch"
    for epoch in range(int(checkpoint.read_text()) if checkpoint.exists() else 0, epoch_count):
        log.append((trial.number, epoch))
        trial.report(loss - epoch, epoch)
        checkpoint.write_text(str(epoch + 1))
        if trial.should_prune():
            raise tunekit.TrialPruned
    return loss - epoch_count


def create_study(storage, tmp_path):
    pruner = tunekit.pruners.MedianPruner(n_startup_trials=1)
    options = {"pruner": pruner, "directory": tmp_path / "runs", "load_if_exists": True}
    return tunekit.create_study(storage=storage, seed=0, **options)


def test_trials_continue_from_checkpoints_without_pruning(storage, tmp_path):
    study, log = create_study(storage, tmp_path), []
    study.optimize(lambda trial: train_with_checkpoints(trial, 3, log), 3)
    before = study.trials
    assert get_states(study) == ["COMPLETE", "PRUNED", "PRUNED"]
    study.requeue([0, 2])
    study.optimize(lambda trial: train_with_checkpoints(trial, 5, log), total_trials=3)
    assert get_states(study) == ["COMPLETE", "PRUNED", "COMPLETE"]
    assert len(log) == len(set(log)) == 11
    assert [trial.params for trial in study.trials] == [trial.params for trial in before]
    assert list(study.trials[2].intermediate_values) == [0, 1, 2, 3, 4]
    (edit,) = study.trials[0].edits
    assert (edit.action, edit.values) == ("requeue", (before[0].value,))
    assert study.best_value == before[0].value - 2


def test_failed_and_untold_trials_run_again():
    study = tunekit.create_study()
    study.optimize(lambda trial: quadratic_objective(trial) / 0, 1, catch=ZeroDivisionError)
    quadratic_objective(untold := study.ask())
    study.requeue([0, untold])
    study.requeue(0)
    assert get_states(study) == ["WAITING", "WAITING"]
    study.optimize(quadratic_objective, 2)
    assert [(t.state.name, t.error, len(t.edits)) for t in study.trials] == [
        ("COMPLETE", None, 1)
    ] * 2
    assert study.trials[1].params == untold.params


def test_ask_returns_requeued_trial_with_its_cases():
    trial = (study := tunekit.create_study()).ask()
    x = trial.suggest_float("x", 0, 1)
    trial.report_case(1, "a")
    study.tell(trial, state=TrialState.PRUNED)
    study.requeue(0)
    trial = study.ask()
    assert (trial.number, trial.suggest_float("x", 0, 1), trial.case_values) == (0, x, {"a": 1})
    assert study.tell(trial, 2).value == study.best_value == 2


@pytest.mark.parametrize("sampler", ["AutoSampler", "TPESampler", "CmaEsSampler"])
def test_reopened_study_continues_as_open_one_does(sampler, tmp_path):
    def run_study(path, reopens):
        options = {"sampler": getattr(tunekit.samplers, sampler)(), "load_if_exists": True}
        study = tunekit.create_study(storage=path, seed=0, **options)
        for step in [
            lambda study: study.optimize(quadratic_objective, 12),
            lambda study: study.requeue([2, 5]),
            lambda study: study.discard(7),
            lambda study: interrupt_after(study, quadratic_objective),
            lambda study: study.optimize(lambda trial: quadratic_objective(trial) - 1, 4),
            lambda study: study.restore(7),
            lambda study: study.optimize(quadratic_objective, 4),
        ]:
            study = tunekit.load_study(storage=path) if reopens else study
            step(study)
        assert [record.number for record in study.history.finished] == list(range(18))
        return summarize_trials(study)

    assert run_study(tmp_path / "a.db", False) == run_study(tmp_path / "b.db", True)


def test_retention_keeps_directory_of_requeued_trial(tmp_path):
    study, log = create_study(tmp_path / "s.db", tmp_path), []
    study.optimize(lambda trial: train_with_checkpoints(trial, 2, log), 3)
    study.requeue(2)
    study.optimize(lambda trial: train_with_checkpoints(trial, 2, log), 1, keep_directories=1)
    assert len(log) == len(set(log))
    assert [trial.directory.exists() for trial in study.trials] == [True, False, False]


def test_missing_directory_warns_and_trial_starts_over(tmp_path):
    study, log = create_study(tmp_path / "s.db", tmp_path), []
    study.optimize(lambda trial: train_with_checkpoints(trial, 2, log), 1)
    shutil.rmtree(study.trials[0].directory)
    with pytest.warns(UserWarning, match="Trial 0's directory is gone"):
        study.requeue(0)
    study.optimize(lambda trial: train_with_checkpoints(trial, 2, log), 1)
    assert log == [(0, 0), (0, 1)] * 2


def test_invalid_trial_requeues_nothing():
    def objective(trial):
        with pytest.raises(ValueError, match="Trial 2 is running"):
            study.requeue([0, 2])
        return 0

    (study := tunekit.create_study()).optimize(quadratic_objective, 2)
    study.optimize(objective, 1)
    study.discard(1)
    with pytest.raises(ValueError, match="Trial 1 is discarded"):
        study.requeue([0, 1])
    with pytest.raises(ValueError, match="no trial 9"):
        study.requeue([0, 9])
    assert get_states(study) == ["COMPLETE", "DISCARDED", "COMPLETE"]


def test_rerun_with_all_cases_stored_keeps_its_values():
    def objective(trial):
        if not trial.case_values:
            trial.report_case(quadratic_objective(trial), "only")
        return trial.case_values["only"]

    (study := tunekit.create_study()).optimize(objective, 1)
    expected = study.best_params
    study.requeue(0)
    study.optimize(objective, 1)
    assert study.best_params == expected


@pytest.mark.parametrize("uses_ask", [False, True])
def test_rerun_uses_corrected_values(uses_ask, tmp_path):
    study = create_study(tmp_path / "s.db", tmp_path)
    study.enqueue_trial({"x": 0.25})
    study.optimize(lambda trial: train_with_checkpoints(trial, 1, []), 1)
    study.tell(0, 5, overwrite=True, params={"x": 0.75})
    study.requeue(0)
    if uses_ask:
        study.tell(study.ask(), 1)
    else:
        study.optimize(lambda trial: train_with_checkpoints(trial, 2, []), 1)
    assert study.best_params == {"x": 0.75}


def test_rejected_values_fail_trial_and_keep_its_earlier_result():
    study = tunekit.create_study(sampler=tunekit.samplers.GridSampler({"x": [3.0]}))
    study.optimize(quadratic_objective)
    study.requeue(0)
    study.optimize(lambda trial: trial.require(quadratic_objective(trial) < 1))
    assert get_states(study) == ["FAIL"]
    assert study.trials[0].edits[0].values == (4,)


def test_costs_add_up_across_copies_of_trial():
    first = (study := tunekit.create_study()).ask()
    (second,) = study.running_trials()
    for trial, amount in [(first, 1), (second, 2), (first, 4), (second, 8)]:
        trial.add_cost(amount)
    assert study.tell(first, 0).cost == 15
