"""Nine task families with six datasets each. The last two of each family are held out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from benchmarks.training import models
from benchmarks.training.data import Split, load_split

TrainingFunction = Callable[[Any, Split, int], Iterator[float]]


@dataclass(frozen=True)
class Task:
    family: str
    dataset: str
    #: Number of steps in a typical full training run.
    n_steps: int
    train_model: TrainingFunction
    #: Whether the objective returns the minimum loss instead of the last.
    returns_best_loss: bool = False

    @property
    def name(self) -> str:
        return f"{self.family}/{self.dataset}"

    def iterate_losses(self, trial: Any, seed: int) -> Iterator[float]:
        return self.train_model(trial, load_split(self.dataset, seed), seed)


def _train_with_early_stopping(trial: Any, data: Split, seed: int) -> Iterator[float]:
    return models.apply_early_stopping(
        models.train_boosting(trial, data, seed, rounds=250), patience=15
    )


def _train_network(trial: Any, data: Split, seed: int, **options: Any) -> Iterator[float]:
    return (
        network.compute_loss() for network in models.train_network(trial, data, seed, **options)
    )


def _train_linear(trial: Any, data: Split, seed: int) -> Iterator[float]:
    return (network.compute_loss() for network in models.train_linear(trial, data, seed, epochs=20))


def _train_with_error_rate(trial: Any, data: Split, seed: int) -> Iterator[float]:
    networks = models.train_network(trial, data, seed, 20, "constant", "sgd")
    return (network.compute_error_rate(n_rows=100) for network in networks)


def _train_with_tuned_epochs(trial: Any, data: Split, seed: int) -> Iterator[float]:
    epochs = trial.suggest_int("epochs", 4, 40)
    return _train_network(trial, data, seed, epochs=epochs, schedule="cosine", optimizer="sgd")


def _create_family(
    name: str, datasets: str, n_steps: int, train_model: TrainingFunction, **options: bool
) -> list[Task]:
    return [Task(name, dataset, n_steps, train_model, **options) for dataset in datasets.split()]


_FAMILIES = [
    _create_family(
        "boosting",
        "friedman1 affairs hastie diabetes odd-digits friedman3",
        100,
        partial(models.train_boosting, rounds=100),
    ),
    _create_family(
        "early-stopping",
        "cancer doctor-visits friedman3 odd-digits affairs friedman1",
        100,
        _train_with_early_stopping,
        returns_best_loss=True,
    ),
    _create_family(
        "constant-rate",
        "digits party friedman1 wide-blobs travel shells",
        20,
        partial(_train_network, epochs=20, schedule="constant", optimizer="adam"),
    ),
    _create_family(
        "step-schedule",
        "blobs cancer hastie travel digits friedman3",
        24,
        partial(_train_network, epochs=24, schedule="step", optimizer="sgd"),
    ),
    _create_family(
        "cosine-schedule",
        "odd-digits shells diabetes blobs party wide-blobs",
        30,
        partial(_train_network, epochs=30, schedule="cosine", optimizer="adam"),
    ),
    _create_family(
        "linear", "digits cancer diabetes wide-blobs wine odd-digits", 20, _train_linear
    ),
    _create_family(
        "accuracy", "digits blobs party shells wide-blobs hastie", 20, _train_with_error_rate
    ),
    _create_family(
        "tuned-epochs", "digits friedman1 affairs hastie blobs cancer", 22, _train_with_tuned_epochs
    ),
    _create_family(
        "pipeline",
        "diabetes cancer friedman3 odd-digits friedman1 hastie",
        4,
        partial(models.train_pipeline, steps=4),
    ),
]

#: Constants may be tuned on "tuning". "held-out" is only for evaluating a final design.
SUITES = {
    "tuning": [task for family in _FAMILIES for task in family[:4]],
    "held-out": [task for family in _FAMILIES for task in family[4:]],
}
TASKS = {task.name: task for suite in SUITES.values() for task in suite}
