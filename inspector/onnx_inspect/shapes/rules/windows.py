"""Operators that slide a window along the spatial axes, or scale them."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from onnx_inspect.ops.traits import CONVOLUTIONS, POOLS, RESIZING, slot_of
from onnx_inspect.shapes.operands import Operands, Unproved
from onnx_inspect.shapes.rules import shape_rule
from onnx_inspect.shapes.size import Shape, Size, floor, floor_divide, minimum, unknown


@shape_rule(*CONVOLUTIONS)
def convolution(x: Operands) -> Shape:
    slot = slot_of(x.node.op, "weight") or 1
    (batch, channels, *sizes), (filters, per_group, *window) = x.shape(0), x.shape(slot)
    x.fits(channels, slot, per_group * x.attribute("group", 1))
    return batch, filters, *_slid(x, sizes, window)


@shape_rule(*POOLS)
def pool(x: Operands) -> list[Shape]:
    x.assume()  # Runtimes disagree on a window that is larger than its input.
    batch, channels, *sizes = x.shape(0)
    return [(batch, channels, *_slid(x, sizes, x.attribute("kernel_shape")))] * 2


def _slid(x: Operands, sizes: Sequence[Size], window: Sequence[Size]) -> list[Size]:
    is_same = x.attribute("auto_pad", "NOTSET").startswith("SAME")
    results = []
    for size, (span, stride, before, after) in zip(sizes, _axes(x, window), strict=True):
        if stride != 1 or x.attribute("auto_pad", "NOTSET") != "NOTSET":
            x.assume()
        room = size - 1 if is_same else size + before + after - span
        x.at_least(room, 0)
        if x.attribute("ceil_mode") and not is_same:
            # The last window may hang over the end, but must not start in the padding.
            room = minimum(room + stride - 1, size + before - 1)
        results.append(floor_divide(room, stride) + 1)
    return results


def _axes(x: Operands, window: Sequence[Size]) -> list[tuple[Size, int, int, int]]:
    """For each axis: what the window spans, its stride, and the padding before and after."""
    rank = len(window)
    dilations, strides = (x.attribute(name, [1] * rank) for name in ("dilations", "strides"))
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(window, dilations, strict=True)]
    pads = x.attribute("pads", [0] * 2 * rank)
    return list(zip(spans, strides, pads[:rank], pads[rank:], strict=True))


@shape_rule("ConvTranspose")
def transposed_convolution(x: Operands) -> Shape:
    (batch, channels, *sizes), (wanted, per_group, *window) = x.shape(0), x.shape(1)
    x.fits(channels, 1, wanted)
    x.assume()
    if x.attribute("output_shape") or x.attribute("auto_pad", "NOTSET").startswith("SAME"):
        raise Unproved
    extras = x.attribute("output_padding", [0] * len(sizes))
    axes = zip(sizes, _axes(x, window), extras, strict=True)
    grown = (
        stride * (size - 1) + span + extra - before - after
        for size, (span, stride, before, after), extra in axes
    )
    return batch, per_group * x.attribute("group", 1), *grown


@shape_rule("STFT")
def stft(x: Operands) -> Shape:
    x.assume()
    (batch, length, *_), (step,) = x.shape(0), x.elements(1)
    (frame,) = x.shape(2) if x.has(2) else x.elements(3)
    x.at_least(length, frame)
    bins = floor_divide(frame, 2) + 1 if x.attribute("onesided", 1) else frame
    return batch, floor_divide(length - frame, step) + 1, bins, 2


@shape_rule(*RESIZING)
def resize(x: Operands) -> Shape:
    is_cropped = x.attribute("coordinate_transformation_mode") == "tf_crop_and_resize"
    if x.attribute("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise Unproved
    shape = list(x.shape(0))
    axes = x.attribute("axes", range(len(shape)))
    if x.has(3) and x.shape(3) != (0,):
        for axis, size in zip(axes, x.elements(3), strict=True):
            shape[axis] = size
    elif is_cropped:
        raise Unproved
    else:
        for axis, scale in zip(axes, _scales(x), strict=True):
            shape[axis] = _scaled(x, shape[axis], scale)
    return tuple(shape)


def _scales(x: Operands) -> Sequence[float]:
    scales = x.attribute("scales") or x.inputs[2 if x.has(2) else 1].array
    if scales is None:
        raise Unproved
    return list(map(float, scales))


def _scaled(x: Operands, size: Size, scale: float) -> Size:
    if scale == 1:
        return size
    # 10 times 0.7 is 7 in float32, as runtimes have it, but just under 7 in exact arithmetic.
    if isinstance(size, int) and (x.likely or not scale % (1 / 64)):
        return int(np.float32(size) * np.float32(scale))
    if isinstance(size, int) or not x.likely:
        return unknown()
    return floor(size * Fraction(scale).limit_denominator(1024))


@shape_rule("AffineGrid")
def affine_grid(x: Operands) -> Shape:
    x.assume()
    (batch, _, *sizes), matrices = x.elements(1), x.shape(0)[0]
    return x.equal(matrices, batch), *sizes, len(sizes)


@shape_rule("Col2Im")
def columns_to_image(x: Operands) -> Shape:
    x.assume()
    (batch, rows, columns), image, block = x.shape(0), x.elements(1), x.elements(2)
    channels = floor_divide(rows, math.prod(block))
    x.equal(channels * math.prod(block), rows)
    x.equal(math.prod(_slid(x, image, block)), columns)
    return batch, channels, *image


@shape_rule("MaxUnpool")
def unpool(x: Operands) -> Shape:
    x.assume()
    if not x.has(2):
        raise Unproved
    return x.elements(2)
