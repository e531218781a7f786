"""Sending an exception to other ranks with its class intact, so that `catch` matches it."""

import pickle
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any


class _DeferredCall:
    """Unpickles as the result of `function(*arguments)`."""

    def __init__(self, function: Callable[..., BaseException], *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def wrap_error(error: BaseException, rank: int) -> Any:
    """Return an object that unpickles as a copy of `error`, with its traceback as a note.

    If `error` cannot be pickled, the copy has only its message and its nearest importable class.
    """
    classes = (cls for cls in type(error).__mro__ if issubclass(cls, BaseException))
    for candidate in (error, *(_DeferredCall(_create_error, cls, str(error)) for cls in classes)):
        with suppress(Exception):
            pickle.loads(payload := pickle.dumps(candidate))
            break
    note = f"In rank {rank}:\n{''.join(traceback.format_exception(error))}"
    return _DeferredCall(_load_error, payload, note)


def _create_error(cls: type[BaseException], message: str) -> BaseException:
    error = cls.__new__(cls)  # The arguments of `__init__` are unknown.
    error.args = (message,)
    return error


def _load_error(payload: bytes, note: str) -> BaseException:
    error: BaseException = pickle.loads(payload)
    error.add_note(note)
    return error
