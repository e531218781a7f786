import numpy as np

import tunekit
from tests.helpers import conditional_objective
from tests.samplers.helpers import run_study
from tunekit.history import EncodedSpace
from tunekit.samplers import RandomSampler


def test_nested_branch_conditions_are_inferred():
    def objective(trial):
        solver, penalty = (trial.suggest_categorical(n, ["p", "q", "r"]) for n in ("s", "p"))
        if solver != "p" and penalty == "q":
            trial.suggest_float("ratio", 0, 1)
        return conditional_objective(trial)

    space = EncodedSpace.from_history(run_study(RandomSampler(), objective, 200).history)
    points = np.random.default_rng(1).random((100, len(space.params)))
    space.scale.snap_points(points)
    values = [
        {
            p.name: p.distribution.decode(p.distribution.unit_to_code(u))
            for p, u in zip(space.params, row, strict=True)
        }
        for row in points
    ]
    space.branches.mask_inactive(points, np.zeros(len(space.params), dtype=bool))
    for point, params in zip(points, values, strict=True):
        objective(trial := tunekit.trial.FixedTrial(params))
        assert [p.name in trial.params for p in space.params] == list(~np.isnan(point))
