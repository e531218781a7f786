import itertools

import pytest

import tunekit
from tests.helpers import MODEL_BASED_SAMPLERS, NON_ADAPTIVE_SAMPLERS, get_states
from tests.storages.helpers import run_sql
from tunekit import samplers
from tunekit.exceptions import DrawRejected, RuleNotMet, SearchExhausted

WIDTHS, HEADS = range(20, 40), range(3, 20)
VALID_POINTS = sorted((w, h) for w, h in itertools.product(WIDTHS, HEADS) if w % h == 0)
GRID_SAMPLERS = [
    samplers.GridSampler({"width": WIDTHS, "heads": HEADS}),
    samplers.BruteForceSampler(),
]


def divisible_objective(trial):
    width, heads = trial.suggest_int("width", 20, 39), trial.suggest_int("heads", 3, 19)
    trial.set_user_attr(f"tried {width} {heads}", True)
    trial.require(width % heads == 0)
    return abs(width - 30) + abs(heads - 6)


def mixed_objective(trial):
    return trial.suggest_float("rate", 0, 1) + divisible_objective(trial)


def list_points(study):
    return sorted((t.params["width"], t.params["heads"]) for t in study.trials if t.values)


@pytest.mark.parametrize("objective", [divisible_objective, mixed_objective])
@pytest.mark.parametrize("sampler", MODEL_BASED_SAMPLERS + NON_ADAPTIVE_SAMPLERS)
def test_rejected_draws_use_no_trials_and_resume_is_deterministic(sampler, objective, path):
    study = tunekit.create_study(sampler=sampler(), seed=0)
    study.optimize(objective, n_trials=14)
    assert get_states(study) == ["COMPLETE"] * 14
    assert set(list_points(study)) <= set(VALID_POINTS)
    assert [len(trial.user_attrs) for trial in study.trials] == [1] * 14
    for total in (8, 14):
        resumed = tunekit.create_study(storage=path, sampler=sampler(), seed=0, load_if_exists=True)
        resumed.optimize(objective, total_trials=total)
    assert [t.params for t in resumed.trials] == [t.params for t in study.trials]


@pytest.mark.parametrize("objective", [divisible_objective, mixed_objective])
def test_rejections_cause_no_storage_writes(path, objective, monkeypatch):
    monkeypatch.setattr(tunekit.running.heartbeat, "SAVE_INTERVAL_SECONDS", 60)
    study, calls = tunekit.create_study(storage=path, seed=0), []
    study.optimize(lambda trial: calls.append(0) or objective(trial), n_trials=10)
    ((n_writes,),) = run_sql(f"sqlite:///{path}", "SELECT COUNT(*) FROM tunekit_writes")
    assert len(calls) > 40
    assert n_writes <= 32


@pytest.mark.parametrize("sampler", [samplers.GPSampler, samplers.TPESampler])
def test_model_based_sampler_avoids_rejected_region(sampler):
    def objective(trial):
        calls.append(trial.number)
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        trial.require(x + y < 0.45)
        return (x - 0.3) ** 2 + (y - 0.4) ** 2

    study, calls = tunekit.create_study(sampler=sampler(), seed=0), []
    study.optimize(objective, n_trials=60)
    assert sum(number >= 30 for number in calls) < 4 * 30  # Random sampling needs ten per trial.
    assert study.best_value < 0.036


@pytest.mark.parametrize("sampler", GRID_SAMPLERS)
def test_grid_skips_points_that_violate_constraint(sampler, storage):
    tunekit.create_study(storage=storage, sampler=sampler).optimize(divisible_objective, n_trials=9)
    for _ in range(2):
        study = tunekit.load_study(storage=storage)
        study.optimize(divisible_objective)
        assert list_points(study) == VALID_POINTS
        assert get_states(study) == ["COMPLETE"] * len(VALID_POINTS)
    study.enqueue_trial({"width": 30, "heads": 6})
    study.optimize(divisible_objective)
    assert study.trials[-1].value == 0
    assert get_states(study) == ["COMPLETE"] * (len(VALID_POINTS) + 1)


