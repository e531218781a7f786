import numpy as np
import pytest

import tunekit
from tests.helpers import (
    MODEL_BASED_SAMPLERS,
    NON_ADAPTIVE_SAMPLERS,
    conditional_objective,
    get_states,
    quadratic_objective,
    summarize_trials,
)
from tunekit.samplers import AutoSampler, RandomSampler, TPESampler

DEFAULTS = {"rate": 3e-4, "kind": None, "width": 128, "depth": 7}


def defaults_objective(trial, rate=3e-4):
    loss = np.log10(trial.suggest_float("rate", 1e-5, 1, log=True, default=rate) / 1e-3) ** 2
    if trial.suggest_categorical("kind", ["a", "b", None], default=None) is None:
        loss += trial.suggest_ordinal("width", [8, 32, 128], default=128) / 1000
    return loss + trial.suggest_int("depth", 1, 9, default=7) / 100


def sphere_objective(trial, centre=0.8, high=1):
    return sum((trial.suggest_float(f"x{i}", 0, high) - centre) ** 2 for i in range(6))


def run_study(objective, n_trials, **options):
    study = tunekit.create_study(**{"seed": 0, **options})
    study.optimize(objective, n_trials=n_trials)
    return study


@pytest.mark.parametrize("sampler_class", MODEL_BASED_SAMPLERS)
def test_first_trial_uses_defaults_and_next_trials_are_nearby(sampler_class):
    study = run_study(defaults_objective, 6, sampler=sampler_class())
    assert study.trials[0].params == DEFAULTS
    assert len({repr(trial.params) for trial in study.trials}) == 6
    assert np.median([trial.params["rate"] for trial in study.trials]) < 3e-3


@pytest.mark.parametrize("sampler_class", NON_ADAPTIVE_SAMPLERS)
def test_model_free_sampler_ignores_defaults(sampler_class):
    assert run_study(defaults_objective, 1, sampler=sampler_class()).trials[0].params != DEFAULTS


def test_defaults_run_after_queued_trials_and_are_not_pruned(path):
    def objective(trial):
        loss = defaults_objective(trial)
        trial.report(loss, 0)
        if trial.should_prune():
            raise tunekit.TrialPruned
        return loss

    study = tunekit.create_study(storage=path, pruner=tunekit.pruners.ThresholdPruner(upper=0.2))
    study.enqueue_trial({"rate": 1e-3, "kind": "a"})
    study.optimize(objective, n_trials=2, n_jobs=2)
    assert get_states(study) == ["COMPLETE"] * 2
    assert study.trials[1].params == DEFAULTS
    gain = study.trials[1].value - study.best_value
    assert f"(trial 1); the best improved on it by {gain:.4g}" in study.summary()


def test_fixed_trial_falls_back_to_defaults():
    defaults_objective(trial := tunekit.trial.FixedTrial({"depth": 2}))
    assert trial.params == DEFAULTS | {"depth": 2}


@pytest.mark.parametrize("default", [2, 0.25, "x", None])
def test_out_of_range_default_raises_in_suggest(default):
    with pytest.raises(ValueError, match="default of 'p'"):
        tunekit.create_study().ask().suggest_float("p", 0, 1, step=0.1, default=default)


def test_changed_default_is_not_a_range_edit():
    study = run_study(defaults_objective, 8)
    before = study.history
    study.optimize(lambda trial: defaults_objective(trial, rate=0.1), n_trials=2)
    assert (study.history.params, len(study.history.results)) == (before.params, 10)
    assert study.history.defaults["rate"] == 0.1


@pytest.mark.parametrize("sampler_class", [AutoSampler, TPESampler])
def test_source_transfers_across_ranges_scale_and_direction(sampler_class):
    def source_objective(trial):
        return -1e6 * sphere_objective(trial, 0.77, high=1.5) - trial.suggest_int("other", 0, 3)

    source = run_study(source_objective, 50, direction="maximize", study_name="last month")
    warm, cold = (
        run_study(sphere_objective, 12, sampler=sampler_class(), learn_from=s)
        for s in ([source], None)
    )
    assert warm.best_value < cold.best_value / 3
    assert len(warm.trials) == 12
    assert "'last month' was informative" in warm.summary()


def test_anticorrelated_source_is_downweighted():
    study = run_study(
        sphere_objective, 45, learn_from=[run_study(lambda trial: -sphere_objective(trial), 30)]
    )
    assert study.best_value < 0.01
    assert "was uninformative" in study.summary()


def test_resume_is_deterministic_when_source_changes_or_is_deleted(storage):
    source = run_study(
        lambda trial: 2 * defaults_objective(trial), 15, storage=storage, study_name="source"
    )
    uninterrupted = run_study(defaults_objective, 14, learn_from=[source])
    options = {"storage": storage, "study_name": "new", "load_if_exists": True}
    run_study(defaults_objective, 2, learn_from=[source], **options)
    source.optimize(defaults_objective, n_trials=3)
    run_study(defaults_objective, 5, learn_from=[source], **options)
    tunekit.delete_study(storage=storage, study_name="source")
    assert summarize_trials(run_study(defaults_objective, 7, **options)) == summarize_trials(
        uninterrupted
    )


def test_source_without_shared_params_raises_recoverable_error(path):
    unrelated = run_study(sphere_objective, 3, study_name="unrelated")
    study = tunekit.create_study(storage=path, learn_from=[unrelated])
    with pytest.raises(ValueError, match=r"'unrelated' shares no parameter.*'x0'.*\['x'\]"):
        study.optimize(quadratic_objective, n_trials=5)
    study = run_study(quadratic_objective, 2, storage=path, load_if_exists=True, learn_from=[])
    assert get_states(study) == ["COMPLETE"] * 3
    with pytest.raises(ValueError, match="shares no parameter"):
        tunekit.create_study(storage=path, load_if_exists=True, learn_from=[unrelated])
    assert len(run_study(quadratic_objective, 1, storage=path, load_if_exists=True).trials) == 4


def test_source_can_cover_single_branch():
    source = run_study(lambda trial: abs(trial.suggest_int("depth", 1, 30) - 6), 8)
    for seed in range(4):
        assert (
            len(run_study(conditional_objective, 12, seed=seed, learn_from=[source]).trials) == 12
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"learn_from": ["old.db"]}, "load_study"),
        (lambda: {"learn_from": [tunekit.create_study()]}, "no completed trial"),
        (
            lambda: {"learn_from": [run_study(sphere_objective, 2)], "sampler": RandomSampler()},
            "model-based",
        ),
    ],
)
def test_invalid_source_raises(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tunekit.create_study(**options())
