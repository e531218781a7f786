"""Contract tests for all samplers, and for model-based samplers in particular."""

import math
import warnings
from functools import partial

import numpy as np
import pytest

import tunekit
from tests.helpers import (
    MODEL_BASED_SAMPLERS,
    NON_ADAPTIVE_SAMPLERS,
    conditional_objective,
    summarize_trials,
)
from tunekit import samplers
from tunekit.samplers import AutoSampler, GPSampler, RandomSampler, TPESampler

GRID = {"rate": [1e-3, 0.1, 1], "drop": [0.0, 0.1, 0.2, 0.3]}
NON_EXHAUSTIVE = [
    *NON_ADAPTIVE_SAMPLERS,
    *(
        sampler_class
        for sampler_class in MODEL_BASED_SAMPLERS
        if sampler_class is not samplers.NSGAIISampler
    ),
    partial(samplers.NSGAIISampler, population_size=8),
    partial(TPESampler, multivariate=False),
    partial(samplers.QMCSampler, "halton"),
    partial(samplers.CmaEsSampler, use_separable_cma=True, restart_strategy="bipop"),
]
EXHAUSTIVE = [
    samplers.BruteForceSampler,
    partial(
        samplers.GridSampler,
        [
            {**GRID, "model": ["tree"], "depth": [1, 6, 30]},
            {**GRID, "model": ["net"], "layers": [1], "width_0": [8, 32]},
        ],
    ),
]
all_samplers = pytest.mark.parametrize("sampler_class", NON_EXHAUSTIVE + EXHAUSTIVE)
non_exhaustive_samplers = pytest.mark.parametrize("sampler_class", NON_EXHAUSTIVE)
model_based_samplers = pytest.mark.parametrize("sampler_class", MODEL_BASED_SAMPLERS)
sample_efficient_samplers = pytest.mark.parametrize("sampler_class", [TPESampler, GPSampler])


class DiscretizedTrial:
    """Wraps a trial to restrict the float parameters of `branching` to `GRID`."""

    def __init__(self, trial):
        self._trial = trial

    def suggest_float(self, name, *bounds, **options):
        return self._trial.suggest_ordinal(name, GRID[name])

    def __getattr__(self, name):
        return getattr(self._trial, name)


def flaky_objective(trial):
    is_brute_force = isinstance(trial.study.sampler, samplers.BruteForceSampler)
    loss = conditional_objective(DiscretizedTrial(trial) if is_brute_force else trial)
    if trial.number % 7 == 3:
        raise KeyError
    for step in range(1, 10):
        trial.report(loss + 1 / step, step)
        if trial.should_prune():
            raise tunekit.TrialPruned
    return loss


def run_study(sampler_class, objective, n_trials, seed=0, **options):
    study = tunekit.create_study(sampler=sampler_class(seed=seed), **options)
    study.optimize(objective, n_trials=n_trials, catch=KeyError)
    return study


def get_param_values(study, name, n_latest=0):
    return [trial.params[name] for trial in study.trials[-n_latest:] if name in trial.params]


@all_samplers
def test_resumed_study_matches_uninterrupted_study(sampler_class, path):
    tunekit.create_study(storage=path, sampler=sampler_class(seed=0), study_name="other name")
    for n_trials in (1, 2, 5, 1, 9, 14, 8):
        study = tunekit.load_study(storage=path)
        study.optimize(flaky_objective, n_trials=n_trials, catch=KeyError)
    assert summarize_trials(study) == summarize_trials(
        run_study(sampler_class, flaky_objective, 40)
    )


@all_samplers
def test_keyboard_interrupt_does_not_change_trials(sampler_class):
    interrupted = set()

    def objective(trial):
        if trial.number % 5 == 0 and trial.number not in interrupted:
            interrupted.add(trial.number)
            conditional_objective(
                DiscretizedTrial(trial) if sampler_class is samplers.BruteForceSampler else trial
            )
            raise KeyboardInterrupt
        return flaky_objective(trial)

    study = tunekit.create_study(sampler=sampler_class(seed=0))
    for _ in range(4):
        with pytest.raises(KeyboardInterrupt):
            study.optimize(objective, total_trials=20, catch=KeyError)
    study.optimize(objective, total_trials=20, catch=KeyError)
    assert summarize_trials(study) == summarize_trials(
        run_study(sampler_class, flaky_objective, 20)
    )


