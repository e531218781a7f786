import gc
import math
import pickle
import weakref

import optuna
import pytest

import tunekit
from tests.helpers import get_states, quadratic_objective, run_concurrent_workers
from tunekit.integration import OptunaPruner, OptunaSampler

optuna.logging.set_verbosity(optuna.logging.ERROR)


def create_study(seed=0, **options):
    options = {"sampler": OptunaSampler(seed), "pruner": OptunaPruner(), **options}
    return optuna.create_study(**options)


def summarize_trials(study):
    return [(t.state.name, t.params, t.intermediate_values) for t in study.trials]


def training_objective(trial):
    """Conditional, with every parameter type. It also prunes, fails and sets a constraint."""
    loss = abs(math.log10(trial.suggest_float("rate", 1e-4, 1, log=True)) + 1)
    trial.suggest_int("constant", 3, 3)
    if trial.suggest_categorical("model", ["tree", "net", None]) == "tree":
        loss += abs(trial.suggest_int("depth", 1, 30, log=True) - 6) / 10
    else:
        loss += trial.suggest_float("drop", 0, 0.5, step=0.1)
    if trial.number == 4:
        raise ZeroDivisionError
    trial.set_constraint("rate", trial.params["rate"] - 0.2)
    for step in range(12):
        trial.report(loss + 1 / (step + 1), step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return loss


@pytest.mark.parametrize("is_stored", [False, True])
def test_trials_equal_those_of_native_study(is_stored, path):
    studies = (
        create_study(storage=f"sqlite:///{path}" if is_stored else None),
        tunekit.create_study(seed=0),
    )
    for study in studies:
        study.optimize(training_objective, n_trials=3)
        study.enqueue_trial({"rate": 0.001})
        study.optimize(training_objective, n_trials=13, catch=ZeroDivisionError)
    assert summarize_trials(studies[0]) == summarize_trials(studies[1])
    assert set(get_states(studies[0])) == {"COMPLETE", "PRUNED", "FAIL"}


def test_multi_objective_trials_equal_those_of_native_study():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        return x + y, x - y

    directions = ["minimize", "maximize"]
    studies = (
        create_study(directions=directions),
        tunekit.create_study(seed=0, directions=directions),
    )
    for study in studies:
        study.optimize(objective, n_trials=10)
    assert summarize_trials(studies[0]) == summarize_trials(studies[1])


@pytest.mark.parametrize("method", ["load", "pickle"])
def test_resumed_study_equals_uninterrupted_study(method, path):
    options = {"storage": f"sqlite:///{path}", "study_name": "s", "load_if_exists": True}
    expected, study = create_study(), create_study(**options if method == "load" else {})
    expected.optimize(training_objective, n_trials=12, catch=ZeroDivisionError)
    for _ in range(4):
        study.optimize(training_objective, n_trials=3, catch=ZeroDivisionError)
        study = create_study(**options) if method == "load" else pickle.loads(pickle.dumps(study))
    assert summarize_trials(study) == summarize_trials(expected)


def test_trial_pickled_between_suggestions_keeps_its_values():
    trial = create_study().ask()
    x = trial.suggest_float("x", 0, 1)
    trial = pickle.loads(pickle.dumps(trial))
    y = trial.suggest_float("y", 2, 3)
    assert trial.study.tell(trial, 1).params == {"x": x, "y": y}


def test_running_trials_of_other_workers_are_not_duplicated(path):
    options = {"storage": f"sqlite:///{path}", "study_name": "s", "load_if_exists": True}
    workers = [create_study(**options) for _ in range(2)]
    workers[0].optimize(lambda trial: trial.suggest_int("n", 0, 11), n_trials=6)
    trials = [workers[index % 2].ask() for index in range(6)]
    for trial in reversed(trials):
        trial.suggest_int("n", 0, 11)
    assert sorted(trial.params["n"] for trial in workers[0].trials) == list(range(12))


def test_threads_share_sampler_and_pruner():
    study = create_study()
    study.optimize(training_objective, n_trials=16, n_jobs=4, catch=ZeroDivisionError)
    assert get_states(study).count("FAIL") == 1
    assert len({tuple(trial.params.items()) for trial in study.trials}) == 16


def test_processes_share_study(spawn, path):
    study = optuna.create_study(storage=f"sqlite:///{path}", study_name="s")
    body = (
        "import optuna; optuna.load_study(study_name='s', storage=sys.argv[1], "
        "sampler=tunekit.integration.OptunaSampler())"
        ".optimize(lambda trial: (trial.suggest_float('x', -5, 5) - 1) ** 2, n_trials=8)"
    )
    run_concurrent_workers(spawn, 2, body, f"sqlite:///{path}")
    assert get_states(study) == ["COMPLETE"] * 16
    assert study.best_value < 0.05


def test_existing_study_is_continued_from_its_results():
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(quadratic_objective, n_trials=15)
    study.add_trial(optuna.create_trial(state=optuna.trial.TrialState.FAIL))
    study.add_trial(optuna.create_trial(state=optuna.trial.TrialState.PRUNED))
    study.sampler = OptunaSampler(0)
    study.optimize(quadratic_objective, n_trials=3)
    assert min(trial.value for trial in study.trials[-3:]) < 0.01


def test_finished_trials_are_converted_only_once(monkeypatch):
    study, numbers = create_study(), []
    constraints = property(lambda trial: numbers.append(trial.number) or {})
    monkeypatch.setattr(optuna.trial.FrozenTrial, "constraints", constraints)
    for _ in range(5):
        study.tell(trial := study.ask(), quadratic_objective(trial))
    assert numbers == [0, 1, 2, 3]


def test_one_sampler_serves_several_studies_and_retains_none():
    sampler = OptunaSampler(0)
    studies = [optuna.create_study(sampler=sampler) for _ in range(2)]
    for study in studies * 3:
        study.optimize(quadratic_objective, n_trials=1)
    assert summarize_trials(studies[0]) == summarize_trials(studies[1])
    reference = weakref.ref(study)
    del study, studies
    gc.collect()
    assert reference() is None


def test_default_seed_differs_between_studies():
    studies = [create_study(None, study_name="s") for _ in range(2)]
    for study in studies:
        study.optimize(quadratic_objective, n_trials=3)
    assert summarize_trials(studies[0]) != summarize_trials(studies[1])


@pytest.mark.filterwarnings("ignore:Choices for a categorical")
def test_choices_may_be_arbitrary_objects():
    study = create_study()
    study.enqueue_trial({"function": max})

    def objective(trial):
        return trial.suggest_categorical("function", [min, max, sum])(
            [1, trial.suggest_int("n", 2, 2)]
        )

    study.optimize(objective, n_trials=3)
    assert sorted(trial.value for trial in study.trials) == [1, 2, 3]


def test_sampler_sees_all_brackets_of_hyperband():
    studies = create_study(pruner=optuna.pruners.HyperbandPruner(1, 27)), create_study()
    for study in studies:
        study.optimize(lambda t: t.report(0, 0) or t.should_prune() + quadratic_objective(t), 8)
    assert summarize_trials(studies[0]) == summarize_trials(studies[1])


def test_pruner_works_with_optuna_sampler():
    study = create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(training_objective, n_trials=15, catch=ZeroDivisionError)
    assert get_states(study).count("PRUNED") >= 4


@pytest.mark.parametrize("seed", [-1, 0.5, "0"])
def test_invalid_seed_raises(seed):
    with pytest.raises((TypeError, ValueError), match="seed"):
        OptunaSampler(seed)
