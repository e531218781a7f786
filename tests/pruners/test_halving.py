from collections import Counter

import numpy as np
import pytest

import tunekit
from tests.pruners.helpers import get_last_steps, report_curve, run_study
from tunekit import pruners


def test_auto_max_resource_grows_after_short_first_trial(path):
    def objective(trial):
        return report_curve(trial, range(81 if trial.number else 2))

    study = run_study(pruners.HyperbandPruner(), objective, storage=path)
    schedule = study.summary().findings["pruning"]["schedule"]
    assert schedule.startswith(
        "57% with rungs at steps 1, 3, 9, 27; 24% with rungs at steps 3, 9, 27;"
    )
    assert schedule in tunekit.load_study(storage=path).summary()


def test_hyperband_bracket_sizes_match_paper():
    # Each trial is worse than all earlier ones, so it is pruned at its bracket's first rung.
    pruner = pruners.HyperbandPruner(max_resource=81)
    study = run_study(
        pruner, lambda trial: report_curve(trial, range(1, 82), final_loss=trial.number), 1430
    )
    counts = Counter(get_last_steps(study))
    assert [counts[step] for step in (1, 3, 9, 27, 81)] == pytest.approx(
        [810, 340, 150, 80, 50], abs=6
    )


def test_halving_promotes_top_fraction_at_each_rung():
    study = run_study(pruners.SuccessiveHalvingPruner(1, 3), n_trials=900)
    assert set(get_last_steps(study)) == {1, 3, 9, 27}
    assert np.mean(np.array(get_last_steps(study)) > 1) == pytest.approx(1 / 3, abs=0.06)


def test_halving_includes_running_trials_and_evaluates_rung_once():
    study = tunekit.create_study(pruner=pruners.SuccessiveHalvingPruner(2, 2))
    early, better, worse = study.ask_batch(3)
    decisions = []
    for trial, value, step in [(early, 5, 2), (better, 1, 2), (worse, 9, 2), (early, 5, 3)]:
        trial.report(value, step)
        decisions.append(trial.should_prune())
    assert decisions == [False, False, True, False]
