"""Typical Optuna scripts return the same results with tunekit and with Optuna."""

import importlib
import math
import pickle

import pytest

SCRIPTS = []
register_script = SCRIPTS.append


def objective(trial):
    return (trial.suggest_float("x", -10, 10) - 2) ** 2


@register_script
def run_quick_start(optuna, url):
    study = optuna.create_study()
    study.optimize(objective, n_trials=60, n_jobs=1, timeout=600)
    return abs(study.best_params["x"] - 2) < 1, len(study.trials), study.direction.name


@register_script
def resume_study(optuna, url):
    for _ in range(2):
        study = optuna.create_study(study_name="s", storage=url, load_if_exists=True)
        study.set_user_attr("data", ["a"])
        study.optimize(objective, n_trials=3)
    (summary,) = optuna.study.get_all_study_summaries(storage=url)
    optuna.delete_study(study_name="s", storage=url)
    return summary.n_trials, summary.user_attrs, optuna.get_all_study_names(url)


@register_script
def prune_trials(optuna, url):
    def reporting_objective(trial):
        for step in range(10):
            trial.report([3, 2, 9, 1, 2.4][trial.number] - step / 10, step)
            if trial.should_prune():
                raise optuna.exceptions.TrialPruned()
        return trial.number

    study = optuna.create_study(
        pruner=optuna.pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=3)
    )
    study.optimize(reporting_objective, n_trials=5)
    pruned = study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.PRUNED])
    return [(trial.number, trial.last_step) for trial in pruned]


@register_script
def run_ask_and_tell(optuna, url):
    study = optuna.create_study(direction=optuna.study.StudyDirection.MAXIMIZE)
    trials = [study.ask({"n": optuna.distributions.IntDistribution(4, 4)}) for _ in range(3)]
    study.tell(trials[0], 1)
    study.tell(trials[1].number, state=optuna.trial.TrialState.FAIL)
    return [(t.state.name, t.state.is_finished(), t.params, t.values) for t in study.trials]


@register_script
def optimize_multiple_objectives(optuna, url):
    sampler = optuna.samplers.NSGAIISampler(population_size=4, seed=0)
    study = optuna.create_study(directions=["minimize", "maximize"], sampler=sampler)
    study.optimize(lambda t: (t.number % 5, objective(t) * 0 + t.number), n_trials=9)
    return [trial.values for trial in study.best_trials]


@register_script
def run_grid_search(optuna, url):
    study = optuna.create_study(sampler=optuna.samplers.GridSampler({"x": [-5, 0, 3.5]}))
    study.optimize(objective)
    return sorted(trial.params["x"] for trial in study.trials), study.best_value


@register_script
def run_warm_start(optuna, url):
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(multivariate=True, seed=1))
    space = {"x": optuna.distributions.FloatDistribution(-10, 10)}
    study.add_trial(optuna.trial.create_trial(params={"x": 3}, distributions=space, value=1))
    study.enqueue_trial({"x": 2}, user_attrs={"memo": "guess"})
    study.optimize(objective, n_trials=2)
    return study.best_trial.number, study.best_trial.user_attrs, objective(study.best_trial)


@register_script
def stop_from_callback(optuna, url):
    def stop_at_trial_three(study, trial):
        if trial.number == 3:
            study.stop()

    study = optuna.create_study(sampler=optuna.samplers.QMCSampler(scramble=True))
    study.optimize(objective, n_trials=99, callbacks=[stop_at_trial_three], show_progress_bar=True)
    study.optimize(objective, callbacks=[optuna.study.MaxTrialsCallback(6, states=None)])
    return len(study.trials)


@register_script
def trigger_failures(optuna, url):
    study = optuna.create_study()
    study.optimize(lambda t: [math.nan, 1][t.number], n_trials=3, catch=(IndexError,))
    with pytest.raises(optuna.exceptions.DuplicatedStudyError):
        for _ in range(2):
            optuna.create_study(study_name="s", storage=url)
    with pytest.raises(KeyError):
        optuna.load_study(study_name="t", storage=url)
    return [trial.state.name for trial in study.trials]


@register_script
def build_dataframe(optuna, url):
    study = optuna.create_study()
    study.optimize(lambda t: t.set_user_attr("k", 1) or objective(t), n_trials=3)
    selected_columns = study.trials_dataframe(attrs=("number", "value", "params", "state"))
    return (
        list(study.trials_dataframe().columns),
        list(selected_columns.columns),
        list(selected_columns["state"]),
    )


@register_script
def copy_and_pickle_study(optuna, url):
    storage = optuna.storages.RDBStorage(url, engine_kwargs={"connect_args": {"timeout": 9}})
    study = optuna.create_study(
        study_name="a", storage=storage, sampler=optuna.samplers.CmaEsSampler()
    )
    study.optimize(lambda t: objective(t) + t.suggest_float("y", 0, 1), n_trials=8)
    optuna.copy_study(from_study_name="a", from_storage=url, to_storage=url, to_study_name="b")
    copy = pickle.loads(pickle.dumps(optuna.load_study(study_name="b", storage=url)))
    return copy.best_params == study.best_params, objective(optuna.trial.FixedTrial({"x": 3}))


@register_script
def analyze_study(optuna, url):
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    study.optimize(lambda t: objective(t) + t.suggest_int("n", 0, 3) / 100, n_trials=60)
    figure = optuna.visualization.plot_slice(study, params=["x"], target_name="loss")
    return list(optuna.importance.get_param_importances(study)), figure.layout.yaxis.title.text


@pytest.mark.parametrize("run_script", SCRIPTS)
@pytest.mark.filterwarnings("ignore")
def test_script_returns_same_result_as_optuna(run_script, tmp_path):
    actual, expected = (
        run_script(importlib.import_module(name), f"sqlite:///{tmp_path}/{name}.db")
        for name in ("tunekit", "optuna")
    )
    assert actual == expected
