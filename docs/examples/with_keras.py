"""Tune a Keras model. After Ctrl-C, a rerun resumes the trial from its checkpoint.

Set KERAS_BACKEND to "torch", "jax" or "tensorflow", whichever is installed.
"""

import sys

import keras
from sklearn.datasets import load_digits

import tunekit
from tunekit.integration import KerasPruningCallback

X, y = load_digits(return_X_y=True)
train_data, valid_data = ((X[start::2] / 16, y[start::2]) for start in (0, 1))


def objective(trial: tunekit.Trial) -> float:
    keras.utils.set_random_seed(trial.number)
    hidden_layer = keras.layers.Dense(trial.suggest_int("width", 4, 128, log=True), "relu")
    model = keras.Sequential([keras.Input([64]), hidden_layer, keras.layers.Dense(10, "softmax")])
    optimizer = keras.optimizers.Adam(trial.suggest_float("rate", 1e-5, 1, log=True))
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    callbacks = [
        KerasPruningCallback(trial, "val_loss"),
        keras.callbacks.BackupAndRestore(str(trial.directory / "backup"), double_checkpoint=True),
    ]
    model.fit(
        *train_data, 128, epochs=15, validation_data=valid_data, callbacks=callbacks, verbose=0
    )
    return model.evaluate(*valid_data, batch_size=1000, verbose=0)[0]


if __name__ == "__main__":
    study = tunekit.create_study(storage="keras.db", load_if_exists=True, seed=0)
    study.optimize(objective, total_trials=int(sys.argv[1]) if sys.argv[1:] else 20)
    print(study.summary())
