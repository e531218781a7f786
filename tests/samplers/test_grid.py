import itertools

import numpy as np
import pytest

import tunekit
from tests.samplers.helpers import get_sorted_points, mixed_objective, run_study, suggest_vector
from tunekit.exceptions import SearchExhausted
from tunekit.samplers import GridSampler


def test_each_grid_point_runs_once_with_queued_trials_and_reruns():
    grid = {"a": [0, 1, 2], "b": np.array([0.1, 0.3, 0.3])}
    study = tunekit.create_study(sampler=GridSampler(grid))
    study.optimize(mixed_objective, n_trials=1)
    untried = [
        p for p in itertools.product([0, 1, 2], [0.1, 0.3]) if p not in get_sorted_points(study)
    ]
    study.enqueue_trial(dict(zip("ab", untried[0], strict=True)))
    study.enqueue_trial({"a": untried[-1][0]})
    study.enqueue_trial({"a": 7, "b": 0.5})
    for _ in range(2):
        study.optimize(mixed_objective, n_trials=99)
        assert get_sorted_points(study) == [*itertools.product([0, 1, 2], [0.1, 0.3]), (7, 0.5)]
    with pytest.raises(SearchExhausted):
        study.ask()
    study.sampler = GridSampler({**grid, "a": [0, 1, 2, 3]})
    assert len(study.ask_batch(5)) == 2


def test_partially_queued_point_skips_fully_queued_point():
    study = tunekit.create_study(sampler=GridSampler({"a": [1, 2], "b": [0.0, 1.0]}))
    study.enqueue_trial({"a": 1})
    study.enqueue_trial({"a": 1, "b": 0.0})
    study.optimize(mixed_objective)
    assert get_sorted_points(study) == [(1, 0), (1, 1), (2, 0), (2, 1)]


def test_overlapping_grids_run_common_points_once():
    grids = [{"a": [0, 1], "b": [0.5]}, {"a": [1, 2], "b": [0.5]}]
    assert get_sorted_points(run_study(GridSampler(grids), mixed_objective)) == [
        (0, 0.5),
        (1, 0.5),
        (2, 0.5),
    ]


def test_large_grid_is_not_materialized():
    sampler = GridSampler({f"x{i}": [-1, 0, 1, 2] for i in range(40)})
    assert (
        len(
            set(
                get_sorted_points(
                    run_study(sampler, lambda trial: suggest_vector(trial, 40).sum(), 20)
                )
            )
        )
        == 20
    )


def test_error_names_param_missing_from_grid():
    with pytest.raises(ValueError, match="'b', which is not in the grid"):
        run_study(GridSampler({"a": [1]}), mixed_objective)