@all_samplers
def test_study_seed_or_sampler_seed_determines_trials(sampler_class):
    seeded_study = tunekit.create_study(sampler=sampler_class(), seed=1)
    seeded_study.optimize(flaky_objective, n_trials=12, catch=KeyError)
    assert summarize_trials(seeded_study) == summarize_trials(
        run_study(sampler_class, flaky_objective, 12, seed=1)
    )
    assert summarize_trials(seeded_study) != summarize_trials(
        run_study(sampler_class, flaky_objective, 12, seed=2)
    )


@non_exhaustive_samplers
def test_values_are_in_range_and_have_builtin_types(sampler_class):
    def objective(trial):
        trial.suggest_float("fixed", 2, 2)
        trial.suggest_int("only", 3, 3, log=True)
        trial.suggest_int("huge", -(2**62), 2**62)
        trial.suggest_categorical("single", [None])
        return conditional_objective(trial)

    for trial in run_study(sampler_class, objective, 30).trials:
        assert all(trial.distributions[name].contains(v) for name, v in trial.params.items())
        assert {type(value) for value in trial.params.values()} <= {int, float, str, type(None)}


@non_exhaustive_samplers
def test_batch_has_distinct_points(sampler_class):
    study = run_study(sampler_class, conditional_objective, 20)
    batch = study.ask_batch(8)
    for trial in batch:
        conditional_objective(trial)
    assert len({repr(trial.params) for trial in batch}) == 8


@non_exhaustive_samplers
@pytest.mark.parametrize(
    "transform",
    [
        lambda x: 1,
        lambda x: round(x),
        lambda x: math.inf,
        lambda x: math.inf if x > 0.6 else -math.inf if x < 0.02 else x,
        lambda x: 1.7e308 * (2 * x - 1),
        lambda x: 1e-300 * x,
    ],
)
def test_degenerate_results_cause_no_error_or_warning(sampler_class, transform):
    def objective(trial):
        return transform(trial.suggest_float("x", 0, 1)) + 0 * trial.suggest_float("y", 0, 1)

    with warnings.catch_warnings(action="error"):
        study = run_study(sampler_class, objective, 24)
        study.summary()
    assert len({repr(trial.params) for trial in study.trials}) == 24


@sample_efficient_samplers
@pytest.mark.parametrize("scale", [1e300, 1e-300, -1])
def test_converges_at_any_scale_and_direction(sampler_class, scale):
    def objective(trial):
        return scale * (trial.suggest_float("x", 0, 1) - 0.23) ** 2

    study = run_study(
        sampler_class, objective, 30, direction="minimize" if scale > 0 else "maximize"
    )
    assert study.best_params["x"] == pytest.approx(0.23, abs=0.01)


@model_based_samplers
def test_outperforms_random_search(sampler_class):
    def objective(trial):
        return sum((trial.suggest_float(f"x{i}", -5, 5) - 2) ** 2 for i in range(5))

    n_trials = 40 if sampler_class in (GPSampler, AutoSampler) else 500
    baseline = run_study(RandomSampler, objective, n_trials).best_value
    assert run_study(sampler_class, objective, n_trials).best_value < baseline / 2


@model_based_samplers
@pytest.mark.parametrize("log", [False, True])
def test_no_duplicates_until_space_is_exhausted(sampler_class, log):
    def objective(trial):
        return sum(abs(trial.suggest_int(name, 1, 10, log=log) - 3) for name in "ab")

    study = run_study(sampler_class, objective, 103)
    assert len({tuple(trial.params.values()) for trial in study.trials[:100]}) == 100


@model_based_samplers
def test_no_duplicates_in_conditional_space(sampler_class):
    def objective(trial):
        name = trial.suggest_categorical("branch", ["a", "b", "c"])
        return trial.suggest_int(name, 0, 9) + trial.suggest_int("shared", 0, 1)

    study = run_study(sampler_class, objective, 60)
    assert len({repr(trial.params) for trial in study.trials}) == 60


@pytest.mark.parametrize("sampler_class", [AutoSampler, TPESampler])
def test_avoids_region_of_failed_trials(sampler_class):
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        if x > 0.7:
            raise KeyError
        return -x + (y - 0.3) ** 2

    studies = [run_study(sampler_class, objective, 100, seed) for seed in range(3)]
    assert np.mean([trial.value is None for study in studies for trial in study.trials]) <= 0.3
    assert all(study.best_value < -0.67 for study in studies)


