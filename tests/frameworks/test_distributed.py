"""Tests of `optimize_distributed`, with two real ranks over gloo."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch.distributed as dist

import tunekit
from tests.conftest import ROOT
from tests.helpers import get_states, read_until, wait_for_output
from tunekit.integration import optimize_distributed

SCENARIOS = Path(__file__).with_name("distributed_scenarios.py")
#: torchrun's store listens on all interfaces, unless the process already has one on that port.
TORCHRUN_SCRIPT = """
import socket, sys, torch.distributed, torch.distributed.run
listener = socket.create_server(("127.0.0.1", 0))
host, port = listener.getsockname()
store = torch.distributed.TCPStore(
    host, port, is_master=True, multi_tenant=True, master_listen_fd=listener.detach()
)
options = ["--nproc-per-node=2", f"--master-addr={host}", f"--master-port={port}"]
torch.distributed.run.main(options + sys.argv[1:])
"""


@contextmanager
def start_torchrun(directory, *arguments, python_path=ROOT):
    with subprocess.Popen(
        [sys.executable, "-c", TORCHRUN_SCRIPT, *map(str, arguments)],
        cwd=directory,
        env=os.environ | {"PYTHONPATH": str(python_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()  # torchrun then stops its ranks.


def load_scenario(directory, name):
    """Return the study, and the events of each rank."""
    events = [json.loads((directory / f"{name}-{rank}.json").read_text()) for rank in (0, 1)]
    path = directory / f"{name}.db"
    return tunekit.load_study(storage=path) if path.exists() else None, events


def test_ranks_stay_consistent_however_a_trial_or_run_ends(tmp_path, subtests):
    """One job runs all scenarios, because starting it takes longer than they do."""
    complete, pruned, failed = "COMPLETE", "PRUNED", "FAIL"
    expected_states = {
        "share_values": [complete] * 3,
        "prune_trial": [complete, pruned, complete],
        "prune_in_rank_1": [complete, pruned, complete],
        "catch_error_of_rank_0": [complete, failed, complete],
        "catch_error_of_rank_1": [complete, failed, complete],
        "catch_unpicklable_error": [complete, failed, complete],
        "raise_error_in_rank_1": [complete, failed],
        "fail_with_pending_operation": [complete, failed, complete],
        "reject_draws": [complete] * 3,
        "reject_draw_late": [complete],
        "reach_timeout": [complete],
        "reach_trial_timeout": [failed, failed, complete],
        "stop_from_rank_1": [complete],
        "suggest_only_in_rank_1": [failed],
        "train_lightning": [complete, pruned, failed, complete],
        "train_transformers": [complete, pruned, failed, complete],
    }
    with start_torchrun(tmp_path, SCENARIOS, "fail_to_create_study", *expected_states) as process:
        wait_for_output(process)
    studies, events = {}, {}
    for name in ("fail_to_create_study", *expected_states):
        studies[name], (events[name], other_events) = load_scenario(tmp_path, name)
        with subtests.test(name):
            assert other_events == events[name]
            assert (studies[name] and get_states(studies[name])) == expected_states.get(name)

    with subtests.test("values are exact, and rank 0's results are stored"):
        trials = studies["share_values"].trials
        assert events["share_values"] == [[t.number, t.params, str(t.directory)] for t in trials]
        assert [(t.value, t.user_attrs) for t in trials] == [(0, {"rank": 0})] * 3
    with subtests.test("a slow cleanup after pruning is not aborted"):
        assert events["prune_trial"][6:9] == [[1, 2], True, [2, 0]]
    with subtests.test("the stored error is the cause"):
        error = studies["catch_error_of_rank_1"].trials[1].error
        assert str(error) == "KeyError: 'bad batch'"
        assert "In rank 1" in error.traceback
        assert studies["reach_trial_timeout"].trials[0].error.type == "TimeoutError"
    with subtests.test("errors are raised in all ranks"):
        assert events["raise_error_in_rank_1"] == ["KeyError: 'bad batch'"]
        assert events["fail_to_create_study"][0].startswith("StudyNotFoundError")
        assert "suggest('x'), but rank 0 did not" in events["suggest_only_in_rank_1"][0]
    with subtests.test("any rank can reject a draw"):
        assert min(min(t.params.values()) for t in studies["reject_draws"].trials) > 0.6
        assert studies["reject_draw_late"].best_params["x"] != 0.5
    for name in ("train_lightning", "train_transformers"):
        with subtests.test(f"{name} prunes in both ranks"):
            assert events[name] == [[0, 2], [3, 2]]
            assert studies[name].trials[1].last_step == 2


def test_trial_is_rerun_after_each_rank_is_killed(tmp_path):
    with start_torchrun(tmp_path, "--max-restarts=2", SCENARIOS, "kill_rank") as process:
        output = wait_for_output(process)
    lines = (tmp_path / "values-1").read_text().splitlines()
    assert get_states(tunekit.load_study(storage=tmp_path / "kill_rank.db")) == ["COMPLETE"] * 3
    assert output.count("The worker of trial 1 died") == 2
    assert len(lines) == 5
    assert len(set(lines)) == 3


def test_blocked_rank_exits_and_rank_0_detects_it_without_torchrun(spawn, tmp_path):
    listener = socket.create_server(("127.0.0.1", 0))
    host, port = listener.getsockname()
    store = dist.TCPStore(host, port, is_master=True, master_listen_fd=listener.detach())
    environment = {"MASTER_ADDR": host, "MASTER_PORT": str(store.port), "WORLD_SIZE": "2"}
    environment |= {"TORCHELASTIC_USE_AGENT_STORE": "True"}
    script = f"import runpy; runpy.run_path({str(SCENARIOS)!r}, run_name='__main__')"
    ranks = [spawn(script, "ignore_abort", environment=environment | {"RANK": r}) for r in "01"]
    assert "rank 1 did not end" in wait_for_output(ranks[1], 1)
    assert "Rank 1 stopped responding" in wait_for_output(ranks[0], 1)
    study = tunekit.load_study(storage=tmp_path / "ignore_abort.db")
    assert get_states(study) == ["COMPLETE", "WAITING"]


#: Prints each report of rank 0. In the first run, both ranks block at trial 0's step 5.
EXAMPLE_RUNNER = """
import os, runpy, time, tunekit
assert "/site/" in tunekit.__file__
report, is_first_run = tunekit.Trial.report, not os.path.exists("interrupted")

