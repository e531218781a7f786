"""Benchmarks of tunekit and other libraries. See docs/benchmarks.md for commands and results."""

import os

# Set before NumPy is imported, so that results do not depend on the number of cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
