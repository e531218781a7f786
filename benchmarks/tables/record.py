"""Record the losses of many configurations on each training table. It resumes if interrupted.

    python -m benchmarks.tables.record lightgbm

Records are kept in the user's cache directory, or in $TUNEKIT_RECORDS.
"""

import argparse
import os
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.tables.models import FIT_FUNCTIONS, compute_loss
from benchmarks.tables.suite import TRAINING, Table, split_table
from tunekit.models.priors.libraries import CONSTANTS, LIBRARIES

CACHE_DIRECTORY = Path(os.environ.get("TUNEKIT_RECORDS", Path.home() / ".cache/tunekit-records"))


class Budget(NamedTuple):
    samples_per_table: int
    config_count: int
    max_rows: int


#: The slower libraries get fewer configurations and rows.
BUDGETS = {
    "lightgbm": Budget(2, 160, 50_000),
    "xgboost": Budget(2, 140, 4000),
    "catboost": Budget(1, 80, 1500),
    "hist_gradient_boosting": Budget(2, 100, 3000),
    "random_forest": Budget(1, 70, 3000),
}
#: This share of the configurations is uniform. The rest are mutations of the best so far.
UNIFORM_SHARE = 0.35
#: The share of configurations in which a parameter is neutral, as many studies do not tune it.
_NEUTRAL_SHARES = {
    "lightgbm": [0, 0, 0, 0, 0, 0.2, 0.2, 0, 0.5, 0.5, 0.7, 0.75],
    "xgboost": [0, 0, 0, 0, 0, 0.2, 0, 0.4, 0.4, 0.75],
    "catboost": [0, 0, 0, 0, 0, 0.25, 0.75],
    "hist_gradient_boosting": [0, 0, 0, 0.2, 0.2, 0.5, 0.7, 0.75],
    "random_forest": [0, 0, 0.3, 0.3, 0.5],
}


class Task(NamedTuple):
    library: str
    table: Table
    sample: int

    @property
    def path(self) -> Path:
        name = f"{self.table.name.replace('/', '-')}-{self.sample}.npz"
        return CACHE_DIRECTORY / self.library / name

    @property
    def seed(self) -> int:
        return 1000 + 2 * TRAINING.index(self.table) + self.sample

    @property
    def stops_early(self) -> bool:
        """Users train both with and without early stopping, so the prior must cover both."""
        return self.seed % 7 > 1


def list_tasks(library: str) -> list[Task]:
    samples = range(BUDGETS[library].samples_per_table)
    return [Task(library, table, sample) for sample in samples for table in TRAINING]


def decode_point(library: str, point: np.ndarray) -> dict[str, Any]:
    pairs = zip(LIBRARIES[library].items(), point.tolist(), strict=True)
    return {n: d.distribution.decode(d.distribution.unit_to_code(unit)) for (n, d), unit in pairs}


def record_task(task: Task) -> None:
    budget, dimensions = BUDGETS[task.library], LIBRARIES[task.library].values()
    max_rows = min(budget.max_rows, 1500 if task.sample else task.table.max_rows)
    split, rng = split_table(task.table, task.seed, max_rows), np.random.default_rng(task.seed)
    neutral = np.array([d.distribution.to_unit(d.neutral) for d in dimensions])
    neutral_shares = _NEUTRAL_SHARES[task.library]
    points, losses, seconds = [], [], []
    for index in range(budget.config_count):
        point = rng.random(len(neutral))
        if index >= UNIFORM_SHARE * budget.config_count:
            parents = np.array(points)[rng.choice(np.argsort(losses)[: index // 5], 2)]
            child = np.where(rng.random(len(point)) < 0.5, *parents)
            child += rng.normal(0, 0.13, len(point))
            point = np.where(rng.random(len(point)) < 0.15, point, child).clip(0, 1)
        points.append(np.where(rng.random(len(point)) < neutral_shares, neutral, point))
        params = decode_point(task.library, points[-1]) | CONSTANTS.get(task.library, {})
        start = time.process_time()
        predict = FIT_FUNCTIONS[task.library](params, split, task.seed + index, task.stops_early)
        losses.append(compute_loss(predict, *split.valid))
        seconds.append(time.process_time() - start)
    task.path.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(task.path, points=points, losses=losses, seconds=seconds)
    print(f"{task.path.stem:36} best {min(losses):.4f} in {sum(seconds):.0f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="+", choices=BUDGETS)
    warnings.simplefilter("ignore")
    for library in parser.parse_args().libraries:
        for task in list_tasks(library):
            if not task.path.exists():
                record_task(task)


if __name__ == "__main__":
    main()
