"""Reading images between their pixels: GridSample, its AffineGrid, and DeformConv."""

import itertools
import math
from collections.abc import Sequence
from typing import Unpack

import numpy as np

from onnx_inspect.ops.call import Call, Dim, Element, InvalidNode, KernelError
from onnx_inspect.ops.checks import integers, need_rank, need_shape, one_of, reserve
from onnx_inspect.ops.kernels.convolution import filter_window
from onnx_inspect.ops.kernels.convolve import along_channels
from onnx_inspect.ops.kernels.resize import cubic_weights, interpolable, saturated
from onnx_inspect.ops.kernels.sliding import Sliding, need_image
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor
from onnx_inspect.text import counted, shape_text

# Along one axis: the pixels that take part at each point, and their weights. Both [taps, points].
Taps = tuple[Tensor, Tensor]

_MODES_OF_OPSET_16 = {"bilinear": "linear", "nearest": "nearest", "bicubic": "cubic"}
_SAMPLES_AT_ONCE = 1 << 20


@kernel("GridSample", since=16)
def grid_sample_2d(
    x: Tensor, grid: Tensor, *, align_corners: int, mode: str, padding_mode: str
) -> Tensor:
    one_of("mode", mode, *_MODES_OF_OPSET_16)
    need_rank(x, 0, 4)
    mode = _MODES_OF_OPSET_16[mode]
    return grid_sample(x, grid, align_corners=align_corners, mode=mode, padding_mode=padding_mode)


@kernel("GridSample", since=20)
def grid_sample(
    x: Tensor, grid: Tensor, *, align_corners: int, mode: str, padding_mode: str
) -> Tensor:
    one_of("mode", mode, "linear", "nearest", "cubic")
    one_of("padding_mode", padding_mode, "zeros", "border", "reflection")
    need_image(x)
    need_rank(grid, 1, x.ndim)
    need_shape(grid, 1, [len(x), *grid.shape[1:-1], x.ndim - 2])
    shape, image = x.shape[:2] + grid.shape[1:-1], x.shape[2:]
    reserve(shape, x.dtype, Dim(1), Dim(0))
    if 0 in shape:
        return np.empty(shape, x.dtype)
    if 0 in image:
        raise KernelError(f"{{0}} {shape_text(x.shape)} has no pixel to sample", Dim(0))
    source = x if mode == "nearest" else interpolable(x, mode)
    y = np.empty(shape, source.dtype)
    for n, points in enumerate(grid.reshape(len(x), -1, len(image))):
        taps = []
        for size, at in zip(image, points.T[::-1], strict=True):
            at = (at + 1) / 2 * (size - 1) if align_corners else ((at + 1) * size - 1) / 2
            taps.append(_taps(at, size, mode, padding_mode, align_corners))
        y[n] = _sample(source[n], taps).reshape(shape[1:])
    return y if source is x else saturated(y, x)


@kernel("AffineGrid", since=20)
def affine_grid(theta: Tensor, size: Tensor, *, align_corners: int) -> Tensor:
    sizes = integers(size, 1)
    if len(sizes) not in (4, 5) or min(sizes) < 0:
        raise KernelError(
            f"{{1}} is {shape_text(sizes)}, and must be a shape [N,C,H,W] or [N,C,D,H,W]",
            Element(1),
        )
    batch, _, *image = sizes
    need_shape(theta, 0, [batch, len(image), len(image) + 1])
    shape = (batch, *image, len(image))
    reserve(shape, theta.dtype, Element(1))
    lines = [np.arange(1 - n, n, 2) / max(n - 1 if align_corners else n, 1) for n in image]
    positions = np.ones((*image, len(image) + 1), theta.dtype)
    for i, line in enumerate(reversed(np.ix_(*lines))):
        positions[..., i] = line
    return np.reshape(positions.reshape(-1, len(image) + 1) @ theta.mT, shape)


