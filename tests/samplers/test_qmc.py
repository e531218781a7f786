from collections import Counter

import numpy as np
import pytest
from scipy import stats

import tunekit
from tests.helpers import conditional_objective, summarize_trials
from tests.samplers.helpers import get_sorted_points, run_study, suggest_vector
from tunekit.samplers import QMCSampler


@pytest.mark.parametrize("qmc_type", ["sobol", "halton"])
def test_qmc_has_low_discrepancy_from_first_trial_in_high_dimensions(qmc_type):
    study = run_study(QMCSampler(qmc_type), lambda trial: suggest_vector(trial, 20).sum(), 64)
    points = np.array(get_sorted_points(study)) / 10 + 0.5
    random_discrepancy = stats.qmc.discrepancy(np.random.default_rng(0).random((64, 4)))
    assert stats.qmc.discrepancy(points[:, :4]) < random_discrepancy / 3
    if qmc_type == "sobol":
        assert all(len(set((column * 64).astype(int))) == 64 for column in points.T)


def test_qmc_points_are_independent_of_evaluation_order():
    study = tunekit.create_study(sampler=QMCSampler(), seed=0)
    for trial in reversed(study.ask_batch(32)):
        study.tell(trial, conditional_objective(trial))
    assert summarize_trials(study) == summarize_trials(
        run_study(QMCSampler(), conditional_objective, 32)
    )
    assert Counter(trial.params["model"] for trial in study.trials) == {"tree": 16, "net": 16}
