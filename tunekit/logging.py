"""A thin wrapper around the standard `logging` module."""

import logging
import sys
from logging import CRITICAL, DEBUG, ERROR, FATAL, INFO, WARN, WARNING
from typing import TYPE_CHECKING

from tunekit.utils.labels import escape_controls
from tunekit.utils.optuna_compat import create_module_getattr

__all__ = [
    "CRITICAL",
    "DEBUG",
    "ERROR",
    "FATAL",
    "INFO",
    "WARN",
    "WARNING",
    "get_logger",
    "get_verbosity",
    "set_verbosity",
]


class _DefaultHandler(logging.Handler):
    """Writes to stderr only while the root logger has no handler, to avoid duplicate lines."""

    def emit(self, record: logging.LogRecord) -> None:
        if not logging.root.handlers:
            try:
                print(escape_controls(self.format(record)), file=sys.stderr)
            except OSError:
                self.handleError(record)


def get_logger(name: str = "tunekit") -> logging.Logger:
    """Return one of tunekit's loggers, for example to add a handler.

    Args:
        name: The logger's name. "tunekit" is the parent of all the others.

    Returns:
        The `logging.Logger` named `name`.
    """
    return logging.getLogger(name)


def get_verbosity() -> int:
    """Return the current log level.

    Returns:
        The effective level of the "tunekit" logger.
    """
    return get_logger().getEffectiveLevel()


def set_verbosity(verbosity: int) -> None:
    """Set the log level.

    Args:
        verbosity: A level such as `WARNING`. The default, `INFO`, logs one line per trial.
    """
    get_logger().setLevel(verbosity)


_handler = _DefaultHandler()
_handler.setFormatter(logging.Formatter("[%(levelname).1s %(asctime)s] %(message)s", "%H:%M:%S"))
get_logger().addHandler(_handler)
if get_logger().level == logging.NOTSET:
    set_verbosity(INFO)


if not TYPE_CHECKING:
    __getattr__ = create_module_getattr(__name__)
