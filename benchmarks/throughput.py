"""Measure trials per second with many workers on one database.

    python -m benchmarks.throughput sqlite --workers 32

Uses default settings and a trivial objective. Timing starts once every worker has started.
"""

import argparse
import importlib
import multiprocessing
import tempfile
import time
from contextlib import ExitStack

from benchmarks.speed.harness import create_objective
from tests.servers import SERVERS


def run_worker(
    library: str, url: str, duration_seconds: float, barrier, trial_counts, worker_index: int
) -> None:
    def count_trial(*_: object) -> None:
        trial_counts[worker_index] += 1

    module = importlib.import_module(library)
    module.logging.set_verbosity(module.logging.ERROR)
    module.create_study().optimize(create_objective(10), n_trials=12)  # Trigger lazy imports.
    study = module.load_study(study_name="throughput", storage=url)
    barrier.wait()
    try:
        study.optimize(create_objective(10), timeout=duration_seconds, callbacks=[count_trial])
    except Exception:
        raise SystemExit(1) from None


def measure_throughput(library: str, url: str, n_workers: int, duration_seconds: float) -> float:
    module, context = importlib.import_module(library), multiprocessing.get_context("spawn")
    module.logging.set_verbosity(module.logging.ERROR)
    module.create_study(study_name="throughput", storage=url)
    barrier = context.Barrier(n_workers + 1)
    trial_counts = context.Array("i", n_workers, lock=False)
    workers = [
        context.Process(
            target=run_worker,
            args=(library, url, duration_seconds, barrier, trial_counts, worker_index),
        )
        for worker_index in range(n_workers)
    ]
    for worker in workers:
        worker.start()
    barrier.wait(timeout=600)
    time.sleep(duration_seconds)
    rate = sum(trial_counts) / duration_seconds
    for worker in workers:
        worker.join()
    n_crashed = sum(worker.exitcode != 0 for worker in workers)
    print(
        f"{library}: {rate:.1f} trials/s, {n_crashed} workers crashed, "
        f"{min(trial_counts)} to {max(trial_counts)} trials per worker"
    )
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("database", choices=["sqlite", *SERVERS])
    parser.add_argument("--workers", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--libraries", nargs="+", default=["tunekit", "optuna"])
    args = parser.parse_args()
    with ExitStack() as stack:
        temporary_directory = stack.enter_context(tempfile.TemporaryDirectory())
        server = stack.enter_context(SERVERS[args.database]()) if args.database in SERVERS else None
        rates = []
        for library in args.libraries:
            url = (
                server.create_database()
                if server
                else f"sqlite:///{temporary_directory}/{library}.db"
            )
            rates.append(measure_throughput(library, url, args.workers, args.seconds))
    if len(rates) > 1:
        print(f"{rates[0] / rates[1]:.1f}x")


if __name__ == "__main__":
    main()
