"""Folds and test cases: storage, racing, and what the sampler learns."""

import math
import pickle
import statistics

import numpy as np
import pytest

import tunekit
from tests.helpers import get_states, interrupt_after, summarize_trials
from tunekit import pruners
from tunekit.models.cases import CaseModel

DIFFICULTIES = np.random.default_rng(0).normal(0, 5, 40)


def evaluate_cases(trial, quality, cases=range(40), sign=1):
    rng = np.random.default_rng(trial.number)
    for case, noise in zip(rng.permutation(cases), rng.normal(0, 0.2, len(cases)), strict=True):
        if case not in trial.case_values:
            trial.report_case(sign * (quality + DIFFICULTIES[case % 40] + noise), case)
            if trial.should_prune():
                raise tunekit.TrialPruned
    return statistics.fmean(trial.case_values.values())


def racing_objective(trial):
    quality = (trial.suggest_float("x", -2, 2) - 1) ** 2
    if trial.suggest_categorical("kind", ["a", "b"]) == "b":
        quality += trial.suggest_float("y", 0, 1)
    trial.set_constraint("limit", trial.params["x"] - 1.5)
    return evaluate_cases(trial, quality)


def test_cases_are_stored_with_their_types_and_running_mean(storage):
    trial = (study := tunekit.create_study(storage=storage)).ask()
    for value, case in [(1, np.int64(1)), (math.nan, "größe"), (np.float32(9), "1"), (3, "1")]:
        trial.report_case(value, case)
    study.tell(trial, 2)
    (copy := tunekit.create_study()).add_trials(study.trials)
    for stored in (tunekit.load_study(storage=storage).trials[0], copy.trials[0]):
        assert repr(stored.case_values) == "{1: 1.0, 'größe': nan, '1': 3.0}"
        assert stored.intermediate_values == {1: 1, 2: 1, 3: 2}


