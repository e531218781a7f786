import shutil
import signal
from pathlib import Path

import pytest

import tunekit
from tests.helpers import wait_for_output
from tunekit.trial import FixedTrial


def save_model(trial):
    (trial.directory / "model").write_text(str(trial.number))
    return abs(trial.number - 3.2)


def list_numbers_with_directory(study):
    return [trial.number for trial in study.trials if trial.directory.exists()]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_each_trial_has_directory_and_keep_directories_retains_best(storage, tmp_path, n_jobs):
    options = {"directory": tmp_path / "shared"} if "://" in str(storage) else {}
    tunekit.create_study(storage=storage, **options).optimize(save_model, n_trials=4, n_jobs=n_jobs)
    study = tunekit.load_study(storage=storage)
    assert [(trial.directory / "model").read_text() for trial in study.trials] == list("0123")
    study.optimize(save_model, n_trials=3, n_jobs=n_jobs, keep_directories=2)
    assert list_numbers_with_directory(study) == [3, 4]


def test_server_storage_requires_directory_argument(server):
    study = tunekit.create_study(storage=server.create_database())
    with pytest.raises(ValueError, match=r"create_study\(directory="):
        study.ask().directory  # noqa: B018
    with pytest.raises(ValueError, match=r"create_study\(directory="):
        study.optimize(save_model, n_trials=1, keep_directories=1)
    assert [trial.directory for trial in study.trials] == [None]


def test_rerun_finds_files_after_database_is_moved(tmp_path):
    def interrupted_objective(trial):
        save_model(trial)
        raise KeyboardInterrupt

    (first := tmp_path / "first").mkdir()
    with pytest.raises(KeyboardInterrupt):
        tunekit.create_study(storage=first / "s.db").optimize(interrupted_objective)
    study = tunekit.load_study(storage=first.rename(tmp_path / "second") / "s.db")
    study.optimize(lambda trial: len(list(trial.directory.iterdir())), n_trials=2)
    assert [trial.value for trial in study.trials] == [1, 0]


KILL_AFTER_CHECKPOINT_SCRIPT = """
    def objective(trial):
        directory = trial.directory if sys.argv[2] == "before" else None
        x = trial.suggest_float("x", 0, 1)
        trial.require(x < float(sys.argv[3]))
        values = [x, trial.suggest_float("y", 0, 1)]
        ((directory or trial.directory) / "model").write_text(str(values))
        os.kill(os.getpid(), 9)
    tunekit.create_study(storage=sys.argv[1], seed=0).optimize(objective)
"""


@pytest.mark.parametrize("x_limit", [2, 0.1], ids=["first_draw", "redrawn"])
@pytest.mark.parametrize("access_order", ["before", "after"])
def test_rerun_after_kill_uses_params_of_checkpoint(path, spawn, access_order, x_limit):
    def rerun_objective(trial):
        x = trial.suggest_float("x", 0, 1)
        trial.require(x < x_limit)
        values = [x, trial.suggest_float("y", 0, 1)]
        return (trial.directory / "model").read_text() == str(values)

    wait_for_output(
        spawn(KILL_AFTER_CHECKPOINT_SCRIPT, path, access_order, x_limit), -signal.SIGKILL
    )
    # Use another seed, as a model with more results would also draw different values.
    study = tunekit.load_study(storage=path, sampler=tunekit.samplers.RandomSampler(seed=1))
    study.optimize(rerun_objective, total_trials=1)
    assert [trial.value for trial in study.trials] == [1]


def test_ask_resumes_killed_trial_with_params_and_files(path, spawn):
    tunekit.create_study(storage=path).optimize(
        lambda trial: trial.suggest_float("x", 0, 1) + trial.suggest_float("y", 0, 1), n_trials=2
    )
    script = KILL_AFTER_CHECKPOINT_SCRIPT.replace("seed=0", "load_if_exists=True")
    wait_for_output(spawn(script, path, "before", 2), -signal.SIGKILL)
    trial = tunekit.load_study(storage=path, sampler=tunekit.samplers.RandomSampler(seed=1)).ask()
    values = [trial.suggest_float(name, 0, 1) for name in "xy"]
    assert (trial.directory / "model").read_text() == str(values)


