"""Tests that run the examples against an installed package, outside the checkout."""

import json
import shutil
import sys

import optuna
import pytest

import tunekit
from tests.conftest import ROOT
from tests.helpers import get_states, wait_for_output

#: Prints each report. The first run raises SIGINT when trial 0 reports step `step`.
RUNNER_SCRIPT = """
    import runpy, signal
    assert "/site/" in tunekit.__file__
    report, is_first_run = tunekit.Trial.report, not os.path.exists("interrupted")

    def report_and_print(trial, value, step, metrics=None):
        if is_first_run and step == {step}:
            pathlib.Path("interrupted").touch()
            signal.raise_signal(signal.SIGINT)
        time.sleep({delay} * is_first_run)
        print(f"<trial {{trial.number}} step {{step}}>")
        report(trial, value, step, metrics)

    tunekit.Trial.report = report_and_print
    runpy.run_path("example.py", run_name="__main__")
"""


@pytest.mark.parametrize("name", ["lightning", "keras", "transformers", "catboost"])
def test_example_resumes_from_trial_directory_and_prunes(name, site_directory, spawn, tmp_path):
    shutil.copy(ROOT / f"docs/examples/with_{name}.py", tmp_path / "example.py")
    # CatBoost saves a snapshot once a second.
    script = RUNNER_SCRIPT.format(step=5, delay=0.5 * (name == "catboost"))
    first_run = spawn(script, 7, environment={"PYTHONPATH": str(site_directory)})
    output = first_run.communicate(timeout=180)[0]
    study = tunekit.load_study(storage=tmp_path / f"{name}.db")
    assert first_run.returncode, output
    assert get_states(study) == ["WAITING"], output
    output = wait_for_output(spawn(script, 7, environment={"PYTHONPATH": str(site_directory)}))
    assert "<trial 0 step 1>" not in output
    assert "<trial 0 step 6>" in output
    assert set(get_states(study)) == {"COMPLETE", "PRUNED"}
    assert 1 in study.trials[0].intermediate_values


@pytest.fixture
def run_example(site_directory, spawn, tmp_path):
    def run_example(name, trial_count, **environment):
        shutil.copy(ROOT / f"docs/examples/{name}.py", tmp_path / "example.py")
        script = """
            import runpy
            assert "/site/" in tunekit.__file__
            runpy.run_path("example.py", run_name="__main__")
        """
        environment["PYTHONPATH"] = str(site_directory)
        return wait_for_output(spawn(script, trial_count, environment=environment))

    return run_example


def test_transformers_search_example_uses_sampler_and_pruner(run_example, tmp_path):
    assert "BestRun" in run_example("with_transformers_search", 6)
    study = optuna.load_study(study_name="digits", storage=f"sqlite:///{tmp_path}/optuna.db")
    # The first trial of tunekit's sampler is the centre of the space.
    assert study.trials[0].params["learning_rate"] == pytest.approx(1e-5**0.5)
    assert set(get_states(study)) == {"COMPLETE", "PRUNED"}


def test_ray_example_uses_sampler(run_example, tmp_path):
    # Without this file, Ray queries cloud metadata servers even if usage statistics are off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    # The second variable makes Ray listen on loopback only, on Linux too.
    local_options = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    output = run_example("with_ray", 3, HOME=str(tmp_path), RAY_ADDRESS="local", **local_options)
    paths = tmp_path.glob("ray_results/*/*/params.json")
    rates = {json.loads(path.read_text())["rate"] for path in paths}
    assert "Best parameters" in output
    assert len(rates) == 3
    assert pytest.approx(1e-5**0.5) in list(rates)


HYDRA_SCRIPT = """
import hydra

@hydra.main(".", "config", version_base=None)
def main(config):
    print("loss:", config.optimizer.rate + config.amp + (config.copy_of != config.optimizer.rate))

main()
"""


def test_cli_run_tunes_hydra_program(spawn, tmp_path):
    (tmp_path / "train.py").write_text(HYDRA_SCRIPT)
    (tmp_path / "config.yaml").write_text("optimizer: {rate: 1}\namp: false\ncopy_of: 0")
    (tmp_path / "space.toml").write_text("optimizer.rate = [-0.00005]\namp = [true, false]")
    overrides = "optimizer.rate={optimizer.rate}", "amp={amp}", "copy_of=${optimizer.rate}"
    options = "run", "s.db", "--space", "space.toml", "--total-trials", 2, "--result", "loss: (.+)"
    main = "import tunekit.cli; tunekit.cli.main()"
    wait_for_output(spawn(main, *options, "--", sys.executable, "train.py", *overrides))
    values = [trial.value for trial in tunekit.load_study(storage=tmp_path / "s.db").trials]
    assert sorted(values) == [-0.00005, 1 - 0.00005]
