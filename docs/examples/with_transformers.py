"""Tune a tiny vision transformer. After Ctrl-C, a rerun resumes from a checkpoint."""

import sys

import torch
import transformers
from sklearn.datasets import load_digits

import tunekit
from tunekit.integration import TransformersPruningCallback

digits = load_digits()
images = torch.tensor(digits.images[:, None] / 16, dtype=torch.float32)
rows = [{"pixel_values": x, "labels": int(y)} for x, y in zip(images, digits.target, strict=True)]
DATA_CONFIG = {"image_size": 8, "patch_size": 4, "num_channels": 1, "num_labels": 10}
MODEL_CONFIG = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


def objective(trial: tunekit.Trial) -> float:
    transformers.set_seed(trial.number)
    arguments = transformers.TrainingArguments(
        str(trial.directory),
        learning_rate=trial.suggest_float("rate", 1e-5, 1, log=True),
        weight_decay=trial.suggest_float("decay", 1e-4, 1, log=True),
        num_train_epochs=10,
        per_device_train_batch_size=128,
        per_device_eval_batch_size=1000,
        eval_strategy="epoch",
        save_strategy="epoch",
        save_total_limit=2,
        disable_tqdm=True,
        report_to=[],
    )
    trainer = transformers.Trainer(
        transformers.ViTForImageClassification(
            transformers.ViTConfig(**DATA_CONFIG, **MODEL_CONFIG)
        ),
        arguments,
        train_dataset=rows[::2],
        eval_dataset=rows[1::2],
        callbacks=[TransformersPruningCallback(trial, "eval_loss")],
    )
    # Transformers writes trainer_state.json last, so a checkpoint without it is incomplete.
    complete_checkpoints = [
        state_path.parent for state_path in trial.directory.glob("checkpoint-*/trainer_state.json")
    ]
    latest_checkpoint = max(
        complete_checkpoints, key=lambda path: path.stat().st_mtime, default=None
    )
    trainer.train(str(latest_checkpoint) if latest_checkpoint else None)
    return trainer.evaluate()["eval_loss"]


if __name__ == "__main__":
    study = tunekit.create_study(storage="transformers.db", load_if_exists=True, seed=0)
    study.optimize(objective, total_trials=int(sys.argv[1]) if sys.argv[1:] else 20)
    print(study.summary())