@pytest.mark.parametrize("sampler", [*GRID_SAMPLERS, samplers.TPESampler()])
def test_parallel_workers_evaluate_each_valid_point_once(sampler):
    study = tunekit.create_study(sampler=sampler)
    study.optimize(
        divisible_objective, n_jobs=3, total_trials=None if sampler in GRID_SAMPLERS else 30
    )
    assert list_points(study) == (
        VALID_POINTS if sampler in GRID_SAMPLERS else sorted(set(list_points(study)))
    )
    assert "FAIL" not in get_states(study)


def test_exhausted_space_repeats_valid_points():
    study = tunekit.create_study(sampler=samplers.TPESampler(), seed=0)
    study.optimize(lambda t: t.require(t.suggest_int("n", 0, 9) < 2) or 0, n_trials=5)
    assert {trial.params["n"] for trial in study.trials[:2]} == {0, 1}
    assert get_states(study) == ["COMPLETE"] * 5


@pytest.mark.parametrize("sampler", [*GRID_SAMPLERS, samplers.AutoSampler()])
def test_rejection_after_ask_clears_params_and_allows_resuggesting(sampler, path):
    study, n_rejected = tunekit.create_study(storage=path, sampler=sampler, seed=0), 0
    for _ in range(5):
        trial = study.ask()
        while True:
            try:
                value = divisible_objective(trial)
                break
            except DrawRejected:
                n_rejected += 1
                assert trial.params == {} == study.trials[trial.number].user_attrs
        finished = tunekit.load_study(storage=path).tell(trial.number, value)
        assert finished.params == trial.params
        assert len(finished.user_attrs) == 1
    assert n_rejected
    assert len(set(list_points(study)) & set(VALID_POINTS)) == 5


def test_rejection_after_ask_raises_search_exhausted_at_end_of_grid():
    study = tunekit.create_study(sampler=samplers.GridSampler({"n": [1]}))
    trial = study.ask()
    with pytest.raises(SearchExhausted):
        trial.require(trial.suggest_int("n", 1, 2) == 2)
    assert study.trials == []


@pytest.mark.parametrize("objective", [divisible_objective, mixed_objective])
def test_enqueued_values_that_violate_constraint_fail_only_their_trial(objective):
    study = tunekit.create_study(sampler=samplers.RandomSampler())
    study.enqueue_trial({"width": 23, "heads": 5})
    study.enqueue_trial({"width": 22})
    study.optimize(objective, n_trials=3)
    assert get_states(study) == ["FAIL", "COMPLETE", "COMPLETE"]
    assert "rejected the enqueued values" in study.trials[0].error.message
    assert study.trials[1].params["heads"] == 11
    study.enqueue_trial({"width": 23, "heads": 5})
    with pytest.raises(RuleNotMet):
        divisible_objective(study.ask())
    assert get_states(study)[-1] == "FAIL"


def test_max_consecutive_rejections_raises_rule_not_met():
    study, calls = tunekit.create_study(), []
    with pytest.raises(RuleNotMet, match="1,000 consecutive draws"):
        study.optimize(lambda t: calls.append(0) or t.require(t.suggest_float("x", 0, 1) > 2), 5)
    assert len(calls) == 1000
    assert get_states(study) == ["FAIL"]


def test_objective_restarts_even_if_it_catches_draw_rejected():
    def objective(trial):
        try:
            return divisible_objective(trial)
        except Exception:
            return 1e9

    study = tunekit.create_study(seed=0)
    study.optimize(objective, n_trials=4)
    assert len(set(list_points(study)) & set(VALID_POINTS)) == 4
    assert study.best_value < 1e9


def test_defaults_that_violate_constraint_are_skipped():
    study = tunekit.create_study()
    study.optimize(lambda t: t.require(t.suggest_int("n", 0, 9, default=3) != 3) or 0, n_trials=1)
    assert study.best_params["n"] != 3
    assert not study.summary().findings["defaults"]


