"""Benchmarks of partial evaluations: racing over cases, and low-fidelity runs."""
