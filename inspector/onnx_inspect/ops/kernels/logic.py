"""Comparisons, Boolean and bitwise logic, and selection."""

import numpy as np

from onnx_inspect.ops.checks import broadcast, one_of
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor


def _binary(op: str, since: int, function: np.ufunc) -> None:
    @kernel(op, since=since)
    def apply(a: Tensor, b: Tensor) -> Tensor:
        broadcast(a, b)
        y: Tensor = function(a, b)
        return y


_binary("Equal", 7, np.equal)
_binary("Greater", 7, np.greater)
_binary("Less", 7, np.less)
_binary("GreaterOrEqual", 12, np.greater_equal)
_binary("LessOrEqual", 12, np.less_equal)
_binary("And", 7, np.logical_and)
_binary("Or", 7, np.logical_or)
_binary("Xor", 7, np.logical_xor)
_binary("BitwiseAnd", 18, np.bitwise_and)
_binary("BitwiseOr", 18, np.bitwise_or)
_binary("BitwiseXor", 18, np.bitwise_xor)


@kernel("Not")
@kernel("BitwiseNot", since=18)
def invert(x: Tensor) -> Tensor:
    return np.invert(x)


@kernel("BitShift", since=11)
def bit_shift(x: Tensor, count: Tensor, *, direction: str) -> Tensor:
    """NumPy, like the spec, shifts every bit out when the count is negative or too large."""
    one_of("direction", direction, "LEFT", "RIGHT")
    broadcast(x, count)
    return np.left_shift(x, count) if direction == "LEFT" else np.right_shift(x, count)


@kernel("Where", since=9, moves=True)
def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    broadcast(condition, x, y)
    return np.where(condition, x, y)


@kernel("IsNaN", since=9)
def is_nan(x: Tensor) -> Tensor:
    return np.isnan(x)


@kernel("IsInf", since=10)
def is_inf(x: Tensor, *, detect_negative: int, detect_positive: int) -> Tensor:
    return np.isinf(x) & np.where(x < 0, bool(detect_negative), bool(detect_positive))
