import numpy as np
import pytest
from scipy import stats

import tunekit
from tunekit.samplers.gp.acquisition import compute_log_expected_improvement


def test_log_expected_improvement_matches_closed_form_without_underflow():
    z = np.linspace(-6, 6, 25)
    expected = 2 * (z * stats.norm.cdf(z) + stats.norm.pdf(z))
    actual = np.exp(compute_log_expected_improvement(-2 * z, np.full(25, 2.0), 0))
    assert actual == pytest.approx(expected, rel=1e-3)
    tail = compute_log_expected_improvement(np.array([40.0, 400, 4000]), np.ones(3), 0)
    assert np.all(np.isfinite(tail))
    assert np.all(np.diff(tail) < 0)


def test_converges_with_placeholder_value_for_infeasible_trials():
    def objective(trial):
        point = [trial.suggest_float(name, 0, 1) for name in "abc"]
        trial.set_constraint("sum", excess := sum(point) - 1.2)
        return 0.0 if excess > 0 else 0.3 + sum((x - 0.5) ** 2 for x in point)

    study = tunekit.create_study(seed=0)
    study.optimize(objective, n_trials=40)
    assert study.best_value < 0.33 + 0.002
