"""Copies inherit no leases or directory ownership, and references survive renumbering."""

import random
import shutil
import stat
from pathlib import Path

import pytest

import tunekit
from tests.helpers import get_states, interrupt_after, quadratic_objective, wait_for_output
from tests.storages.helpers import run_sql
from tunekit.exceptions import StorageError
from tunekit.samplers import RandomSampler

CLI_SCRIPT = "import tunekit.cli; tunekit.cli.main()"


def save_model(trial):
    (trial.directory / "model").write_text(str(trial.number))
    return -trial.number


def list_models(study):
    return [trial.number for trial in study.trials if (trial.directory / "model").exists()]


@pytest.mark.parametrize("root", ["relative", "absolute", "link"])
@pytest.mark.parametrize("method", ["project", "backup"])
def test_copy_never_modifies_original_files(tmp_path, monkeypatch, spawn, root, method):
    (project := tmp_path / "project").mkdir()
    (shared := tmp_path / "shared").mkdir()
    monkeypatch.chdir(project)
    if root == "link":
        Path("models").symlink_to(shared)
    original = tunekit.create_study(
        storage="s.db", directory=shared if root == "absolute" else "models"
    )
    original.optimize(save_model, n_trials=3)
    interrupt_after(original, save_model)
    if method == "project":
        copy_path = shutil.copytree(project, tmp_path / "copy", symlinks=True) / "s.db"
    else:
        wait_for_output(
            spawn(CLI_SCRIPT, "backup", project / "s.db", copy_path := project / "copy.db")
        )

    def overwrite_model(trial):
        trial.set_user_attr("found", (trial.directory / "model").exists())
        (trial.directory / "model").write_text("the copy's")
        return -trial.number

    copy = tunekit.load_study(storage=copy_path)
    copy.optimize(overwrite_model, n_trials=3, keep_directories=1)
    assert [(t.directory / "model").read_text() for t in original.trials] == list("0123")
    assert [trial.user_attrs["found"] for trial in copy.trials[3:]] == [True, False, False]
    is_separate = (root, method) == ("relative", "project")
    assert list_models(copy) == ([5] if is_separate else [0, 1, 2, 5])
    original.optimize(save_model, n_trials=2, keep_directories=1)
    assert list_models(original) == [4]
    assert list_models(copy)[-1] == 5


