"""Tests of the Hydra sweeper. Each runs a program that finds it through the entry point."""

import json
import shutil
import signal

import pytest
import yaml

import tunekit
from tests.conftest import ROOT
from tests.helpers import get_states, read_until, wait_for_output, wait_until
from tunekit.distributions import (
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
    OrdinalDistribution,
)

PROGRAM = """
    import json, hydra
    from omegaconf import OmegaConf

    @hydra.main(".", "config")
    def main(config):
        runtime = hydra.core.hydra_config.HydraConfig.get()
        directory = pathlib.Path(runtime.runtime.output_dir)
        (directory / "config.json").write_text(json.dumps(OmegaConf.to_container(config)))
        if runtime.job.num == 1 and config.action == "raise":
            raise KeyError("bad batch")
        if runtime.job.num == 1 and config.action == "crash":
            os._exit(1)
        time.sleep(600 * (runtime.job.num == 1 and config.action == "block"))
        return [config.x, -config.x] if config.action == "pair" else (config.x - 2) ** 2

    main()
"""


@pytest.fixture
def start_sweep(site_directory, spawn, tmp_path):
    (tmp_path / "config.yaml").write_text("defaults: [{optimizer: sgd}, _self_]\nx: 4\naction: ''")
    (tmp_path / "optimizer").mkdir()
    for name in ("adam", "sgd"):
        (tmp_path / f"optimizer/{name}.yaml").write_text(f"name: {name}")

    def start(*overrides, **options):
        options = {"storage": "study.db", "total_trials": 3, "seed": 0} | options
        return spawn(
            PROGRAM,
            *("--multirun", "hydra/sweeper=tunekit", "hydra.sweep.dir=sweep"),
            *(f"hydra.sweeper.{name}={value}" for name, value in options.items()),
            *overrides,
            environment={"PYTHONPATH": str(site_directory)},
        )

    return start


def load_study(directory):
    return tunekit.load_study(storage=directory / "study.db")


def test_overrides_become_distributions_and_jobs_get_exact_values(start_sweep, tmp_path):
    sweeps = {
        "x=interval(-5,5)": FloatDistribution(-5, 5),
        "+rate=tag(log,interval(1e-9,1e-5))": FloatDistribution(1e-9, 1e-5, log=True),
        "+width=tag(log,int(interval(8,64)))": IntDistribution(8, 64, log=True),
        "+depth=range(1,9,2)": IntDistribution(1, 7, step=2),
        "+descending=range(5,0,-2)": IntDistribution(1, 5, step=2),
        "+drop=range(0,0.3,0.1)": FloatDistribution(0, 0.2, step=0.1),
        "+cast=int(range(0,4,1.5))": OrdinalDistribution([0, 1, 3]),
        "+text='1','a, b','null'": CategoricalDistribution(["1", "a, b", "null"]),
        "+order=shuffle(1,2,3,4)": CategoricalDistribution([1, 2, 3, 4]),
        "++item=null,true,[1,'2'],{a:1}": CategoricalDistribution([None, True, [1, "2"], {"a": 1}]),
        "optimizer=glob(*)": CategoricalDistribution(["adam", "sgd"]),
    }
    wait_for_output(start_sweep(*sweeps, "+fixed='a b'", "hydra.job.chdir=true", total_trials=6))
    study = load_study(tmp_path)
    assert list(study.best_trial.distributions.values()) == list(sweeps.values())
    assert study.trials[0].params["x"] == 4  # The first trial has the configured values.
    assert study.trials[0].params["optimizer"] == "sgd"
    for trial in study.trials:
        directory = tmp_path / f"sweep/{trial.number}"
        expected = {"optimizer": {"name": trial.params["optimizer"]}, "action": "", "fixed": "a b"}
        assert json.loads((directory / "config.json").read_text()) == trial.params | expected
        assert trial.user_attrs == {"output_directory": str(directory)}
    results = yaml.safe_load((tmp_path / "sweep/optimization_results.yaml").read_text())
    assert results["best_params"] == study.best_params


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_launcher_runs_batches_within_budget(launcher, start_sweep, tmp_path):
    overrides = f"hydra/launcher={launcher}", "x=interval(-5,5)", "action=raise"
    wait_for_output(start_sweep(*overrides, n_jobs=2, continue_on_error=True))
    study = load_study(tmp_path)
    assert get_states(study) == ["COMPLETE", "FAIL", "COMPLETE"]
    assert study.trials[1].error.type == "KeyError"
    assert study.trials[1].datetime_start < study.trials[0].datetime_complete


