"""Conv, ConvTranspose and Col2Im, and the checks that every convolution shares."""

import math
from collections.abc import Sequence
from typing import Unpack

import numpy as np

from onnx_inspect.ops.call import Call, Dim, Element, InvalidNode, KernelError, Unsupported
from onnx_inspect.ops.checks import integers, name_of, need_rank, need_shape, reserve
from onnx_inspect.ops.kernels.convolve import convolve, convolve_transposed
from onnx_inspect.ops.kernels.sliding import (
    Sliding,
    Window,
    need_image,
    slide,
    spread,
    warn_of_unused_pads,
)
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor
from onnx_inspect.text import counted, shape_text


@kernel("Conv")
def conv(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    call: Call,
    group: int,
    **sliding: Unpack[Sliding],
) -> Tensor:
    window = filter_window(call, x, w, group, sliding)
    if b is not None:
        need_shape(b, 2, w.shape[:1])
    return convolve(x, w, b, window, group)


@kernel("ConvTranspose")
def conv_transpose(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    call: Call,
    group: int,
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    **sliding: Unpack[Sliding],
) -> Tensor:
    _need_filters(call, x, w, 1, group, sliding)
    if x.shape[1] != len(w):
        raise KernelError(
            f"{{0}} {shape_text(x.shape)} has {counted(x.shape[1], 'channel')}, "
            f"and {{1}} {shape_text(w.shape)} takes {len(w)}",
            Dim(0, 1),
            Dim(1, 0),
        )
    if len(output_shape) == x.ndim:
        call.warn(f"output_shape {shape_text(output_shape)} must list the spatial axes alone")
        output_shape = output_shape[2:]
    window = spread(x.shape[2:], w.shape[2:], sliding, output_padding, output_shape)
    if b is not None:
        need_shape(b, 2, [group * w.shape[1]])
    return convolve_transposed(x, w, b, window, group)


@kernel("Col2Im", since=18)
def col2im(
    x: Tensor, image_shape: Tensor, block_shape: Tensor, **sliding: Unpack[Sliding]
) -> Tensor:
    need_rank(x, 0, 3)
    image, block = integers(image_shape, 1), integers(block_shape, 2)
    if not image or len(image) != len(block) or min(image + block) < 1:
        raise KernelError(
            f"the image {{1}} is {shape_text(image)} and the block {{2}} is {shape_text(block)}; "
            "they must list equally many sizes above 0",
            Element(1),
            Element(2),
        )
    window = slide(tuple(image), block, sliding, least=0)
    channels, extra = divmod(x.shape[1], math.prod(block))
    if extra or x.shape[2] != math.prod(window.stops):
        raise KernelError(
            f"{{0}} is {shape_text(x.shape)}, and an image of {shape_text(image)} in blocks of "
            f"{shape_text(block)} needs [N,C*{math.prod(block)},{math.prod(window.stops)}]",
            Dim(0, 1 if extra else 2),
            Element(2 if extra else 1),
        )
    if x.dtype == object:
        raise Unsupported("blocks of strings cannot be added up")
    reserve([len(x), channels, *image], x.dtype, Element(1))
    y = np.zeros((len(x), channels, *image), x.dtype)
    window.fold(x.reshape(len(x), channels, *block, *window.stops), y)
    return y


def filter_window(
    call: Call, x: Tensor, w: Tensor, group: int, sliding: Sliding, w_input: int = 1
) -> Window:
    """The course of the filters `w` over `x`, checked to suit each other."""
    _need_filters(call, x, w, w_input, group, sliding)
    if x.shape[1] != w.shape[1] * group:
        groups = f" ({w.shape[1]} in each of {group} groups)" if group > 1 else ""
        raise KernelError(
            f"{{0}} {shape_text(x.shape)} has {counted(x.shape[1], 'channel')}, and "
            f"{name_of(w_input)} {shape_text(w.shape)} takes {w.shape[1] * group}{groups}",
            Dim(0, 1),
            Dim(w_input, 1),
        )
    return slide(x.shape[2:], w.shape[2:], sliding)


def _need_filters(
    call: Call, x: Tensor, w: Tensor, w_input: int, group: int, sliding: Sliding
) -> None:
    if w.ndim > 2:
        need_rank(x, 0, w.ndim)
    need_image(x)
    need_rank(w, w_input, x.ndim)
    warn_of_unused_pads(call, sliding)
    if group < 1:
        raise InvalidNode(f"group is {group}, and must be at least 1")
    if len(w) % group:
        raise KernelError(
            f"axis 0 of {name_of(w_input)} {shape_text(w.shape)} does not split into "
            f"{group} groups",
            Dim(w_input, 0),
        )
    if tuple(sliding.get("kernel_shape", w.shape[2:])) != w.shape[2:]:
        raise KernelError(
            f"kernel_shape is {shape_text(sliding['kernel_shape'])}, and {name_of(w_input)} "
            f"{shape_text(w.shape)} holds kernels of {shape_text(w.shape[2:])}",
            Dim(w_input),
        )
