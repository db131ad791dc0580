"""The state of NumPy and of the interpreter while nodes execute."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

# NumPy's default buffer makes broadcasts over a few thousand elements about twice as slow.
_BUFFER = 1024


@contextmanager
def computing() -> Iterator[None]:
    """A run makes many objects and no garbage, so collecting during it only costs time."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        with np.errstate(all="ignore"):  # Leaving it restores the buffer's size too.
            np.setbufsize(_BUFFER)
            yield
    finally:
        if was_collecting:
            gc.enable()
