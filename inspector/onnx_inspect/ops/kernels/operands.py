"""Reading the small inputs that steer an operator: shapes, axes, counts and positions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnx_inspect.ops.call import Call, Element, KernelError
from onnx_inspect.ops.checks import integers, name_of, scalar
from onnx_inspect.tensors.values import DType, Tensor
from onnx_inspect.text import shape_text


def loose_integers(tensor: Tensor, input: int, call: Call) -> list[int]:
    """A list input that onnxruntime also takes as a scalar or as a single row."""
    if tensor.ndim != 1 and tensor.size == max(tensor.shape, default=1):
        call.warn(f"{name_of(input)} is {shape_text(tensor.shape)}, and should have rank 1")
        tensor = tensor.reshape(-1)
    return integers(tensor, input)


def loose_scalar(tensor: Tensor, input: int, call: Call) -> Any:
    """A scalar input that onnxruntime also takes as a list of one."""
    value = scalar(tensor, input)
    if tensor.ndim:
        call.warn(f"{name_of(input)} is {shape_text(tensor.shape)}, and should be a scalar")
    return value


def need_sizes(sizes: Sequence[int], input: int | None, noun: str = "size") -> None:
    """Refuse negative sizes, which come from an input or, without one, from an attribute."""
    if sizes and min(sizes) < 0:
        position = sizes.index(min(sizes))
        source = "the attribute" if input is None else name_of(input)
        raise KernelError(
            f"{source} = {shape_text(sizes)} holds the negative {noun} {sizes[position]}",
            *elements(input, position),
        )


def elements(input: int | None, index: int | None = None) -> list[Element]:
    """Suspects in an operand that older opsets give as an attribute, where there are none."""
    return [] if input is None else [Element(input, index)]


def zero(dtype: DType) -> Tensor:
    """The default element of a type: 0, False or the empty string."""
    return np.array("", object) if dtype.kind == "O" else np.zeros((), dtype)