@sample_efficient_samplers
def test_shared_param_is_modelled_per_branch(sampler_class):
    def objective(trial):
        branch, rate = trial.suggest_categorical("b", ["u", "v"]), trial.suggest_float("rate", 0, 1)
        branch_value = trial.suggest_float(branch, 0, 1)
        return (rate - {"u": 0.15, "v": 0.85}[branch]) ** 2 + 0.1 * (branch_value - 0.4) ** 2

    study = run_study(sampler_class, objective, 30)
    for branch, best in [("u", 0.15), ("v", 0.85)]:
        for _ in range(25):
            study.enqueue_trial({"b": branch})
        study.optimize(objective, n_trials=25)
        assert np.median(get_param_values(study, "rate", n_latest=10)) == pytest.approx(
            best, abs=0.1
        )


@sample_efficient_samplers
def test_range_edit_preserves_and_reencodes_old_trials(sampler_class, path):
    def objective(trial, choices, high, log):
        letter = trial.suggest_categorical("letter", choices)
        return abs(math.log(trial.suggest_float("x", 0.1, high, log=log) / 2)) + (letter != "b")

    study = run_study(
        sampler_class,
        partial(objective, choices=["a", "b", "c"], high=10, log=False),
        40,
        storage=path,
    )
    before = study.trials
    study = tunekit.load_study(storage=path)
    study.optimize(partial(objective, choices=["d", "c", "b"], high=1000, log=True), n_trials=8)
    assert study.trials[:40] == before
    params = [trial.params for trial in study.trials if trial.params["letter"] != "a"]
    expected_points = [
        [("dcb".index(p["letter"]) + 0.5) / 3, math.log10(p["x"] * 10) / 4] for p in params
    ]
    assert study.history.results.points == pytest.approx(np.array(expected_points))


@pytest.mark.parametrize("sampler_class", [TPESampler, GPSampler, samplers.CmaEsSampler])
def test_results_outside_narrowed_range_are_ignored(sampler_class):
    def objective(trial, low):
        x = trial.suggest_float("x", low, 5)
        return min(x**2 - 9, 5 * (x - 4) ** 2) if x < 3 else (x - 4) ** 2

    study = run_study(sampler_class, partial(objective, low=-5), 40)
    study.optimize(partial(objective, low=3), n_trials=40)
    assert np.median(get_param_values(study, "x", n_latest=20)) == pytest.approx(4, abs=0.2)


@pytest.mark.parametrize("sampler_class", [TPESampler, GPSampler, samplers.CmaEsSampler])
def test_bound_can_depend_on_another_param(sampler_class):
    def objective(trial):
        a = trial.suggest_float("a", 0, 9)
        return (a - 2) ** 2 + (trial.suggest_float("b", a, 10) - 7) ** 2

    study = run_study(sampler_class, objective, 40 if sampler_class is GPSampler else 150)
    assert all(trial.params["a"] <= trial.params["b"] <= 10 for trial in study.trials)
    assert study.best_value < 0.02


@model_based_samplers
def test_choices_can_differ_per_branch(sampler_class):
    def objective(trial):
        branch = trial.suggest_categorical("m", ["a", "b"])
        choice = trial.suggest_categorical("o", {"a": ["p", "q"], "b": ["r", "s", "t"]}[branch])
        return "pqrst".index(choice) + trial.suggest_float("x", 0, 1)

    assert run_study(sampler_class, objective, 60).best_params["o"] == "p"


@model_based_samplers
def test_params_can_be_added_and_removed_between_runs(sampler_class):
    study = run_study(
        sampler_class, lambda t: t.suggest_float("old", 0, 1) + t.suggest_float("x", 0, 1), 12
    )
    study.optimize(lambda t: t.suggest_float("x", 0, 1) + t.suggest_float("new", 0, 1), n_trials=60)
    assert min(trial.value for trial in study.trials[12:]) < 0.35


@sample_efficient_samplers
def test_few_duplicates_when_range_differs_per_branch(sampler_class):
    def objective(trial):
        is_deep = trial.suggest_categorical("model", ["forest", "boost"]) == "forest"
        return (trial.suggest_int("depth", 1, 30 if is_deep else 10) - 5) ** 2 + is_deep

    study = run_study(sampler_class, objective, 40)
    assert len({repr(trial.params) for trial in study.trials}) >= 38
    assert study.best_params == {"model": "boost", "depth": 5}


