"""SIGINT and SIGTERM requeue running trials instead of failing them."""

import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest
import sqlalchemy as sa

import tunekit
from tests.helpers import get_states, wait_for_output, wait_until

BLOCKING_SCRIPT = """
    import concurrent.futures, multiprocessing, subprocess
    def objective(trial):
        if sys.argv[2] == "subprocess":
            command = "touch $$.pid; exec sleep 600"
            subprocess.run(command, shell=True, check=True)
        pathlib.Path(f"{os.getpid()}.pid").touch()
        time.sleep(600)
    if __name__ == "__main__":
        context = multiprocessing.get_context("spawn")
        pool = concurrent.futures.ProcessPoolExecutor(2, context)
        options = {"executor": pool} if sys.argv[2] == "executor" else {"n_jobs": 2}
        study = tunekit.create_study(storage=sys.argv[1], load_if_exists=True)
        study.optimize(objective, total_trials=2, **options)
"""


@pytest.mark.parametrize("backend", ["python", "subprocess", "executor"])
def test_trials_are_requeued_if_workers_receive_sigterm_before_parent(
    spawn, path, tmp_path, backend
):
    for _ in range(3):  # Three lost workers would fail a trial, but three signals must not.
        program = spawn(BLOCKING_SCRIPT, path, backend)
        wait_until(lambda: len(list(tmp_path.glob("*.pid"))) == 2)
        for file in list(tmp_path.glob("*.pid")):
            file.unlink()
            with suppress(ProcessLookupError):
                os.kill(int(file.stem), signal.SIGTERM)
        time.sleep(0.2)
        program.send_signal(signal.SIGTERM)
        program.communicate(timeout=30)
        assert program.returncode in (143, -signal.SIGTERM)
        assert get_states(tunekit.load_study(storage=path)) == ["WAITING"] * 2


def _exit_on_interrupt_like_lightning():
    try:
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        sys.exit(1)


def _raise_interrupt_in_group():
    raise BaseExceptionGroup("tasks", [ValueError(), KeyboardInterrupt()])


def _suppress_interrupt(get_result):
    with suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
    return get_result()


@pytest.mark.parametrize(
    "train",
    [
        _exit_on_interrupt_like_lightning,
        _raise_interrupt_in_group,
        lambda: _suppress_interrupt(lambda: {}["val_loss"]),
        lambda: _suppress_interrupt(lambda: None),
    ],
)
def test_wrapped_or_suppressed_interrupt_requeues_trial(train):
    study = tunekit.create_study()
    with pytest.raises(KeyboardInterrupt):
        study.optimize(lambda trial: train(), n_trials=2, catch=BaseException)
    assert get_states(study) == ["WAITING"]


def test_exception_fails_trial_while_outer_interrupt_is_handled():
    study = tunekit.create_study()
    try:
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        study.optimize(lambda trial: 1 / 0, n_trials=1, catch=ZeroDivisionError)
    assert get_states(study) == ["FAIL"]


def test_sigterm_to_child_process_only_fails_trial():
    study = tunekit.create_study()
    study.optimize(lambda _: subprocess.check_call("kill $$", shell=True), 1, catch=Exception)
    assert get_states(study) == ["FAIL"]


@pytest.mark.parametrize("entry_point", ["n_jobs", "run"])
def test_subprocess_can_access_terminal(spawn, path, tmp_path, entry_point):
    script = """
        import fcntl, subprocess, termios, tunekit.cli
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        command = "stty sane < /dev/tty && stty -echo < /dev/tty && echo 1"
        if sys.argv[2] == "run":
            pathlib.Path("s.toml").write_text("x = [1, 2]")
            sys.argv[1:] = ["run", sys.argv[1], "--space", "s.toml", "--total-trials", "2"]
            sys.argv += ["--", "sh", "-c", command]
            tunekit.cli.main()
        objective = lambda trial: float(subprocess.check_output(command, shell=True))
        tunekit.create_study(storage=sys.argv[1]).optimize(objective, n_trials=2, n_jobs=2)
    """
    master_fd, terminal_fd = pty.openpty()
    try:
        wait_for_output(spawn(script, path, entry_point, stdin=terminal_fd, start_new_session=True))
    finally:
        os.close(master_fd), os.close(terminal_fd)
    assert get_states(tunekit.load_study(storage=path)) == ["COMPLETE"] * 2


def test_interrupt_after_trial_start_commit_requeues_trial(path, monkeypatch):
    study, commit = tunekit.create_study(storage=path), sa.Connection.commit
    study.optimize(lambda trial: 0, n_trials=1)

    def commit_and_interrupt_once(connection):
        is_write = connection.connection.in_transaction
        commit(connection)
        if is_write:
            monkeypatch.undo()
            raise KeyboardInterrupt

    monkeypatch.setattr(sa.Connection, "commit", commit_and_interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        study.optimize(lambda trial: 0, n_trials=1)
    assert get_states(study) == ["COMPLETE", "WAITING"]
