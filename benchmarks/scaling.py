"""Measure how each operation's time scales with a 10x larger size. Linear scaling is 10x.

python -m benchmarks.scaling [PATTERN]
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

import tunekit
from benchmarks.speed.harness import create_objective
from tests.servers import PostgreSQL
from tunekit import samplers

#: Takes a study factory and a size, performs the setup and returns the function to time.
Case = Callable[[Callable[..., Any], int], Callable[[], object]]


def create_populated_study(create_study: Callable[..., Any], size: int) -> Any:
    source = tunekit.create_study(sampler=samplers.RandomSampler())
    source.optimize(create_objective(10), n_trials=size)
    (study := create_study(sampler=samplers.TPESampler())).add_trials(source.trials)
    return study


def create_trial_case(
    operation: Callable[[Any, int], object], use_ask: bool, **options: Any
) -> Case:
    def evaluate_trial(size: int, trial: Any) -> float:
        for index in range(size):
            operation(trial, index)
        return 0

    def prepare_case(create_study: Callable[..., Any], size: int) -> Callable[[], object]:
        study = create_study(**options)
        if use_ask:
            return lambda: study.tell(trial := study.ask(), evaluate_trial(size, trial))
        return partial(study.optimize, partial(evaluate_trial, size), n_trials=2)

    return prepare_case


def create_study_case(operation: Callable[[Any, int], object], **options: Any) -> Case:
    def prepare_case(create_study: Callable[..., Any], size: int) -> Callable[[], object]:
        study = create_study(**options)
        return lambda: [operation(study, index) for index in range(size)]

    return prepare_case


def prepare_first_trials(create_study: Callable[..., Any], size: int) -> Callable[[], object]:
    trials = create_study().ask_batch(3)
    return lambda: [t.suggest_float(f"x{index}", 0, 1) for index in range(size) for t in trials]


def create_populated_case(operation: Callable[[Any], object]) -> Case:
    return lambda create_study, size: partial(operation, create_populated_study(create_study, size))


def prepare_queue(create_study: Callable[..., Any], size: int) -> Callable[[], object]:
    study = create_study(sampler=samplers.GridSampler({"x": range(size)}))
    waiting = tunekit.trial.TrialState.WAITING
    study.add_trials(tunekit.create_trial(state=waiting, params={"x": x}) for x in range(size))
    return partial(study.optimize, lambda t: t.suggest_int("x", 0, size), total_cost=1e9)


def run_trial_with_require(study: Any, _: int) -> None:
    study.optimize(lambda t: t.require(t.suggest_float("x", 0, 1) < 0.1) or 0, n_trials=1)


def run_trial_with_directory(study: Any, _: int) -> None:
    study.optimize(lambda t: len(t.directory.name), n_trials=1, keep_directories=3)


def run_transfer_study(study: Any) -> None:
    tunekit.create_study(learn_from=[study] * 20).optimize(create_objective(10), n_trials=20)


def create_command_case(*arguments: str) -> Case:
    def prepare_case(create_study: Callable[..., Any], size: int) -> Callable[[], object]:
        study = create_populated_study(create_study, size)
        command = [
            sys.executable,
            "-m",
            "tunekit",
            arguments[0],
            create_study.keywords["storage"],
            *arguments[1:],
        ]
        command += ["--study", study.study_name]
        return partial(
            subprocess.run,
            command,
            check=True,
            capture_output=True,
            cwd=create_study.keywords["directory"],
        )

    return prepare_case


_METRICS = {f"m{index}": 0.1 * index for index in range(20)}
_RANDOM_SAMPLER_OPTIONS = {"sampler": samplers.RandomSampler()}
_TRIAL_OPERATIONS: dict[str, Callable[[Any, int], object]] = {
    "parameters": lambda trial, i: trial.suggest_float(f"x{i}", 0, 1),
    "integer parameters": lambda trial, i: trial.suggest_int(f"x{i}", 0, 9, default=3),
    "attributes": lambda trial, i: trial.set_user_attr(f"key {i}", i),
    "steps of 20 metrics": lambda trial, i: trial.report(1 / (1 + i), i, _METRICS),
}
CASES: dict[str, tuple[Case, int]] = {
    **{
        f"trial {name}, {entry_point}": (
            create_trial_case(operation, entry_point == "ask"),
            1000 if "steps" in name else 400,
        )
        for name, operation in _TRIAL_OPERATIONS.items()
        for entry_point in ("optimize", "ask")
    },
    "trial parameters, QMCSampler": (
        create_trial_case(_TRIAL_OPERATIONS["parameters"], False, sampler=samplers.QMCSampler()),
        400,
    ),
    "study attributes": (
        create_study_case(lambda study, i: study.set_user_attr(f"key {i}", i)),
        200,
    ),
    "enqueue_trial, skip_if_exists": (
        create_study_case(lambda study, i: study.enqueue_trial({"x": i}, skip_if_exists=True)),
        200,
    ),
    "run enqueued trials": (prepare_queue, 200),
    "ask without tell": (
        create_study_case(
            lambda study, _: study.ask().suggest_float("x", 0, 1), **_RANDOM_SAMPLER_OPTIONS
        ),
        200,
    ),
    "ask without tell, default sampler": (
        create_study_case(lambda study, _: study.ask().suggest_float("x", 0, 1)),
        200,
    ),
    "parameters of three first trials": (prepare_first_trials, 100),
    "trials with require": (
        create_study_case(run_trial_with_require, **_RANDOM_SAMPLER_OPTIONS),
        100,
    ),
    "trials with keep_directories": (
        create_study_case(run_trial_with_directory, **_RANDOM_SAMPLER_OPTIONS),
        100,
    ),
    "discard half, then ask": (
        create_populated_case(
            lambda s: (s.discard(range(0, s.count_trials(), 2)), create_objective(10)(s.ask()))
        ),
        1000,
    ),
    "confirm, by study size": (
        create_populated_case(
            lambda s: s.confirm(lambda t: create_objective(10)(t) + t.number % 3, 10)
        ),
        1000,
    ),
    "learn_from, by source size": (create_populated_case(run_transfer_study), 1000),
    "summary": (create_populated_case(lambda study: study.summary()), 1000),
    "tunekit trials": (create_command_case("trials"), 1000),
    "tunekit report": (create_command_case("report"), 1000),
    "tunekit discard": (create_command_case("discard", "0-499"), 1000),
}


def measure_seconds(case: Case, size: int, storage: str | None, temporary_directory: str) -> float:
    name = uuid.uuid4().hex
    operation = case(
        partial(
            tunekit.create_study, storage=storage, study_name=name, directory=temporary_directory
        ),
        size,
    )
    start = time.perf_counter()
    operation()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("pattern", nargs="?", default="")
    pattern = parser.parse_args().pattern
    tunekit.logging.set_verbosity(tunekit.logging.ERROR)
    print("| Operation | Size | memory | SQLite | PostgreSQL |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as temporary_directory, PostgreSQL() as server:
        storages = None, f"{temporary_directory}/study.db", server.create_database()
        for name, (case, size) in CASES.items():
            if not re.search(pattern, name):
                continue
            cells = []
            for storage in storages:
                if storage is None and name.startswith("tunekit"):
                    cells.append("")
                    continue
                # The first run is a warm-up for imports.
                _, small_seconds, large_seconds = (
                    measure_seconds(case, n, storage, temporary_directory)
                    for n in (size // 2, size, 10 * size)
                )
                cells.append(f"{large_seconds:.2g} s, {large_seconds / small_seconds:.1f}x")
            print(f"| {name} | {10 * size:,} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
