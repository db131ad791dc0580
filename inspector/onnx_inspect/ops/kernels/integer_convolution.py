"""Convolution of quantized tensors, exact although BLAS computes it in floats."""

import math
from typing import Unpack

import numpy as np

from onnx_inspect.ops.call import Call
from onnx_inspect.ops.checks import need_shape, scalar
from onnx_inspect.ops.kernels.convolution import filter_window
from onnx_inspect.ops.kernels.convolve import along_channels, convolve
from onnx_inspect.ops.kernels.quantization import EXACT_IN_FLOAT32, centered, reach, requantize
from onnx_inspect.ops.kernels.sliding import Sliding, Window
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor


@kernel("ConvInteger", since=10)
def conv_integer(
    x: Tensor,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    *,
    call: Call,
    group: int,
    **sliding: Unpack[Sliding],
) -> Tensor:
    window = filter_window(call, x, w, group, sliding)
    x_zero = None if x_zero is None else _single(x_zero, 2)
    w_zero = None if w_zero is None else _per_filter(w_zero, 3, w)
    return _integer_sums(x, x_zero, w, w_zero, window, group)


@kernel("QLinearConv", since=10)
def qlinear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    b: Tensor | None = None,
    *,
    call: Call,
    group: int,
    **sliding: Unpack[Sliding],
) -> Tensor:
    window = filter_window(call, x, w, group, sliding, w_input=3)
    sums = _integer_sums(x, _single(x_zero, 2), w, _per_filter(w_zero, 5, w), window, group)
    if b is not None:
        need_shape(b, 8, w.shape[:1])
        sums += along_channels(b, x.ndim)
    scale = _single(x_scale, 1) * _per_filter(w_scale, 4, w) / _single(y_scale, 6)
    return requantize(sums, along_channels(scale, x.ndim), _single(y_zero, 7))


def _single(parameter: Tensor, input: int) -> Tensor:
    return np.array(scalar(parameter, input), parameter.dtype)


def _per_filter(parameter: Tensor, input: int, w: Tensor) -> Tensor:
    """One value, or one for each filter, shaped to broadcast over the filters."""
    if parameter.size != 1:
        need_shape(parameter, input, w.shape[:1])
    return parameter.reshape(-1, *(1,) * (w.ndim - 1))


def _integer_sums(
    x: Tensor, x_zero: Tensor | None, w: Tensor, w_zero: Tensor | None, window: Window, group: int
) -> Tensor:
    """The int32 convolution, in float32 where no partial sum can outgrow its integers."""
    filters = centered(w, w_zero)
    heaviest = np.abs(filters).reshape(len(w), math.prod(w.shape[1:])).sum(1).max(initial=0)
    dtype = np.float32 if heaviest * reach(x, x_zero) < EXACT_IN_FLOAT32 else np.float64
    sums = convolve(centered(x, x_zero, dtype), filters.astype(dtype), None, window, group)
    # Through int64, a sum that overflows wraps as an int32 accumulator would.
    return (sums if dtype is np.float32 else sums.astype(np.int64)).astype(np.int32)
