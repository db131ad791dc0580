"""Arithmetic on broadcast tensors."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from onnx_inspect.ops.call import Call, Element, InvalidNode, KernelError
from onnx_inspect.ops.checks import at_text, broadcast, need_broadcast_to, one_of, scalar
from onnx_inspect.ops.kernels.wrapping import first_wrap, largest, magnitude, wrap_text
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor, limits_of

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "**": operator.pow,
}


def _wrapping(op: str, symbol: str, bound: Callable[[int, int], int]) -> None:
    """`bound` gives the largest magnitude of a result, from those of its operands."""
    compute = _OPERATORS[symbol]

    @kernel(op, since=7)
    def apply(a: Tensor, b: Tensor, *, call: Call) -> Tensor:
        broadcast(a, b)
        y: Tensor = compute(a, b)
        if a.dtype.kind == "i" and bound(magnitude(a), magnitude(b)) > largest(a):
            _report_wrap(call, a, symbol, b, y)
        return y


_wrapping("Add", "+", operator.add)
_wrapping("Sub", "-", operator.add)
_wrapping("Mul", "*", operator.mul)


def _report_wrap(call: Call, a: Tensor, symbol: str, b: Tensor, y: Tensor) -> None:
    index = first_wrap(y, _OPERATORS[symbol](a.astype(float), b.astype(float)))
    if index is not None:
        left, right = (np.broadcast_to(operand, y.shape).item(index) for operand in (a, b))
        suspects = _operands(y, index, a, b)[:: 1 if abs(left) >= abs(right) else -1]
        what = f"{{0}} {symbol} {{1}} = {left} {symbol} {right}"
        call.overflow(wrap_text(what, y, index), *suspects)


def _operands(y: Tensor, index: int, *inputs: Tensor) -> list[Element]:
    """The element of each broadcast input from which the result's element `index` comes."""
    places = [np.arange(tensor.size).reshape(tensor.shape) for tensor in inputs]
    return [Element(i, np.broadcast_to(at, y.shape).item(index)) for i, at in enumerate(places)]


@kernel("Div", since=7)
def div(a: Tensor, b: Tensor) -> Tensor:
    shape = broadcast(a, b)
    if a.dtype.kind == "f":
        return np.divide(a, b)
    _need_divisors(b, shape)
    if a.dtype.kind == "i" and magnitude(a) > largest(a):
        smallest = -largest(a) - 1
        if (too_large := (a == smallest) & (b == -1)).any():
            index = int(too_large.argmax())
            raise KernelError(
                f"integer division overflows: {{0}} / {{1}} = {smallest} / -1"
                f"{at_text(too_large, index)}, and the largest {a.dtype} is {largest(a)}",
                *_operands(too_large, index, a, b),
            )
    return np.asarray((a - np.fmod(a, b)) // b)


@kernel("Mod", since=10)
def mod(a: Tensor, b: Tensor, *, fmod: int, call: Call) -> Tensor:
    one_of("fmod", fmod, 0, 1)
    shape = broadcast(a, b)
    if a.dtype.kind != "f":
        _need_divisors(b, shape)
    elif not fmod and call.opset < 28:
        raise InvalidNode("before opset 28, Mod on floats needs fmod=1")
    return np.fmod(a, b) if fmod else np.remainder(a, b)


def _need_divisors(b: Tensor, result_shape: tuple[int, ...]) -> None:
    if np.count_nonzero(b) < b.size and all(result_shape):
        index = int(np.argmax(b == 0))
        raise KernelError(
            f"integer division by zero: {{1}} is 0{at_text(b, index)}", Element(1, index)
        )


@kernel("Pow", since=7)
def power(x: Tensor, exponent: Tensor, *, call: Call) -> Tensor:
    shape = broadcast(x, exponent)
    if x.dtype.kind != "f":
        return _integer_power(x, exponent, call)
    x = x if x.shape == shape else np.broadcast_to(x, shape)
    match exponent.item() if exponent.size == 1 else None:
        case 2:
            return np.square(x)
        case 3:
            cube = np.square(x)
            cube *= x
            return cube
        case 0.5:  # A power differs from a square root at -0 and -inf.
            return np.sqrt(np.where(x == -np.inf, np.inf, x + 0))
    return np.power(x, exponent)


def _integer_power(x: Tensor, exponent: Tensor, call: Call) -> Tensor:
    if (infinite := (x == 0) & (exponent < 0)).any():
        index = int(infinite.argmax())
        raise KernelError(
            f"integer division by zero: {{0}} is 0 and {{1}} is negative{at_text(infinite, index)}",
            *_operands(infinite, index, x, exponent),
        )
    if exponent.dtype.kind == "f":
        y: Tensor = np.power(x.astype(float), exponent).astype(x.dtype)
    else:
        # Unsigned powers wrap to the same bits, and take every exponent.
        count = np.abs(exponent.astype(np.int64)) if exponent.dtype.kind == "i" else exponent
        y = np.power(x.astype(np.uint64), count.astype(np.uint64)).astype(x.dtype)
        y = np.where((exponent < 0) & (x != 1) & (x != -1), 0, y)
    _report_wrap(call, x, "**", exponent, y)
    return y


@kernel("Max", since=6)
def maximum(*tensors: Tensor, call: Call) -> Tensor:
    return _fold(np.maximum, tensors, call)


@kernel("Min", since=6)
def minimum(*tensors: Tensor, call: Call) -> Tensor:
    return _fold(np.minimum, tensors, call)


@kernel("Sum", since=6)
def total(*tensors: Tensor, call: Call) -> Tensor:
    return _fold(np.add, tensors, call)


@kernel("Mean", since=6)
def mean(*tensors: Tensor, call: Call) -> Tensor:
    return np.divide(_fold(np.add, tensors, call), len(tensors))


def _fold(combine: np.ufunc, tensors: tuple[Tensor, ...], call: Call) -> Tensor:
    broadcast(*tensors)
    if call.opset < 8 and len({tensor.shape for tensor in tensors}) > 1:
        call.warn("the inputs differ in shape, and this operator broadcasts only from opset 8")
    return reduce(combine, tensors)


@kernel("Clip", since=6)
def clip_by_attributes(x: Tensor, *, min: float, max: float) -> Tensor:
    return x.clip(min, max)


@kernel("Clip", since=11, narrow=True)
def clip(x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    """A missing bound is the type's own finite limit, so an infinity never passes."""
    limits = limits_of(x.dtype)
    return x.clip(
        x.dtype.type(limits.min if low is None else scalar(low, 1)),
        x.dtype.type(limits.max if high is None else scalar(high, 2)),
    )


@kernel("PRelu", since=7)
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    need_broadcast_to(slope, 1, x.shape)
    return np.where(x < 0, x * slope, x)


@kernel("Neg", since=6)
def negative(x: Tensor, *, call: Call) -> Tensor:
    _report_smallest(call, "-{0}", x)
    return np.negative(x)


@kernel("Abs", since=6)
def absolute(x: Tensor, *, call: Call) -> Tensor:
    _report_smallest(call, "|{0}|", x)
    return np.abs(x)


def _report_smallest(call: Call, formula: str, x: Tensor) -> None:
    """The smallest integer has no opposite, and comes back as itself."""
    if x.dtype.kind == "i" and magnitude(x) > largest(x):
        index = int(x.argmin())
        what = f"{formula} = {largest(x) + 1}"
        call.overflow(wrap_text(what, x, index), Element(0, index))
