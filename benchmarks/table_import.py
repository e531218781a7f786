"""The time of `tunekit import` by row count: `python -m benchmarks.table_import [ROWS ...]`."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tunekit.cli.table_file import write_table

SPACE = """
temperature = { low = 20.0, high = 120.0 }
minutes = { low = 10, high = 600 }
catalyst = ["Pd", "Ni", "Cu"]
"""


def write_results(path: Path, n_rows: int) -> None:
    rng = random.Random(0)
    catalysts = ["Pd", "Ni", "Cu", "Pt"]
    rows = [
        [rng.uniform(0, 130), rng.randint(10, 600), rng.choice(catalysts), rng.random()]
        for _ in range(n_rows)
    ]
    write_table(path, [["temperature", "minutes", "catalyst", "value"], *rows])


def time_import(path: Path) -> float:
    command = [sys.executable, "-m", "tunekit", "import", path.with_name("study.db"), path]
    start_time = time.perf_counter()
    subprocess.run(
        [*command, "--space", path.with_name("space.toml")], check=True, capture_output=True
    )
    return time.perf_counter() - start_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("row_counts", type=int, nargs="*", default=[25_000, 50_000, 100_000])
    row_counts = parser.parse_args().row_counts
    print("| Format | Rows | Import (s) | Repeated import (s) |\n|---|---|---|---|")
    for suffix in ("csv", "xlsx"):
        for n_rows in row_counts:
            with tempfile.TemporaryDirectory() as directory:
                Path(directory, "space.toml").write_text(SPACE)
                write_results(path := Path(directory, f"results.{suffix}"), n_rows)
                print(
                    f"| {suffix} | {n_rows:,} | {time_import(path):.1f} | {time_import(path):.1f} |"
                )


if __name__ == "__main__":
    main()
