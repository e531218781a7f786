"""Benchmarks of the forecast, the advice on ranges, and `simplify_params`."""
