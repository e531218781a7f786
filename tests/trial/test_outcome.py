"""The result of a finished objective is either stored or logged."""

import re
import signal
import sqlite3
from contextlib import closing, contextmanager

import numpy as np
import pandas as pd
import psutil
import pytest

import tunekit
from tests.helpers import get_states, read_until, wait_for_output, wait_until

#: Each trial waits for the file "go" and returns 100 plus its number. It creates
#: "<number>.finishing" before storing the result. The file "expire" advances the clock that
#: enforces `trial_timeout` by an hour, and each thread that sees that creates "<id>.expired".
WORKER_SCRIPT = """
    import threading, types
    from concurrent.futures import ThreadPoolExecutor
    from tunekit.repository import StudyRepository
    from tunekit.running import processes
    def read_clock():
        if not pathlib.Path("expire").exists():
            return time.monotonic()
        pathlib.Path(f"{threading.get_ident()}.expired").touch()
        return time.monotonic() + 3600
    processes.time = types.SimpleNamespace(monotonic=read_clock, sleep=time.sleep)
    def objective(trial):
        finish_trial = StudyRepository.finish_trial
        def notify_and_finish(self, key, *args):
            pathlib.Path(f"{key.number}.finishing").touch()
            return finish_trial(self, key, *args)
        StudyRepository.finish_trial = notify_and_finish
        pathlib.Path(f"{trial.number}.started").touch()
        while not pathlib.Path("go").exists():
            time.sleep(0.01)
        return 100 + trial.number
    options = {"n_jobs": int(sys.argv[2]), "trial_timeout": float(sys.argv[3]) or None}
    if sys.argv[4:]:
        options["executor"] = ThreadPoolExecutor(2)
    study = tunekit.create_study(storage=sys.argv[1], load_if_exists=True)
    study.optimize(objective, total_trials=int(sys.argv[2]), **options)
"""


def wait_for_files(directory, pattern, count):
    wait_until(lambda: len(list(directory.glob(pattern))) == count)


@pytest.fixture
def start_workers(spawn, path, tmp_path):
    def start_workers(n_jobs, trial_timeout=0, *extra_args):
        process = spawn(WORKER_SCRIPT, path, n_jobs, trial_timeout, *extra_args)
        wait_for_files(tmp_path, "*.started", n_jobs)
        return process

    return start_workers


@contextmanager
def lock_database(path, tmp_path):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        (tmp_path / "go").touch()
        yield connection


def parse_unsaved_results(output):
    return sorted(set(re.findall(r"Not saved: trial \d, result=(\d+)", output)))


def test_trial_timeout_excludes_time_waiting_for_storage(start_workers, path, tmp_path):
    process = start_workers(n_jobs=2, trial_timeout=600)
    with lock_database(path, tmp_path):
        wait_for_files(tmp_path, "*.finishing", 2)
        (tmp_path / "expire").touch()
        wait_for_files(tmp_path, "*.expired", 2)
    wait_for_output(process)
    assert [trial.value for trial in tunekit.load_study(storage=path).trials] == [100, 101]


def test_storage_error_includes_all_unsaved_results(start_workers, path, tmp_path):
    process = start_workers(n_jobs=3)
    with lock_database(path, tmp_path) as connection:
        trigger_body = "BEGIN SELECT RAISE(ABORT, 'disk full'); END"
        connection.execute(f"CREATE TRIGGER full BEFORE UPDATE ON tunekit_trials {trigger_body}")
        connection.execute("COMMIT")
    assert parse_unsaved_results(wait_for_output(process, 1).rpartition("StorageError")[2]) == [
        "100",
        "101",
        "102",
    ]


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(
    ("signal_number", "exit_code"), [(signal.SIGINT, -2), (signal.SIGTERM, 143)]
)
def test_signal_during_outage_logs_unsaved_results(
    start_workers, path, tmp_path, n_jobs, signal_number, exit_code
):
    process = start_workers(n_jobs)
    with lock_database(path, tmp_path):
        read_until(process, "Waiting for")
        process.send_signal(signal_number)
        assert parse_unsaved_results(wait_for_output(process, exit_code)) == ["100", "101"][:n_jobs]


def test_sigint_during_outage_logs_unsaved_results_of_threads(start_workers, path, tmp_path):
    process = start_workers(2, 0, "threads")
    with lock_database(path, tmp_path):
        read_until(process, "Waiting for")
        process.send_signal(signal.SIGINT)
        assert parse_unsaved_results(read_until(process, "KeyboardInterrupt")) == ["100", "101"]


def test_result_is_saved_if_worker_is_killed_during_outage(start_workers, path, tmp_path):
    process = start_workers(n_jobs=1, trial_timeout=600)
    with lock_database(path, tmp_path):
        wait_for_files(tmp_path, "*.finishing", 1)
        children = psutil.Process(process.pid).children()
        next(child for child in children if "worker_main" in " ".join(child.cmdline())).kill()
    wait_for_output(process)
    assert tunekit.load_study(storage=path).best_value == 100


@pytest.mark.parametrize("create_table", [pd.DataFrame, np.array, lambda rows: pd.Series(rows[0])])
def test_table_result_is_converted_to_values_not_labels(create_table):
    study = tunekit.create_study()
    assert study.tell(study.ask(), create_table([[0.3]])).value == 0.3
    study = tunekit.create_study(directions=["minimize"] * 2)
    assert study.tell(study.ask(), create_table([[0.3, 0.4]])).values == [0.3, 0.4]
    study.optimize(lambda trial: pd.DataFrame([[1, 2], [3, 4]]), n_trials=1)
    assert get_states(study) == ["COMPLETE", "FAIL"]
