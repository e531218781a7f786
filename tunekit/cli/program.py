"""An objective that runs an external program."""

import io
import os
import shutil
import tempfile
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
from typing import Any, BinaryIO

from tunekit.cli.command import Command
from tunekit.cli.output import (
    ParamsRejected,
    ProgramFailed,
    TransientFailure,
    compile_result_pattern,
    parse_output,
    search_result,
)
from tunekit.space.declared import DeclaredSpace
from tunekit.trial import Trial

_STDOUT_NAME, _STDERR_NAME = "stdout.txt", "stderr.txt"
_STDERR_TAIL_BYTES = 4000
_MAX_LINE_LENGTH = 65536


class Program:
    def __init__(
        self,
        template: Sequence[str],
        space: DeclaredSpace,
        regex: str | None,
        retry_exit_codes: Container[int] = (),
    ) -> None:
        self._retry_exit_codes = retry_exit_codes
        self._command, self._space = Command(template, space.names), space
        self._pattern = None if regex is None else compile_result_pattern(regex)
        for name, distribution in ((d.param.name, d.param.distribution) for d in space.dimensions):
            is_boolean = {*map(type, getattr(distribution, "choices", ()))} == {bool}
            if name in self._command.parent_columns and not is_boolean:
                raise ValueError(f"Switch {name!r} must be [true, false]; got {distribution}.")

    def __call__(self, trial: Trial) -> list[float]:
        arguments = self._command.build_arguments(self._space.suggest_values(trial))
        environment = os.environ | {
            "TUNEKIT_TRIAL": str(trial.number),
            "TUNEKIT_WORKER": str(trial.worker_index),
            "PYTHONUNBUFFERED": "1",  # Otherwise reports arrive only when the program exits.
        }
        directory = None
        with suppress(ValueError):  # A study on a server may have no directory root.
            environment["TUNEKIT_DIRECTORY"] = str(directory := trial.directory)
        try:
            return self._run_process(arguments, environment, directory, trial)
        except ParamsRejected:
            # A rejection renames a non-empty directory, which would leave one for each draw.
            if directory:
                for name in (_STDOUT_NAME, _STDERR_NAME):
                    (directory / name).unlink(missing_ok=True)
        trial.require(False)
        raise AssertionError("require(False) always raises.")

    def _run_process(
        self,
        arguments: list[str],
        environment: dict[str, str],
        directory: Path | None,
        trial: Trial,
    ) -> list[float]:
        # Use files, as a pipe stays open while any background child of the program runs.
        with (
            _open_log_file(directory, _STDOUT_NAME) as (stdout, stdout_reader),
            _open_log_file(directory, _STDERR_NAME) as (stderr, stderr_reader),
        ):
            streams: dict[str, Any] = {"stdin": DEVNULL, "stdout": stdout, "stderr": stderr}
            with _create_process_group() as group:
                process = Popen(arguments, env=environment, process_group=group, **streams)
                try:
                    result = parse_output(_tail_lines(stdout_reader, process), trial, self._pattern)
                except BaseException:
                    _kill_tree(process.pid)
                    process.wait()
                    raise
            stderr_tail = _read_tail(stderr_reader)
            if self._pattern and not result and not process.returncode:
                stderr_reader.seek(0)
                result = search_result(_tail_lines(stderr_reader, process), self._pattern)
            if process.returncode in self._retry_exit_codes:
                raise TransientFailure(*_create_failure(process.returncode, stderr_tail).args)
            if not result and (case_values := trial.case_values):
                result = [sum(case_values.values()) / len(case_values)]
            if process.returncode or not result:
                raise _create_failure(process.returncode, stderr_tail)
        return result


@contextmanager
def _open_log_file(directory: Path | None, name: str) -> Iterator[tuple[BinaryIO, BinaryIO]]:
    """Yield a writer and a reader for the log `name`. It is temporary if `directory` is None."""
    with nullcontext(directory) if directory else tempfile.TemporaryDirectory() as parent:
        path = Path(parent, name)
        # Use a new file for each attempt, as an earlier attempt may still be writing.
        with suppress(OSError):
            path.rename(path.with_name(f"{name}.{len(list(path.parent.glob(f'{name}.*'))) + 1}"))
        with path.open("wb") as writer, path.open("rb") as reader:
            if not directory and os.name == "posix":  # Unlink now, so even SIGKILL leaves no file.
                shutil.rmtree(parent)
            yield writer, reader


@contextmanager
def _create_process_group() -> Iterator[int | None]:
    """Yield a process group id. A watchdog kills the group when this process's pipe closes.

    The pipe closes when the context exits, and however this process terminates.
    """
    if os.name != "posix":
        yield None
        return
    # The watchdog is not a descendant, so it survives a kill of this process tree.
    script = "trap '' INT TERM HUP; exec 3<&0; (read line <&3; kill -s KILL 0) &"
    with Popen(["sh", "-c", script], stdin=PIPE, process_group=0) as leader:
        leader.wait()
        yield leader.pid


def _tail_lines(output: BinaryIO, process: Popen[bytes]) -> Iterator[str]:
    """Yield the lines of `output` as they are written, until `process` exits."""
    with io.TextIOWrapper(output, errors="replace", newline="\n") as file:
        line, has_exited = "", False
        while (chunk := file.readline(_MAX_LINE_LENGTH)) or not has_exited:
            line = line[-_MAX_LINE_LENGTH:] + chunk
            if line.endswith("\n"):
                yield line
                line = ""
            elif not chunk:
                with suppress(TimeoutExpired):
                    has_exited = process.wait(0.02) is not None
        yield line


def _read_tail(stderr: BinaryIO) -> str:
    stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - _STDERR_TAIL_BYTES))
    return stderr.read().decode(errors="replace").strip()


def _create_failure(status: int, tail: str) -> ProgramFailed:
    cause = f"killed by signal {-status}" if status < 0 else f"exit status {status}"
    cause = cause if status else "no result found in the program's output"
    if not tail:
        return ProgramFailed(cause)
    # The log and the summary show only the first line of the message.
    last_line = tail.splitlines()[-1]
    return ProgramFailed(f"{cause}: {last_line}" + ("" if tail == last_line else f"\n{tail}"))


def _kill_tree(pid: int) -> None:
    import psutil

    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
