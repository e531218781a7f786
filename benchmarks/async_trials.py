"""Throughput of concurrent trials that sleep, and the longest time that the event loop is blocked.

    python -m benchmarks.async_trials --jobs 50 500
    python -m benchmarks.async_trials --jobs 1000 --trials 3000 --seconds 60 --spread 0.3
    python -m benchmarks.async_trials --storage postgresql://localhost/benchmark

Optuna runs the same trials on threads. Each run is timed from its first trial's start.
"""

import argparse
import asyncio
import gc
import random
import tempfile
import time
import uuid
from collections import defaultdict
from typing import Any

import optuna

import tunekit


def compute_loss(trial: Any, starts: list[float]) -> float:
    starts.append(time.monotonic())
    return sum((trial.suggest_float(f"x{index}", -1, 1) - 0.3) ** 2 for index in range(5))


async def run_tunekit(
    storage: str, n_jobs: int, n_trials: int, seconds: float, spread: float
) -> str:
    study, starts = tunekit.create_study(storage=storage, study_name=uuid.uuid4().hex), []
    gc_events, longest, sleeps, rng = [], 0.0, defaultdict(list), random.Random(0)
    gc.callbacks.append(lambda phase, _: gc_events.append(time.monotonic()))

    async def objective(trial: Any) -> float:
        loss, duration = compute_loss(trial, starts), seconds * rng.uniform(1 - spread, 1 + spread)
        sleeps[trial.worker_index].append((time.monotonic(), duration))
        return await asyncio.sleep(duration, loss)

    run = asyncio.create_task(study.optimize_async(objective, n_trials, n_jobs=n_jobs))
    while not run.done():
        gc_events.clear()
        start = time.monotonic()
        await asyncio.sleep(0.002)
        collecting = sum(b - a for a, b in zip(gc_events[::2], gc_events[1::2], strict=False))
        longest = max(longest, (time.monotonic() - start - 0.002 - collecting) * bool(starts))
    gc.callbacks.pop()
    await run
    rate = n_trials / (time.monotonic() - starts[0])
    slept = sum(duration for each in sleeps.values() for _, duration in each[:-1])
    elapsed = sum(each[-1][0] - each[0][0] for each in sleeps.values())
    n_duplicates = n_trials - len({repr(trial.params) for trial in study.trials})
    return (
        f"{rate:.1f} trials/s, {1 - slept / elapsed:.1%} of the time in tunekit once started, "
        f"{n_duplicates} duplicates, longest block {1000 * longest:.0f} ms"
    )


def run_optuna(storage: str, n_jobs: int, n_trials: int, seconds: float) -> str:
    study, starts = optuna.create_study(storage=storage, study_name=uuid.uuid4().hex), []
    try:
        study.optimize(
            lambda t: (compute_loss(t, starts), time.sleep(seconds))[0], n_trials, n_jobs=n_jobs
        )
    except Exception as error:
        return f"failed with {type(error).__name__}"
    return f"{n_trials / (time.monotonic() - starts[0]):.1f} trials/s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, nargs="+", default=[50, 500])
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=1, help="duration of a trial")
    parser.add_argument("--spread", type=float, default=0, help="its relative range, in tunekit")
    parser.add_argument("--storage", help="a database URL; by default, a temporary SQLite file")
    parser.add_argument("--no-optuna", action="store_true")
    args = parser.parse_args()
    tunekit.logging.set_verbosity(tunekit.logging.WARNING)
    optuna.logging.set_verbosity(optuna.logging.CRITICAL)
    with tempfile.TemporaryDirectory() as directory:
        for n_jobs in args.jobs:
            own, peer = (args.storage or f"sqlite:///{directory}/{n}.db" for n in ("own", "peer"))
            result = asyncio.run(run_tunekit(own, n_jobs, args.trials, args.seconds, args.spread))
            print(f"{n_jobs} at once, tunekit: {result}", flush=True)
            if not args.no_optuna:
                result = run_optuna(peer, n_jobs, args.trials, args.seconds)
                print(f"{n_jobs} at once, Optuna: {result}", flush=True)


if __name__ == "__main__":
    main()
