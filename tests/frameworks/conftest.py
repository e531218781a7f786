import os
import subprocess
import sys

import pytest

import tunekit
from tests.conftest import ROOT

os.environ.setdefault("KERAS_BACKEND", "torch")
os.environ["MLFLOW_DISABLE_TELEMETRY"] = os.environ["HF_HUB_OFFLINE"] = "true"
os.environ["GLOO_SOCKET_IFNAME"] = "lo"


class FixedStepPruner(tunekit.pruners.BasePruner):
    """Prunes trial 1 at step 2 or later."""

    def should_prune(self, trial, history):
        return trial.number == 1 and trial.step >= 2


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tunekit.create_study(pruner=FixedStepPruner())


@pytest.fixture(scope="session")
def site_directory(tmp_path_factory):
    """A directory with tunekit installed from a wheel, including its entry points."""
    directory = tmp_path_factory.mktemp("installed") / "site"
    options = "--no-deps", "--no-index", "--no-build-isolation", "--target", directory
    command = [sys.executable, "-m", "pip", "install", *options, ROOT]
    subprocess.run(command, check=True, capture_output=True)
    return directory
