"""A private event loop, and calls that let synchronous code within a coroutine await."""

import asyncio
import types
from collections.abc import Awaitable, Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from threading import Thread
from typing import Any, cast

from greenlet import getcurrent, greenlet

_CLEANUP_TIMEOUT_SECONDS = 3


@contextmanager
def run_event_loop() -> Iterator[asyncio.AbstractEventLoop]:
    """Run a loop in another thread, as this one may already have a running loop in a notebook."""
    started: Future[asyncio.AbstractEventLoop] = Future()
    stopped: Future[None] = Future()

    async def wait_until_stopped() -> None:
        started.set_result(asyncio.get_running_loop())
        await asyncio.wrap_future(stopped)

    thread = Thread(target=lambda: asyncio.run(wait_until_stopped()), name="tunekit", daemon=True)
    thread.start()
    try:
        yield started.result()
    finally:
        stopped.set_result(None)
        thread.join(_CLEANUP_TIMEOUT_SECONDS)


@types.coroutine
def call_in_greenlet(
    func: Callable[[], Any], orphans: list[asyncio.Future[Any]]
) -> Generator[Any, None, Any]:
    """Call `func` within the current task. It may call `await_in_greenlet` at any depth.

    If one task of an `asyncio.gather` raises, the others keep running. They are added to `orphans`.
    """
    child = greenlet(func)
    child.gr_context = getcurrent().gr_context
    value = child.switch()
    while not child.dead:
        try:
            yield value
        except BaseException as error:
            orphans += getattr(value, "_children", ())
            value = child.throw(type(error), error, error.__traceback__)
        else:
            value = child.switch()
    return value


def await_in_greenlet[T](awaitable: Awaitable[T]) -> T:
    """Await `awaitable`, by passing what it yields to the task through `call_in_greenlet`."""
    steps, parent = awaitable.__await__(), cast(greenlet, getcurrent().parent)
    resume: Callable[[], Any] = steps.__next__
    while True:
        try:
            future = resume()
        except StopIteration as stop:
            return cast(T, stop.value)
        try:
            parent.switch(future)
            resume = steps.__next__
        except BaseException as error:
            resume = partial(steps.throw, error)
