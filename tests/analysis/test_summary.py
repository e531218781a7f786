import random

from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

import tunekit
from tests.studies import run_study
from tunekit.samplers import TPESampler


def test_summary_reports_best_ties_branches_failures_and_bounds():
    def objective(trial):
        kind, width = trial.suggest_categorical("kind", ["a", "b"]), trial.suggest_int("w", 1, 5)
        if kind == "a" and trial.suggest_int("depth", 1, 3) == 2:
            raise MemoryError(f"{width} GB")
        return (kind == "b") - width

    study = tunekit.create_study(sampler=tunekit.samplers.BruteForceSampler(), seed=0)
    study.optimize(objective, catch=MemoryError)
    summary = study.summary()
    assert "20: 15 complete, 5 failed" in summary
    assert "1 other trial tied" in summary
    assert "kind='a': -5" in summary
    assert "kind='b': -4" in summary
    assert "5 x MemoryError" in summary
    assert "w=5 is at the high end of [1, 5]" in summary
    assert summary.findings["best"]["params"] == study.best_params


def test_bound_warning_is_removed_after_range_is_widened():
    study = run_study(lambda trial: abs(trial.suggest_int("n", 1, 8) - 8), 8, TPESampler)
    assert "Widen" in study.summary()
    study.optimize(lambda trial: abs(trial.suggest_int("n", 1, 64) - 8), n_trials=1)
    assert "Widen" not in study.summary()


def test_summary_reports_progress_plateau_and_saved_steps():
    assert "more trials may help" in run_study(lambda trial: -trial.number, 40).summary()
    assert "little left to gain" in run_study(lambda trial: -min(trial.number, 5), 40).summary()
    study = tunekit.create_study()
    for last_step, result in [(9, {"values": 1}), (1, {"state": tunekit.trial.TrialState.PRUNED})]:
        trial = study.ask()
        for step in range(last_step + 1):
            trial.report(1, step)
        study.tell(trial, **result)
    assert "saved about 8 steps, 40% of the total" in study.summary()


def test_summary_lists_each_scikit_learn_failure_cause():
    def objective(trial):
        settings = {"C": -1} if trial.suggest_categorical("bad_c", [True, False]) else {"tol": -1}
        return cross_val_score(SVC(**settings), *load_iris(return_X_y=True)).mean()

    study = tunekit.create_study(sampler=tunekit.samplers.BruteForceSampler())
    study.optimize(objective, catch=ValueError)
    assert "The 'C' parameter" in study.summary()
    assert "The 'tol' parameter" in study.summary()


def test_summary_ignores_dependent_bound_and_detects_small_improvement():
    def dependent_objective(trial):
        low = trial.suggest_float("a", 0, 5)
        return trial.suggest_float("b", low, 10) - low + abs(low - 2)

    assert (
        "b="
        not in str(run_study(dependent_objective, 60, TPESampler).summary()).partition("Bounds")[2]
    )
    small_gain = run_study(lambda trial: {0: 1.0, 25: 0.95}.get(trial.number, 100), 30)
    assert small_gain.summary().findings["progress"]["has_improved"]


def test_saved_steps_use_per_trial_step_count():
    def objective(trial):
        for step in range(1, trial.suggest_categorical("epochs", [2, 3, 50]) + 1):
            trial.report(1, step)
            if step == 10:
                raise tunekit.TrialPruned
        return 1

    study = tunekit.create_study(sampler=tunekit.samplers.BruteForceSampler())
    study.optimize(objective)
    assert "saved about 40 steps" in study.summary()


def test_orphaned_trial_is_not_reported_as_running(start_blocked_worker, path):
    worker, study = start_blocked_worker(path)
    assert "1 running" in study.summary()
    worker.kill()
    worker.wait()
    assert "running" not in study.summary()
    assert "lost a worker" in study.summary()


def test_saved_steps_count_reports_if_steps_are_shuffled_case_ids():
    def objective(trial):
        for index, case in enumerate(random.Random(trial.number).sample(range(100, 130), 30)):
            trial.report(1, case)
            if trial.number and index == 4:
                raise tunekit.TrialPruned
        return 1

    assert "saved about 100 steps, 67% of the total" in run_study(objective, 5).summary()


def test_direct_and_wrapped_scikit_learn_error_form_one_group():
    def objective(trial):
        data = load_iris(return_X_y=True)
        return cross_val_score(SVC(C=-1), *data) if trial.number else SVC(C=-1).fit(*data)

    study = tunekit.create_study()
    study.optimize(objective, n_trials=2, catch=ValueError)
    assert [group["count"] for group in study.summary().findings["failures"]] == [2]
