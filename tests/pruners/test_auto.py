import math

import numpy as np
import pytest

import tunekit
from tests.helpers import get_states, interrupt_after
from tunekit.pruners import NopPruner
from tunekit.samplers import RandomSampler


def report_losses(trial, losses):
    for step, loss in enumerate(losses, 1):
        trial.report(loss, step)
        if trial.should_prune():
            raise tunekit.TrialPruned
    return loss


def run_studies(objective, n_trials, n_seeds=6, **options):
    studies = [tunekit.create_study(seed=seed, **options) for seed in range(n_seeds)]
    for study in studies:
        study.optimize(objective, n_trials=n_trials)
    return studies


def get_median_best(studies):
    return np.median([study.best_value for study in studies])


def count_steps(studies):
    return sum(len(trial.intermediate_values) for study in studies for trial in study.trials)


def boosting_objective(trial):
    """A lower rate converges more slowly, but to a lower loss if there are enough steps."""
    rate = trial.suggest_float("rate", 0.005, 1, log=True)
    floor = 0.3 * rate**0.5 + (trial.suggest_float("other", 0, 1) - 0.3) ** 2 / 4
    return report_losses(trial, [floor + (1 - floor) * math.exp(-rate * n) for n in range(1, 201)])


def cosine_schedule_objective(trial):
    """A higher rate keeps the loss high until the schedule decays the rate."""
    rate, other = trial.suggest_float("rate", 0, 1), trial.suggest_float("other", 0, 1)
    floor = 0.2 * (rate - 0.8) ** 2 + (other - 0.3) ** 2
    schedule = [(1 + math.cos(math.pi * n / 40)) / 2 for n in range(1, 41)]
    return report_losses(trial, [floor + 0.5 * rate * h + 1 / n for n, h in enumerate(schedule, 1)])


@pytest.mark.parametrize("objective", [boosting_objective, cosine_schedule_objective])
def test_slowly_converging_trials_can_become_best(objective):
    pruned, unpruned = run_studies(objective, 30), run_studies(objective, 30, pruner=NopPruner())
    gain = np.median([study.trials[0].value for study in unpruned]) - get_median_best(unpruned)
    assert get_median_best(pruned) < get_median_best(unpruned) + 0.05 * gain
    assert count_steps(pruned) < 0.85 * count_steps(unpruned)


def test_search_converges_with_noisy_reports():
    def objective(trial):
        regret = sum((trial.suggest_float(name, 0, 1) - 0.4) ** 2 for name in "xyz")
        noise = np.random.default_rng([trial.study.history.seed, trial.number]).normal(0, 0.05, 40)
        report_losses(trial, regret + 1 / np.arange(1, 41) + noise)
        return regret

    studies = run_studies(objective, 60)
    assert get_median_best(studies) < 0.002
    assert all("PRUNED" in get_states(study) for study in studies)


def test_single_outlier_report_does_not_prune():
    for outlier_step in range(1, 31):
        study = tunekit.create_study()
        for floor in (0.2, 0.1, 0.3):
            study.optimize(
                lambda t, x=floor: report_losses(t, [x + 1 / n for n in range(1, 31)]), 1
            )
        losses = [0.05 + 1 / n + 5 * (n == outlier_step) for n in range(1, 31)]
        study.optimize(lambda trial, losses=losses: report_losses(trial, losses), n_trials=1)
        assert get_states(study)[-1] == "COMPLETE"


@pytest.mark.parametrize("is_epoch_param", [True, False])
def test_longer_trials_can_become_best(is_epoch_param):
    def objective(trial):
        if is_epoch_param:
            epochs = trial.suggest_int("epochs", 10, 100)
        else:
            epochs = round(10 + 90 * trial.suggest_float("patience", 0, 1))
        floor = 3 / epochs + (trial.suggest_float("x", 0, 1) - 0.45) ** 2
        fractions = np.arange(1, epochs + 1) / epochs
        return report_losses(trial, floor + (1 + np.cos(np.pi * fractions)) / 2)

    assert np.median([study.best_trial.last_step for study in run_studies(objective, 30)]) > 90