@pytest.mark.parametrize("change", ["range", "constraint"])
def test_stale_directory_is_renamed_when_params_become_invalid(path, change):
    def interrupted_objective(trial):
        (trial.directory / "model").write_text(str(trial.suggest_float("x", 0, 1)))
        raise KeyboardInterrupt

    def edited_objective(trial):
        directory = trial.directory
        trial.require(trial.suggest_float("x", 2 if change == "range" else 0, 3) >= 2)
        return len(list(directory.iterdir()))

    study = tunekit.create_study(storage=path)
    with pytest.raises(KeyboardInterrupt):
        study.optimize(interrupted_objective)
    study.optimize(edited_objective, total_trials=1)
    assert study.best_value == 0
    assert len(list(study.best_trial.directory.parent.glob("0-*.outdated-*/model"))) == 1


def test_in_memory_study_removes_directories_at_exit(spawn):
    script = "path = tunekit.create_study().ask().directory; (path / 'a').touch(); print(path)"
    assert not Path(wait_for_output(spawn(script)).strip()).parents[1].exists()
    assert FixedTrial({}).directory != FixedTrial({}).directory
    assert save_model(FixedTrial({}))


def test_study_directories_are_unique_and_prevent_path_traversal(path, tmp_path):
    directories = []
    for name in ["../../up", "/etc", "..", "a", "A", "a", "\0🎉" * 999]:
        if name in tunekit.get_all_study_names(path):
            tunekit.delete_study(storage=path, study_name=name)
        directories.append(tunekit.create_study(storage=path, study_name=name).ask().directory)
    tunekit.copy_study(from_study_name="a", from_storage=path, to_storage=path, to_study_name="b")
    directories.append(tunekit.load_study(storage=path, study_name="b").trials[0].directory)
    shutil.copy(path, tmp_path / "copy.db")
    copy_directory = (
        tunekit.load_study(storage=tmp_path / "copy.db", study_name="a").trials[0].directory
    )
    assert (
        len({directory.parent for directory in [*directories, copy_directory]})
        == len(directories) + 1
    )
    assert {directory.resolve().parents[1] for directory in directories} == {Path(f"{path}.trials")}


def test_cleanup_removes_only_finished_trial_directories_and_ignores_symlinks(path, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "data").touch()
    study = tunekit.create_study(storage=path)
    study.optimize(save_model, n_trials=4)
    running, (symlinked, with_symlink, _, _) = study.ask(), (t.directory for t in study.trials[:4])
    save_model(running)
    shutil.rmtree(symlinked)
    symlinked.symlink_to(outside)
    (with_symlink / "link").symlink_to(outside)
    (unrelated := symlinked.with_name("1-notes")).mkdir()
    study.discard(2)
    study.optimize(save_model, n_trials=0, keep_directories=0)
    assert list_numbers_with_directory(study) == [2, 4]
    assert unrelated.exists()
    assert (outside / "data").exists()


def test_cleanup_skips_symlinked_study_directory(path, tmp_path):
    study = tunekit.create_study(storage=path)
    study.optimize(save_model, n_trials=2)
    study_directory = study.trials[0].directory.parent
    study_directory.symlink_to(study_directory.rename(tmp_path / "elsewhere"))
    study.optimize(save_model, n_trials=0, keep_directories=0)
    assert list_numbers_with_directory(study) == [0, 1]


def test_keep_directories_retains_pareto_front(path):
    study = tunekit.create_study(storage=path, directions=["minimize"] * 2)
    study.optimize(lambda trial: (save_model(trial), trial.number), n_trials=6, keep_directories=1)
    assert list_numbers_with_directory(study) == [0, 1, 2, 3]
