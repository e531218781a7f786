import pytest

from tests.samplers.helpers import get_sorted_points, mixed_objective, run_study
from tunekit.samplers import BruteForceSampler


def test_brute_force_enumerates_branches_dependent_ranges_and_failures():
    def objective(trial):
        if trial.suggest_categorical("kind", ["flat", "deep", "broken"]) == "deep":
            return trial.suggest_int("b", trial.suggest_int("a", 0, 2), 2)
        if trial.params["kind"] == "broken":
            raise ZeroDivisionError
        return trial.suggest_float("x", 0, 0.2, step=0.1)

    study = run_study(BruteForceSampler(), objective, catch=ZeroDivisionError)
    assert len(study.trials) == len(set(get_sorted_points(study))) == 6 + 3 + 1
    with pytest.raises(ValueError, match="requires a step for 'b'"):
        run_study(BruteForceSampler(), mixed_objective)
