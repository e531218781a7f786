import math
import warnings

import pytest

import tunekit
from tests.helpers import get_states, summarize_trials
from tests.pruners.helpers import get_last_steps, report_curve, run_study
from tunekit import pruners

RELATIVE_PRUNERS = [
    pruners.AutoPruner(),
    pruners.SuccessiveHalvingPruner(),
    pruners.HyperbandPruner(),
    pruners.MedianPruner(),
    pruners.PercentilePruner(25),
    pruners.PatientPruner(pruners.MedianPruner(), patience=1, min_delta=0.5),
    pruners.WilcoxonPruner(),
]


all_pruners = pytest.mark.parametrize(
    "pruner", [*RELATIVE_PRUNERS, pruners.ThresholdPruner(-1.5, 1.5)], ids=repr
)


relative_pruners = pytest.mark.parametrize("pruner", RELATIVE_PRUNERS, ids=repr)


@all_pruners
def test_prunes_poor_trials_and_keeps_best(pruner):
    study = run_study(pruner)
    assert 15 < get_states(study).count("PRUNED") < 60
    assert study.best_value == min(trial.params["final_loss"] for trial in study.trials)


@all_pruners
def test_pruning_is_symmetric_in_direction(pruner):
    mirrored = run_study(pruner, lambda trial: report_curve(trial, sign=-1), direction="maximize")
    assert get_last_steps(mirrored) == get_last_steps(run_study(pruner))


@pytest.mark.parametrize("pruner", RELATIVE_PRUNERS[1:], ids=repr)
def test_explicit_pruner_uses_first_objective(pruner):
    multi_objective = run_study(
        pruner, lambda t: (report_curve(t, sign=-1), 0), directions=["maximize", "minimize"]
    )
    assert get_last_steps(multi_objective) == get_last_steps(run_study(pruner))


@all_pruners
def test_resumed_study_matches_uninterrupted_study(pruner, path):
    run_study(pruner, n_trials=1, storage=path)
    for n_trials in (6, 20, 33):
        tunekit.load_study(storage=path).optimize(report_curve, n_trials=n_trials)
    assert summarize_trials(tunekit.load_study(storage=path)) == summarize_trials(run_study(pruner))


def get_prune_decisions(pruner, values, study=None):
    trial, decisions = (study or tunekit.create_study(pruner=pruner)).ask(), []
    assert not trial.should_prune()
    for step, value in enumerate(values):
        trial.report(value, step)
        decisions.append(trial.should_prune())
    return decisions


@all_pruners
def test_trial_that_diverges_to_nan_is_pruned(pruner):
    assert get_prune_decisions(pruner, [0.9, 0.5, math.nan]) == [False, False, True]
    assert get_prune_decisions(pruner, [math.nan] * 10)[-1]
    assert get_prune_decisions(pruner, [math.nan] * 3, run_study(pruner, n_trials=1))[-1]


@all_pruners
@pytest.mark.parametrize("n_undefined", [1, 3])
def test_leading_nan_reports_are_ignored(pruner, n_undefined):
    def objective(trial):
        for step in range(n_undefined):
            trial.report(math.nan, step)
            assert not trial.should_prune()
        return report_curve(trial, range(n_undefined, 28))

    study = run_study(pruner, objective)
    assert 15 < get_states(study).count("PRUNED") < 60
    assert study.best_value == min(trial.params["final_loss"] for trial in study.trials)


@pytest.mark.parametrize(
    "pruner",
    [
        pruners.MedianPruner(n_warmup_steps=4),
        pruners.ThresholdPruner(upper=9, n_warmup_steps=4),
        pruners.SuccessiveHalvingPruner(min_resource=4),
        pruners.HyperbandPruner(min_resource=4),
        pruners.PatientPruner(pruners.MedianPruner(n_warmup_steps=4), 1),
    ],
)
def test_nan_is_not_pruned_during_warmup(pruner):
    assert get_prune_decisions(pruner, [1, 1, math.nan, math.nan, math.nan]) == [False] * 4 + [True]


@relative_pruners
@pytest.mark.parametrize("is_set_first", [True, False])
def test_infeasible_trials_are_excluded_from_comparison(pruner, is_set_first):
    def objective(trial):
        width = trial.suggest_float("width", 0, 1)
        if is_set_first:
            trial.set_constraint("size", width - 0.3)
        loss = report_curve(trial, final_loss=1 - width)
        trial.set_constraint("size", width - 0.3)
        return loss

    study = run_study(pruner, objective)
    widths = [trial.params["width"] for trial in study.trials]
    assert study.best_params["width"] == max(width for width in widths if width <= 0.3)


def test_nop_pruner_does_not_prune_nan():
    assert not any(get_prune_decisions(pruners.NopPruner(), [1, 1, math.nan]))


@relative_pruners
def test_tied_and_infinite_reports_are_not_pruned(pruner):
    for final_loss in (0.5, math.inf):
        with warnings.catch_warnings(action="error"):
            study = run_study(pruner, lambda t, x=final_loss: report_curve(t, final_loss=x), 15)
            assert set(get_states(study)) == {"COMPLETE"}


@relative_pruners
@pytest.mark.parametrize("first_step", [0, 1])
@pytest.mark.parametrize("stride", [10, 1000])
def test_sparse_reports_are_compared_at_matching_steps(pruner, first_step, stride):
    study = run_study(
        pruner, lambda trial: report_curve(trial, range(first_step, 27 * stride, stride))
    )
    assert get_states(study).count("PRUNED") > 15
    assert study.best_value == min(trial.params["final_loss"] for trial in study.trials)


def test_duplicate_step_warns_once():
    def objective(trial):
        for value in (1, 2, 3):
            trial.report(value, 0)
        return 0

    with pytest.warns(UserWarning, match="folds") as caught:
        study = run_study(pruners.NopPruner(), objective, 3)
    assert (len(caught), study.trials[0].intermediate_values) == (1, {0: 1})


def test_pruned_trial_is_never_best():
    study = tunekit.create_study()
    study.tell(study.ask(), 5)
    trial = study.ask()
    trial.report(-99, 0)
    assert study.tell(trial, state=tunekit.trial.TrialState.PRUNED).value is None
    assert study.best_trial.number == 0
    assert list(study.trials_dataframe().sort_values("value")["number"]) == [0, 1]


@all_pruners
@pytest.mark.parametrize("is_undefined", [lambda step: step < 12, lambda step: step % 5 != 0])
def test_frequent_nan_reports_do_not_prune_every_trial(pruner, is_undefined):
    def objective(trial):
        final_loss = trial.suggest_float("final_loss", 0, 1)
        for step in range(41):
            trial.report(math.nan if is_undefined(step) else final_loss + 1 / (step + 4), step)
            if trial.should_prune():
                raise tunekit.TrialPruned
        return final_loss

    study = run_study(pruner, objective, 20)
    assert study.best_value == min(trial.params["final_loss"] for trial in study.trials[3:])
