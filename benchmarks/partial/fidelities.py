"""Objectives with a fidelity: a network's steps or width, a table's rows, and synthetic traps.

The networks need Debian's `dataset-fashion-mnist`. "steps/sgd" is held out.
"""

import gzip
import math
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from benchmarks.tables.hand_written import HAND_WRITTEN
from benchmarks.tables.models import compute_loss, fit_lightgbm
from benchmarks.tables.suite import BY_NAME, split_table

FASHION_DIRECTORY = Path("/usr/share/datasets/fashion-mnist")
STEP_COUNT, WIDTH, ROW_COUNT, BATCH_SIZE, VALID_COUNT = 900, 90, 18_000, 64, 4000


class Task(NamedTuple):
    #: Takes a trial, the amount of the resource and a seed, and returns the loss.
    train: Callable[[Any, int, int], float]
    high: int


@cache
def load_fashion() -> tuple[np.ndarray, np.ndarray]:
    """Return the images at 14 by 14 pixels, and their labels."""
    images, labels = (
        np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8)
        for path in sorted(FASHION_DIRECTORY.glob("train-*.gz"))
    )
    X = images[16:].reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4), dtype="f").reshape(-1, 196)
    return (X - X.mean(axis=0)) / X.std(), labels[8:]


def train_network(trial: Any, step_count: int, width: int, seed: int, uses_adam: bool) -> float:
    rate = trial.suggest_float("rate", *(1e-4, 0.3) if uses_adam else (1e-3, 3), log=True)
    momentum = 1 - trial.suggest_float("damping", 0.01, 1, log=True)
    decay, drop = (
        trial.suggest_float("decay", 1e-5, 1, log=True),
        trial.suggest_float("drop", 0, 0.7),
    )
    scale, warmup = (
        trial.suggest_float("scale", 0.03, 10, log=True),
        trial.suggest_float("warmup", 0, 0.5),
    )
    (X, y), rng = load_fashion(), np.random.default_rng([seed, trial.number])
    layers = [
        rng.standard_normal(s, "f") * scale * s[0] ** -0.5 for s in ((196, width), (width, 10))
    ]
    moments = [np.zeros((2, *layer.shape), "f") for layer in layers]
    for step, rows in enumerate(rng.integers(VALID_COUNT, len(y), (step_count, BATCH_SIZE)), 1):
        hidden = X[rows] @ layers[0]
        mask = (hidden > 0) * (rng.random(hidden.shape, "f") >= drop) / np.float32(1 - drop)
        errors = softmax((hidden := hidden * mask) @ layers[1], axis=1)
        errors[np.arange(BATCH_SIZE), y[rows]] -= 1
        gradients = X[rows].T @ (errors @ layers[1].T * mask), hidden.T @ errors
        progress = step / step_count
        now = rate * min(1, progress / (warmup + 1e-9)) * (1 + math.cos(math.pi * progress)) / 2
        for layer, (first, second), gradient in zip(layers, moments, gradients, strict=True):
            first += (1 - momentum) * (gradient / BATCH_SIZE - first)
            if uses_adam:
                second += max(0.01, 1 / step) * ((gradient / BATCH_SIZE) ** 2 - second)
            layer -= now * (
                (first / (np.sqrt(second) + 1e-8) if uses_adam else first) + decay * layer
            )
    logits = np.maximum(X[:VALID_COUNT] @ layers[0], 0) @ layers[1]
    loss = -log_softmax(logits, axis=1)[np.arange(VALID_COUNT), y[:VALID_COUNT]].mean()
    return float(np.fmin(loss, 25))


def train_boosting(name: str, trial: Any, row_count: int, seed: int) -> float:
    split = split_table(BY_NAME[name], seed, ROW_COUNT * 5 // 3)
    count = len(split.train[1]) * row_count // ROW_COUNT
    split = split._replace(train=tuple(part[:count] for part in split.train))
    return compute_loss(
        fit_lightgbm(HAND_WRITTEN["lightgbm"](trial), split, seed, True), *split.valid
    )


def evaluate_trap(kind: str, trial: Any, amount: int, seed: int) -> float:
    """Return a noisy quadratic whose cheap version is related to it as `kind` says."""
    point = np.array([trial.suggest_float(f"x{index}", 0, 1) for index in range(6)])
    rng = np.random.default_rng(seed)
    weights, (optimum, other) = rng.exponential(1, 6), rng.uniform(0.1, 0.9, (2, 6))
    noise = np.random.default_rng([seed, trial.number]).normal(0, 0.003)
    moved = {"shifted": (optimum + other) / 2, "unrelated": other}.get(kind, optimum)
    loss = weights @ (point - (optimum if amount == 900 else moved)) ** 2 + noise
    return float(loss if amount == 900 else {"reversed": -loss, "noise": noise}.get(kind, 1 + loss))


TASKS = {
    "steps/adam": Task(lambda t, n, seed: train_network(t, n, WIDTH, seed, True), STEP_COUNT),
    "steps/sgd": Task(lambda t, n, seed: train_network(t, n, WIDTH, seed, False), STEP_COUNT),
    "width/adam": Task(lambda t, n, seed: train_network(t, 300, n, seed, True), 3 * WIDTH),
    **{
        f"rows/{name.split('/')[1]}": Task(partial(train_boosting, name), ROW_COUNT)
        for name in ("carData/GSSvocab", "COUNT/rwm5yr")
    },
    **{
        f"trap/{kind}": Task(partial(evaluate_trap, kind), 900)
        for kind in ("faithful", "shifted", "unrelated", "reversed", "noise")
    },
}
