"""The state of NumPy and of the interpreter while nodes execute."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from onnx_inspect.blas import one_blas_thread
from onnx_inspect.gc_pause import gc_paused

# NumPy's default buffer makes broadcasts over a few thousand elements about twice as slow.
_BUFFER = 1024


@contextmanager
def computing() -> Iterator[None]:
    # Leaving errstate restores the buffer's size too.
    with gc_paused(), one_blas_thread(), np.errstate(all="ignore"):
        np.setbufsize(_BUFFER)
        yield
