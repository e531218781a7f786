"""Run Transformers' own `hyperparameter_search` with tunekit's sampler and pruner."""

import sys

import torch
import transformers
from sklearn.datasets import load_digits

from tunekit.integration import OptunaPruner, OptunaSampler

digits = load_digits()
images = torch.tensor(digits.images[:, None] / 16, dtype=torch.float32)
rows = [{"pixel_values": x, "labels": int(y)} for x, y in zip(images, digits.target, strict=True)]


def create_model() -> transformers.PreTrainedModel:
    config = transformers.ResNetConfig(
        num_channels=1, embedding_size=16, hidden_sizes=[32], depths=[1], num_labels=10
    )
    return transformers.ResNetForImageClassification(config)


def suggest_arguments(trial) -> dict[str, float]:
    return {
        "learning_rate": trial.suggest_float("learning_rate", 1e-5, 1, log=True),
        "weight_decay": trial.suggest_float("weight_decay", 1e-4, 1, log=True),
    }


if __name__ == "__main__":
    arguments = transformers.TrainingArguments(
        "runs",
        num_train_epochs=8,
        per_device_train_batch_size=128,
        per_device_eval_batch_size=1000,
        eval_strategy="epoch",
        save_strategy="no",
        disable_tqdm=True,
    )
    trainer = transformers.Trainer(
        model_init=create_model, args=arguments, train_dataset=rows[::2], eval_dataset=rows[1::2]
    )
    best_run = trainer.hyperparameter_search(
        suggest_arguments,
        n_trials=int(sys.argv[1]) if sys.argv[1:] else 20,
        backend="optuna",
        # Transformers passes the remaining arguments to optuna.create_study.
        sampler=OptunaSampler(seed=0),
        pruner=OptunaPruner(),
        storage="sqlite:///optuna.db",
        study_name="digits",
        load_if_exists=True,
    )
    print(best_run)
