"""Gaussian process regression. Importing these modules imports SciPy."""
