import math

import pytest

from tests.studies import run_study
from tunekit.importance import get_param_importances
from tunekit.samplers import RandomSampler, TPESampler


def ishigami_objective(trial):
    a, b, c, _ = (trial.suggest_float(name, -math.pi, math.pi) for name in "abcd")
    return math.sin(a) * (1 + 0.1 * c**4) + 7 * math.sin(b) ** 2


def linear_objective(trial):
    return sum(w * trial.suggest_float(n, 0, 1) for n, w in zip("abcd", (3, 2, 1, 0), strict=True))


@pytest.mark.parametrize(
    ("objective", "count", "sampler", "expected"),
    [
        (ishigami_objective, 1000, RandomSampler, [0.558, 0.442, 0.244, 0]),
        (linear_objective, 30, RandomSampler, [9 / 14, 4 / 14, 1 / 14, 0]),
        (linear_objective, 1000, TPESampler, [9 / 14, 4 / 14, 1 / 14, 0]),
    ],
)
def test_importance_matches_known_sobol_indices(objective, count, sampler, expected):
    importances = get_param_importances(run_study(objective, count, sampler), normalize=False)
    assert [importances[name] for name in "abcd"] == pytest.approx(expected, abs=0.05)
    assert importances["d"] < 0.005


@pytest.mark.parametrize("sampler", [RandomSampler, TPESampler])
def test_dominant_choice_ranks_first_and_unused_param_scores_zero(sampler):
    def objective(trial):
        if trial.suggest_categorical("model", ["good", "bad"]) == "bad":
            return 5 + 0 * trial.suggest_float("unused", 0, 1)
        return trial.suggest_float("x", 0, 1)

    importances = get_param_importances(run_study(objective, 80, sampler))
    assert list(importances) == ["model", "x", "unused"]
    assert importances["unused"] < 0.002
    assert sum(importances.values()) == pytest.approx(1)


def test_importance_supports_target_and_requires_it_for_multiple_objectives():
    study = run_study(
        lambda trial: (linear_objective(trial), trial.params["d"]), 30, directions=["minimize"] * 2
    )
    importances = get_param_importances(
        study, params=["a", "d"], target=lambda trial: trial.values[1]
    )
    assert importances == pytest.approx({"d": 1, "a": 0}, abs=0.01)
    with pytest.raises(ValueError, match="target="):
        get_param_importances(study)
    assert set(
        get_param_importances(run_study(lambda trial: 0 * linear_objective(trial), 9)).values()
    ) == {0}


def test_importance_detects_param_that_causes_rare_outliers():
    def objective(trial):
        loss = linear_objective(trial)
        return 1e9 if trial.params["d"] > 0.985 else loss

    study = run_study(objective, 100)
    assert 1 <= sum(trial.value == 1e9 for trial in study.trials) <= 3
    assert "d" in list(get_param_importances(study))[:2]
