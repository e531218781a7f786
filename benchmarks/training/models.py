"""Training loops. Each suggests its hyperparameters, then yields a loss or model per step."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from benchmarks.training.data import Split

#: Loss reported for a diverged network, as in a training script that guards against NaN.
DIVERGED_LOSS = 25.0
#: Learning rate multiplier as a function of the fraction of epochs completed.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda progress: 1,
    "step": lambda progress: 0.1 ** ((progress >= 0.5) + (progress >= 0.8)),
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
}


def train_boosting(trial: Any, data: Split, seed: int, rounds: int) -> Iterator[float]:
    import lightgbm

    params = {
        "learning_rate": trial.suggest_float("learning_rate", 0.005, 1, log=True),
        "num_leaves": trial.suggest_int("num_leaves", 2, 48, log=True),
        "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 3, 80, log=True),
        "feature_fraction": trial.suggest_float("feature_fraction", 0.3, 1),
        "bagging_fraction": trial.suggest_float("bagging_fraction", 0.4, 1),
        "lambda_l1": trial.suggest_float("lambda_l1", 1e-4, 10, log=True),
        "lambda_l2": trial.suggest_float("lambda_l2", 1e-4, 30, log=True),
        "objective": "binary" if data.n_classes else "l2",
    }
    params |= {"bagging_freq": 1, "max_bin": 31, "num_threads": 1, "verbose": -1, "seed": seed}
    train = lightgbm.Dataset(data.X, data.y, params=params)
    model = lightgbm.Booster(params, train)
    model.add_valid(lightgbm.Dataset(data.X_valid, data.y_valid, reference=train), "valid")
    for _ in range(rounds):
        model.update()
        yield model.eval_valid()[0][2]


def apply_early_stopping(losses: Iterator[float], patience: int) -> Iterator[float]:
    best_loss, best_step = math.inf, 0
    for step, loss in enumerate(losses):
        yield loss
        if loss < best_loss:
            best_loss, best_step = loss, step
        if step - best_step >= patience:
            return


class _Network:
    """A multilayer perceptron; with no hidden layer, a linear model."""

    def __init__(self, data: Split, widths: list[int], dropout: float, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self._data, self._dropout = data, np.float32(dropout)
        is_classification = data.n_classes > 0
        self._targets = (
            np.eye(data.n_classes, dtype="f")[data.y] if is_classification else data.y[:, None]
        )
        shapes = list(pairwise([data.X.shape[1] + 1, *widths, self._targets.shape[1]]))
        #: All weights in one vector, of which `_layers` are views.
        self.weights = np.concatenate(
            [self.rng.standard_normal(a * b, "f") * a**-0.5 for a, b in shapes]
        )
        parts = np.split(self.weights, np.cumsum([a * b for a, b in shapes])[:-1])
        self._layers = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
        self._X, self._X_valid = (np.insert(X, 0, 1, axis=1) for X in (data.X, data.X_valid))

    def _forward(self, X: np.ndarray, dropout: float) -> list[np.ndarray]:
        outputs = [X]
        for layer in self._layers[:-1]:
            hidden = np.maximum(outputs[-1] @ layer, 0)
            if dropout:
                hidden *= (self.rng.random(hidden.shape, "f") >= dropout) / (1 - dropout)
            outputs.append(hidden)
        scores = outputs[-1] @ self._layers[-1]
        if self._data.n_classes:
            scores = np.exp(scores - scores.max(axis=1, keepdims=True))
            scores /= scores.sum(axis=1, keepdims=True)
        return [*outputs, scores]

    def iterate_gradients(self, batch_size: int) -> Iterator[np.ndarray]:
        """Yield one epoch of minibatch gradients, each computed at the current weights."""
        order = self.rng.permutation(len(self._X))
        for rows in np.array_split(order, max(1, len(order) // batch_size)):
            *inputs, output = self._forward(self._X[rows], self._dropout)
            error, parts = (output - self._targets[rows]) / len(rows), []
            for depth in reversed(range(len(inputs))):
                parts.append((inputs[depth].T @ error).ravel())
                if depth:
                    error = error @ self._layers[depth].T
                    error *= (inputs[depth] > 0) / (1 - self._dropout)
            yield np.concatenate(parts[::-1])

    def compute_loss(self) -> float:
        output, y = self._forward(self._X_valid, 0)[-1], self._data.y_valid
        if self._data.n_classes:
            loss = -np.log(output[np.arange(len(y)), y] + 1e-9).mean()
        else:
            loss = np.square(output[:, 0] - y).mean()
        return float(np.fmin(loss, DIVERGED_LOSS))

    def compute_error_rate(self, n_rows: int) -> float:
        predictions = self._forward(self._X_valid[:n_rows], 0)[-1].argmax(axis=1)
        return float(np.mean(predictions != self._data.y_valid[:n_rows]))


def _run_gradient_descent(
    network: _Network,
    learning_rates: list[float],
    momentum: float | None,
    weight_decay: float,
    batch_size: int,
) -> Iterator[_Network]:
    """Train one epoch per learning rate, using SGD, or Adam if `momentum` is None."""
    velocity, second_moment, n_updates = 0 * network.weights, 0 * network.weights, 0
    for learning_rate in learning_rates:
        for gradient in network.iterate_gradients(batch_size):
            gradient += weight_decay * network.weights
            if momentum is None:
                n_updates += 1
                velocity += 0.1 * (gradient - velocity)
                second_moment += 0.001 * (gradient * gradient - second_moment)
                correction = math.sqrt(1 - 0.999**n_updates) / (1 - 0.9**n_updates)
                network.weights -= (
                    learning_rate * correction * velocity / (np.sqrt(second_moment) + 1e-8)
                )
            else:
                velocity = momentum * velocity + gradient
                network.weights -= learning_rate * velocity
        yield network


def train_network(
    trial: Any, data: Split, seed: int, epochs: int, schedule: str, optimizer: str
) -> Iterator[_Network]:
    is_adam = optimizer == "adam"
    learning_rate = trial.suggest_float("rate", *((1e-4, 0.3) if is_adam else (1e-3, 2)), log=True)
    momentum = None if is_adam else trial.suggest_float("momentum", 0, 0.98)
    weight_decay = trial.suggest_float("decay", 1e-6, 0.1, log=True)
    dropout = trial.suggest_float("dropout", 0, 0.6)
    widths = [trial.suggest_int("width", 8, 96, log=True)]
    widths *= trial.suggest_int("layers", 1, 2) if is_adam else 1
    batch_size = trial.suggest_int("batch", 32, 256, log=True)
    learning_rates = [
        learning_rate * SCHEDULES[schedule](epoch / epochs) for epoch in range(epochs)
    ]
    return _run_gradient_descent(
        _Network(data, widths, dropout, seed), learning_rates, momentum, weight_decay, batch_size
    )


def train_linear(trial: Any, data: Split, seed: int, epochs: int) -> Iterator[_Network]:
    learning_rate = trial.suggest_float("rate", 1e-4, 3, log=True)
    power = trial.suggest_float("power", 0, 1)
    momentum = trial.suggest_float("momentum", 0, 0.95)
    weight_decay = trial.suggest_float("decay", 1e-6, 1, log=True)
    batch_size = trial.suggest_int("batch", 16, 128, log=True)
    learning_rates = [learning_rate / epoch**power for epoch in range(1, epochs + 1)]
    return _run_gradient_descent(
        _Network(data, [], 0, seed), learning_rates, momentum, weight_decay, batch_size
    )


def train_pipeline(trial: Any, data: Split, seed: int, steps: int) -> Iterator[float]:
    """Suggest a preprocessor and a model, and fit them to more rows at each step."""
    from sklearn import neighbors, svm, tree

    columns = np.argsort(-np.abs(np.nan_to_num(np.corrcoef(data.X.T, data.y)[-1, :-1])))
    columns = columns[: math.ceil(trial.suggest_float("kept", 0.2, 1) * len(columns))]
    transform = np.tanh if trial.suggest_categorical("squash", [False, True]) else np.asarray
    family = trial.suggest_categorical("model", ["svm", "neighbours", "tree"])
    if family == "svm":
        C = trial.suggest_float("C", 1e-2, 100, log=True)
        model = svm.SVR(C=C, gamma=trial.suggest_float("gamma", 1e-3, 3, log=True), max_iter=2000)
    elif family == "neighbours":
        weights = trial.suggest_categorical("weights", ["uniform", "distance"])
        n_neighbors = trial.suggest_int("n_neighbors", 1, 40, log=True)
        model = neighbors.KNeighborsRegressor(n_neighbors, weights=weights, algorithm="brute")
    else:
        model = tree.DecisionTreeRegressor(
            max_depth=trial.suggest_int("max_depth", 1, 12),
            min_samples_leaf=trial.suggest_int("min_samples_leaf", 1, 40, log=True),
            random_state=seed,
        )
    X, X_valid = transform(data.X[:300, columns]), transform(data.X_valid[:200, columns])
    for step in range(1, steps + 1):
        n_rows = len(X) * step // steps
        model.fit(X[:n_rows], data.y[:n_rows])
        yield float(np.mean((model.predict(X_valid) - data.y_valid[:200]) ** 2))
