import os
import signal
import sys
from pathlib import Path

import pytest

from tests.cli.helpers import RUN_COMMAND, load_cli_study
from tests.helpers import get_states, wait_for_output, wait_until
from tunekit.repository import is_process_alive


def test_reporting_program_is_pruned(run_cli):
    script = (
        "for i in 1 2 3 4; do echo tunekit:report $i.0 $TUNEKIT_TRIAL; done;"
        "echo tunekit:constraint c -1;"
        "[ $TUNEKIT_TRIAL -lt 5 ] || sleep 600; echo 1"
    )
    run_cli(f"{RUN_COMMAND} 6 --pruner median -- sh -c", script)
    assert get_states(load_cli_study()) == ["COMPLETE"] * 5 + ["PRUNED"]
    assert load_cli_study().trials[0].constraints == {"c": -1}


def test_failing_program_fails_trial_and_stores_stderr_tail(run_cli):
    script = "[ $TUNEKIT_TRIAL = 0 ] && { echo 1; seq 99999 >&2; echo oom >&2; exit 3; }; echo none"
    assert "every trial failed" in run_cli(f"{RUN_COMMAND} 2 -- sh -c", script, status=1)
    first, second = (trial.error.message for trial in load_cli_study().trials)
    assert first.startswith("exit status 3: oom")
    assert "99999\noom" in first
    assert len(first) < 5000
    assert "no result found" in second


def test_trial_ends_on_program_exit_despite_background_children(run_cli):
    run_cli(
        f"{RUN_COMMAND} 1 -- sh -c", "sleep 600 & echo $! > pid; echo $0 | awk '{print}'", "{lr}"
    )
    os.kill(int(Path("pid").read_text()), signal.SIGKILL)
    assert load_cli_study().best_value == load_cli_study().best_params["lr"]


def test_timeout_kills_process_group(run_cli):
    script = "[ $TUNEKIT_TRIAL = 0 ] && { (sleep 600 & echo $! > pid); sleep 600; }; echo 1"
    run_cli(f"{RUN_COMMAND} 2 --trial-timeout 2 -- sh -c", script)
    assert get_states(load_cli_study()) == ["FAIL", "COMPLETE"]
    wait_until(lambda: not is_process_alive(int(Path("pid").read_text())))


def test_interrupted_run_kills_program_and_resumes(run_cli, spawn):
    script = "[ -s pid ] || { echo $$ > pid; sleep 600; }; echo 1"
    process = spawn(
        "import tunekit.cli; tunekit.cli.main()", *f"{RUN_COMMAND} 2 -- sh -c".split(), script
    )
    pid = int(wait_until(lambda: Path("pid").exists() and Path("pid").read_text()))
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in wait_for_output(process, 130)
    assert get_states(load_cli_study()) == ["WAITING"]
    assert not is_process_alive(pid)
    run_cli(f"{RUN_COMMAND} 2 -- sh -c", script)
    assert get_states(load_cli_study()) == ["COMPLETE"] * 2


@pytest.mark.parametrize("options", [[], ["--trial-timeout", "600"], ["--trial-timeout", "1"]])
def test_kill_leaves_no_temporary_files_or_processes(run_cli, spawn, tmp_path, options):
    (temp_directory := tmp_path / "scratch").mkdir()
    program = ["sh", "-c", "echo {x}; sleep 600 & touch $!.pid $$.pid; wait"]
    script = "import tunekit.cli; tunekit.cli.main()"
    arguments = [*RUN_COMMAND.split(), 9, *options, "--", *program]
    run = spawn(script, *arguments, environment={"TMPDIR": str(temp_directory)})
    wait_until(lambda: len(list(tmp_path.glob("*.pid"))) >= (4 if "1" in options else 2))
    run.kill()
    wait_until(lambda: not any(is_process_alive(int(file.stem)) for file in tmp_path.glob("*.pid")))
    assert not list(temp_directory.iterdir())


