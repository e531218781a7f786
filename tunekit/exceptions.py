"""Exceptions raised by tunekit. Invalid arguments raise `ValueError` or `TypeError` instead."""

from typing import TYPE_CHECKING

from tunekit.utils.optuna_compat import create_module_getattr


class TunekitError(Exception):
    """Base class of tunekit's exceptions."""


class TrialPruned(TunekitError):
    """Raise this in an objective to mark its trial as `PRUNED`."""


class SearchExhausted(TunekitError):
    """The sampler has no untried points left."""


class DuplicatedStudyError(TunekitError):
    """A study with the given name already exists in the storage."""


class StudyNotFoundError(TunekitError, KeyError):
    """The storage does not exist, or contains no study with the given name."""

    def __str__(self) -> str:
        return Exception.__str__(self)  # KeyError would put the message in quotes.


class StorageError(TunekitError):
    """The storage cannot be opened, read or written."""

    #: The display name of the storage that failed, or "" if unknown.
    storage_name = ""


class NewerFormatError(Exception):
    """Stored data requires a newer release. The argument describes the unsupported item."""


class DrawRejected(TunekitError):
    """`Trial.require` rejected and cleared the trial's values. After `ask`, suggest them again."""


class RuleNotMet(TunekitError):
    """`Trial.require` cannot resample: the values were enqueued, or 1,000 draws were rejected."""


if not TYPE_CHECKING:
    __getattr__ = create_module_getattr(__name__)