def test_exhausted_grid_completes_enqueued_params_or_fails_fast():
    study, calls = tunekit.create_study(sampler=GRID_SAMPLERS[0]), []
    study.optimize(divisible_objective)
    study.enqueue_trial({"width": 22})
    study.enqueue_trial({"width": 23})
    study.optimize(lambda trial: calls.append(0) or divisible_objective(trial))
    valid, invalid = study.trials[-2:]
    assert valid.params["heads"] == 11
    assert invalid.error.type == "RuleNotMet"
    assert len(calls) < 9


def test_tell_raises_for_rejected_values():
    study = tunekit.create_study()
    with pytest.raises(DrawRejected):
        (trial := study.ask()).require(trial.suggest_float("x", 0, 1) > 1)
    with pytest.raises(ValueError, match="Suggest them again"):
        study.tell(trial, 0)


@pytest.mark.parametrize("sampler", [samplers.GPSampler, samplers.TPESampler])
def test_valid_points_are_not_repeated_while_untried_ones_remain(sampler):
    study = tunekit.create_study(sampler=sampler(), seed=0)
    study.optimize(divisible_objective, n_trials=len(VALID_POINTS) - 3)
    assert len(set(list_points(study))) == len(VALID_POINTS) - 3


def test_out_of_range_default_is_ignored_outside_baseline_trial():
    def objective(trial):
        first = trial.suggest_int("w1", 16, 512, default=256)
        return first + trial.suggest_int("w2", 8, first, default=128)

    study = tunekit.create_study(seed=0)
    study.optimize(objective, n_trials=20)
    assert study.trials[0].params == {"w1": 256, "w2": 128}
    assert objective(study.best_trial) == study.best_value < 128


@pytest.mark.parametrize(
    "sampler", [samplers.AutoSampler, samplers.TPESampler, samplers.RandomSampler]
)
@pytest.mark.parametrize(
    "is_valid", [lambda w: sum(w) <= 1, lambda w: sum(w) >= 9, lambda w: w == sorted(w)]
)
def test_constraint_on_ten_params_is_satisfied(sampler, is_valid):
    def objective(trial):
        weights = [trial.suggest_float(f"w{index}", 0, 1) for index in range(10)]
        trial.require(is_valid(weights))
        return sum((weight - 0.3) ** 2 for weight in weights)

    study = tunekit.create_study(sampler=sampler(), seed=0)
    study.optimize(objective, n_trials=8)
    assert len({trial.value for trial in study.trials}) == 8


def test_sampler_falls_back_to_known_valid_point():
    study = tunekit.create_study(sampler=samplers.TPESampler())
    study.enqueue_trial({"x": 0.25})
    study.optimize(lambda t: t.require(abs(t.suggest_float("x", 0, 1) - 0.25) < 1e-12) or 0, 3)
    assert get_states(study) == ["COMPLETE"] * 3


def test_grid_finds_sparse_valid_points():
    def objective(trial):
        point = trial.suggest_int("a", 0, 49), trial.suggest_int("b", 0, 49)
        trial.require(point in [(3, 4), (40, 41)])
        return point[0]

    study = tunekit.create_study(sampler=samplers.GridSampler({"a": range(50), "b": range(50)}))
    study.optimize(objective)
    assert sorted(trial.value for trial in study.trials) == [3, 40]


@pytest.mark.parametrize("sampler", [samplers.AutoSampler, samplers.TPESampler])
def test_rejected_discrete_point_is_not_redrawn_after_resume(sampler, path):
    def objective(trial):
        point = trial.suggest_int("a", 0, 5), trial.suggest_int("b", 0, 5)
        calls.append(point)
        trial.require(sum(point) < 2)
        return sum(point)

    calls = []
    for _ in range(2):
        study = tunekit.create_study(storage=path, sampler=sampler(), seed=0, load_if_exists=True)
        study.optimize(objective, n_trials=10)
    rejected = [point for point in calls if sum(point) >= 2]
    assert len(rejected) == len(set(rejected))
