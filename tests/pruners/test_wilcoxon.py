import numpy as np
import pytest
from scipy import stats

import tunekit
from tunekit.pruners.wilcoxon import compute_signed_rank_p_value


@pytest.mark.parametrize(("size", "method"), [(3, "exact"), (20, "exact"), (200, "approx")])
def test_signed_rank_p_value_matches_scipy(size, method):
    differences = np.random.default_rng(size).normal(0.2, 1, size)
    expected = stats.wilcoxon(differences, alternative="greater", method=method).pvalue
    assert compute_signed_rank_p_value(differences) == pytest.approx(expected)


def test_trial_with_best_running_mean_is_not_pruned():
    study = tunekit.create_study(pruner=tunekit.pruners.WilcoxonPruner())
    losses = dict(enumerate([1] * 8 + [50] * 8))
    study.add_trial(tunekit.create_trial(value=25.5, intermediate_values=losses))
    trial, decisions = study.ask(), []
    for step, loss in losses.items():
        trial.report(loss + 1, step)
        decisions.append(trial.should_prune())
    assert not any(decisions[:8])
    assert decisions[-1]
