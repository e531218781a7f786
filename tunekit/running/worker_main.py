"""The entry point of a worker process.

A worker is a plain interpreter rather than a `multiprocessing` child, so an objective can start
processes exactly as it would in the calling process.
"""

import multiprocessing
import os
import signal
import sys
import time
from contextlib import suppress
from importlib.machinery import ModuleSpec
from multiprocessing.connection import Connection
from threading import Lock, Thread
from types import ModuleType
from typing import Any, NamedTuple, Self

import cloudpickle

from tunekit.core.records import Record
from tunekit.repository import is_process_alive
from tunekit.running.remote import TrialTask
from tunekit.running.signals import ignore_terminal_stops
from tunekit.trial.attempt_state import Event
from tunekit.trial.journal import AttemptObserver
from tunekit.trial.outcome import TrialResult

#: Its arguments are the connection's handle and then `sys.path`.
BOOTSTRAP = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import main; main()"


class ParentState(NamedTuple):
    """The state that a worker copies from the calling process."""

    pid: int
    authkey: bytes
    argv: list[str]
    start_method: str | None
    #: Under "spawn" and "forkserver", a child process imports the main module by one of these.
    main_file: str | None
    main_module_name: str | None

    @classmethod
    def from_current_process(cls) -> Self:
        main_module, authkey = sys.modules["__main__"], multiprocessing.current_process().authkey
        file, spec = (getattr(main_module, name, None) for name in ("__file__", "__spec__"))
        method = multiprocessing.get_start_method(allow_none=True)
        return cls(os.getpid(), bytes(authkey), sys.argv, method, file, spec and spec.name)

    def apply_to_process(self) -> None:
        sys.argv[:] = self.argv
        multiprocessing.current_process().authkey = self.authkey
        multiprocessing.set_start_method(self.start_method, force=True)
        main_module = sys.modules["__main__"] = sys.modules["__mp_main__"] = ModuleType("__main__")
        if self.main_file:
            main_module.__file__ = self.main_file
        if self.main_module_name:
            main_module.__spec__ = ModuleSpec(self.main_module_name, None)


class ParentChannel(AttemptObserver):
    """Sends every attempt event to the parent, as a crash or timeout can occur at any time."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._lock, self._pid = connection, Lock(), os.getpid()

    def send_message(self, kind: str, content: Any = None) -> None:
        if os.getpid() == self._pid:  # Not from a process forked by the objective.
            with self._lock:
                self._connection.send((kind, content))

    def on_reset(self, record: Record) -> None:
        self.send_message("reset", record)

    def on_event(self, event: Event) -> None:
        self.send_message("event", event)

    def on_wait(self, is_waiting: bool) -> None:
        self.send_message("wait", is_waiting)

    def on_result(self, result: TrialResult) -> None:
        self.send_message("result", result)


def kill_process_group(leader_pid: int) -> None:
    with suppress(OSError):
        if hasattr(os, "killpg"):
            os.killpg(leader_pid, signal.SIGKILL)
        else:
            os.kill(leader_pid, signal.SIGTERM)


def _exit_with_parent(parent_pid: int) -> None:
    while is_process_alive(parent_pid):
        time.sleep(0.5)
    kill_process_group(os.getpid())
    os._exit(1)


def _open_connection(handle: int) -> Connection:
    if sys.platform == "win32":
        return multiprocessing.connection.PipeConnection(handle)
    os.set_inheritable(handle, False)
    return Connection(handle)


def main() -> None:
    connection = _open_connection(int(sys.argv[1]))
    parent, job = connection.recv()
    parent.apply_to_process()
    ignore_terminal_stops()
    Thread(target=_exit_with_parent, args=(parent.pid,), daemon=True).start()
    channel = ParentChannel(connection)
    # Trigger imports now, so that they do not count toward `trial_timeout`.
    job.load_job().handle.repository.replica.synchronize()
    channel.send_message("done")
    with suppress(EOFError, ConnectionError):
        while arguments := connection.recv():
            report = TrialTask(job, *arguments)([channel])
            channel.send_message("done", cloudpickle.dumps(report))
