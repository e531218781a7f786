"""Tune a nested configuration, or train from the file that `tunekit best` wrote."""

import argparse
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import yaml
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import tunekit
from tunekit.distributions import FloatDistribution, IntDistribution


@dataclass
class Adam:
    lr: Annotated[float, FloatDistribution(1e-4, 0.1, log=True)] = 1e-3


@dataclass
class SGD:
    lr: Annotated[float, FloatDistribution(1e-3, 0.5, log=True)] = 0.1
    momentum: Annotated[float, FloatDistribution(0, 0.95)] = 0.9


@dataclass
class Network:
    width: Annotated[int, IntDistribution(16, 128, log=True)] = 32
    activation: Annotated[Literal["relu", "tanh"], tunekit.Tunable] = "relu"


@dataclass
class Config:
    optimizer: Annotated[Adam | SGD, tunekit.Tunable] = field(default_factory=Adam)
    network: Network = field(default_factory=Network)
    epochs: int = 10


def train_network(config: Config) -> float:
    """Return the validation accuracy of a network trained with `config`."""
    X, y = load_digits(return_X_y=True)
    X_train, X_valid, y_train, y_valid = train_test_split(X / 16, y, random_state=0)
    model = MLPClassifier(
        hidden_layer_sizes=[config.network.width],
        activation=config.network.activation,
        learning_rate_init=config.optimizer.lr,
        max_iter=config.epochs,
        random_state=0,
    )
    if isinstance(config.optimizer, SGD):
        model.set_params(solver="sgd", momentum=config.optimizer.momentum)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(X_train, y_train).score(X_valid, y_valid)


def objective(trial: tunekit.Trial) -> float:
    return train_network(trial.suggest_config(Config))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    tune_parser = commands.add_parser("tune")
    tune_parser.add_argument("storage")
    tune_parser.add_argument("--total-trials", type=int, default=30)
    commands.add_parser("train").add_argument("file", type=Path)
    args = parser.parse_args()
    if args.command == "tune":
        study = tunekit.create_study(
            storage=args.storage, direction="maximize", seed=0, load_if_exists=True
        )
        study.optimize(objective, total_trials=args.total_trials)
    else:
        params = yaml.safe_load(args.file.read_text(encoding="utf-8"))
        config = tunekit.trial.FixedTrial(params).suggest_config(Config)
        print(f"{config} has an accuracy of {train_network(config):.4f}")
