"""Multiple processes sharing one database."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import tunekit
from tests.helpers import (
    get_states,
    quadratic_objective,
    read_until,
    run_concurrent_workers,
    wait_for_output,
)
from tunekit.storages import RDBStorage
from tunekit.storages.base import START


def test_concurrent_workers_share_study_and_meet_total_trials_exactly(spawn, database):
    body = (
        "study = tunekit.create_study(storage=sys.argv[1], study_name='s', load_if_exists=True, "
        "sampler=tunekit.samplers.TPESampler(seed=0)); "
        "study.enqueue_trial({'a': 0, 'b': 0}, skip_if_exists=True); "
        "study.optimize(lambda t: t.suggest_int('a', 0, 9) * t.suggest_int('b', 0, 9), "
        "total_trials=90)"
    )
    for count in (32, 2):
        run_concurrent_workers(spawn, count, body, database)
        study = tunekit.load_study(storage=database)
        assert get_states(study) == ["COMPLETE"] * 90
        assert len({repr(trial.params) for trial in study.trials}) == 90


@pytest.mark.parametrize(
    "sampler", ["GridSampler({'a': range(5), 'b': range(6)})", "BruteForceSampler()"]
)
def test_concurrent_workers_evaluate_each_grid_point_once(spawn, path, sampler):
    body = (
        "tunekit.create_study(storage=sys.argv[1], load_if_exists=True, "
        f"sampler=tunekit.samplers.{sampler})"
        ".optimize(lambda t: t.suggest_int('a', 0, 4) * t.suggest_int('b', 0, 5))"
    )
    run_concurrent_workers(spawn, 8, body, path)
    trials = tunekit.load_study(storage=path).trials
    assert len(trials) == len({repr(trial.params) for trial in trials}) == 30


@pytest.mark.parametrize(
    ("signal_number", "exit_code"), [(signal.SIGINT, -2), (signal.SIGTERM, 143)]
)
def test_sigint_and_sigterm_requeue_running_trial(
    start_blocked_worker, path, signal_number, exit_code
):
    for _ in range(3):  # Interrupts do not count toward the limit of three worker deaths.
        worker, study = start_blocked_worker(path)
        params = study.trials[0].params
        worker.send_signal(signal_number)
        wait_for_output(worker, exit_code)
        assert get_states(study) == ["WAITING"]
    study.optimize(quadratic_objective, total_trials=1)
    assert (get_states(study), study.best_params) == (["COMPLETE"], params)


def test_trial_of_killed_worker_is_rerun_immediately(start_blocked_worker, database):
    worker, study = start_blocked_worker(database)
    params = study.trials[0].params
    worker.kill()
    study.optimize(quadratic_objective, total_trials=1, timeout=20)
    assert (get_states(study), study.best_params) == (["COMPLETE"], params)
    assert study.trials[0].intermediate_values == {0: params["x"]}


def test_third_worker_death_fails_trial_and_excludes_it_from_results(start_blocked_worker, path):
    for _ in range(3):
        worker, study = start_blocked_worker(path)
        worker.kill()
        worker.wait()
    study.optimize(quadratic_objective, total_trials=1)
    assert study.trials[0].error.type == "WorkerLost"
    assert len(study.history.results) == 0


def test_trials_with_heartbeats_or_from_ask_are_not_requeued(start_blocked_worker, database):
    _, study = start_blocked_worker(database, grace_period=1.5)
    other_study = tunekit.load_study(storage=RDBStorage(database, grace_period=0.1))
    other_study.ask()
    study.optimize(quadratic_objective, total_trials=2, timeout=3)
    assert get_states(study) == ["RUNNING"] * 2


@pytest.mark.parametrize("rerun_is_first", [True, False])
def test_first_result_of_concurrent_attempts_is_kept(
    start_blocked_worker, database, tmp_path, rerun_is_first
):
    worker, study = start_blocked_worker(database, grace_period=1)
    # Suspend the worker between two heartbeats, so that it holds no lock.
    storage = RDBStorage(database)
    storage.write_records(
        storage.list_studies()["default"], START, lambda _: worker.send_signal(signal.SIGSTOP) or []
    )
    (tmp_path / "go").touch()

    def rerun_objective(trial):
        if not rerun_is_first:
            worker.send_signal(signal.SIGCONT)
            worker.wait()
        return 222

    study.optimize(rerun_objective, total_trials=1, timeout=30)
    worker.send_signal(signal.SIGCONT)
    assert ("finished by another worker" in wait_for_output(worker)) == rerun_is_first
    assert [trial.value for trial in study.trials] == [222 if rerun_is_first else 111]


def test_worker_retries_while_reader_holds_lock(start_blocked_worker, path, tmp_path):
    worker, study = start_blocked_worker(path)
    with closing(sqlite3.connect(path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM tunekit_trials").fetchall()
        (tmp_path / "go").touch()
        # This notice appears only after the driver's busy timeout has expired.
        assert "Waiting for" in read_until(worker, "database is locked")
        assert worker.poll() is None
    wait_for_output(worker)
    assert study.best_value == 111


def test_worker_retries_across_server_restart(start_blocked_worker, server, tmp_path):
    worker, study = start_blocked_worker(server.create_database())
    server.kill()
    (tmp_path / "go").touch()
    read_until(worker, "Waiting for")
    server.start()
    wait_for_output(worker)
    assert [trial.value for trial in study.trials] == [111]


def test_dropped_connection_is_reopened(server):
    study = tunekit.create_study(storage=server.create_database())
    study.optimize(lambda trial: server.drop_connections() or 1, n_trials=3)
    assert get_states(study) == ["COMPLETE"] * 3


def test_open_study_is_usable_after_fork(spawn, database):
    script = """
        import multiprocessing
        def objective(trial):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                return pool.apply(abs, [trial.suggest_float("x", -1, 1)])
        study = tunekit.create_study(storage=sys.argv[1], sampler=tunekit.samplers.RandomSampler())
        study.optimize(objective, n_trials=2)
        child = os.fork()
        study.optimize(objective, n_trials=10)
        sys.exit(child and os.wait()[1])
    """
    wait_for_output(spawn(script, database))
    assert get_states(tunekit.load_study(storage=database)) == ["COMPLETE"] * 22


def test_trial_takes_two_commits_regardless_of_param_count(path):
    def get_commit_count():
        return int.from_bytes(Path(path).read_bytes()[24:28])  # The file change counter.

    def objective(trial):
        return sum(trial.suggest_int(f"n{i}", 0, 9) for i in range(50))

    study = tunekit.create_study(storage=path, sampler=tunekit.samplers.TPESampler())
    study.optimize(objective, n_trials=1)
    before = get_commit_count()
    study.optimize(objective, n_trials=20)
    assert 40 <= get_commit_count() - before < 60


@pytest.mark.parametrize("kind", ["sqlite", "postgresql", "pgbouncer", "mariadb"])
def test_chaos_benchmark_has_no_lost_or_duplicate_trials(kind):
    arguments = ["--workers", "4", "--trials", "200", "--events", "12", "--restarts", "1"]
    command = [sys.executable, "-m", "benchmarks.chaos", kind, *arguments]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    if "ServerNotInstalledError" in result.stderr:
        pytest.skip(f"needs a {kind} server")
    assert result.returncode == 0, result.stdout + result.stderr
