"""Finding where signed integer arithmetic wrapped."""

from collections.abc import Callable

import numpy as np

from onnx_inspect.ops.call import Call, Element
from onnx_inspect.ops.checks import at_text
from onnx_inspect.tensors.values import Tensor


def largest(tensor: Tensor) -> int:
    """The largest value of a signed integer tensor's type."""
    return (1 << 8 * tensor.itemsize - 1) - 1


def magnitude(tensor: Tensor) -> int:
    """The largest absolute value in an integer tensor."""
    if tensor.size <= 32:  # Most are shapes, for which Python is quicker than two reductions.
        return int(max(map(abs, tensor.ravel().tolist()), default=0))
    return max(int(tensor.max()), -int(tensor.min()))


def first_wrap(result: Tensor, estimate: Tensor) -> int | None:
    """The flat index at which `result` first wrapped, given the same computation in float64.

    Wrapping moves a value by a multiple of the type's whole range, and rounding by far less.
    """
    wrapped = np.abs(estimate - result) > largest(result)
    return int(wrapped.argmax()) if wrapped.any() else None


def wrap_text(what: str, result: Tensor, index: int) -> str:
    limit = largest(result)
    return (
        f"{what}{at_text(result, index)} does not fit {result.dtype} "
        f"({-limit - 1} to {limit}), and wraps to {result.item(index)}"
    )


def watched(compute: Callable[..., Tensor], what: str, call: Call, *operands: Tensor) -> Tensor:
    """Compute on the node's leading inputs, and report `what` if signed integers wrapped."""
    y = compute(*operands)
    if operands[0].dtype.kind == "i":
        index = first_wrap(y, compute(*(operand.astype(float) for operand in operands)))
        if index is not None:
            call.overflow(wrap_text(what, y, index), *map(Element, range(len(operands))))
    return y
