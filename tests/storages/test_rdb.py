import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

import tunekit
from tests.helpers import get_states, quadratic_objective, wait_for_output
from tunekit.core.records import COMPLETE, RUNNING, Record
from tunekit.exceptions import StorageError
from tunekit.storages import RDBStorage, get_storage
from tunekit.storages.base import START


def test_sqlite_main_file_contains_every_result(tmp_path, path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = tunekit.create_study(storage="study.db")
    monkeypatch.chdir("/")
    study.tell(study.ask(), 7)
    (tmp_path / "copy.db").write_bytes(Path(path).read_bytes())
    assert tunekit.load_study(storage=tmp_path / "copy.db").best_value == 7


@pytest.mark.parametrize("lost_commit", range(1, 8))
def test_commit_with_lost_reply_is_applied_once(database, lost_commit, monkeypatch):
    tunekit.create_study(storage=database, study_name="other")
    storage, commit_count, original_commit = RDBStorage(database), 0, sa.Connection.commit
    storage.list_studies()

    def commit_and_lose_reply(connection):
        nonlocal commit_count
        original_commit(connection)
        commit_count += 1
        if commit_count == lost_commit:
            raise sa.exc.OperationalError("", {}, OSError("gone"), connection_invalidated=True)

    monkeypatch.setattr(sa.Connection, "commit", commit_and_lose_reply)
    study = tunekit.create_study(storage=storage, study_name="s")
    study.enqueue_trial({"x": 1})
    study.optimize(quadratic_objective, n_trials=2)
    assert commit_count >= lost_commit
    assert get_states(study) == get_states(tunekit.load_study(storage=database, study_name="s"))
    assert get_states(study) == ["COMPLETE"] * 2


def test_password_is_absent_from_errors_and_repr(server):
    url = sa.make_url(server.create_database()).set(password="hunter2", database="absent")
    for location in (url.render_as_string(False), f"{url.set(password=None)}?password=hunter2"):
        with pytest.raises(StorageError) as error_info:
            tunekit.create_study(storage=location)
        assert "hunter2" not in f"{error_info.value} {RDBStorage(location)!r}"
    with pytest.raises(ValueError, match="not a valid URL") as error_info:
        RDBStorage("postgresql://me:hun@ter2@127.0.0.1:x/db")
    assert "ter2" not in str(error_info.value)


def test_disk_full_error_includes_unsaved_result(spawn, path):
    script = """
        import resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        def objective(trial):
            trial.suggest_int("n", 7, 7)
            if trial.number == 2:
                resource.setrlimit(resource.RLIMIT_FSIZE, (100, -1))
            return 0.125
        tunekit.create_study(storage=sys.argv[1]).optimize(objective, total_trials=4)
    """
    assert "Not saved: trial 2, result=0.125, params={'n': 7}" in wait_for_output(
        spawn(script, path), 1
    )
    study = tunekit.load_study(storage=path)
    study.optimize(lambda trial: 1, total_trials=4)
    assert [trial.value for trial in study.trials] == [0.125, 0.125, 1, 1]


def test_read_only_file_opens_and_write_error_includes_unsaved_result(path):
    study = tunekit.create_study(storage=path, seed=1)
    study.ask().suggest_int("n", 7, 7)
    url = f"sqlite:///file:{path}?mode=ro&uri=true"
    reader = tunekit.create_study(storage=url, seed=1, load_if_exists=True)
    assert get_states(reader) == ["RUNNING"]
    with pytest.raises(StorageError, match=r"readonly.*trial 0, result=0\.5, params=\{'n': 7\}"):
        reader.tell(0, 0.5)
    assert study.tell(0, 0.5).value == 0.5


def test_corrupt_row_raises_storage_error(path):
    tunekit.create_study(storage=path).optimize(quadratic_objective, n_trials=1)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE tunekit_trials SET body = '{'")
    with pytest.raises(StorageError, match="corrupt"):
        tunekit.load_study(storage=path).get_trials()


def test_storage_works_without_fcntl_and_fork(spawn, path):
    script = """
        sys.modules["fcntl"] = None
        del os.fork, os.register_at_fork
        study = tunekit.create_study(storage=sys.argv[1])
        study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=3)
    """
    wait_for_output(spawn(script, path))
    assert get_states(tunekit.load_study(storage=path)) == ["COMPLETE"] * 3
    assert not Path(f"{path}.lock").exists()


def test_load_study_rolls_back_hot_journal_after_kill_during_commit(spawn, path, tmp_path):
    tunekit.create_study(storage=path).optimize(quadratic_objective, n_trials=2)
    script = """
        import sqlite3
        connection = sqlite3.connect(sys.argv[1])
        connection.execute("PRAGMA cache_size = 1")  # So that changed pages reach the file.
        connection.execute("UPDATE tunekit_trials SET body = zeroblob(5000000)")
        os.kill(os.getpid(), 9)
    """
    wait_for_output(spawn(script, path), -9)
    assert Path(f"{path}-journal").stat().st_size
    assert get_states(tunekit.load_study(storage=path)) == ["COMPLETE"] * 2
    (tmp_path / "copy.db").write_bytes(Path(path).read_bytes())
    assert get_states(tunekit.load_study(storage=tmp_path / "copy.db")) == ["COMPLETE"] * 2


def test_paged_read_allows_writes_and_returns_each_trial_once(database, monkeypatch):
    writer, reader = get_storage(database), get_storage(database)
    study_id = writer.create_study("s", {}, [Record(n, RUNNING, uid=n + 1) for n in range(4000)])
    run_read, pages = reader._run_read, []

    def read_and_write(operation):
        pages.append(run_read(operation))
        if len(pages) == 1:
            writer.write_records(study_id, START, lambda _: [Record(0, COMPLETE, uid=1)])
        return pages[-1]

    reader.list_studies()
    monkeypatch.setattr(reader, "_run_read", read_and_write)
    records, cursor, _ = reader.read_changes(study_id, START)
    assert len(pages) == 3
    assert len(records) == 4000
    assert records[-1] == Record(0, COMPLETE, uid=1)
    assert reader.read_changes(study_id, cursor) == ([], cursor, False)
