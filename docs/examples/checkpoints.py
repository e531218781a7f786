"""Train networks on two workers with checkpoints, then confirm and load the best model.

After any signal, including SIGKILL, rerun it to resume. Each worker repeats at most one epoch.
"""

import argparse
from pathlib import Path

import joblib
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import tunekit

N_EPOCHS = 30
X, y = load_digits(return_X_y=True)
X_train, X_valid, y_train, y_valid = train_test_split(X / 16, y, random_state=0)


def save_checkpoint(checkpoint: object, path: Path) -> None:
    """Write `path` atomically, so that a kill leaves either the old or the new checkpoint."""
    temporary_path = path.with_suffix(".partial")
    joblib.dump(checkpoint, temporary_path)
    temporary_path.replace(path)


def objective(trial: tunekit.Trial) -> float:
    widths = [trial.suggest_int(f"width_{layer}", 16, 256, log=True) for layer in (1, 2)]
    trial.require(widths[0] >= widths[1])
    learning_rate = trial.suggest_float("rate", 1e-4, 0.1, log=True)
    checkpoint_path = trial.directory / "last.joblib"
    if checkpoint_path.exists():
        model, losses = joblib.load(checkpoint_path)
    else:
        model = MLPClassifier(widths, learning_rate_init=learning_rate, random_state=trial.number)
        losses = []
    for epoch in range(len(losses), N_EPOCHS):
        model.partial_fit(X_train, y_train, classes=range(10))
        losses.append(log_loss(y_valid, model.predict_proba(X_valid)))
        print(f"trial {trial.number} epoch {epoch}: {losses[-1]:.4f}", flush=True)
        save_checkpoint((model, losses), checkpoint_path)
        trial.report(losses[-1], epoch, metrics={"accuracy": model.score(X_valid, y_valid)})
        if trial.should_prune():
            raise tunekit.TrialPruned
    return losses[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--total-trials", type=int, default=20)
    parser.add_argument("--confirm", type=int, default=10)
    args = parser.parse_args()
    study = tunekit.create_study(storage="checkpoints.db", load_if_exists=True, seed=0)
    study.optimize(objective, total_trials=args.total_trials, n_jobs=2, keep_directories=3)
    confirmation = study.confirm(objective, n_trials=args.confirm, n_jobs=2)
    model, _ = joblib.load(confirmation.best_run.directory / "last.joblib")
    print(study.summary())
    print(f"The confirmed model has an accuracy of {model.score(X_valid, y_valid):.1%}.")


if __name__ == "__main__":
    main()
