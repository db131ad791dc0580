"""Cutting a window out of a tensor, and padding one around it."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from onnx_inspect.ops.call import Call, Dim, Element, InvalidNode, KernelError, Suspect
from onnx_inspect.ops.checks import axes_of, integers, name_of, one_of, reserve, scalar
from onnx_inspect.ops.kernels.operands import elements, loose_integers, need_sizes, zero
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor
from onnx_inspect.text import counted, shape_text

PadMode = Literal["constant", "reflect", "edge", "wrap"]
_WHOLE = slice(None)


@kernel("Slice", moves=True)
def slice_1(
    data: Tensor, *, starts: list[int], ends: list[int], axes: list[int] | None = None
) -> Tensor:
    for name, values in ("ends", ends), ("axes", axes):
        if values is not None and len(values) != len(starts):
            raise InvalidNode(
                f"starts {shape_text(starts)} and {name} {shape_text(values)} differ in length"
            )
    found = axes_of(range(len(starts)) if axes is None else axes, data.ndim, Dim(0))
    return _slice(data, starts, ends, found, [1] * len(starts))


@kernel("Slice", since=10, moves=True)
def slice_10(
    data: Tensor,
    starts: Tensor,
    ends: Tensor,
    axes: Tensor | None = None,
    steps: Tensor | None = None,
) -> Tensor:
    firsts = integers(starts, 1)
    for input, other in enumerate((ends, axes, steps), 2):
        if other is not None and other.shape != starts.shape:
            raise KernelError(
                f"{{1}} = {shape_text(firsts)} and {name_of(input)} = "
                f"{shape_text(integers(other, input))} differ in length",
                Dim(input, 0),
                Dim(1, 0),
            )
    strides = [1] * len(firsts) if steps is None else steps.tolist()
    if 0 in strides:
        raise KernelError(
            f"{{4}} = {shape_text(strides)} holds a step of 0", Element(4, strides.index(0))
        )
    if axes is None:
        found = axes_of(range(len(firsts)), data.ndim, Dim(0), Dim(1, 0))
    else:
        found = axes_of(axes.tolist(), data.ndim, Element(3), Dim(0))
    return _slice(data, firsts, ends.tolist(), found, strides)


def _slice(
    data: Tensor, starts: list[int], ends: list[int], axes: list[int], steps: list[int]
) -> Tensor:
    window: list[Any] = [_WHOLE] * data.ndim
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        # Python clamps as ONNX does, except that it lets a backward start fall before index 0.
        window[axis] = slice(max(start, -data.shape[axis]), end, step)
    return data[*window, ...]


@kernel("Pad", since=2, moves=True)
def pad_2(data: Tensor, *, call: Call, pads: list[int], mode: PadMode, value: float) -> Tensor:
    _check_mode(mode, call)
    return _pad(data, range(data.ndim), pads, None, mode, np.asarray(value, data.dtype))


@kernel("Pad", since=11, moves=True)
def pad_11(
    data: Tensor,
    pads: Tensor,
    constant_value: Tensor | None = None,
    axes: Tensor | None = None,
    *,
    call: Call,
    mode: PadMode,
) -> Tensor:
    _check_mode(mode, call)
    fill = zero(data.dtype)
    if constant_value is not None and mode == "constant":
        scalar(constant_value, 2)
        fill = constant_value.reshape(())
    padded: Sequence[int] = range(data.ndim)
    if axes is not None:
        padded = axes_of(integers(axes, 3), data.ndim, Element(3), Dim(0))
    return _pad(data, padded, loose_integers(pads, 1, call), 1, mode, fill)


def _check_mode(mode: str, call: Call) -> None:
    one_of("mode", mode, "constant", "reflect", "edge", "wrap")
    if mode == "wrap" and call.opset < 19:
        call.warn(f"mode 'wrap' needs opset 19, and the model has opset {call.opset}")


def _pad(
    data: Tensor,
    axes: Sequence[int],
    pads: list[int],
    input: int | None,
    mode: PadMode,
    fill: Tensor,
) -> Tensor:
    """Negative pads crop, and do so before anything is reflected, repeated or wrapped."""
    if len(pads) != 2 * len(axes):
        raise KernelError(
            f"the pads {shape_text(pads)} must hold {2 * len(axes)} values: two for each of "
            f"{counted(len(axes), 'axis', 'axes')} of {{0}} {shape_text(data.shape)}",
            Dim(0),
            *elements(input),
        )
    if not any(pads):
        return data
    shape, window, widths = list(data.shape), [_WHOLE] * data.ndim, [(0, 0)] * data.ndim
    for i, axis in enumerate(axes):
        before, after, size = pads[i], pads[i + len(axes)], data.shape[axis]
        shape[axis] += before + after
        start, end = max(-before, 0), max(size + min(after, 0), 0)
        if shape[axis] < 0 or (shape[axis] and start >= end and mode != "constant"):
            problem = "remove more than it has" if shape[axis] < 0 else f"leave no {mode} values"
            suspects: list[Suspect] = [*elements(input, i), *elements(input, i + len(axes))]
            raise KernelError(
                f"on axis {axis} of {{0}} {shape_text(data.shape)}, "
                f"the pads {before} and {after} {problem}",
                Dim(0, axis),
                *suspects,
            )
        window[axis], widths[axis] = slice(start, end), (max(before, 0), max(after, 0))
    reserve(shape, data.dtype, *elements(input), Dim(0))
    kept = data[tuple(window)]
    if mode != "constant" and kept.size:
        return np.pad(kept, widths, mode)
    result = np.full(shape, fill)
    if kept.size:
        inside = [slice(at, at + size) for (at, _), size in zip(widths, kept.shape, strict=True)]
        result[tuple(inside)] = kept
    return result


@kernel("CenterCropPad", since=18, moves=True)
def center_crop_pad(data: Tensor, shape: Tensor, *, axes: list[int] | None = None) -> Tensor:
    sizes = integers(shape, 1)
    found = axes_of(range(data.ndim) if axes is None else axes, data.ndim, Dim(0))
    if len(sizes) != len(found):
        raise KernelError(
            f"{{1}} = {shape_text(sizes)} must hold one size for each of the axes "
            f"{shape_text(found)} of {{0}} {shape_text(data.shape)}",
            Dim(1, 0),
            Dim(0),
        )
    need_sizes(sizes, 1)
    growths = [size - data.shape[axis] for axis, size in zip(found, sizes, strict=True)]
    befores = [growth // 2 if growth > 0 else -(-growth // 2) for growth in growths]
    afters = [growth - before for growth, before in zip(growths, befores, strict=True)]
    return _pad(data, found, befores + afters, 1, "constant", zero(data.dtype))
