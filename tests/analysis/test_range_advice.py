import json
import math

import numpy as np
import pytest

import tunekit
from tunekit.analysis.range_edits import widen_range
from tunekit.core.params import Param
from tunekit.distributions import FloatDistribution, IntDistribution


def compute_bowl(trial):
    return (trial.suggest_float("x", 0, 1) - 0.3) ** 2 + (trial.suggest_float("y", 0, 1) - 0.6) ** 2


def compute_rate_loss(trial, low, high, log):
    return math.log10(trial.suggest_float("rate", low, high, log=log) / 0.002) ** 2


def tune_objective(objective, n_trials=30, seed=0, **options):
    study = tunekit.create_study(seed=seed, **options)
    study.optimize(objective, n_trials=n_trials)
    return study


def get_advice(study):
    return {entry["name"]: entry for entry in study.summary().findings["range_advice"]}


def get_actions(study):
    return {name: entry["action"] for name, entry in get_advice(study).items()}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("noise", [0, 0.02])
def test_sound_ranges_get_no_advice(seed, noise):
    rng = np.random.default_rng(seed)
    study = tune_objective(lambda trial: compute_bowl(trial) + noise * rng.normal(), seed=seed)
    assert get_advice(study) == {}


def test_range_is_widened_toward_the_optimum_when_maximizing():
    def objective(trial):
        return -compute_bowl(trial) - (trial.suggest_float("z", 0, 1) + 0.5) ** 2

    summary = tune_objective(objective, direction="maximize").summary()
    assert "is at the low end of [0, 1]. Widen the range to [-1, 1]." in summary
    assert [entry["name"] for entry in json.loads(json.dumps(summary.findings))["edges"]] == ["z"]


@pytest.mark.parametrize("seed", range(3))
def test_parameter_without_effect_is_fixed_and_never_widened(seed):
    study = tune_objective(lambda t: compute_bowl(t) + 0 * t.suggest_float("u", 0, 1), seed=seed)
    assert get_actions(study) == {"u": "fix"}
    assert "no detectable effect: u=" in study.summary()


def test_advice_ends_when_the_parameter_is_removed():
    study = tune_objective(lambda trial: compute_bowl(trial) + 0 * trial.suggest_int("u", 0, 9))
    assert get_actions(study) == {"u": "fix"}
    study.optimize(compute_bowl, n_trials=1)
    assert get_advice(study) == {}


def test_parameter_that_may_affect_a_constraint_is_not_fixed():
    def objective(trial):
        trial.set_constraint("memory", trial.suggest_float("u", 0, 1) - 0.9)
        return compute_bowl(trial)

    assert get_advice(tune_objective(objective)) == {}


@pytest.mark.parametrize("low", [0.0001, 0])
def test_linear_range_with_a_small_optimum_gets_a_log_scale(low):
    study = tune_objective(lambda t: compute_rate_loss(t, low, 0.1, False) + compute_bowl(t))
    assert get_actions(study) == {"rate": "log"}
    assert 0 < get_advice(study)["rate"]["new_range"][0] < 0.001
    assert "Use log=True" in study.summary()


def test_log_range_of_many_decades_is_narrowed_around_the_optimum():
    study = tune_objective(
        lambda trial: min(compute_rate_loss(trial, 1e-12, 1e3, True), 9) + compute_bowl(trial)
    )
    low, high = get_advice(study)["rate"]["new_range"]
    assert 1e-6 < low < 0.002 < high <= 1
    assert "Narrow the range" in study.summary()


def test_range_that_hides_other_effects_is_narrowed_before_any_is_fixed():
    def objective(trial):
        x, y = trial.suggest_float("x", -50, 100), trial.suggest_float("y", 0, 1)
        return (x - 0.3) ** 2 + (y - 0.6) ** 2

    assert get_actions(tune_objective(objective)) == {"x": "narrow"}


@pytest.mark.parametrize(
    ("name", "distribution", "side", "expected"),
    [
        ("dropout", FloatDistribution(0, 0.5), "low", None),
        ("subsample", FloatDistribution(0.5, 1), "high", None),
        ("momentum", FloatDistribution(0, 0.98), "high", None),
        ("layers", IntDistribution(1, 4), "low", None),
        ("x", FloatDistribution(0, 1.7e308), "high", None),
        ("C", FloatDistribution(1, 10), "low", [0.01, 10]),
        ("subsample", FloatDistribution(0.2, 0.8), "high", [0.2, 1]),
        ("lr", FloatDistribution(1e-5, 1e-4, log=True), "high", [1e-5, 1e-3]),
        ("width", IntDistribution(8, 96, log=True), "high", [8, 192]),
        ("width", IntDistribution(32, 96, step=16), "low", [16, 96]),
        ("x", FloatDistribution(0.1, 0.4, step=0.1), "high", [0.1, 0.7]),
    ],
)
def test_widening_respects_steps_and_natural_limits(name, distribution, side, expected):
    assert widen_range(Param(name, distribution), side) == expected
