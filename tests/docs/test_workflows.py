"""The shell sessions in the pages on configuration classes and spreadsheets run."""

import os
import subprocess
import sys
from pathlib import Path

import tunekit
from tests.docs.test_pages import ROOT, extract_code_blocks
from tests.helpers import get_states


def run_shell_examples(page_name, directory):
    (directory / "docs").symlink_to(ROOT / "docs")
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    script = extract_code_blocks(ROOT / "docs" / page_name, "sh")
    return subprocess.check_output(["sh", "-ec", script], cwd=directory, env=environment, text=True)


def test_training_from_best_yaml_reproduces_best_value(tmp_path):
    output = run_shell_examples("spaces.md", tmp_path)
    study = tunekit.load_study(storage=tmp_path / "network.db")
    assert f"has an accuracy of {study.best_value:.4f}" in output
    assert {trial.params["optimizer"] for trial in study.trials} == {"Adam", "SGD"}


def test_lab_batches_improve_on_imported_results(tmp_path):
    run_shell_examples("spreadsheets.md", tmp_path)
    study = tunekit.load_study(storage=tmp_path / "lab.db")
    assert get_states(study) == ["COMPLETE"] * 19
    assert study.best_trial.number >= 3
