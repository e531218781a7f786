import functools
import os
import signal
import subprocess
import sys
import textwrap
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

import tunekit
from tests.helpers import BLOCKED_WORKER_SCRIPT, wait_until
from tests.servers import SERVERS, ServerNotInstalledError

ROOT = Path(__file__).parents[1]
#: The commit of each released storage format.
RELEASES = {"0001": "e522167", "0002": "518dccd"}

settings.register_profile("quick", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("quick")
# A script's background job ignores Ctrl-C, and so would every process that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"Would be skipped: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _reduce_verbosity():
    tunekit.logging.set_verbosity(tunekit.logging.WARNING)


@pytest.fixture(scope="session")
def get_server():
    running = {}
    with ExitStack() as stack:

        def get_or_start(name):
            if name not in running:
                try:
                    running[name] = stack.enter_context(SERVERS[name](is_durable=False))
                except ServerNotInstalledError as reason:
                    pytest.skip(str(reason))
            return running[name]

        yield get_or_start


@pytest.fixture(params=list(SERVERS))
def server(request, get_server):
    return get_server(request.param)


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "study.db")


@pytest.fixture(params=["sqlite", *SERVERS])
def database(request, path, get_server):
    """The location of an empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{path}"
    return get_server(request.param).create_database()


@pytest.fixture(params=["memory", "sqlite", *SERVERS])
def storage(request, path, get_server):
    """The `storage` argument for each backend. Each use of a database opens a new connection."""
    if request.param == "memory":
        return tunekit.storages.InMemoryStorage()
    return path if request.param == "sqlite" else get_server(request.param).create_database()


@pytest.fixture
def spawn(tmp_path):
    """Start Python on a script in `tmp_path`. Teardown kills the remaining processes."""
    started = []

    def start(script, *arguments, environment=(), **options):
        file = tmp_path / f"script_{len(started)}.py"
        file.write_text("import os, sys, time, pathlib, tunekit\n" + textwrap.dedent(script))
        process = subprocess.Popen(
            [sys.executable, file, *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"} | dict(environment),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()


@pytest.fixture(scope="session")
def extract_release(tmp_path_factory):
    """Return a directory with the files of the release that wrote a format."""

    @functools.cache
    def extract(format_name):
        commit = RELEASES[format_name]
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
        if archive.returncode:
            pytest.skip(f"needs commit {commit} in the git history")
        directory = tmp_path_factory.mktemp(f"released-{format_name}")
        subprocess.run(["tar", "-x", "-C", directory], input=archive.stdout, check=True)
        return directory

    return extract


@pytest.fixture(params=RELEASES)
def released(request, extract_release):
    return extract_release(request.param)


@pytest.fixture
def spawn_released(spawn, released):
    """`spawn`, with the released commit's tunekit."""

    def start(script, *arguments):
        # That release can't work behind PgBouncer with psycopg 3.
        arguments = [str(each).replace("+psycopg:", "+psycopg2:") for each in arguments]
        return spawn(script, *arguments, environment={"PYTHONPATH": str(released)})

    return start


@pytest.fixture
def start_blocked_worker(spawn, tmp_path):
    def start(storage, grace_period=60, spawn=spawn):
        (tmp_path / "started").unlink(missing_ok=True)
        worker = spawn(BLOCKED_WORKER_SCRIPT, storage, grace_period)
        wait_until((tmp_path / "started").exists)
        study = tunekit.load_study(storage=storage)
        wait_until(lambda: study.trials[0].intermediate_values)
        return worker, study

    return start
