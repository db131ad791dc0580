"""Sparing the garbage collector's passes over a large graph."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def gc_paused() -> Iterator[None]:
    """For work that makes an object for each node and no garbage."""
    if not gc.isenabled():  # Another thread may end its pause at any moment, and that must stand.
        yield
        return
    try:
        gc.disable()
        yield
    finally:
        gc.enable()


def resume_collecting() -> None:
    """What exists now counts as old, so that only a full collection walks it.

    Left frozen, it would keep the record of the first run from ever being freed.
    """
    gc.freeze()
    gc.unfreeze()
    gc.enable()
