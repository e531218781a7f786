"""Compare Lightning training epochs, with each library's defaults and pruning callback.

    .venv-frameworks/bin/pip install optuna optuna-integration
    .venv-frameworks/bin/python -m benchmarks.frameworks --seeds 8

The budget is the epochs of 25 full training runs. The speedup is Optuna's epochs divided by
tunekit's to reach the worse of the two final results, using the interquartile mean over seeds.
"""

import argparse
import importlib
import logging
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import lightning
import numpy as np
import torch
from scipy.stats import trim_mean
from sklearn.datasets import load_digits, make_classification

_N_EPOCHS, _N_FULL_TRAININGS, _DIVERGED_LOSS = 15, 25, 25.0
_DISABLED_TRAINER_OPTIONS = (
    "logger",
    "enable_progress_bar",
    "enable_checkpointing",
    "enable_model_summary",
)


def load_dataset(dataset: str) -> tuple[torch.Tensor, torch.Tensor]:
    if dataset == "digits":
        X, y = load_digits(return_X_y=True)
    else:
        X, y = make_classification(1800, 30, n_informative=12, n_classes=5, random_state=0)
    return torch.tensor(X / X.std(), dtype=torch.float32), torch.tensor(y)


class Network(lightning.LightningModule):
    def __init__(self, trial: Any, n_inputs: int) -> None:
        super().__init__()
        width = trial.suggest_int("width", 8, 128, log=True)
        dropout, layers = trial.suggest_float("dropout", 0, 0.7), []
        for index in range(trial.suggest_int("layers", 1, 3)):
            layers += [torch.nn.Linear(width if index else n_inputs, width), torch.nn.ReLU()]
            layers.append(torch.nn.Dropout(dropout))
        self.net = torch.nn.Sequential(*layers, torch.nn.Linear(width, 10))
        self.learning_rate = trial.suggest_float("rate", 1e-5, 0.3, log=True)
        self.weight_decay = trial.suggest_float("decay", 1e-5, 1, log=True)

    def training_step(self, batch: Any, _: int) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self.net(batch[0]), batch[1])

    def validation_step(self, batch: Any, index: int) -> None:
        self.log("val_loss", self.training_step(batch, index).nan_to_num(_DIVERGED_LOSS))

    def configure_optimizers(self) -> Any:
        return torch.optim.AdamW(
            self.parameters(), self.learning_rate, weight_decay=self.weight_decay
        )


def compute_curve(dataset: str, library: str, seed: int) -> list[float]:
    """Return the best completed result after each epoch."""
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    module = importlib.import_module(library)
    X, y = load_dataset(dataset)
    best_losses = [_DIVERGED_LOSS]
    integration = (
        module.integration
        if library == "tunekit"
        else importlib.import_module("optuna_integration")
    )
    train, valid = [*zip(X[::2].split(150), y[::2].split(150), strict=True)], [(X[1::2], y[1::2])]
    loaders = [torch.utils.data.DataLoader(batches, batch_size=None) for batches in (train, valid)]

    class EpochCounter(lightning.Callback):
        def on_train_epoch_start(self, *_: Any) -> None:
            best_losses.append(best_losses[-1])

    def objective(trial: Any) -> float:
        torch.manual_seed(1000 * seed + trial.number)
        callbacks = [EpochCounter(), integration.PyTorchLightningPruningCallback(trial, "val_loss")]
        trainer_options: dict[str, Any] = dict.fromkeys(_DISABLED_TRAINER_OPTIONS, False)
        trainer = lightning.Trainer(max_epochs=_N_EPOCHS, callbacks=callbacks, **trainer_options)
        trainer.fit(Network(trial, X.shape[1]), *loaders)
        best_losses[-1] = min(best_losses[-1], loss := trainer.callback_metrics["val_loss"].item())
        return loss

    sampler_class = getattr(module.samplers, "AutoSampler", module.samplers.TPESampler)
    study = module.create_study(sampler=sampler_class(seed=seed))
    while len(best_losses) <= _N_FULL_TRAININGS * _N_EPOCHS:
        study.optimize(objective, n_trials=1)
    return best_losses[1 : _N_FULL_TRAININGS * _N_EPOCHS + 1]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=8)
    seeds = range(parser.parse_args().seeds)
    with ProcessPoolExecutor(2) as pool:
        for dataset in ("digits", "clusters"):
            runs = [
                [*pool.map(partial(compute_curve, dataset, library), seeds)]
                for library in ("tunekit", "optuna")
            ]
            means = trim_mean(runs, 0.25, axis=1)
            tunekit_epochs, optuna_epochs = 1 + np.argmax(means <= means[:, -1].max(), axis=1)
            speedup = optuna_epochs / tunekit_epochs
            print(
                f"{dataset}: {tunekit_epochs} vs. {optuna_epochs} epochs, {speedup:.2f}x",
                flush=True,
            )


if __name__ == "__main__":
    main()
