"""Long work reports here. A front watches to show progress, and raises to cancel."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

Watcher = Callable[[str, int, int | None], None]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


class Cancelled(BaseException):
    """Raised by a watcher. Like KeyboardInterrupt, it passes through `except Exception`."""


def tick(task: str, done: int = 0, total: int | None = None) -> None:
    """Report progress. Call it only where stopping leaves all state whole."""
    if watcher := _watcher.get():
        watcher(task, done, total)


@contextmanager
def watching(watcher: Watcher | None) -> Iterator[None]:
    """Send this thread's ticks to `watcher`."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def giving_up_after(seconds: float) -> Iterator[None]:
    """Leave the block at the first tick after this much CPU time."""
    outer, deadline = _watcher.get(), time.thread_time() + seconds

    class OutOfTime(Cancelled):
        pass

    def watch(task: str, done: int, total: int | None) -> None:
        if outer:
            outer(task, done, total)
        if time.thread_time() >= deadline:
            raise OutOfTime

    with suppress(OutOfTime), watching(watch):
        yield
