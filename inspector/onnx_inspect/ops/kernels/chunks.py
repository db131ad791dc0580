"""Formulas of several passes, run on pieces small enough to stay in the processor's cache."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from onnx_inspect.tensors.values import DType, Tensor

CHUNK = 1 << 15

# Reads its first argument and fills its second, which has the same shape.
Formula = Callable[[Tensor, Tensor], object]


def by_chunks(formula: Formula, x: Tensor) -> Tensor:
    """Apply an element-wise formula to flat runs of at most CHUNK elements."""
    y = np.empty(x.shape, x.dtype)
    source, target = x.reshape(-1), y.reshape(-1)
    for start in range(0, x.size, CHUNK):
        formula(source[start : start + CHUNK], target[start : start + CHUNK])
    return y


def by_rows(formula: Formula, x: Tensor, axis: int) -> Tensor:
    """Apply a formula to a few rows at a time, of `x` with the axes before `axis` merged."""
    y = np.empty(x.shape, x.dtype)
    if x.size:
        source, target = x.reshape(-1, *x.shape[axis:]), y.reshape(-1, *x.shape[axis:])
        step = max(CHUNK // math.prod(x.shape[axis:]), 1)
        for start in range(0, len(source), step):
            formula(source[start : start + step], target[start : start + step])
    return y


def positive_part(chunk: Tensor, out: Tensor | None = None) -> Tensor:
    """max(chunk, 0). NumPy is five times as fast against an array of zeros as against a scalar."""
    return np.maximum(chunk, _zeros(chunk.dtype)[: chunk.size], out=out)


@cache
def _zeros(dtype: DType) -> Tensor:
    return np.zeros(CHUNK, dtype)
