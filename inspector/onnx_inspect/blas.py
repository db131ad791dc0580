"""BLAS gets its threads only for large products.

They wait for each other by spinning. If another process takes a core from one, a small product
takes several times as long as on a single thread.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt
from threadpoolctl import LibController, ThreadpoolController

# From this many multiply-adds on, a product lasts long enough that a lost time slice is no matter.
_LARGE = 1 << 30

_Counts = Mapping[LibController, int]
_withheld: ContextVar[_Counts | None] = ContextVar("withheld", default=None)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """But for large ones in `blas_product`, which get as many threads as the user allows."""
    if _withheld.get() is not None:
        yield
        return
    # A count of 1 may be another thread's doing, and must not be set again after that has ended.
    allowed = {library: count for library in _libraries() if (count := library.num_threads) > 1}
    token = _withheld.set(allowed)
    try:
        with _threads(dict.fromkeys(allowed, 1), afterwards=allowed):
            yield
    finally:
        _withheld.reset(token)


def blas_product(
    a: npt.NDArray[Any], b: npt.NDArray[Any], out: npt.NDArray[Any] | None = None
) -> npt.NDArray[Any]:
    is_large = a.ndim > 1 < b.ndim and a.shape[-2] * a.shape[-1] * b.shape[-1] >= _LARGE
    if is_large and (allowed := _withheld.get()):
        with _threads(allowed, afterwards=dict.fromkeys(allowed, 1)):
            return np.asarray(np.matmul(a, b, out))
    return np.asarray(np.matmul(a, b, out))


@contextmanager
def _threads(counts: _Counts, afterwards: _Counts) -> Iterator[None]:
    try:
        _set(counts)
        yield
    finally:
        _set(afterwards)


def _set(counts: _Counts) -> None:
    for library, count in counts.items():
        library.set_num_threads(count)


@cache
def _libraries() -> Sequence[LibController]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)
