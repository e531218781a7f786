import ctypes
import multiprocessing
import os
import pickle
import signal
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import joblib
import pytest

import tunekit
from tests.helpers import get_states, quadratic_objective, wait_for_output, wait_until
from tunekit.repository import is_process_alive


@pytest.mark.parametrize("in_memory", [True, False])
def test_closures_run_in_workers_and_callbacks_in_parent(path, tmp_path, in_memory):
    def objective(trial):
        (tmp_path / str(trial.worker_index)).touch()
        wait_until(lambda: (tmp_path / "0").exists() and (tmp_path / "1").exists())
        trial.set_user_attr("worker", [os.getpid(), os.environ["OPENBLAS_NUM_THREADS"]])
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            return pool.submit(abs, quadratic_objective(trial)).result()

    study, callback_trials = tunekit.create_study(storage=None if in_memory else path), []
    study.optimize(quadratic_objective, n_trials=2)
    study.optimize(
        objective, total_trials=10, n_jobs=2, callbacks=[lambda _, t: callback_trials.append(t)]
    )
    assert get_states(study) == ["COMPLETE"] * 10
    assert sorted(callback_trials, key=lambda trial: trial.number) == study.trials[2:]
    pids = {trial.user_attrs["worker"][0] for trial in callback_trials}
    assert len(pids - {os.getpid()}) == 2
    assert not any(map(is_process_alive, pids))
    assert int(callback_trials[0].user_attrs["worker"][1]) <= max(1, os.cpu_count() // 2)


def test_hang_or_crash_fails_only_that_trial(tmp_path):
    def objective(trial):
        x = quadratic_objective(trial)
        if trial.number < 3:
            (tmp_path / str(subprocess.Popen(["sleep", "600"]).pid)).touch()
        if trial.number == 0:
            ctypes.PyDLL(None).sleep(600)  # Holds the GIL.
        if trial.number == 1:
            ctypes.string_at(0)
        if trial.number == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        return x

    study = tunekit.create_study(sampler=tunekit.samplers.RandomSampler())
    study.optimize(objective, n_trials=6, n_jobs=2, trial_timeout=4)
    assert get_states(study) == ["FAIL"] * 3 + ["COMPLETE"] * 3
    for trial, reason in zip(study.trials, ["trial_timeout", "SIGSEGV", "memory"], strict=False):
        assert reason in trial.error.message
        assert "x" in trial.params
    wait_until(lambda: not any(is_process_alive(int(file.name)) for file in tmp_path.iterdir()))


def test_exception_ends_run_after_other_trials_finish():
    class UnpicklableError(Exception):
        def __init__(self, a, b):
            super().__init__(f"{a} and {b}")

    def objective(trial):
        if trial.number == 0:
            wait_until(lambda: len(trial.study.trials) == 2)
            raise UnpicklableError(1, 2)
        wait_until(lambda: trial.study.trials[0].error)
        return time.sleep(0.5) or 1

    study = tunekit.create_study()
    with pytest.raises(RuntimeError, match="UnpicklableError: 1 and 2"):
        study.optimize(objective, n_jobs=2)
    assert get_states(study) == ["FAIL", "COMPLETE"]


def test_worker_can_stop_run_and_set_attributes():
    study = tunekit.create_study()
    study.optimize(lambda t: t.study.set_user_attr("k", 1) or t.study.stop() or 0, trial_timeout=60)
    assert (get_states(study), study.user_attrs) == (["COMPLETE"], {"k": 1})


def test_leftover_pool_or_thread_does_not_block_shutdown():
    def objective(trial):
        threading.Thread(target=time.sleep, args=[600]).start()
        return sum(joblib.Parallel(2)(joblib.delayed(abs)(n) for n in (-1, 2)))

    study, checkpoints = tunekit.create_study(), []
    study.optimize(
        objective, 1, n_jobs=2, callbacks=[lambda s, _: checkpoints.append(pickle.dumps(s))]
    )
    assert study.best_value == pickle.loads(checkpoints[0]).best_value == 3


def test_unpicklable_objective_is_rejected_before_any_trial():
    study, lock = tunekit.create_study(), threading.Lock()
    with pytest.raises(TypeError, match="ThreadPoolExecutor"):
        study.optimize(lambda trial: lock.locked(), n_trials=1, n_jobs=2)
    assert study.trials == []


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_workers_exit_with_parent(spawn, path, tmp_path, signal_number):
    script = """
        def objective(trial):
            pathlib.Path(f"{os.getpid()}.pid").touch()
            time.sleep(600)
        tunekit.create_study(storage=sys.argv[1]).optimize(objective, n_jobs=2)
    """
    program = spawn(script, path)
    wait_until(lambda: len(list(tmp_path.glob("*.pid"))) == 2)
    program.send_signal(signal_number)
    wait_for_output(program, -signal_number)
    wait_until(lambda: not any(is_process_alive(int(file.stem)) for file in tmp_path.glob("*.pid")))
    study = tunekit.load_study(storage=path)
    assert signal_number == signal.SIGKILL or get_states(study) == ["WAITING"] * 2
    study.optimize(quadratic_objective, total_trials=2)
    assert get_states(study) == ["COMPLETE"] * 2


def test_lightgbm_thread_count_is_limited_per_worker(monkeypatch):
    def objective(trial):
        import lightgbm

        model = lightgbm.LGBMRegressor(n_estimators=1, verbose=-1).fit([[0], [1]], [0, 1])
        return model.booster_.params["num_threads"]

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    study = tunekit.create_study()
    study.optimize(objective, n_trials=1, n_jobs=2)
    assert study.best_value <= max(1, os.cpu_count() // 2)


def test_worker_holding_database_lock_is_killed_on_timeout(path, tmp_path):
    def objective(trial):
        if trial.number == 0:
            wait_until(lambda: len(trial.study.trials) > 1)
            lock = sqlite3.connect(path, timeout=60)
            lock.execute("BEGIN EXCLUSIVE")
            (tmp_path / "locked").touch()
            ctypes.PyDLL(None).sleep(600)
        return time.sleep(0.3) or 1

    study = tunekit.create_study(storage=path)
    study.optimize(objective, n_trials=8, n_jobs=2, trial_timeout=4)
    assert (tmp_path / "locked").exists(), "trial 0 timed out before it acquired the lock"
    assert get_states(study) == ["FAIL"] + ["COMPLETE"] * 7
    assert study.trials[0].error.type == "TimeoutError"


@pytest.mark.parametrize("options", ["n_jobs=2", "trial_timeout=120"])
def test_objective_can_use_every_start_method_with_main_classes(spawn, options):
    script = f"""
        import multiprocessing
        class Dataset:
            def __init__(self, size):
                self.size = size
        def double_size(dataset):
            return Dataset(2 * dataset.size)
        def objective(trial):
            assert multiprocessing.get_start_method() == "spawn"
            dataset = Dataset(1)
            for method in ["fork", "spawn", "forkserver", None]:
                with multiprocessing.get_context(method).Pool(1) as pool:
                    dataset = pool.apply(double_size, [dataset])
            assert type(dataset) is Dataset
            return dataset.size
        if __name__ == "__main__":
            multiprocessing.set_start_method("spawn")
            study = tunekit.create_study()
            study.optimize(objective, n_trials=1, {options})
            print("RESULT", study.best_value)
    """
    assert "RESULT 16" in wait_for_output(spawn(script))


def test_workers_set_every_thread_count_variable(monkeypatch):
    names = [
        "VECLIB_MAXIMUM_THREADS",
        "BLIS_NUM_THREADS",
        "NUMBA_NUM_THREADS",
        "NUMEXPR_NUM_THREADS",
    ]
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setenv("NUMBA_NUM_THREADS", "5")
    study = tunekit.create_study(directions=["minimize"] * 4)
    study.optimize(lambda trial: [int(os.environ[name]) for name in names], n_trials=1, n_jobs=2)
    assert study.trials[0].values == [3, 3, 5, 3]


def test_program_exits_without_output(spawn, path):
    script = """
        tunekit.logging.set_verbosity(tunekit.logging.WARNING)
        studies = [tunekit.create_study(storage=url) for url in [None, sys.argv[1]] * 5]
        studies[0].cycle = studies
        studies[1].optimize(lambda trial: 0, n_trials=2, n_jobs=2)
    """
    assert wait_for_output(spawn(script, path)) == ""
