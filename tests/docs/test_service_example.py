import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import tunekit
from tests.helpers import get_states, wait_until

EXAMPLE = Path(__file__).parents[2] / "docs/examples/tune_service.py"


def test_service_example_resumes_after_sigkill_within_budget(tmp_path):
    command, invoice = [sys.executable, EXAMPLE, "--dollars", "6"], tmp_path / "invoice.txt"
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: invoice.exists() and invoice.read_text().count("\n") > 500, 120)
        finally:
            process.kill()
    study = tunekit.load_study(storage=tmp_path / "service.db")
    stored = [f"{trial.number} {case}" for trial in study.trials for case in trial.case_values]
    assert "RUNNING" in get_states(study)
    assert "Best" in subprocess.check_output(command, cwd=tmp_path, text=True)
    calls = [line.rsplit(" ", 1) for line in invoice.read_text().splitlines()]
    call_counts = Counter(name for name, _ in calls)
    assert {call_counts[name] for name in stored} == {1}
    assert set(get_states(study)) == {"COMPLETE", "PRUNED"}
    assert sum(trial.cost for trial in study.trials) == pytest.approx(6, rel=0.05)
