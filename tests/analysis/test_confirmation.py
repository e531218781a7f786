import random
from statistics import fmean

import pytest

import tunekit
from tests.helpers import get_states, quadratic_objective


def noisy_objective(trial):
    loss = sum((trial.suggest_float(name, 0, 1) - 0.3) ** 2 for name in "xy")
    return loss + random.Random(trial.number).gauss(0, 0.03)


def run_study(objective, n_trials=30, **options):
    study = tunekit.create_study(seed=0, **options)
    study.optimize(objective, n_trials=n_trials)
    return study


@pytest.mark.parametrize("sign", [1, -1])
def test_winner_mean_uses_only_repeats(sign):
    def objective(trial):
        trial.report(sign * 9, 0)
        assert trial.repeat_of is None or not trial.should_prune()
        return sign * noisy_objective(trial)

    direction = "minimize" if sign > 0 else "maximize"
    study = run_study(objective, direction=direction, pruner=tunekit.pruners.ThresholdPruner(0, 1))
    winner = study.confirm(objective, n_trials=20)
    runs = [trial for trial in study.trials if trial.repeat_of == winner.trial.number]
    assert len(study.trials) == 50
    assert len({t.repeat_of for t in study.trials[30:]}) > 1
    assert (winner.mean, winner.n_runs) == (fmean(run.value for run in runs), len(runs))
    assert all(run.params == winner.params for run in runs)
    assert winner.best_run in runs
    assert len({run.directory for run in [winner.trial, *runs]}) == len(runs) + 1
    true_loss = sum((value - 0.3) ** 2 for value in winner.params.values())
    assert true_loss < 0.01
    assert abs(sign * winner.mean - true_loss) < 3 * winner.stderr < 0.06
    assert not winner.is_clear
    assert sign * study.best_value < sign * winner.mean


def test_biased_first_run_loses_to_better_candidate():
    def objective(trial):
        kind = trial.suggest_categorical("kind", ["biased", "good", "poor"])
        bias = -2 if kind == "biased" and trial.repeat_of is None else 0
        noise = random.Random(trial.number).gauss(0, 0.2)
        return {"biased": 1, "good": 0, "poor": 2}[kind] + bias + noise

    study = run_study(objective, 3)
    winner = study.confirm(objective, n_trials=15)
    assert study.best_params == {"kind": "biased"}
    assert winner.params == {"kind": "good"}
    assert winner.is_clear


def test_noiseless_objective_is_reported_and_stops_early():
    study = run_study(quadratic_objective, 20)
    winner = study.confirm(quadratic_objective, n_trials=20)
    assert len(study.trials) == 24
    assert "no noise" in repr(winner)
    assert "no noise" in study.summary()
    assert (winner.mean, winner.stderr, winner.is_clear) == (study.best_value, 0, True)


def test_interrupted_confirmation_resumes_without_consuming_queue(storage):
    def interrupted_objective(trial):
        if trial.number == 25:
            raise KeyboardInterrupt
        return noisy_objective(trial)

    study, uninterrupted = (
        run_study(noisy_objective, 20, storage=storage),
        run_study(noisy_objective, 20),
    )
    for current in (study, uninterrupted):
        current.enqueue_trial({"x": 0.9})
    with pytest.raises(KeyboardInterrupt):
        study.confirm(interrupted_objective, n_trials=8)
    expected = uninterrupted.confirm(noisy_objective, n_trials=8)
    for _ in range(2):
        winner = tunekit.load_study(storage=storage).confirm(noisy_objective, n_trials=8)
        assert (winner.params, winner.mean) == (expected.params, expected.mean)
    assert get_states(study)[20:] == ["WAITING"] + ["COMPLETE"] * 8


def test_workers_share_repeat_budget():
    study = run_study(noisy_objective, 20)
    assert study.confirm(noisy_objective, n_trials=9, n_jobs=2).n_runs >= 2
    assert get_states(study) == ["COMPLETE"] * 29


def test_confirm_errors_state_cause():
    with pytest.raises(ValueError, match="No trial has completed"):
        tunekit.create_study().confirm(noisy_objective)
    with pytest.raises(RuntimeError, match="objectives"):
        tunekit.create_study(directions=["minimize"] * 2).confirm(noisy_objective)
    with pytest.raises(ValueError, match=r"No repeat .* ZeroDivisionError"):
        run_study(noisy_objective, 5).confirm(
            lambda trial: noisy_objective(trial) / 0, 3, catch=ZeroDivisionError
        )


def test_summary_reports_margin_within_noise():
    study = run_study(noisy_objective, 60)
    assert "within the noise" in study.summary()
    assert "study.confirm" in study.summary()
    study.confirm(noisy_objective)
    assert "Confirmed" in study.summary()
    assert "study.confirm" not in study.summary()
    assert "noise" not in run_study(quadratic_objective, 60).summary()