def test_multi_objective_trials_are_not_pruned():
    def objective(trial):
        width = trial.suggest_float("width", 1, 100)
        return report_losses(trial, [1 / width + 1 / n for n in range(1, 21)]), width

    [study] = run_studies(objective, 30, 1, directions=["minimize"] * 2, sampler=RandomSampler())
    assert len(study.best_trials) == 30


def test_queued_trial_is_not_pruned():
    def objective(trial):
        floor = trial.suggest_float("floor", 0, 1)
        return report_losses(trial, [floor + 1 / n for n in range(1, 21)])

    [study] = run_studies(objective, 20, 1, sampler=RandomSampler())
    assert "PRUNED" in get_states(study)
    for params in ({"floor": 1.0}, study.best_params):
        study.enqueue_trial(params)
    study.optimize(objective, n_trials=2)
    assert get_states(study)[-2:] == ["COMPLETE"] * 2


def test_pruning_requires_two_completed_trials():
    study = tunekit.create_study()
    study.optimize(lambda trial: report_losses(trial, [9 * trial.number] * 20), n_trials=3)
    assert get_states(study) == ["COMPLETE", "COMPLETE", "PRUNED"]


def report_curve(trial, convert_report=float, convert_result=float, first_epoch=0):
    floor = abs(trial.suggest_float("x", 0, 1) - 0.3)
    for epoch in range(first_epoch, 20):
        trial.report(convert_report(floor + 1 / (2 + epoch)), epoch - first_epoch)
        if trial.should_prune():
            raise tunekit.TrialPruned
    return convert_result(floor + 1 / 21)


@pytest.mark.parametrize(
    ("direction", "convert_report", "convert_result"),
    [("minimize", lambda loss: 1 - loss, float), ("maximize", float, lambda loss: 1 - loss)],
)
def test_report_direction_is_inferred(direction, convert_report, convert_result):
    sampler = tunekit.samplers.RandomSampler(0)
    aligned, reversed_ = (
        tunekit.create_study(sampler=sampler, direction=d) for d in ("minimize", direction)
    )
    aligned.optimize(report_curve, n_trials=30)
    reversed_.optimize(
        lambda trial: report_curve(trial, convert_report, convert_result), n_trials=30
    )
    assert [trial.last_step for trial in reversed_.trials] == [t.last_step for t in aligned.trials]
    assert reversed_.count_trials([tunekit.trial.TrialState.PRUNED]) > 15


@pytest.mark.parametrize(
    "pruner", [None, tunekit.pruners.MedianPruner(1), tunekit.pruners.WilcoxonPruner()]
)
@pytest.mark.parametrize("fault", ["corrected", "restarted steps"])
def test_invalidated_curve_is_not_used_for_pruning(pruner, fault):
    study = tunekit.create_study(pruner=pruner)
    for number in range(2):
        study.enqueue_trial({"x": 0.31})
        if fault == "corrected":
            study.optimize(lambda trial: report_curve(trial, lambda loss: loss / 100), n_trials=1)
            study.tell(number, 0.06, overwrite=True)
        else:
            interrupt_after(study, lambda t: [t.report(0.01 + 1 / (2 + e), e) for e in range(12)])
            study.optimize(lambda trial: report_curve(trial, first_epoch=12), n_trials=1)
    study.sampler = tunekit.samplers.PartialFixedSampler({"x": 0.3}, study.sampler)
    study.optimize(report_curve, n_trials=1)
    assert study.trials[-1].last_step == 19


def test_slow_trial_is_not_pruned_under_early_stopping():
    def objective(trial):
        rate, floor = [(0.3, 0.2), (0.25, 0.21), (0.1, 0.1)][trial.number]
        for step in range(round(12 / rate)):
            trial.report(loss := floor + (1 - floor) * (1 - rate / 2) ** (step + 1), step)
            if trial.should_prune():
                raise tunekit.TrialPruned
        trial.report(loss + 0.01, step + 1)
        return loss * (1 + 1e-9)

    study = tunekit.create_study()
    study.optimize(objective, n_trials=3)
    assert study.best_trial.number == 2
