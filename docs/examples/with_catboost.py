"""Tune CatBoost and log each trial to MLflow. After Ctrl-C, a rerun resumes from a snapshot."""

import sys

import catboost
from sklearn.datasets import load_breast_cancer

import tunekit
from tunekit.integration import CatBoostPruningCallback, MLflowCallback

X, y = load_breast_cancer(return_X_y=True)


def objective(trial: tunekit.Trial) -> float:
    model = catboost.CatBoostClassifier(
        learning_rate=trial.suggest_float("rate", 1e-3, 1, log=True),
        depth=trial.suggest_int("depth", 2, 6),
        iterations=100,
        random_seed=trial.number,
        train_dir=str(trial.directory),
    )
    model.fit(
        X[::2],
        y[::2],
        eval_set=(X[1::2], y[1::2]),
        callbacks=[CatBoostPruningCallback(trial, "Logloss")],
        save_snapshot=True,
        snapshot_interval=1,
        verbose=False,
    )
    return model.best_score_["validation"]["Logloss"]


if __name__ == "__main__":
    study = tunekit.create_study(storage="catboost.db", load_if_exists=True, seed=0)
    mlflow_callback = MLflowCallback("sqlite:///mlflow.db", metric_name="log loss")
    total_trials = int(sys.argv[1]) if sys.argv[1:] else 20
    study.optimize(objective, total_trials=total_trials, callbacks=[mlflow_callback])
    print(study.summary())
