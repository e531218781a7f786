import time

import tunekit
from tests.helpers import get_states, wait_for_output, wait_until
from tunekit.storages import RDBStorage


def test_live_worker_holding_gil_keeps_its_lease(spawn, path, tmp_path):
    script = """
        import ctypes
        def objective(trial):
            libc = ctypes.PyDLL(None)  # Its calls hold the GIL, which blocks the heartbeat thread.
            sys.setswitchinterval(600)
            with storage.lock:  # Do not block that thread in the middle of a transaction.
                libc.close(libc.creat(b"started", 0o600))
                while libc.access(b"release", os.F_OK):
                    libc.usleep(10_000)
            return 111
        storage = tunekit.storages.RDBStorage(sys.argv[1], grace_period=0.5)
        tunekit.create_study(storage=storage).optimize(objective, total_trials=1)
    """
    worker = spawn(script, path)
    wait_until((tmp_path / "started").exists)
    storage = RDBStorage(path)
    study = tunekit.load_study(storage=storage)
    (study_id,) = storage.list_studies().values()

    def is_lease_expired():
        return storage.get_heartbeat_ages(study_id, [0])[1] == [0]

    wait_until(is_lease_expired)
    study.optimize(lambda trial: 222, total_trials=1, timeout=2)
    assert is_lease_expired()
    assert get_states(study) == ["RUNNING"]
    (tmp_path / "release").touch()
    wait_for_output(worker)
    assert [trial.value for trial in study.trials] == [111]


def test_heartbeat_thread_survives_save_error_of_another_trial(path):
    study = tunekit.create_study(storage=RDBStorage(path, grace_period=0.3))
    other, asked_trial = tunekit.load_study(storage=path), study.ask()

    def objective(trial):
        for step in range(1100):  # The heartbeat thread has to save the last reports.
            asked_trial.report(0, step)
        other.tell(asked_trial.number, 1)
        time.sleep(0.5)
        trial.report(7, 0)
        return wait_until(lambda: other.trials[1].intermediate_values)[0]

    study.optimize(objective, n_trials=1)
    assert get_states(study) == ["COMPLETE"] * 2
