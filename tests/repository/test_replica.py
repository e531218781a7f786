"""A worker writes only to the study that it loaded, and restores trials after a rollback."""

import shutil
from pathlib import Path

import pytest

import tunekit
from tests.helpers import get_states, quadratic_objective, wait_for_output
from tests.servers import PostgreSQL, ServerNotInstalledError, Standby
from tunekit.exceptions import StudyNotFoundError


def list_results(study):
    return [(trial.params, trial.value) for trial in study.trials]


@pytest.mark.parametrize("is_recreated", [True, False])
def test_worker_exits_and_logs_result_when_database_is_deleted(
    start_blocked_worker, path, tmp_path, is_recreated
):
    worker, reader = start_blocked_worker(path)
    for file in tmp_path.glob("study.db*"):
        file.unlink()
    if is_recreated:
        new = tunekit.create_study(storage=path, load_if_exists=True)
        new.ask().suggest_int("other", 3, 3)
    (tmp_path / "go").touch()
    assert "Not saved: trial 0, result=111.0, params={'x'" in wait_for_output(worker, 1)
    with pytest.raises(StudyNotFoundError, match="deleted"):
        reader.enqueue_trial({"x": 1})
    if is_recreated:
        assert list_results(tunekit.load_study(storage=path)) == [({"other": 3}, None)]
    assert Path(path).exists() == is_recreated


def test_recreated_study_rejects_old_trials_and_handles(storage):
    old = tunekit.create_study(storage=storage, load_if_exists=True)
    trial = old.ask()
    frozen = old.trials[0]
    tunekit.delete_study(study_name="default", storage=storage)
    new = tunekit.create_study(storage=storage, load_if_exists=True)
    new.ask()
    for foreign_trial in (trial, frozen):
        with pytest.raises(ValueError, match=r"another study|in this study"):
            new.tell(foreign_trial, 1)
    with pytest.raises(StudyNotFoundError, match=r"Not saved: trial 0, result=0\.5"):
        old.tell(trial, 0.5)
    for operation in (old.ask, lambda: old.set_user_attr("a", 1), old.get_trials):
        with pytest.raises(StudyNotFoundError):
            operation()
    assert (get_states(new), new.user_attrs) == (["RUNNING"], {})


@pytest.mark.parametrize("restore_file", [shutil.copy, shutil.move])
@pytest.mark.parametrize("n_newer", [0, 2, 9])
def test_worker_restores_trials_missing_from_restored_backup(path, tmp_path, restore_file, n_newer):
    study = tunekit.create_study(storage=path, sampler=tunekit.samplers.RandomSampler())
    study.optimize(quadratic_objective, n_trials=2)
    shutil.copy(path, tmp_path / "backup")
    study.optimize(lambda trial: trial.suggest_float("lost", 0, 1), n_trials=3)
    trial, reader = study.ask(), tunekit.load_study(storage=path)
    x, original = trial.suggest_float("x", -5, 5), list_results(reader)[:5]
    restore_file(tmp_path / "backup", path)
    other = tunekit.load_study(storage=path)
    other.optimize(lambda trial: trial.suggest_float("newer", 0, 1), n_trials=n_newer)
    newer = list_results(other)[2:]
    assert len(reader.trials) == len(other.trials) == 2 + n_newer  # Reads do not restore trials.
    study.tell(trial, 7)
    reader.set_user_attr("a", 1)
    reader.optimize(quadratic_objective, n_trials=1)
    actual = list_results(tunekit.load_study(storage=path))
    assert actual[:-1] == [*original[:2], *newer, *original[2:], ({"x": x}, 7)]


def test_worker_continues_after_restore_of_cli_backup(path, tmp_path, spawn):
    study = tunekit.create_study(storage=path)
    study.optimize(quadratic_objective, n_trials=2)
    wait_for_output(spawn("import tunekit.cli; tunekit.cli.main()", "backup", path, "copy.db"))
    study.optimize(quadratic_objective, n_trials=2)
    shutil.move(tmp_path / "copy.db", path)
    study.optimize(quadratic_objective, total_trials=5)
    assert get_states(tunekit.load_study(storage=path)) == ["COMPLETE"] * 5


@pytest.mark.parametrize("options", [{}, {"n_jobs": 2}])
def test_optimize_loses_no_trials_on_failover_to_lagging_standby(options):
    try:
        with PostgreSQL() as primary, Standby(primary) as standby:
            study, acknowledged = tunekit.create_study(storage=primary.create_database()), []

            def inject_failover(_, trial):
                acknowledged.append((trial.params, trial.value))
                if len(acknowledged) == 3:
                    standby.pause_replication()
                if len(acknowledged) == 8:
                    standby.fail_over()

            study.optimize(
                quadratic_objective, total_trials=14, callbacks=[inject_failover], **options
            )
            stored = list_results(tunekit.load_study(storage=study._repository.storage))
    except ServerNotInstalledError as reason:
        pytest.skip(str(reason))
    assert sorted(stored, key=repr) == sorted(acknowledged, key=repr)
    assert len(stored) == 14


def test_running_trial_keeps_changes_made_after_backup(path, tmp_path):
    study = tunekit.create_study(storage=path)
    trial = study.ask()
    shutil.copy(path, tmp_path / "backup")
    x = trial.suggest_float("x", 0, 1)
    trial.set_constraint("size", 5)
    shutil.copy(tmp_path / "backup", path)
    finished = study.tell(trial, 1)
    assert (finished.params, finished.constraints) == ({"x": x}, {"size": 5})


def test_close_restores_trials_lost_in_rollback(path, tmp_path, caplog):
    with tunekit.create_study(storage=path) as study:
        shutil.copy(path, tmp_path / "backup")
        study.optimize(quadratic_objective, n_trials=3)
        shutil.copy(tmp_path / "backup", path)
        assert not study.trials
        assert "is missing 3 trial(s)" in caplog.text
    assert get_states(tunekit.load_study(storage=path)) == ["COMPLETE"] * 3