@kernel("DeformConv", since=19)
def deform_conv(
    x: Tensor,
    w: Tensor,
    offset: Tensor,
    b: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    call: Call,
    group: int,
    offset_group: int,
    **sliding: Unpack[Sliding],
) -> Tensor:
    window = filter_window(call, x, w, group, sliding)
    (batch, channels), rank = x.shape[:2], len(window.axes)
    if offset_group < 1 or channels % offset_group:
        raise InvalidNode(
            f"offset_group is {offset_group}, and must divide the {counted(channels, 'channel')} "
            "of {0}"
        )
    taps, stops = math.prod(window.kernel), math.prod(window.stops)
    need_shape(offset, 2, [batch, offset_group * taps * rank, *window.stops])
    if b is not None:
        need_shape(b, 3, w.shape[:1])
    if mask is not None:
        need_shape(mask, 4, [batch, offset_group * taps, *window.stops])
        mask = mask.reshape(batch, offset_group, 1, taps, stops)
    reserve([batch, len(w), *window.stops], x.dtype, Dim(2))
    y = np.zeros((batch, group, len(w) // group, stops), x.dtype)
    offset = offset.reshape(batch, offset_group, taps, rank, stops)
    filters = w.reshape(group, len(w) // group, w.shape[1] * taps)
    in_kernel = np.indices(window.kernel).reshape(rank, taps, 1)
    in_result = np.indices(window.stops).reshape(rank, 1, stops)
    some = max(1, _SAMPLES_AT_ONCE // max(1, channels * taps))
    for n, start in itertools.product(range(batch if x.size else 0), range(0, stops, some)):
        part, sampled = slice(start, start + some), []
        for g, image in enumerate(np.split(x[n], offset_group)):
            around = []
            for i, axis in enumerate(window.axes):
                regular = in_kernel[i] * axis.dilation + in_result[i, :, part] * axis.stride
                at = regular - axis.before + offset[n, g, :, i, part]
                around.append(_taps(at.ravel(), axis.size, "linear", "zeros"))
            sampled.append(_sample(image, around).reshape(len(image), taps, -1))
        columns = np.stack(sampled)
        if mask is not None:
            columns *= mask[n, ..., part]
        y[n, :, :, part] = filters @ columns.reshape(group, filters.shape[2], -1)
    y = y.reshape(batch, len(w), *window.stops)
    return y if b is None else y + along_channels(b, y.ndim)


def _taps(at: Tensor, size: int, mode: str, padding: str, align_corners: int = 0) -> Taps:
    """A pixel beyond the image, which reads as zero, has weight 0. A NaN point has weight NaN."""
    if padding == "zeros":
        at = at.clip(-4, size + 3)
    elif padding == "border":
        at = at.clip(-4, size + 3) if mode == "cubic" else at.clip(0, size - 1)
    elif mode != "cubic":
        at = _reflected(at, size, align_corners).clip(0, size - 1)
    if mode == "nearest":
        pixels = np.rint(at)[None]
        weights = pixels * 0 + 1
    else:
        radius = 1 if mode == "linear" else 2
        pixels = np.floor(at) + np.arange(1 - radius, radius + 1, dtype=at.dtype)[:, None]
        distances = np.abs(pixels - at)
        weights = 1 - distances if mode == "linear" else cubic_weights(distances, -0.75)
    if padding == "zeros":
        weights[(pixels < 0) | (pixels >= size)] = 0
    elif padding == "reflection":
        pixels = _reflected(pixels, size, align_corners)
    return np.nan_to_num(pixels).clip(0, size - 1).astype(np.intp), weights


def _reflected(at: Tensor, size: int, align_corners: int) -> Tensor:
    low, span = (0, size - 1) if align_corners else (-0.5, size)
    if not span:
        return at * 0
    folded = np.abs(at - low) % (2 * span)
    return np.asarray(low + np.where(folded > span, 2 * span - folded, folded))


def _sample(image: Tensor, taps: Sequence[Taps]) -> Tensor:
    """From [C, *image] to [C, points]."""
    flat = image.reshape(len(image), -1)
    total = None
    for corner in itertools.product(*(zip(*along, strict=True) for along in taps)):
        pixels, weights = zip(*corner, strict=True)
        weight = np.prod(weights, axis=0)
        term = flat.take(np.ravel_multi_index(pixels, image.shape[1:]), axis=1)
        if term.dtype.kind in "fc":
            term *= weight.astype(term.real.dtype)
        term[:, weight == 0] = "" if term.dtype == object else 0
        total = term if total is None else total + term
    return np.asarray(total)