@pytest.mark.parametrize(
    ("value", "case", "message"),
    [(1, 1.5, "case=1.5"), (1, None, "case=None"), ("x", 1, "value="), (1, "x" * 1001, "limited")],
)
def test_invalid_argument_raises(value, case, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tunekit.create_study().ask().report_case(value, case)


@pytest.mark.parametrize("methods", [("report", "report_case"), ("report_case", "report")])
def test_mixing_raises_within_attempt_but_not_across_attempts(methods):
    def mixed_objective(trial):
        getattr(trial, methods[0])(1, 5)
        with pytest.raises(ValueError, match=r"both report\(\) and report_case"):
            getattr(trial, methods[1])(2, 1)

    interrupt_after(study := tunekit.create_study(), mixed_objective)
    study.optimize(lambda trial: getattr(trial, methods[1])(2, 1) or 0, 1)
    assert study.trials[0].intermediate_values == {1: 2}


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("pruner", [pruners.AutoPruner(), pruners.WilcoxonPruner()])
def test_race_prunes_worse_trials_despite_large_case_effects(pruner, sign):
    qualities = [1, 0.5, 2, 0, 1, 3]
    study = tunekit.create_study(pruner=pruner, direction="minimize" if sign > 0 else "maximize")
    study.optimize(lambda trial: evaluate_cases(trial, qualities[trial.number], sign=sign), 6)
    assert get_states(study) == ["COMPLETE", "COMPLETE", "PRUNED", "COMPLETE", "PRUNED", "PRUNED"]
    assert max(len(study.trials[number].case_values) for number in (2, 4, 5)) <= 5


def test_changed_set_of_cases_is_raced_after_its_first_result():
    study = tunekit.create_study()
    study.optimize(lambda trial: evaluate_cases(trial, -trial.number), 2)
    study.optimize(lambda trial: evaluate_cases(trial, 9 * trial.number, range(40, 80)), 2)
    assert get_states(study) == ["COMPLETE", "COMPLETE", "COMPLETE", "PRUNED"]


@pytest.mark.parametrize(("value", "expected"), [(math.inf, "PRUNED"), (math.nan, "FAIL")])
def test_non_finite_case_ends_trial_without_breaking_search(value, expected):
    def objective(trial):
        if trial.number == 2:
            trial.report_case(value, 7)
        return evaluate_cases(trial, trial.suggest_float("x", 0, 1) - trial.number)

    (study := tunekit.create_study(seed=0)).optimize(objective, 9)
    assert get_states(study)[2] == expected
    assert study.best_trial.number == 8


def test_estimate_is_calibrated():
    study = tunekit.create_study(pruner=pruners.NopPruner())
    study.optimize(lambda trial: evaluate_cases(trial, 0), 208)
    records, scores = study.history.finished, []
    model = CaseModel(records[:8], 1)
    for record in records[8:]:
        estimate = model.estimate_mean(dict(list(record.case_values.items())[:5]))
        scores.append((estimate.loss - record.value) / math.sqrt(estimate.variance))
    assert np.mean(scores) == pytest.approx(0, abs=0.2)
    assert np.std(scores) == pytest.approx(1, abs=0.2)


def test_search_finds_optimum_from_partial_means_and_resumes_exactly(tmp_path):
    (expected := tunekit.create_study(seed=0)).optimize(racing_objective, 30)
    assert expected.best_params["x"] == pytest.approx(1, abs=0.3)
    assert sum(len(trial.case_values) for trial in expected.trials) < 15 * 40
    for total_trials in (7, 19, 30):
        study = tunekit.create_study(storage=tmp_path / "s.db", seed=0, load_if_exists=True)
        study.optimize(racing_objective, total_trials=total_trials)
    assert summarize_trials(study) == summarize_trials(expected)


def test_rerun_keeps_cases(storage, tmp_path):
    study = tunekit.create_study(storage=storage, directory=tmp_path / "runs")
    interrupt_after(study, lambda trial: [trial.directory, trial.report_case(100, 3)])
    study.optimize(lambda trial: evaluate_cases(trial, 0), 1)
    assert len(study.trials[0].case_values) == 40
    assert study.trials[0].case_values[3] == 100


def test_copies_of_trial_merge_their_cases(tmp_path):
    trial = (study := tunekit.create_study(storage=tmp_path / "s.db")).ask()
    pickle.loads(pickle.dumps(trial)).report_case(1, "a")
    trial.report_case(3, "b")
    assert study.trials[0].case_values == {"a": 1, "b": 3}


def test_many_cases_are_compared_a_logarithmic_number_of_times(tmp_path, monkeypatch):
    def objective(trial):
        for case in range(10_000):
            trial.report_case(case % 7 - trial.number, case)
            assert not trial.should_prune()
        return 3 - trial.number

    sizes, estimate_mean = [], CaseModel.estimate_mean
    monkeypatch.setattr(
        CaseModel, "estimate_mean", lambda m, v: sizes.append(len(v)) or estimate_mean(m, v)
    )
    tunekit.create_study(storage=tmp_path / "s.db").optimize(objective, 2)
    assert 0 < sum(sizes) < 12 * 10_000
    assert len(tunekit.load_study(storage=tmp_path / "s.db").best_trial.case_values) == 10_000


def test_fixed_trial_collects_cases():
    trial = tunekit.trial.FixedTrial({"x": 1, "kind": "a"})
    assert racing_objective(trial) == pytest.approx(DIFFICULTIES.mean(), abs=0.1)


def test_discarded_trial_is_not_raced_against():
    def objective(trial):
        for case in range(20):
            trial.report_case(min(trial.number, 1) + case % 3, case)
            if trial.should_prune():
                raise tunekit.TrialPruned
        return sum(trial.case_values.values()) / 20

    (study := tunekit.create_study()).optimize(objective, 2)
    study.discard(0)
    study.optimize(objective, 1)
    assert [trial.state.name for trial in study.trials] == ["DISCARDED", "PRUNED", "COMPLETE"]
