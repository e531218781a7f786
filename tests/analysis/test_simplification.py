import numpy as np
import pytest

import tunekit
from tunekit.samplers import BruteForceSampler, GridSampler, RandomSampler
from tunekit.trial import FixedTrial, TrialState

USELESS_DEFAULTS = {f"u{index}": 0.5 for index in range(8)}


def compute_loss(trial):
    for name, default in USELESS_DEFAULTS.items():
        trial.suggest_float(name, 0, 1, default=default)
    x, y = (trial.suggest_float(name, 0, 1, default=0.95) for name in "xy")
    return (x - 0.3) ** 2 + (y - 0.2) ** 2


def tune_objective(objective, n_trials=30, **options):
    study = tunekit.create_study(sampler=RandomSampler(seed=0), **options)
    study.optimize(objective, n_trials=n_trials)
    return study


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_only_parameters_without_effect_are_restored(direction, sign):
    study = tune_objective(lambda trial: sign * compute_loss(trial), direction=direction)
    expected = study.best_params | USELESS_DEFAULTS
    assert study.simplify_params(lambda trial: sign * compute_loss(trial)) == expected
    assert len(study.trials) < 45


@pytest.mark.parametrize("seed", range(3))
def test_noisy_result_is_within_the_noise_of_the_best(seed):
    rng = np.random.default_rng(seed)

    def objective(trial):
        return compute_loss(trial) + 0.02 * rng.normal()

    study = tune_objective(objective)
    best_loss = compute_loss(FixedTrial(study.best_params))
    params = study.simplify_params(objective)
    assert compute_loss(FixedTrial(params)) <= best_loss + 0.04
    assert sum(params[name] == 0.5 for name in USELESS_DEFAULTS) >= 7


@pytest.mark.parametrize("n_trials", [0, 1, 3])
def test_small_budget_is_respected_and_loses_nothing(n_trials):
    study = tune_objective(compute_loss, 12)
    params = study.simplify_params(compute_loss, n_trials)
    assert len(study.trials) == 12 + n_trials
    assert compute_loss(FixedTrial(params)) == study.best_value


@pytest.mark.filterwarnings("error")
def test_restored_choice_takes_the_defaults_of_its_branch():
    def objective(trial):
        if trial.suggest_categorical("model", ["tree", "net"], default="tree") == "tree":
            trial.suggest_int("depth", 1, 9, default=6)
        else:
            trial.suggest_int("width", 1, 9, default=2)
        return trial.suggest_int("x", 0, 9)

    study = tunekit.create_study()
    study.enqueue_trial({"model": "net", "width": 7, "x": 0})
    study.optimize(objective, n_trials=4)
    assert study.simplify_params(objective) == {"model": "tree", "depth": 6, "x": 0}


@pytest.mark.parametrize("kind", ["constraint", "require", "pruned", "nan"])
def test_default_without_a_feasible_result_is_not_restored(kind):
    def objective(trial):
        trial.suggest_float("u", 0, 1, default=0.5)
        is_valid = trial.suggest_float("size", 0, 1, default=1) < 1
        trial.require(is_valid or kind != "require")
        trial.set_constraint("size", -1 if is_valid or kind != "constraint" else 1)
        if not is_valid and kind == "pruned":
            raise tunekit.TrialPruned
        return 1 if is_valid or kind != "nan" else float("nan")

    study = tune_objective(objective, 3)
    assert study.simplify_params(objective) == study.best_params | {"u": 0.5}


@pytest.mark.filterwarnings("error")
def test_check_keeps_a_value_within_its_dependent_range():
    def objective(trial):
        low = trial.suggest_float("low", 0, 5, default=4.9)
        return trial.suggest_float("high", low, 6) + 0 * trial.suggest_float("u", 0, 1, default=0.5)

    study = tune_objective(objective, 12)
    assert study.simplify_params(objective) == study.best_params | {"u": 0.5}


def test_interrupted_search_resumes_from_the_database(path):
    def interrupted_objective(trial):
        loss = compute_loss(trial)
        if trial.number == 32:
            raise KeyboardInterrupt
        return loss

    study = tune_objective(compute_loss, storage=path)
    expected = study.best_params | USELESS_DEFAULTS
    with pytest.raises(KeyboardInterrupt):
        study.simplify_params(interrupted_objective)
    resumed = tunekit.load_study(storage=path)
    assert resumed.simplify_params(compute_loss) == expected
    checks = [tuple(t.params.values()) for t in resumed.trials[30:] if t.state.is_finished()]
    assert len(set(checks)) == len(checks)


def test_enqueued_trial_stays_waiting():
    study = tune_objective(compute_loss, 5)
    study.enqueue_trial({"x": 0.3})
    study.simplify_params(compute_loss, 3)
    assert study.trials[5].state is TrialState.WAITING


def test_confirmed_winner_is_simplified_instead_of_a_biased_best_trial():
    def objective(trial):
        loss = compute_loss(trial) + 0.001 * np.random.default_rng(trial.number).normal()
        return -0.01 if trial.number == 0 else loss

    study = tune_objective(objective)
    winner = study.confirm(objective, n_trials=10)
    assert winner.trial.number != study.best_trial.number
    assert study.simplify_params(objective)["x"] == winner.params["x"]


def test_study_without_defaults_warns_and_runs_nothing():
    study = tune_objective(lambda trial: trial.suggest_float("x", 0, 1), 3)
    with pytest.warns(UserWarning, match="Pass default="):
        assert study.simplify_params(compute_loss) == study.best_params
    assert len(study.trials) == 3


@pytest.mark.parametrize(
    "sampler", [BruteForceSampler(), GridSampler({"x": [0, 1, 2], "u": [0, 1]})]
)
def test_checks_run_after_a_grid_is_exhausted(sampler):
    def objective(trial):
        return trial.suggest_int("x", 0, 2, default=2) + 0 * trial.suggest_int("u", 0, 2, default=2)

    study = tunekit.create_study(sampler=sampler)
    study.enqueue_trial({"x": 0, "u": 0})
    study.optimize(objective)
    assert study.simplify_params(objective) == {"x": 0, "u": 2}
