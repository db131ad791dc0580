"""Pools over sliding windows and over whole images, and the inverse of MaxPool."""

import math
from typing import Unpack

import numpy as np

from onnx_inspect.ops.call import Call, Dim, Element, InvalidNode, KernelError
from onnx_inspect.ops.checks import integers, need_shape, one_of, reserve
from onnx_inspect.ops.kernels.sliding import (
    Axis,
    Sliding,
    Window,
    need_image,
    slide,
    spread,
    trailing,
    warn_of_unused_pads,
)
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor, first_index
from onnx_inspect.text import shape_text


@kernel("MaxPool")
def max_pool(
    x: Tensor, *, call: Call, ceil_mode: int = 0, storage_order: int = 0, **sliding: Unpack[Sliding]
) -> Tensor | tuple[Tensor, Tensor]:
    one_of("storage_order", storage_order, 0, 1)
    window = _pool_window(call, x, sliding, ceil_mode)
    y = _pool(np.maximum, x, window, -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min)
    if not call.wants(1):
        return y
    area = math.prod(window.image)
    places = np.arange(area).reshape(window.image, order="F" if storage_order else "C")
    indices = np.full(y.shape, -1, np.int64)
    for _, stops, pixels in window.taps():
        seen, found = x[trailing(*pixels)], indices[trailing(*stops)]
        is_first = ((seen == y[trailing(*stops)]) | np.isnan(seen)) & (found < 0)
        np.copyto(found, places[pixels], where=is_first)
    planes = np.arange(math.prod(x.shape[:2])).reshape(x.shape[:2] + (1,) * len(window.axes))
    return y, np.where(indices < 0, -1, indices + planes * area)


@kernel("AveragePool")
def average_pool(
    x: Tensor,
    *,
    call: Call,
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    **sliding: Unpack[Sliding],
) -> Tensor:
    window = _pool_window(call, x, sliding, ceil_mode)
    counts = np.ones((), x.dtype)
    for axis in window.axes:
        counts = np.multiply.outer(counts, _counts(axis, count_include_pad), dtype=x.dtype)
    y = _pool(np.add, x, window, 0)
    y /= counts
    return y


@kernel("LpPool", since=2)
def lp_pool(
    x: Tensor, *, call: Call, p: int, ceil_mode: int = 0, **sliding: Unpack[Sliding]
) -> Tensor:
    window = _pool_window(call, x, sliding, ceil_mode)
    return _pool(np.add, _powers(x, p), window, 0) ** (1 / p)


@kernel("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    y: Tensor = np.add.reduce(x, _spatial_axes(x), keepdims=True)
    return y / math.prod(x.shape[2:])


@kernel("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return np.asarray(x.max(_spatial_axes(x), keepdims=True, initial=-np.inf))


@kernel("GlobalLpPool", since=2)
def global_lp_pool(x: Tensor, *, p: int) -> Tensor:
    return np.asarray(_powers(x, p).sum(_spatial_axes(x), keepdims=True) ** (1 / p))


@kernel("MaxUnpool", since=9, moves=True)
def max_unpool(
    x: Tensor, indices: Tensor, output_shape: Tensor | None = None, **sliding: Unpack[Sliding]
) -> Tensor:
    need_image(x)
    need_shape(indices, 1, x.shape)
    if output_shape is None:
        shape = [*x.shape[:2], *spread(x.shape[2:], sliding["kernel_shape"], sliding).image]
    else:
        shape = integers(output_shape, 2)
        if len(shape) != x.ndim or tuple(shape[:2]) != x.shape[:2] or min(shape) < 0:
            raise KernelError(
                f"{{2}} is {shape_text(shape)}, and must be a shape with the rank, the batch and "
                f"the channels of {{0}} {shape_text(x.shape)}",
                Element(2),
                Dim(0),
            )
    reserve(shape, x.dtype, Dim(0) if output_shape is None else Element(2))
    y = np.zeros(shape, x.dtype)
    if (outside := (indices < 0) | (indices >= y.size)).any():
        at = first_index(outside)
        raise KernelError(
            f"index {indices[at]} at {shape_text(at)} of {{1}} is outside the result "
            f"{shape_text(shape)} (valid: 0 to {y.size - 1})",
            Element(1, int(np.argmax(outside))),
        )
    y.reshape(-1)[indices] = x
    return y


def _pool_window(call: Call, x: Tensor, sliding: Sliding, ceil_mode: int) -> Window:
    need_image(x)
    warn_of_unused_pads(call, sliding)
    window = slide(x.shape[2:], sliding["kernel_shape"], sliding, ceil_mode=ceil_mode, least=0)
    if x.size and 0 in window.stops:
        call.warn(
            f"the window {shape_text(axis.span for axis in window.axes)} is larger than the "
            f"padded image of {{0}} {shape_text(x.shape)}, so the result is empty"
        )
    reserve(x.shape[:2] + window.stops, x.dtype, Dim(0))
    return window


def _pool(combine: np.ufunc, x: Tensor, window: Window, neutral: float) -> Tensor:
    """Combine each window's pixels, one axis at a time: a 3x3 window takes 6 passes, not 9."""
    for position, axis in enumerate(window.axes, 2):
        y = np.full((*x.shape[:position], axis.stops, *x.shape[position + 1 :]), neutral, x.dtype)
        source, target = x.swapaxes(0, position), y.swapaxes(0, position)
        if axis.stops < axis.kernel:
            for stop in range(axis.stops):
                start = stop * axis.stride - axis.before
                first = start if start >= 0 else start % axis.dilation
                pixels = slice(first, max(start + axis.span, 0), axis.dilation)
                target[stop] = combine.reduce(source[pixels], initial=neutral)
        else:
            for _, stops, pixels in axis.taps():
                combine(target[stops], source[pixels], out=target[stops])
        x = y
    return x


def _counts(axis: Axis, include_pad: int) -> Tensor:
    """The pixels in each window. What ceil_mode adds beyond the padding never counts."""
    if include_pad:
        axis = axis._replace(size=axis.before + axis.size + axis.after, before=0)
    starts = np.arange(axis.stops) * axis.stride - axis.before
    first = np.maximum(-(starts // axis.dilation), 0)
    last = np.minimum((axis.size - 1 - starts) // axis.dilation, axis.kernel - 1)
    return np.asarray(np.maximum(last - first + 1, 0))


def _powers(x: Tensor, p: int) -> Tensor:
    if p < 1:
        raise InvalidNode(f"p is {p}, and must be at least 1")
    return np.asarray(np.abs(x) ** p)


def _spatial_axes(x: Tensor) -> tuple[int, ...]:
    need_image(x)
    return tuple(range(2, x.ndim))
