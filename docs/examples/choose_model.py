"""Select a model family and hyperparameters for the digits dataset. Resumes after Ctrl-C."""

import argparse
import warnings

from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.utils import shuffle

import tunekit

X, y = shuffle(*load_digits(return_X_y=True), random_state=0)
X /= 16
SAMPLES_PER_STEP = 199


def build_model(trial):
    family = trial.suggest_categorical("family", ["svm", "forest", "neighbours", "linear"])
    if family == "svm":
        kernel = trial.suggest_categorical("kernel", ["rbf", "poly"])
        return SVC(
            kernel=kernel,
            degree=trial.suggest_int("degree", 2, 5) if kernel == "poly" else 3,
            C=trial.suggest_float("C", 1e-2, 1e3, log=True),
            gamma=trial.suggest_float("gamma", 1e-3, 3, log=True),
        )
    if family == "forest":
        return ExtraTreesClassifier(
            n_estimators=trial.suggest_int("n_estimators", 20, 300, log=True),
            max_features=trial.suggest_float("max_features", 0.03, 0.5, log=True),
            random_state=0,
        )
    if family == "neighbours":
        return KNeighborsClassifier(
            n_neighbors=trial.suggest_int("n_neighbors", 1, 20, log=True),
            weights=trial.suggest_categorical("weights", ["uniform", "distance"]),
        )
    return LogisticRegression(alpha=trial.suggest_float("alpha", 1e-3, 1e2, log=True))


def objective(trial):
    model = build_model(trial)
    # Each step trains on more of the data, so poor models are pruned at low cost.
    for step in (1, 3, 9):
        sample_count = step * SAMPLES_PER_STEP
        accuracy = cross_val_score(model, X[:sample_count], y[:sample_count], cv=5).mean()
        trial.report(accuracy, step)
        if trial.should_prune():
            raise tunekit.TrialPruned
    return accuracy


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--total-trials", type=int, default=100)
    total_trials = parser.parse_args().total_trials
    warnings.simplefilter("ignore", ConvergenceWarning)
    study = tunekit.create_study(
        storage="digits.db",
        study_name="digits",
        direction="maximize",
        seed=0,
        load_if_exists=True,
    )
    try:
        study.optimize(objective, total_trials=total_trials)
    except KeyboardInterrupt:
        raise SystemExit("Interrupted. Run this again to resume.") from None
    print(study.summary())
    print("Best model:", build_model(study.best_trial))
