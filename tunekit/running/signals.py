"""Detection of SIGINT and SIGTERM, which requeue running trials instead of failing them.

A signal is recognised whichever process receives it first, and however a framework wraps it.
"""

import math
import os
import re
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from threading import current_thread, main_thread
from typing import Any

#: A job scheduler signals a job's processes one by one, within about this many seconds.
_SIGNAL_DELAY_SECONDS = 2.0
_DEFAULT_HANDLERS: dict[int, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}
#: Matches library error messages for a child process killed by SIGINT or SIGTERM.
_CHILD_SIGNAL_PATTERN = re.compile(
    r"SIGTERM|SIGINT|signal:? (Terminated|Interrupt|15\b|2\b)|(status|code):? (130|143|-15|-2)\b"
    r"|terminated abruptly"
)


class Terminated(SystemExit):
    """Raised on SIGTERM, as `KeyboardInterrupt` is on SIGINT."""


INTERRUPTS = KeyboardInterrupt, Terminated


@dataclass
class _SignalState:
    number: int = 0
    received_at: float = -math.inf
    is_deferred: bool = False


_signal_state = _SignalState()


def create_interrupt(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else Terminated(128 + number)


def _on_signal(pid: int, number: int, _: object) -> None:
    if os.getpid() != pid and number == signal.SIGTERM:  # The objective has forked.
        os._exit(128 + number)
    _signal_state.number, _signal_state.received_at = number, time.monotonic()
    if not _signal_state.is_deferred:
        raise create_interrupt(number)


@contextmanager
def handle_signals() -> Iterator[None]:
    """Raise an exception on SIGINT or SIGTERM, unless the program has its own handler."""
    handlers = _DEFAULT_HANDLERS if current_thread() is main_thread() else {}
    numbers = [n for n, default in handlers.items() if signal.getsignal(n) == default]
    try:
        for number in numbers:
            signal.signal(number, partial(_on_signal, os.getpid()))
        yield
    finally:
        for number in numbers:
            signal.signal(number, _DEFAULT_HANDLERS[number])


@contextmanager
def defer_signals() -> Iterator[None]:
    """Defer interrupts during a short call that could leak a lock, such as a wait on futures."""
    if current_thread() is not main_thread():
        yield
        return
    start, _signal_state.is_deferred = time.monotonic(), True
    try:
        yield
    finally:
        _signal_state.is_deferred = False
    if interrupt := get_interrupt_since(start):
        raise interrupt


def get_interrupt_since(start: float) -> BaseException | None:
    return create_interrupt(_signal_state.number) if _signal_state.received_at >= start else None


def wait_for_interrupt(start: float) -> BaseException | None:
    """Wait briefly for an interrupt after `start`, as another process seems to have had one."""
    deadline = time.monotonic() + _SIGNAL_DELAY_SECONDS
    while not get_interrupt_since(start) and time.monotonic() < deadline:
        time.sleep(0.02)
    return get_interrupt_since(start)


def find_causing_interrupt(
    error: BaseException, start: float, outer_error: BaseException | None
) -> BaseException | None:
    """Return the interrupt that caused the objective to raise `error`, or None.

    The objective started at time `start`, while the program was handling `outer_error`.
    """
    chain = _list_linked_errors(error, outer_error)
    for item in chain:
        if isinstance(item, INTERRUPTS):
            return item
    # An objective's own `sys.exit` is a failure, but one from the program's signal handler is not.
    handler = signal.getsignal(signal.SIGTERM)
    has_custom_handler = callable(handler) and getattr(handler, "func", None) is not _on_signal
    if isinstance(error, SystemExit) and has_custom_handler:
        return error
    if any(_CHILD_SIGNAL_PATTERN.search(str(item)) for item in chain):
        return wait_for_interrupt(start)
    return get_interrupt_since(start)


def _list_linked_errors(error: BaseException, outer: BaseException | None) -> list[BaseException]:
    """Return `error`, its causes and contexts, and the members of any exception groups."""
    errors, seen = [error], {id(error), id(outer)}
    for item in errors:
        members = item.exceptions if isinstance(item, BaseExceptionGroup) else ()
        for linked in (item.__cause__, item.__context__, *members):
            if linked is not None and id(linked) not in seen:
                seen.add(id(linked))
                errors.append(linked)
    return errors


def ignore_terminal_stops() -> None:
    """Ignore SIGTTOU and SIGTTIN, which suspend a background process that uses the terminal.

    Child processes inherit this setting.
    """
    for name in ("SIGTTOU", "SIGTTIN"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
