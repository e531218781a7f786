"""The `tunekit` command."""

from tunekit.cli.main import main

__all__ = ["main"]
