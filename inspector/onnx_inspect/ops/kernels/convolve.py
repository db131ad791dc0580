"""The arithmetic of convolution: matrix products over blocks that stay in the processor's cache."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from onnx_inspect.blas import blas_product
from onnx_inspect.ops.call import Dim
from onnx_inspect.ops.checks import reserve
from onnx_inspect.ops.kernels.sliding import Shape, Slices, Window, trailing
from onnx_inspect.tensors.values import Tensor

# The elements of scratch memory for one block: as a rule, and at the most.
_BLOCK = 1 << 17
_LARGEST_BLOCK = 1 << 22
# BLAS packs the filters anew for each product, which takes this many columns to pay off.
_FEWEST_COLUMNS = 1024


def along_channels(values: Tensor, rank: int) -> Tensor:
    """One value per channel, shaped to broadcast over an [N, C, ...] of this rank."""
    return values.reshape(-1, *(1,) * (rank - 2))


def convolve(x: Tensor, w: Tensor, b: Tensor | None, window: Window, group: int) -> Tensor:
    """Conv, of inputs that are known to suit each other."""
    shape = (len(x), len(w), *window.stops)
    reserve(shape, x.dtype, Dim(0))
    maps, area = len(w) // group, math.prod(window.stops)
    if not (x.size and w.size and area):
        y = np.zeros(shape, x.dtype)
    else:
        filters = np.ascontiguousarray(w).reshape(group, maps, -1)
        if window.is_pointwise:
            y = blas_product(filters, np.ascontiguousarray(x).reshape(len(x), group, -1, area))
        elif _lines_pay_off(filters, window):
            y = _by_lines(x, filters, window)
        else:
            y = _by_patches(x, filters, window)
        y = y.reshape(shape)
    if b is not None:
        y += along_channels(b, y.ndim)
    return y


def _by_patches(x: Tensor, filters: Tensor, window: Window) -> Tensor:
    """Each patch becomes a column, which the filters multiply (im2col)."""
    group, maps, depth = filters.shape
    patches = _grouped(window.patches(x), group)
    y = np.empty((len(x), group, maps, *window.stops), x.dtype)
    for images, groups, stops in _blocks(len(x), group, window.stops, _columns(depth)):
        block = np.ascontiguousarray(patches[images, groups][trailing(*stops)])
        block = block.reshape(*block.shape[:2], depth, -1)
        result = y[images, groups][trailing(*stops)]
        blas_product(filters[groups], block, out=result.reshape(*result.shape[:3], -1))
    return y


def _lines_pay_off(filters: Tensor, window: Window) -> bool:
    """Whether the partial sums of `_by_lines` are fewer than the patches, and few are wasted."""
    (_, maps, depth), last = filters.shape, window.axes[-1]
    return (
        last.stride == 1
        and 0 < last.span - 1 <= last.stops // min(maps, 4)
        and 2 * maps * last.kernel <= depth
        and 4 * maps <= math.prod(window.stops)
    )


def _by_lines(x: Tensor, filters: Tensor, window: Window) -> Tensor:
    """Each column of the kernel multiplies whole lines, and the products are shifted and added.

    That spares depthwise and narrowing convolutions most of the copying of im2col.
    """
    (group, maps, _), last = filters.shape, window.axes[-1]
    filters = filters.reshape(group, maps, -1, last.kernel).mT.reshape(
        group, maps * last.kernel, -1
    )
    whole_lines = last._replace(kernel=1, stops=last.reach)
    lines = _grouped(Window((*window.axes[:-1], whole_lines)).patches(x), group)
    y = np.empty((len(x), group, maps, *window.stops), x.dtype)
    ones, overhang = np.ones(last.kernel, x.dtype), last.span - 1
    columns = _columns(max(filters.shape[1:]))
    for images, groups, stops in _blocks(len(x), group, window.stops, columns):
        reach = slice(stops[-1].start, stops[-1].stop + overhang)
        block = np.ascontiguousarray(lines[images, groups][trailing(*stops[:-1], reach)])
        products = filters[groups] @ block.reshape(*block.shape[:2], filters.shape[2], -1)
        length, step = products.shape[3], products.itemsize
        sums = np.empty((products.size // (last.kernel * length), length), x.dtype)
        shifted = np.ndarray(
            (len(sums), last.kernel, length - overhang),
            x.dtype,
            products,
            strides=(last.kernel * length * step, (length + last.dilation) * step, step),
        )
        np.matmul(ones, shifted, out=sums[:, :-overhang])
        result = y[images, groups][trailing(*stops)]
        result[...] = sums.reshape(*result.shape[:-1], -1)[..., :-overhang]
    return y


def convolve_transposed(
    x: Tensor, w: Tensor, b: Tensor | None, window: Window, group: int
) -> Tensor:
    """ConvTranspose: each pixel times the filters gives a patch, and the patches are added up."""
    channels, maps = len(w) // group, w.shape[1]
    shape = (len(x), group * maps, *window.image)
    reserve(shape, x.dtype, Dim(0))
    y = np.full(shape, 0 if b is None else along_channels(b, len(shape)), x.dtype)
    taps, area = math.prod(window.kernel), math.prod(window.stops)
    filters = np.ascontiguousarray(w).reshape(group, channels, maps * taps).mT
    pixels = np.ascontiguousarray(x).reshape(len(x), group, channels, area)
    results = y.reshape(len(x), group, maps, *window.image)
    some = max(4 * _BLOCK // max(taps * area, 1), -(-64 // taps))
    for images, groups, (part,) in _blocks(len(x), group, (maps,), some) if y.size else ():
        patches = blas_product(
            filters[groups, part.start * taps : part.stop * taps], pixels[images, groups]
        )
        result = results[images, groups, part]
        window.fold(patches.reshape(*result.shape[:3], *window.kernel, *window.stops), result)
    return y


def _columns(depth: int) -> int:
    """How many columns of this depth make a block."""
    return min(max(_BLOCK // depth, _FEWEST_COLUMNS), _LARGEST_BLOCK // depth)


def _grouped(x: Tensor, group: int) -> Tensor:
    return x.reshape(len(x), group, -1, *x.shape[2:])


def _blocks(
    batch: int, group: int, inner: Shape, most: int
) -> Iterator[tuple[slice, slice, Slices]]:
    """Even runs, of at most `most` places each, through an array [batch, group, *inner]."""
    cuts = []
    for size in reversed((batch, group, *inner)):
        step = -(-size // -(-size // max(most, 1)))
        cuts.append([slice(start, start + step) for start in range(0, size, step)])
        most //= size
    for images, groups, *rest in itertools.product(*reversed(cuts)):
        yield images, groups, tuple(rest)