@pytest.mark.parametrize("n_trials", [1, 2])
def test_converges_after_repeated_range_edits(n_trials):
    def objective(trial, letters, low, high):
        is_mismatch = trial.suggest_categorical("letter", list(letters)) != "a"
        return is_mismatch + abs(trial.suggest_float("x", low, high) - 4) / 9

    study = tunekit.create_study(sampler=TPESampler(seed=0))
    for size in (2, 3, 4, 5):
        study.optimize(
            partial(objective, letters="abcde"[:size], low=-size, high=size + 3), n_trials
        )
    study.optimize(partial(objective, letters="abcde", low=-5, high=8), 60)
    study.optimize(partial(objective, letters="edcba", low=3, high=50), 20)
    assert np.median([trial.value for trial in study.trials[-20:]]) < 0.5


@sample_efficient_samplers
def test_failed_points_are_retried_when_space_is_exhausted(sampler_class):
    def objective(trial):
        loss = trial.suggest_int("a", 0, 3) + trial.suggest_int("b", 0, 3)
        return loss if trial.number >= 10 else {}["bug"]

    study = run_study(sampler_class, objective, 26)
    assert len({repr(trial.params) for trial in study.trials[10:]}) == 16


@pytest.mark.parametrize("sampler_class", [AutoSampler, TPESampler])
def test_param_skipped_by_failure_is_not_treated_as_inactive(sampler_class):
    def objective(trial):
        size = trial.suggest_float("size", 0, 1)
        if size > 0.6:
            raise KeyError
        return trial.suggest_float("z", 0, 1) ** 2 - size

    studies = [run_study(sampler_class, objective, 60, seed) for seed in range(3)]
    assert np.mean([trial.value is None for study in studies for trial in study.trials]) < 0.25
    assert np.median([study.best_value for study in studies]) < -0.5


@pytest.mark.parametrize(
    "corrupt_loss",
    [
        lambda loss, x, uniform: 1e10 if x[0] + x[1] > 0.8 else loss,
        lambda loss, x, uniform: 2 if x[0] > 0.45 else loss,
        lambda loss, x, uniform: loss + 100 / uniform if uniform < 0.2 else loss,
        lambda loss, x, uniform: math.nan if uniform < 0.2 else loss,
    ],
    ids=["penalty", "placeholder", "divergence", "nan"],
)
def test_default_sampler_is_robust_to_outliers(corrupt_loss):
    def objective(trial):
        x = np.array([trial.suggest_float(f"x{i}", 0, 1) for i in range(4)])
        return corrupt_loss(((x - 0.35) ** 2).sum(), x, rng.random())

    rng = np.random.default_rng(0)
    assert (
        np.median([run_study(AutoSampler, objective, 60, s).best_value for s in range(5)]) < 0.002
    )


@non_exhaustive_samplers
def test_continuous_values_are_strictly_inside_bounds(sampler_class):
    def objective(trial):
        low, high = trial.suggest_float("low", 0, 1), trial.suggest_float("high", 1, 9, log=True)
        assert 0 < low < 1 < high < 9
        return low - high

    assert run_study(sampler_class, objective, 60).best_value < -6


def test_optimum_in_corner_is_not_resampled():
    study = run_study(AutoSampler, lambda t: sum(t.suggest_float(name, 0, 1) for name in "xyz"), 60)
    points = study.history.results.points
    distances = [np.abs(points[:row] - points[row]).max(axis=1).min() for row in range(1, 60)]
    assert study.best_value < 0.001
    assert sum(distance < 0.001 for distance in distances) <= 2


@non_exhaustive_samplers
@pytest.mark.parametrize("method", ["suggest_categorical", "suggest_ordinal"])
def test_added_choice_is_sampled(sampler_class, method):
    def objective(trial, choices):
        return "abcd".index(getattr(trial, method)("c", choices)) + trial.suggest_float("x", 0, 1)

    study = run_study(sampler_class, partial(objective, choices=list("abc")), 60)
    study.optimize(partial(objective, choices=list("abcd")), n_trials=12)
    assert "d" in get_param_values(study, "c")
