"""Real training, with and without pruning. See `python -m benchmarks.training --help`."""
