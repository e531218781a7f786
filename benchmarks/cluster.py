"""Measure overhead with many workers behind PgBouncer, on trials that sleep and report.

    python -m benchmarks.cluster --workers 256
    python -m benchmarks.cluster --workers 128 --seconds 1 --reports 1 --rounds 45

Uses default settings. All workers are local processes, so they also compete for CPU.
"""

import argparse
import gc
import multiprocessing
import random
import time
from typing import Any

import numpy as np
import psutil  # noqa: F401 - The workers share what is imported before the fork.

import tunekit
from benchmarks.speed.harness import create_objective
from tests.servers import PgBouncer
from tunekit.storages import RDBStorage


def run_worker(url: str, args: argparse.Namespace, barrier: Any, results: Any) -> None:
    sleep_durations, trial_start_times, lock_durations = [], [], []

    def simulate_training(trial: tunekit.Trial) -> float:
        loss = create_objective(10)(trial)
        trial_start_times.append(time.perf_counter())
        for step in range(args.reports):
            sleep_start = time.perf_counter()
            time.sleep(random.uniform(0.7, 1.3) * args.seconds / args.reports)
            sleep_durations.append(time.perf_counter() - sleep_start)
            trial.report(loss + 30 / (1 + step), step)
            if trial.should_prune():
                raise tunekit.TrialPruned
        return loss

    class LockTimingStorage(RDBStorage):
        """Records the time from acquiring the study lock to the commit."""

        def _read_head(self, *arguments: Any, lock: bool = False) -> Any:
            head = super()._read_head(*arguments, lock=lock)
            self.locked_at = time.perf_counter() if lock else getattr(self, "locked_at", 0)
            return head

        def write_records(self, *arguments: Any) -> Any:
            cursor = super().write_records(*arguments)
            lock_durations.append(time.perf_counter() - self.locked_at)
            return cursor

    random.seed()
    barrier.wait()
    ready_time = time.perf_counter()
    tunekit.load_study(storage=LockTimingStorage(url)).optimize(
        simulate_training, timeout=args.rounds * args.seconds
    )
    results.put(
        (
            time.perf_counter() - ready_time,
            sum(sleep_durations),
            trial_start_times[0] - ready_time,
            sum(lock_durations),
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--workers", type=int, default=256)
    parser.add_argument("--seconds", type=float, default=60, help="duration of an unpruned trial")
    parser.add_argument("--reports", type=int, default=30, help="reports per unpruned trial")
    parser.add_argument(
        "--rounds", type=float, default=3, help="run duration, as a multiple of --seconds"
    )
    args = parser.parse_args()
    tunekit.logging.set_verbosity(tunekit.logging.ERROR)
    tunekit.create_study().optimize(create_objective(10), n_trials=12)  # Import before forking.
    context = multiprocessing.get_context("fork")
    with PgBouncer() as server:
        study = tunekit.create_study(storage=(url := server.create_database()))
        barrier, results = context.Barrier(args.workers), context.Queue()
        workers = [
            context.Process(target=run_worker, args=(url, args, barrier, results))
            for _ in range(args.workers)
        ]
        gc.freeze()  # Prevent each worker's first collection from copying the shared pages.
        for worker in workers:
            worker.start()
        lifetimes, sleep_durations, startup_delays, lock_durations = np.transpose(
            [results.get(timeout=1800) for _ in workers]
        )
        for worker in workers:
            worker.join()
        points = [repr(trial.params) for trial in study.trials]
    print(f"{len(points)} trials, {len(points) - len(set(points))} with duplicate params")
    print(f"tunekit overhead: {1 - sleep_durations.sum() / lifetimes.sum():.1%} of worker time")
    print(
        f"  excluding startup: {1 - sleep_durations.sum() / (lifetimes - startup_delays).sum():.1%}"
    )
    print(
        f"startup delay: median {np.median(startup_delays):.1f} s, max {startup_delays.max():.1f} s"
    )
    print(f"throughput: {len(points) / lifetimes.max():.1f} trials/s")
    lock_fraction = lock_durations.sum() / lifetimes.max()
    lock_ms_per_trial = 1e3 * lock_durations.sum() / len(points)
    print(f"lock held: {lock_fraction:.0%} of the run, {lock_ms_per_trial:.0f} ms per trial")


if __name__ == "__main__":
    main()
