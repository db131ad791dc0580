"""Sparing the garbage collector's passes over a large graph."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def gc_paused() -> Iterator[None]:
    """For work that makes an object for each node and no garbage."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


def resume_collecting() -> None:
    """What exists now counts as old, so that only a full collection walks it.

    Left frozen, it would keep the record of the first run from ever being freed.
    """
    gc.freeze()
    gc.unfreeze()
    gc.enable()
