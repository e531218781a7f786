"""Tune LightGBM with early stopping and pruning, and report how many rounds pruning saved."""

import argparse

import lightgbm
from sklearn.datasets import make_friedman1

import tunekit
from tunekit.trial import TrialState

X, y = make_friedman1(4000, n_features=12, noise=1, random_state=0)


def train_model(trial, callbacks):
    params = {
        "learning_rate": trial.suggest_float("learning_rate", 0.005, 0.5, log=True),
        "num_leaves": trial.suggest_int("num_leaves", 2, 64, log=True),
        "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 2, 200, log=True),
        "feature_fraction": trial.suggest_float("feature_fraction", 0.3, 1),
        "lambda_l2": trial.suggest_float("lambda_l2", 1e-3, 100, log=True),
    }
    evaluation_history = {}
    lightgbm.train(
        params | {"objective": "l2", "num_threads": 1, "verbose": -1},
        lightgbm.Dataset(X[:3000], y[:3000]),
        num_boost_round=1000,
        valid_sets=[lightgbm.Dataset(X[3000:], y[3000:])],
        callbacks=[
            lightgbm.record_evaluation(evaluation_history),
            lightgbm.early_stopping(30, verbose=False),
            *callbacks,
        ],
    )
    return evaluation_history["valid_0"]["l2"]


def objective(trial):
    return min(train_model(trial, [tunekit.integration.LightGBMPruningCallback(trial, "l2")]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--total-trials", type=int, default=40)
    study = tunekit.create_study(seed=0)
    study.optimize(objective, total_trials=parser.parse_args().total_trials)
    print(study.summary())

    # The summary only estimates the saving. To measure it, retrain the pruned trials in full.
    pruned_trials = study.get_trials(states=[TrialState.PRUNED])
    full_curves = [train_model(trial, []) for trial in pruned_trials]
    n_run = sum(len(trial.intermediate_values) for trial in study.trials)
    n_saved = sum(map(len, full_curves)) - sum(
        len(trial.intermediate_values) for trial in pruned_trials
    )
    n_missed = sum(min(losses) < study.best_value for losses in full_curves)
    print(f"Pruning saved {n_saved:,} of {n_run + n_saved:,} rounds.")
    print(f"Of {len(pruned_trials)} pruned trials, {n_missed} would have beaten the best.")
