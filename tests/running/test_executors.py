import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import InterpreterPoolExecutor, ProcessPoolExecutor, ThreadPoolExecutor

import pytest
import threadpoolctl

import tunekit
from tests.helpers import get_states, quadratic_objective


def test_thread_pool_shares_objective_memory():
    study, barrier = tunekit.create_study(), threading.Barrier(3, timeout=30)
    with ThreadPoolExecutor(3) as pool:
        study.optimize(lambda t: (barrier.wait(), t.worker_index)[1], n_trials=3, executor=pool)
    assert sorted(trial.value for trial in study.trials) == [0, 1, 2]


def test_process_pool_runs_lambda_on_in_memory_study():
    study = tunekit.create_study()
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        study.optimize(lambda trial: os.getpid(), n_trials=4, executor=pool)
        with pytest.raises(ValueError, match="trial_timeout"):
            study.optimize(quadratic_objective, executor=pool, trial_timeout=1)
    assert get_states(study) == ["COMPLETE"] * 4
    assert study.best_value != os.getpid()


def test_dask_reruns_trial_of_killed_worker(get_server, tmp_path):
    from distributed import Client, LocalCluster

    def objective(trial):
        x = trial.suggest_float("x", -5, 5)
        if trial.number == 3 and not (tmp_path / "x").exists():
            (tmp_path / "x").write_text(repr(x))
            os.kill(os.getpid(), signal.SIGKILL)
        return x

    study = tunekit.create_study(storage=get_server("postgresql").create_database())
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with LocalCluster(**options, dashboard_address=None) as cluster, Client(cluster) as client:
        study.optimize(objective, total_trials=12, executor=client.get_executor())
    assert get_states(study) == ["COMPLETE"] * 12
    assert repr(study.trials[3].value) == (tmp_path / "x").read_text()


def test_dask_rerun_uses_new_task_key(path, tmp_path):
    import dask
    from distributed import Client, LocalCluster

    def objective(trial):
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return 1

    study = tunekit.create_study(storage=path)
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1"}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(**options, dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        study.optimize(objective, total_trials=1, executor=client.get_executor())
    assert get_states(study) == ["COMPLETE"]


def record_worker_identity(trial):
    time.sleep(0.02 * (trial.number % 4))
    trial.set_user_attr("worker", (os.getpid(), trial.worker_index))
    return 0


@pytest.mark.parametrize("kind", ["dask", "process pool"])
def test_each_worker_process_has_one_index(path, kind):
    from distributed import Client

    study = tunekit.create_study(storage=path)
    options = {
        "n_workers": 2,
        "threads_per_worker": 2,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with Client(**options) if kind == "dask" else ProcessPoolExecutor(2) as pool:
        for _ in range(2):
            executor = pool.get_executor() if kind == "dask" else pool
            study.optimize(record_worker_identity, n_trials=15, executor=executor)
    pids, indexes = zip(*{trial.user_attrs["worker"] for trial in study.trials}, strict=True)
    assert len(set(pids)) == len(pids)
    assert sorted(indexes) == list(range(len(pids)))


def test_interpreter_pool_is_rejected():
    with InterpreterPoolExecutor(1) as pool, pytest.raises(TypeError, match="subinterpreter"):
        tunekit.create_study().optimize(quadratic_objective, n_trials=1, executor=pool)


def test_concurrent_studies_restore_blas_thread_count():
    tunekit.samplers.GPSampler().prepare()
    with threadpoolctl.threadpool_limits(2, "blas"):
        before = threadpoolctl.threadpool_info()
        with ThreadPoolExecutor(4) as pool:
            list(
                pool.map(
                    lambda _: tunekit.create_study().optimize(quadratic_objective, 40), range(4)
                )
            )
        assert threadpoolctl.threadpool_info() == before
