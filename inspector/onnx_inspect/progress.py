"""Long work reports here. A front watches to show progress, and raises to cancel."""

import itertools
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
def shown_as(task: str, done: int, total: int | None) -> Iterator[None]:
    """Report the block's ticks as this one, so that a part does not hide the whole's progress."""
    outer = _watcher.get()
    with watching(outer and (lambda *_: outer(task, done, total))):
        tick(task)
        yield


@contextmanager
def giving_up_after(steps: int, counted: str) -> Iterator[None]:
    """Leave the block after so many ticks of one task. Unlike time, they are the same anywhere."""
    outer, taken = _watcher.get(), itertools.count()

    class GivenUp(Cancelled):
        pass

    def watch(task: str, done: int, total: int | None) -> None:
        if outer:
            outer(task, done, total)
        if task == counted and next(taken) >= steps:
            raise GivenUp

    with suppress(GivenUp), watching(watch):
        yield
