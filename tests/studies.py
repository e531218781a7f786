"""Studies of each kind that a report has to show."""

import math

import tunekit
from tests.helpers import conditional_objective
from tunekit.samplers import RandomSampler

UNSAFE_STRINGS = ["</script><script>document.title='hit'</script>", "=1+1", "a; rm b"]


def _create_study(storage, name, objective, count, **options):
    sampler = tunekit.samplers.TPESampler(seed=0)
    study = tunekit.create_study(storage=storage, study_name=name, sampler=sampler, **options)
    study.optimize(objective, n_trials=count, catch=MemoryError)
    return study


def _failing_objective(trial):
    loss = conditional_objective(trial)
    if trial.params.get("depth", 0) > 20:
        raise MemoryError(f"a tree of depth {trial.params['depth']} does not fit")
    return 1e9 if trial.number == 11 else loss


def _reporting_objective(trial):
    rate = trial.suggest_float("rate", 1e-4, 1, log=True)
    max_accuracy = (
        0.97 - abs(math.log10(rate) + 2) / 9 - (trial.suggest_float("drop", 0, 0.8) - 0.3) ** 2
    )
    for epoch in range(1, 31):
        accuracy = max_accuracy * (1 - 0.7 * 0.82**epoch)
        trial.report(accuracy, epoch)
        if trial.should_prune():
            raise tunekit.TrialPruned
    return accuracy


def _constrained_objective(trial):
    width, drop = trial.suggest_int("width", 8, 512, log=True), trial.suggest_float("drop", 0, 0.8)
    trial.set_constraint("memory", width - 300)
    return 0.99 - width**-0.6 - (drop - 0.3) ** 2, width / 10 * (2 - drop)


def _unsafe_string_objective(trial):
    trial.set_user_attr(UNSAFE_STRINGS[1], UNSAFE_STRINGS[0])
    return len(trial.suggest_categorical(UNSAFE_STRINGS[0], UNSAFE_STRINGS)) + trial.suggest_float(
        "x", 0, 1
    )


def _create_multi_objective_study(storage):
    study = _create_study(
        storage, "size", _constrained_objective, 80, directions=["maximize", "minimize"]
    )
    study.set_metric_names(["accuracy", "latency"])
    return study


STUDIES = {
    "conditional": lambda storage: _create_study(storage, "models", _failing_objective, 90),
    "pruned": lambda storage: _create_study(
        storage, "net", _reporting_objective, 70, direction="maximize"
    ),
    "trade-off": _create_multi_objective_study,
    "hostile": lambda storage: _create_study(
        storage, UNSAFE_STRINGS[0], _unsafe_string_objective, 12
    ),
    "empty": lambda storage: _create_study(
        storage, "new", _unsafe_string_objective, 0, directions=["minimize"] * 3
    ),
}


def run_study(objective, count, sampler=RandomSampler, **options):
    study = tunekit.create_study(sampler=sampler(seed=0), **options)
    study.optimize(objective, n_trials=count)
    return study