def test_job_error_fails_trial_and_ends_sweep(start_sweep, tmp_path):
    assert "bad batch" in wait_for_output(start_sweep("x=interval(-5,5)", "action=raise"), 1)
    assert get_states(load_study(tmp_path)) == ["COMPLETE", "FAIL"]


def test_job_that_always_crashes_fails_eventually(start_sweep, tmp_path):
    for status in (1, 1, 1, 0):
        wait_for_output(start_sweep("x=interval(-5,5)", "action=crash", sampler="random"), status)
    assert get_states(load_study(tmp_path)) == ["COMPLETE", "FAIL", "COMPLETE"]


@pytest.mark.parametrize(
    ("signal_number", "resumed_range"), [(signal.SIGKILL, "-5,5"), (signal.SIGTERM, "7,8")]
)
def test_interrupted_job_keeps_its_value_unless_range_changed(
    signal_number, resumed_range, start_sweep, tmp_path
):
    process = start_sweep("x=interval(-5,5)", "action=block")
    wait_until((tmp_path / "sweep/1/config.json").exists)
    process.send_signal(signal_number)
    process.wait()
    study = load_study(tmp_path)
    old_x = study.trials[1].params["x"]
    wait_for_output(start_sweep(f"x=interval({resumed_range})"))
    x = json.loads((tmp_path / "sweep/1/config.json").read_text())["x"]
    assert get_states(study) == ["COMPLETE"] * 3
    assert study.trials[1].params["x"] == x
    assert (x == old_x) == (resumed_range == "-5,5")


def test_several_objectives_and_command_line_precedence(start_sweep, tmp_path):
    overrides = "+hydra.sweeper.params={x:'interval(9,10)'}", "x=range(3)", "action=pair"
    wait_for_output(start_sweep(*overrides, direction="[minimize,minimize]"))
    results = yaml.safe_load((tmp_path / "sweep/optimization_results.yaml").read_text())
    assert sorted(item["params"]["x"] for item in results["solutions"]) == [0, 1, 2]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("x=1", "no parameter to tune"),
        ("x=tag(log,interval(0,1))", "'x=tag(log,interval(0,1))': low must be positive"),
        ("x=tag(lg,interval(1,2))", "only supported tag is 'log'"),
        ("typo=interval(1,2)", "Could not override 'typo'"),
    ],
)
def test_invalid_override_raises_before_any_job(override, message, start_sweep, tmp_path):
    assert message in wait_for_output(start_sweep(override), 1)
    assert not (tmp_path / "sweep/0").exists()


def test_program_without_sweep_does_not_import_numpy(site_directory, spawn):
    script = """
        import hydra
        hydra.main()(lambda config: None)()
        print({"numpy", "tunekit.integration.hydra.plugin"} & sys.modules.keys())
    """
    output = wait_for_output(spawn(script, environment={"PYTHONPATH": str(site_directory)}))
    assert "{'tunekit.integration.hydra.plugin'}" in output


def test_example_resumes_after_sigint(site_directory, spawn, tmp_path):
    for path in ROOT.glob("docs/examples/with_hydra.*"):
        shutil.copy(path, tmp_path)
    script = """
        import runpy
        assert "/site/" in tunekit.__file__
        runpy.run_path("with_hydra.py", run_name="__main__")
    """
    environment = {"PYTHONPATH": str(site_directory), "PYTHONUNBUFFERED": "1"}
    arguments = script, "--multirun", "hydra.sweeper.total_trials=8"
    process = spawn(*arguments, environment=environment)
    read_until(process, "#2 :")
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    study = tunekit.load_study(storage=tmp_path / "hydra.db")
    assert study.count_trials() < 8
    wait_for_output(spawn(*arguments, environment=environment))
    assert get_states(study) == ["COMPLETE"] * 8
    assert study.best_value > 0.94