def test_run_keeps_best_directories_with_output_and_confirms(run_cli):
    script = 'echo warning >&2; touch "$TUNEKIT_DIRECTORY/model"; echo $((TUNEKIT_TRIAL % 4))'
    assert "Confirmed" in run_cli(
        f"{RUN_COMMAND} 4 --keep-directories 1 --confirm 3 -- sh -c", script
    )
    assert [t.number for t in load_cli_study().trials[:4] if t.directory.exists()] == [0]
    files = {
        path.name: path.read_text() for path in load_cli_study().best_trial.directory.iterdir()
    }
    assert files == {"model": "", "stdout.txt": "0\n", "stderr.txt": "warning\n"}
    assert [trial.repeat_of is not None for trial in load_cli_study().trials[4:]] == [True] * 3


@pytest.mark.parametrize(
    ("output", "options", "expected"),
    [
        (r"10\r20\r100\nloss: 0.5\n", [], None),
        (r"0.5\n10\r20\r100\n", [], 0.5),
        (r"0.5\r\n", [], 0.5),
        (r"0.5\n10%%\r50%%\r100\n2024_01_05\n100\r", [], 0.5),
        (r"+ echo tunekit:result $loss\n0.5\n", [], 0.5),
        (r"epoch 9\r0.5\n", [], 0.5),
        (r"\033[32m0.5\033[0m\n", [], 0.5),
        (r"tunekit:result 0.5\n7\n", [], 0.5),
        (r"99%%\rtunekit:result 0.5\n7\n", [], 0.5),
        (r"loss: 9\nloss: 0.5 acc: 1\n7\n", ["--result", r"loss: (\S+)"], 0.5),
        (r"loss: 0.5\nloss: 9\rdone\n", ["--result", r"loss: (\S+)"], 0.5),
        (r"7\n", ["--result", r"loss: (\S+)"], None),
        (r"loss: 0.5\n", ["--result", r"loss: \S+"], None),
    ],
)
def test_result_is_parsed_from_output(run_cli, output, options, expected):
    run_cli(f"{RUN_COMMAND} 1", *options, "--", "printf", output, status=int(expected is None))
    assert load_cli_study().trials[0].value == expected


PARSERS = {
    "argparse": """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--shift", type=float)
parser.add_argument("--amp", action="store_true")
args = parser.parse_args()
print(args.shift + args.amp)
""",
    "click": """
import click
@click.command()
@click.option("--shift", type=float)
@click.option("--amp", is_flag=True)
def main(shift, amp):
    print(shift + amp)
main()
""",
}


@pytest.mark.parametrize("parser", PARSERS)
def test_small_floats_and_switches_are_accepted_by_common_parsers(run_cli, parser):
    Path("space.toml").write_text("shift = [-0.00005]\namp = [true, false]")
    Path("train.py").write_text(PARSERS[parser])
    run_cli(f"{RUN_COMMAND} 2 --", sys.executable, "train.py", "--shift", "{shift}", "{amp:--amp}")
    assert sorted(trial.value for trial in load_cli_study().trials) == [-0.00005, 1 - 0.00005]
    assert "must be [true, false]" in run_cli(
        f"{RUN_COMMAND} 3 -- echo {{shift:--shift}}", status=1
    )


@pytest.mark.parametrize("options", ["--sampler random", "--sampler grid --jobs 2"])
def test_rejected_values_use_no_trial_and_leave_no_directory(run_cli, options):
    Path("n.toml").write_text("n = { low = 1, high = 8 }")
    script = "[ $(({n} % 2)) = 0 ] || { echo tunekit:reject; sleep 600; }; echo {n}"
    run_cli(f"run s.db --space n.toml --seed 0 --total-trials 4 {options} -- sh -c", script)
    assert [trial.value % 2 for trial in load_cli_study().trials] == [0] * 4
    assert not list(Path().rglob("*.outdated-*"))


def test_result_pattern_searches_stderr_if_stdout_has_no_match(run_cli):
    script = "[ $TUNEKIT_TRIAL = 0 ] && echo loss=1; echo loss=2 >&2; echo loss=3 >&2"
    run_cli(rf"{RUN_COMMAND} 2 --result loss=(\S+) -- sh -c", script)
    assert [trial.value for trial in load_cli_study().trials] == [1, 3]
