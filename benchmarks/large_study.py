"""Measure time and memory as a study with default settings grows to a million trials.

python -m benchmarks.large_study [STORAGE]
"""

import sys
import time

import psutil

import tunekit
from benchmarks.speed.harness import create_objective


def main() -> None:
    tunekit.logging.set_verbosity(tunekit.logging.ERROR)
    study = tunekit.create_study(storage=sys.argv[1] if sys.argv[1:] else None, seed=0)
    previous_total = 0
    for total in (1000, 10_000, 100_000, 1_000_000):
        start = time.perf_counter()
        study.optimize(create_objective(10), total_trials=total)
        trial_ms = 1e3 * (time.perf_counter() - start) / (total - previous_total)
        rss_mb = psutil.Process().memory_info().rss / 1e6
        print(f"up to {total:9,}: {trial_ms:.3f} ms per trial, {rss_mb:,.0f} MB", flush=True)
        previous_total = total


if __name__ == "__main__":
    main()
