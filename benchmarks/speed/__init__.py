"""Framework overhead of the Python API and the command line."""
