"""The state that a rerun keeps from earlier attempts."""

import shutil
import signal
import sqlite3
from contextlib import closing

import pytest

import tunekit
from tests.helpers import get_states, interrupt_after, wait_for_output
from tunekit.exceptions import StorageError
from tunekit.samplers import RandomSampler


def record_all_fields(trial, low=0):
    trial.set_user_attr("before", low)
    rate = trial.suggest_float("rate", low, low + 1)
    if not (trial.directory / "model").exists():
        trial.suggest_int("first epoch only", 0, 9)
        trial.set_constraint(f"size {low}", 1)
        trial.set_user_attr(f"rate {low}", rate)
        trial.report(rate, low)
        trial.set_cost(1 + low)
        (trial.directory / "model").write_text(str(rate))
    return float((trial.directory / "model").read_text())


def test_rerun_with_same_params_keeps_recorded_fields(storage, tmp_path):
    study = tunekit.create_study(storage=storage, directory=tmp_path / "models")
    interrupt_after(study, record_all_fields)
    before = study.trials[0]
    study.optimize(record_all_fields, total_trials=1)
    for name in ("params", "constraints", "user_attrs", "intermediate_values", "cost"):
        assert getattr(study.trials[0], name) == getattr(before, name)
    assert not study.best_trials


def test_rerun_with_new_params_keeps_only_enqueued_attrs(path):
    study = tunekit.create_study(storage=path)
    study.enqueue_trial({}, user_attrs={"source": "queued"})
    interrupt_after(study, record_all_fields)
    study.optimize(lambda trial: record_all_fields(trial, low=5), total_trials=1)
    (trial,) = study.trials
    assert trial.value == trial.params["rate"] > 5
    assert trial.user_attrs == {"source": "queued", "before": 5, "rate 5": trial.value}
    assert (trial.constraints, trial.cost) == ({"size 5": 1}, 6)
    assert trial.intermediate_values == {5: trial.value}


@pytest.mark.parametrize(("default", "expected_files"), [({}, 0), ({"default": 0.0}, 1)])
def test_checkpoint_is_kept_only_if_added_param_has_default(path, default, expected_files):
    def edited_objective(trial):
        trial.suggest_float("rate", 0, 1)
        trial.suggest_float("l2", 0, 10, **default)
        return len(list(trial.directory.iterdir()))

    study = tunekit.create_study(storage=path)
    interrupt_after(study, lambda t: (t.suggest_float("rate", 0, 1), (t.directory / "a").touch()))
    study.optimize(edited_objective, total_trials=1)
    assert study.best_value == expected_files
    assert (study.best_params["l2"] == 0) == bool(default)


def test_enqueued_trial_ignores_stale_checkpoint_after_backup_restore(path, tmp_path):
    study = tunekit.create_study(storage=path, sampler=RandomSampler(0))
    study.enqueue_trial({"first epoch only": 1})
    shutil.copy(path, tmp_path / "backup")
    study.optimize(record_all_fields, n_trials=1)
    study.close()
    shutil.copy(tmp_path / "backup", path)
    study = tunekit.load_study(storage=path, sampler=RandomSampler(1))
    study.optimize(record_all_fields, n_trials=1)
    assert study.trials[0].value == study.trials[0].params["rate"]


KILL_EVERY_TEN_EPOCHS_SCRIPT = """
    def objective(trial):
        trial.suggest_float("x", 0, 1)
        path = trial.directory / "epochs"
        first = len(path.read_text()) if path.exists() else 0
        for epoch in range(first, 50):
            path.write_text("." * (epoch + 1))
            if sys.argv[2] == "reports":
                trial.report(1 / (1 + epoch), epoch)
            if epoch == first + 9 < 49:
                os.kill(os.getpid(), 9)
        return 0
    study = tunekit.create_study(storage=sys.argv[1], load_if_exists=True)
    study.optimize(objective, total_trials=1)
"""


@pytest.mark.parametrize("progress", ["reports", "files"])
def test_repeated_kills_keep_reports_and_do_not_fail_progressing_trial(path, spawn, progress):
    for exit_code in [-signal.SIGKILL] * 4 + [0]:
        wait_for_output(spawn(KILL_EVERY_TEN_EPOCHS_SCRIPT, path, progress), exit_code)
    study = tunekit.load_study(storage=path)
    assert get_states(study) == ["COMPLETE"]
    assert list(study.trials[0].intermediate_values) == [*range(50 * (progress == "reports"))]


def test_trial_with_directory_takes_two_writes(path, monkeypatch):
    monkeypatch.setattr(tunekit.running.heartbeat, "SAVE_INTERVAL_SECONDS", 60)
    study = tunekit.create_study(storage=path)
    study.optimize(lambda t: sum(t.suggest_float(n, 0, 1) for n in t.directory.name), n_trials=1)
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT COUNT(*) FROM tunekit_writes").fetchone() == (2,)


def test_storage_error_in_objective_fails_trial(path, tmp_path):
    def objective(trial):
        return tunekit.load_study(storage=tmp_path / "text.db").best_value

    (tmp_path / "text.db").write_text("not a database" * 100)
    study, callback_calls = tunekit.create_study(storage=path), []
    study.optimize(
        objective, n_trials=2, catch=StorageError, callbacks=[lambda *_: callback_calls.append(1)]
    )
    with pytest.raises(StorageError):
        study.optimize(objective, n_trials=2)
    assert (get_states(study), len(callback_calls)) == (["FAIL"] * 3, 2)
