import numpy as np

import tunekit


def run_study(sampler, objective, n_trials=None, **limits):
    study = tunekit.create_study(sampler=sampler, seed=0)
    study.optimize(objective, n_trials=n_trials, **limits)
    return study


def get_sorted_points(study):
    return sorted(tuple(trial.params.values()) for trial in study.trials)


def suggest_vector(trial, size):
    return np.array([trial.suggest_float(f"x{i}", -5, 5) for i in range(size)])


def mixed_objective(trial):
    return trial.suggest_int("a", 0, 9) + trial.suggest_float("b", 0, 1)