def test_second_noiseless_confirmation_repeats_new_incumbent():
    study = run_study(quadratic_objective, 4)
    study.confirm(quadratic_objective)
    study.optimize(quadratic_objective, n_trials=10)
    assert study.confirm(quadratic_objective).mean == study.best_value


@pytest.mark.parametrize("non_finite", [float("nan"), float("inf")])
@pytest.mark.parametrize("objective", [quadratic_objective, noisy_objective])
def test_single_non_finite_repeat_does_not_affect_statistics(objective, non_finite):
    study = run_study(objective, 20)
    winner = study.confirm(lambda t: objective(t) + (non_finite if t.number == 21 else 0))
    assert winner.is_noisy == (objective is noisy_objective)
    assert winner.stderr < 0.03
    assert winner.is_noisy or winner.params == study.best_params


def test_new_result_resets_repeat_budget():
    def objective(trial):
        return noisy_objective(trial) - 100 * (trial.params["x"] == 0.99)

    study = run_study(objective, 10)
    study.enqueue_trial({"x": 0.99})
    study.confirm(objective, 6)
    study.optimize(objective, n_trials=1)
    assert study.confirm(objective, 6).mean < -90


@pytest.mark.parametrize(
    "edited_objective",
    [
        lambda trial: quadratic_objective(trial) + trial.suggest_float("y", 1, 2),
        lambda trial: (quadratic_objective(trial), trial.require(trial.params["x"] > 3))[0],
    ],
)
def test_unrepeatable_trials_are_excluded_from_candidates(edited_objective):
    study = run_study(quadratic_objective, 20)
    study.optimize(edited_objective, n_trials=10)
    winner = study.confirm(edited_objective, 6)
    assert not winner.is_noisy
    assert winner.mean == edited_objective(tunekit.trial.FixedTrial(winner.params))


def test_repeats_do_not_consume_kept_directories_or_grid_points(path):
    def objective(trial):
        return trial.suggest_int("n", 0, 3) + 0 * len(trial.directory.name)

    study = run_study(objective, 4, storage=path, sampler=tunekit.samplers.BruteForceSampler())
    winner = study.confirm(objective)
    study.optimize(objective, keep_directories=3)
    assert sum(trial.directory.exists() for trial in study.trials[:4]) == 3
    assert winner.best_run.directory.exists()
    study.discard(range(4))
    with pytest.raises(ValueError, match="No trial has completed"):
        study.confirm(objective)
    study.optimize(objective)
    assert sorted(trial.value for trial in study.trials[8:]) == [0, 1, 2, 3]


def test_confirmation_is_robust_to_outliers():
    def objective(trial):
        loss = noisy_objective(trial)
        return 1e6 if trial.params["x"] > 0.75 or trial.number in range(3, 40, 4) else loss

    winner = run_study(objective, 40).confirm(objective)
    assert sum((value - 0.3) ** 2 for value in winner.params.values()) < 0.02


def test_repeats_and_next_trial_use_default_of_new_param():
    def edited_objective(trial):
        return quadratic_objective(trial) + trial.suggest_float("l2", 0, 10, default=0.0)

    study = run_study(quadratic_objective, 20)
    incumbent = study.best_trial
    winner = study.confirm(edited_objective, 4)
    assert (winner.params, winner.mean) == (incumbent.params | {"l2": 0.0}, incumbent.value)
    study = run_study(quadratic_objective, 20)
    study.optimize(edited_objective, n_trials=1)
    assert study.trials[-1].params["l2"] == 0


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_unrepeatable_candidate_does_not_consume_trial(n_jobs):
    def edited_objective(trial):
        loss = noisy_objective(trial)
        trial.require(trial.params["x"] > 0.45)
        return loss

    study = run_study(noisy_objective, 40)
    winner = study.confirm(edited_objective, 5, n_jobs=n_jobs)
    assert get_states(study)[40:].count("COMPLETE") == 5
    assert "FAIL" not in get_states(study)
    assert all(study.trials[number].params["x"] <= 0.45 for number in winner.skipped)
    assert "could not be repeated" in repr(winner)
    assert study.summary().findings["confirmed"]["params"] == winner.params


def test_diverged_repeat_of_another_candidate_does_not_inflate_stderr():
    study = run_study(noisy_objective)
    expected = study.confirm(noisy_objective, n_trials=20)
    repeats = [trial.repeat_of for trial in study.trials[30:]]
    other = max(set(repeats) - {expected.trial.number}, key=repeats.count)
    assert repeats.count(other) > 1
    study.tell(30 + repeats.index(other), 1e6, overwrite=True)
    winner = study.confirm(noisy_objective, n_trials=20)
    assert winner.trial.number != other
    assert winner.stderr < 0.05