def test_moved_or_renamed_database_still_owns_its_directories(tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    monkeypatch.chdir(project)
    with tunekit.create_study(storage="a.db", directory="models") as study:
        study.optimize(save_model, n_trials=2)
    Path("a.db").rename("b.db")
    study = tunekit.load_study(storage=project.rename(tmp_path / "moved") / "b.db")
    assert list_models(study) == [0, 1]
    study.optimize(save_model, n_trials=1, keep_directories=1)
    assert list_models(study) == [2]


def test_existing_trials_keep_their_files_after_root_change(path, tmp_path):
    for root in (None, tmp_path / "a", tmp_path / "b"):
        study = tunekit.create_study(storage=path, load_if_exists=True, directory=root)
        study.optimize(save_model, n_trials=1)
    assert list_models(study) == [0, 1, 2]
    assert [trial.directory.parents[1].name for trial in study.trials] == [
        "study.db.trials",
        "a",
        "b",
    ]


@pytest.mark.parametrize("method", ["file", "backup", "copy_study"])
def test_copy_inherits_no_lease(start_blocked_worker, spawn, path, tmp_path, method):
    _, original = start_blocked_worker(path)
    copy_path = tmp_path / "copy.db"
    if method == "file":
        shutil.copy(path, copy_path)
    elif method == "backup":
        wait_for_output(spawn(CLI_SCRIPT, "backup", path, copy_path))
    else:
        tunekit.copy_study(from_study_name=None, from_storage=path, to_storage=copy_path)
    copy = tunekit.load_study(storage=copy_path)
    copy.optimize(quadratic_objective, total_trials=1, timeout=20)
    assert (get_states(copy), copy.best_params) == (["COMPLETE"], original.trials[0].params)
    assert get_states(original) == ["RUNNING"]


def test_backup_preserves_file_mode(spawn, path, tmp_path):
    tunekit.create_study(storage=path)
    Path(path).chmod(0o600)
    wait_for_output(spawn(CLI_SCRIPT, "backup", path, "copy.db"))
    assert stat.S_IMODE((tmp_path / "copy.db").stat().st_mode) == 0o600


def noisy_objective(trial):
    return trial.suggest_int("x", 0, 9) + random.Random(trial.number).gauss(0, 0.3)


def create_confirmed_study(seed=0, **options):
    study = tunekit.create_study(seed=seed, **options)
    study.optimize(noisy_objective, n_trials=10)
    return study, study.confirm(noisy_objective, 6)


@pytest.mark.parametrize("batch_size", [1, 100])
def test_repeats_reference_their_originals_after_renumbering(batch_size):
    (first, _), (second, _) = create_confirmed_study(0), create_confirmed_study(1)
    merged, trials = tunekit.create_study(), [*first.trials, *second.trials]
    trials += first.trials * (batch_size > 1)
    for start in range(0, len(trials), batch_size):
        merged.add_trials(trials[start : start + batch_size])
    repeats = [trial for trial in merged.trials if trial.repeat_of is not None]
    assert len(repeats) == len(trials) * 6 // 16
    for repeat in repeats:
        assert merged.trials[repeat.repeat_of].params == repeat.params
        assert repeat.number - 16 < repeat.repeat_of < repeat.number


def test_discard_and_restore_apply_to_repeats(storage):
    study, confirmation = create_confirmed_study(storage=storage)
    before = get_states(study)
    study.discard(confirmation.best_run, "on its own")
    study.discard(confirmation.trial)
    assert study.best_params != confirmation.params
    study.restore(confirmation.trial)
    before[confirmation.best_run.number] = "DISCARDED"
    assert get_states(study) == before


@pytest.mark.parametrize("field", ['"unknown_field":1', '"state":"PAUSED"'])
def test_row_from_newer_release_raises_upgrade_error_without_writing(path, field):
    tunekit.create_study(storage=path).optimize(quadratic_objective, n_trials=1)
    statement = f"""UPDATE tunekit_trials SET body = replace(body, '"uid"', '{field},"uid"')"""
    run_sql(f"sqlite:///{path}", statement.replace(":", r"\:"))
    before = Path(path).read_bytes()
    with pytest.raises(StorageError, match="Upgrade tunekit"):
        tunekit.load_study(storage=path).optimize(quadratic_objective, n_trials=1)
    assert Path(path).read_bytes() == before


def test_open_study_raises_upgrade_error_after_newer_migration(path):
    study = tunekit.create_study(storage=path)
    run_sql(f"sqlite:///{path}", "UPDATE tunekit_version SET version_num = '9999'")
    with pytest.raises(StorageError, match="Upgrade tunekit"):
        study.ask()


def test_hundred_sources_keep_no_open_connections(get_server):
    server = get_server("postgresql")
    storage = tunekit.storages.RDBStorage(url := server.create_database())
    for name in map(str, range(100)):
        tunekit.create_study(storage=storage, study_name=name).optimize(
            quadratic_objective, n_trials=1
        )
    sources = [tunekit.load_study(storage=url, study_name=str(name)) for name in range(100)]
    study = tunekit.create_study(learn_from=sources)
    assert len(study.history.sources) == 100
    ((connection_count,),) = run_sql(
        url, "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database()"
    )
    assert connection_count < 10


def test_two_copies_of_study_are_distinct_sources(path, tmp_path):
    tunekit.create_study(storage=path).optimize(quadratic_objective, n_trials=3)
    sources = [
        tunekit.load_study(storage=location)
        for location in (path, shutil.copy(path, tmp_path / "b.db"))
    ]
    sources[1].optimize(quadratic_objective, n_trials=3)
    for _ in ("create", "resume"):
        options = {"storage": tmp_path / "c.db", "load_if_exists": True}
        study = tunekit.create_study(learn_from=[*sources, sources[0]], **options)
        assert [len(source.params) for source in study.history.sources] == [3, 6]


def test_learn_from_is_rejected_if_stored_sampler_is_not_model_based(path):
    (source := tunekit.create_study()).optimize(quadratic_objective, n_trials=1)
    tunekit.create_study(storage=path, sampler=RandomSampler())
    with pytest.raises(ValueError, match=r"model-based sampler.*RandomSampler"):
        tunekit.create_study(storage=path, load_if_exists=True, learn_from=[source])
