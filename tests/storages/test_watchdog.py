"""Slow database operations log what they are waiting for."""

import signal

import psutil

import tunekit
from tests.helpers import read_until, wait_for_output, wait_until

LOCK_HOLDER_SCRIPT = """
    class SuspendingSampler(tunekit.samplers.RandomSampler):
        def assign(self, queued, history):
            os.kill(os.getpid(), int(sys.argv[2]))
            return {}
    tunekit.load_study(storage=sys.argv[1], sampler=SuspendingSampler()).ask()
"""


def wait_until_suspended(process):
    wait_until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
    return process


def test_blocked_worker_logs_lock_holder(spawn, database):
    tunekit.create_study(storage=database)
    holder = wait_until_suspended(spawn(LOCK_HOLDER_SCRIPT, database, int(signal.SIGSTOP)))
    script = "tunekit.load_study(storage=sys.argv[1]).enqueue_trial({})"
    warning = read_until(waiter := spawn(script, database), "Waiting for")
    assert f"process {holder.pid} " in warning
    holder.send_signal(signal.SIGCONT)
    wait_for_output(holder), wait_for_output(waiter)


def test_sigtstp_is_deferred_until_lock_is_released(spawn, database):
    study = tunekit.create_study(storage=database)
    holder = wait_until_suspended(
        spawn(LOCK_HOLDER_SCRIPT, database, int(signal.SIGTSTP), process_group=0)
    )
    assert study.tell(0, 1).value == 1
    holder.send_signal(signal.SIGCONT)
    wait_for_output(holder)


def test_unresponsive_server_is_logged(start_blocked_worker, get_server, tmp_path):
    server = get_server("pgbouncer")
    worker, study = start_blocked_worker(server.create_database())
    server._process.send_signal(signal.SIGSTOP)
    try:
        (tmp_path / "go").touch()
        assert "no response yet" in read_until(worker, "Waiting for")
    finally:
        server._process.send_signal(signal.SIGCONT)
    wait_for_output(worker)
    assert study.best_value == 111
