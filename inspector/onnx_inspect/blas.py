"""BLAS gets its threads only for large products.

They wait for each other by spinning. If another process takes a core from one, a small product
takes several times as long as on a single thread.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt
from threadpoolctl import LibController, ThreadpoolController

# From this many multiply-adds on, a product lasts long enough that a lost time slice is no matter.
_LARGE = 1 << 30

_withheld: ContextVar[Sequence[int]] = ContextVar("withheld", default=())


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """But for large ones in `blas_product`, which get as many threads as the user allows."""
    if _withheld.get():
        yield
        return
    with _threads([1] * len(_libraries())) as allowed:
        token = _withheld.set(allowed)
        try:
            yield
        finally:
            _withheld.reset(token)


def blas_product(
    a: npt.NDArray[Any], b: npt.NDArray[Any], out: npt.NDArray[Any] | None = None
) -> npt.NDArray[Any]:
    is_large = a.ndim > 1 < b.ndim and a.shape[-2] * a.shape[-1] * b.shape[-1] >= _LARGE
    if is_large and (allowed := _withheld.get()):
        with _threads(allowed):
            return np.asarray(np.matmul(a, b, out))
    return np.asarray(np.matmul(a, b, out))


@contextmanager
def _threads(counts: Sequence[int]) -> Iterator[Sequence[int]]:
    """Gives the counts that it replaces."""
    before = [library.num_threads for library in _libraries()]
    _set(counts)
    try:
        yield before
    finally:
        _set(before)


def _set(counts: Sequence[int]) -> None:
    for library, count in zip(_libraries(), counts, strict=True):
        library.set_num_threads(count)


@cache
def _libraries() -> Sequence[LibController]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)
