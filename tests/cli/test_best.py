import json
import tomllib
from pathlib import Path

import pytest
import yaml

import tunekit
from tests.space.test_config_class import Config
from tunekit.samplers import RandomSampler
from tunekit.trial import FixedTrial


def create_cli_study():
    return tunekit.create_study(storage="s.db", sampler=RandomSampler(seed=0))


@pytest.mark.parametrize(
    ("suffix", "parse"), [("json", json.loads), ("YML", yaml.safe_load), ("toml", tomllib.loads)]
)
def test_written_file_rebuilds_best_config(run_cli, suffix, parse):
    study = create_cli_study()
    study.optimize(lambda trial: trial.suggest_config(Config).optimizer.lr, n_trials=8)
    run_cli(f"best s.db -o best.{suffix}")
    nested = parse(Path(f"best.{suffix}").read_text())
    assert nested["optimizer"] == {"_value": "Adam", "lr": study.best_value}
    assert FixedTrial(nested).suggest_config(Config) == study.best_trial.suggest_config(Config)


def test_confirmed_winner_replaces_noisy_best_trial(run_cli):
    def objective(trial):
        n = trial.suggest_int("n", 0, 1)
        return -1 if trial.number == 0 else n + trial.number / 1000

    study = create_cli_study()
    for n in (1, 0):
        study.enqueue_trial({"n": n})
    study.optimize(objective, n_trials=2)
    assert json.loads(run_cli("best s.db")) == {"n": 1}
    study.confirm(objective, n_trials=8)
    assert json.loads(run_cli("best s.db")) == {"n": 0}


@pytest.mark.parametrize("n_later_trials", [1, 12])
def test_added_parameters_get_defaults_unless_in_another_branch(run_cli, n_later_trials):
    def objective(trial, is_extended=False):
        if trial.suggest_categorical("kernel", ["rbf", "poly"]) == "poly":
            trial.suggest_int("degree", 2, 5, default=3)
            if is_extended:
                trial.suggest_float("coef", 0, 1, default=0.5)
        for layer in range(trial.suggest_int("layers", 1, 2)):
            trial.suggest_int(f"width_{layer}", 1, 9, default=4)
        if is_extended:
            trial.suggest_float("net.dropout", 0, 1, default=0.25)
        return trial.number

    study = create_cli_study()
    study.enqueue_trial(best := {"kernel": "rbf", "layers": 1, "width_0": 2})
    study.optimize(objective, n_trials=10)
    study.enqueue_trial({"kernel": "rbf"})
    study.optimize(lambda trial: objective(trial, True), n_trials=n_later_trials)
    assert json.loads(run_cli("best s.db")) == best | {"net": {"dropout": 0.25}}


def test_stored_space_supplies_defaults_and_constants(run_cli):
    Path("x.toml").write_text('kind = ["a"]')
    run_cli("ask s.db --space x.toml")
    run_cli("tell s.db 0 1")
    Path("x.toml").write_text(
        'kind = ["a", "b"]\nepochs = 3\nx = { low = 0, high = 9, default = 7 }\n'
        'y = { low = 0, high = 9, default = 1, when = { kind = "b" } }'
    )
    run_cli("ask s.db --space x.toml")
    assert json.loads(run_cli("best s.db")) == {"kind": "a", "epochs": 3, "x": 7}


def test_unwritable_result_error_names_cause(run_cli):
    study = create_cli_study()
    assert "No trial has completed" in run_cli("best s.db", status=1)
    study.optimize(lambda trial: trial.suggest_categorical("depth", [None]) or 0, n_trials=1)
    assert "depth=None" in run_cli("best s.db -o best.toml", status=1)
    assert not Path("best.toml").exists()
    assert ".yaml" in run_cli("best s.db -o best.txt", status=2)
    tunekit.create_study(storage="two.db", directions=["minimize"] * 2)
    assert "2 objectives" in run_cli("best two.db", status=1)
