"""Tune a Lightning model. After Ctrl-C, a rerun resumes the trial from its checkpoint."""

import sys

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset

import tunekit
from tunekit.integration import PyTorchLightningPruningCallback

X, y = map(torch.tensor, load_digits(return_X_y=True))
train_set, valid_set = (TensorDataset(X[start::2].float() / 16, y[start::2]) for start in (0, 1))


class Classifier(lightning.LightningModule):
    def __init__(self, width: int, learning_rate: float) -> None:
        super().__init__()
        self.learning_rate = learning_rate
        layers = torch.nn.Linear(64, width), torch.nn.ReLU(), torch.nn.Linear(width, 10)
        self.net = torch.nn.Sequential(*layers)

    def training_step(self, batch, _):
        return torch.nn.functional.cross_entropy(self.net(batch[0]), batch[1])

    def validation_step(self, batch, index):
        self.log("val_loss", self.training_step(batch, index))
        self.log("val_accuracy", (self.net(batch[0]).argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.learning_rate)


def objective(trial: tunekit.Trial) -> float:
    lightning.seed_everything(trial.number, verbose=False)
    width = trial.suggest_int("width", 4, 128, log=True)
    model = Classifier(width, trial.suggest_float("rate", 1e-5, 1, log=True))
    checkpoint_path = trial.directory / "last.ckpt"
    callbacks = [
        PyTorchLightningPruningCallback(trial, "val_loss"),
        ModelCheckpoint(trial.directory, "last", enable_version_counter=False),
    ]
    trainer_options = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(max_epochs=15, callbacks=callbacks, **trainer_options)
    loaders = DataLoader(train_set, 64, shuffle=True), DataLoader(valid_set, 1000)
    trainer.fit(model, *loaders, ckpt_path=checkpoint_path if checkpoint_path.exists() else None)
    return trainer.validate(model, loaders[1], verbose=False)[0]["val_loss"]


if __name__ == "__main__":
    study = tunekit.create_study(storage="lightning.db", load_if_exists=True, seed=0)
    study.optimize(objective, total_trials=int(sys.argv[1]) if sys.argv[1:] else 20)
    print(study.summary())
