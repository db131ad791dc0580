"""Softmax and its kin: along one axis, or before opset 13 over every axis from it onward."""

import math
from collections.abc import Callable

import numpy as np

from onnx_inspect.ops.checks import axis_of
from onnx_inspect.ops.kernels.chunks import by_rows
from onnx_inspect.ops.kernels.reductions import summed
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor


@kernel("Softmax", since=13)
def softmax(x: Tensor, *, axis: int) -> Tensor:
    def formula(x: Tensor, y: Tensor) -> None:
        # Subtracting each row's peak doubles the time, and only matters far from zero.
        sums = summed(np.exp(x, out=y), (1,))
        if not (sums.min() > 1e-4 and sums.max() < np.inf):
            np.exp(np.subtract(x, x.max(1, keepdims=True), out=y), out=y)
            sums = summed(y, (1,))
        y /= sums

    return by_rows(formula, x, axis_of(axis, x.ndim))


@kernel("LogSoftmax", since=13)
def log_softmax(x: Tensor, *, axis: int) -> Tensor:
    def formula(x: Tensor, y: Tensor) -> None:
        np.subtract(x, x.max(1, keepdims=True), out=y)
        # The peak's own 1 stays out of the sum, where it would swallow the small terms.
        peaks = (y == 0).astype(y.dtype)
        y -= np.log1p(summed(np.exp(y) - peaks, (1,)) + (summed(peaks, (1,)) - 1))

    return by_rows(formula, x, axis_of(axis, x.ndim))


@kernel("Hardmax", since=13)
def hardmax(x: Tensor, *, axis: int) -> Tensor:
    def formula(x: Tensor, y: Tensor) -> None:
        y.fill(0)
        np.put_along_axis(y, x.argmax(1, keepdims=True), 1, axis=1)

    return by_rows(formula, x, axis_of(axis, x.ndim))


def _before_opset_13(op: str, function: Callable[..., Tensor]) -> None:
    @kernel(op)
    def flattened(x: Tensor, *, axis: int) -> Tensor:
        axis = axis_of(axis, x.ndim)
        matrix = x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
        return function(matrix, axis=1).reshape(x.shape)


_before_opset_13("Softmax", softmax)
_before_opset_13("LogSoftmax", log_softmax)
_before_opset_13("Hardmax", hardmax)