def report_and_print(trial, value, step):
    if os.environ["RANK"] == "0":
        print(f"<trial {trial.number} step {step}>", flush=True)
    time.sleep(600 * (is_first_run and step == 5))
    report(trial, value, step)

tunekit.Trial.report = report_and_print
runpy.run_path("example.py", run_name="__main__")
"""


def test_example_resumes_after_sigint(site_directory, tmp_path):
    shutil.copy(ROOT / "docs/examples/with_torchrun.py", tmp_path / "example.py")
    (tmp_path / "runner.py").write_text(EXAMPLE_RUNNER)
    with start_torchrun(tmp_path, "runner.py", 7, python_path=site_directory) as process:
        read_until(process, "<trial 0 step 5>")
        process.send_signal(signal.SIGINT)
        assert "died" not in wait_for_output(process, 1)
    study = tunekit.load_study(storage=tmp_path / "torchrun.db")
    assert get_states(study) == ["WAITING"]
    (tmp_path / "interrupted").touch()
    with start_torchrun(tmp_path, "runner.py", 7, python_path=site_directory) as process:
        output = wait_for_output(process)
    assert "<trial 0 step 4>" not in output
    assert list(study.trials[0].intermediate_values) == list(range(15))
    assert set(get_states(study)) == {"COMPLETE", "PRUNED"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_jobs": 2}, "n_jobs=2"),
        ({"trial_timeout": -1}, "trial_timeout"),
        ({"create_study": "study.db"}, "create_study must be a function"),
    ],
)
def test_invalid_argument_raises_before_connecting(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        optimize_distributed(**{"create_study": tunekit.create_study, "objective": id} | arguments)
