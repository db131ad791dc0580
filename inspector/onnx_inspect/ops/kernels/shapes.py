"""Operators that read or change a tensor's shape and keep its elements."""

import math

import numpy as np

from onnx_inspect.ops.call import Call, Dim, Element, InvalidNode, KernelError, Suspect
from onnx_inspect.ops.checks import axes_of, axis_of, integers, reserve
from onnx_inspect.ops.kernels.operands import elements, loose_integers, need_sizes
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor, Value
from onnx_inspect.text import counted, shape_text


@kernel("Identity", moves=True)
def identity(x: Value) -> Value:
    return x


@kernel("Shape", moves=True)
def shape_of(data: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return np.array(data.shape[start:end], np.int64)


@kernel("Size", moves=True)
def size_of(data: Tensor) -> Tensor:
    return np.array(data.size, np.int64)


@kernel("Reshape", since=5, moves=True)
def reshape(data: Tensor, shape: Tensor, *, call: Call, allowzero: int = 0) -> Tensor:
    target = sizes = integers(shape, 1)
    if 0 in target and not allowzero:
        if 0 in target[data.ndim :]:
            position = target.index(0, data.ndim)
            reason = f"the 0 at position {position} copies an axis that {{0}} does not have"
            raise _bad_reshape(data, target, reason, Element(1, position), Dim(0))
        sizes = [size or data.shape[axis] for axis, size in enumerate(target)]
    elif allowzero and 0 in target and target.count(-1) == 1 and not data.size:
        call.warn("with allowzero, {1} must not hold both 0 and -1; the sizes above 0 decide")
        rest, known = (math.prod(size for size in s if size > 0) for s in (data.shape, target))
        if not rest % known:
            sizes = [rest // known if size == -1 else size for size in target]
    count = math.prod(sizes)
    if not count:
        reserve(sizes, data.dtype, Element(1))
    if min(sizes, default=0) < 0:
        return data.reshape(_infer_size(data, target, sizes, -count))
    if count != data.size:
        raise KernelError(
            f"cannot reshape {{0}} {shape_text(data.shape)} ({counted(data.size, 'value')}) "
            f"to {shape_text(sizes)} ({counted(count, 'value')})",
            *_reshape_suspects(data, target),
        )
    return data.reshape(sizes)


def _infer_size(data: Tensor, target: list[int], sizes: list[int], known: int) -> list[int]:
    """`sizes` with its -1 worked out. `known` is the product of the others."""
    if (lowest := min(sizes)) < -1:
        raise _bad_reshape(data, target, f"{lowest} is not a size", Element(1, sizes.index(lowest)))
    free = sizes.index(-1)
    if sizes.count(-1) > 1:
        second = Element(1, sizes.index(-1, free + 1))
        raise _bad_reshape(data, target, "only one size may be -1", second, Element(1, free))
    if not known:
        reason = "next to a size of 0, the -1 could be any size"
        raise _bad_reshape(data, target, reason, *_empty_axes(data), Element(1, sizes.index(0)))
    if data.size % known:
        reason = f"{counted(data.size, 'value')} cannot be divided by {known:,}"
        raise _bad_reshape(data, target, reason, *_reshape_suspects(data, target))
    return [*sizes[:free], data.size // known, *sizes[free + 1 :]]


def _empty_axes(data: Tensor) -> list[Dim]:
    return [Dim(0, axis) for axis, size in enumerate(data.shape) if not size]


def _bad_reshape(data: Tensor, target: list[int], reason: str, *suspects: Suspect) -> KernelError:
    return KernelError(
        f"cannot reshape {{0}} {shape_text(data.shape)} to {shape_text(target)}: {reason}",
        *suspects,
    )


def _reshape_suspects(data: Tensor, target: list[int]) -> list[Suspect]:
    """The sizes that only one side has. Those that do not even divide the data come first."""
    axes = [axis for axis, size in enumerate(data.shape) if target[axis : axis + 1] != [0]]
    strangers = []
    # Sizes that kept their place pair up first.
    stated = [i for i, size in enumerate(target) if size > 0]
    for i in sorted(stated, key=lambda i: data.shape[i : i + 1] != (target[i],)):
        twins = [axis for axis in axes if data.shape[axis] == target[i]]
        if twins:
            axes.remove(i if i in twins else twins[0])
        else:
            strangers.append(i)
    strangers.sort(key=lambda i: data.size % target[i] == 0)
    suspects: list[Suspect] = [Element(1, i) for i in strangers]
    suspects += [Dim(0, axis) for axis in axes]
    return list(dict.fromkeys([*_empty_axes(data), *suspects])) or [Element(1), Dim(0)]


@kernel("Flatten", moves=True)
def flatten(x: Tensor, *, axis: int) -> Tensor:
    if abs(axis) > x.ndim:
        raise KernelError(
            f"cannot flatten {{0}} {shape_text(x.shape)} at axis {axis} "
            f"(valid: {-x.ndim} to {x.ndim})",
            Dim(0),
        )
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@kernel("Squeeze", moves=True)
def squeeze_1(data: Tensor, *, call: Call, axes: list[int] | None = None) -> Tensor:
    return _squeeze(data, axes, None, call)


@kernel("Squeeze", since=13, moves=True)
def squeeze(data: Tensor, axes: Tensor | None = None, *, call: Call) -> Tensor:
    return _squeeze(data, None if axes is None else integers(axes, 1), 1, call)


def _squeeze(data: Tensor, axes: list[int] | None, input: int | None, call: Call) -> Tensor:
    if axes is None:
        return data.squeeze()
    found = [axis_of(axis, data.ndim, Dim(0), *elements(input)) for axis in axes]
    if len(distinct := set(found)) < len(found):
        call.warn(f"axes {shape_text(axes)} name an axis twice")
    if not axes and 1 in data.shape:
        call.warn("empty axes squeeze nothing, but onnxruntime squeezes every axis of size 1")
    for position, axis in enumerate(found):
        if data.shape[axis] != 1:
            raise KernelError(
                f"cannot squeeze axis {axes[position]} of {{0}} {shape_text(data.shape)}: "
                f"its size is {data.shape[axis]}, not 1",
                Dim(0, axis),
                *elements(input, position),
            )
    return data.squeeze(tuple(distinct))


@kernel("Unsqueeze", moves=True)
def unsqueeze_1(data: Tensor, *, axes: list[int]) -> Tensor:
    return _unsqueeze(data, axes, None)


@kernel("Unsqueeze", since=13, moves=True)
def unsqueeze(data: Tensor, axes: Tensor, *, call: Call) -> Tensor:
    return _unsqueeze(data, loose_integers(axes, 1, call), 1)


def _unsqueeze(data: Tensor, axes: list[int], input: int | None) -> Tensor:
    if axes == [0]:  # Most Unsqueezes turn a size into a piece of a shape.
        return data[np.newaxis]
    shape = list(data.shape)
    rank = data.ndim + len(axes)
    for axis in sorted(axes_of(axes, rank, *elements(input), Dim(0), of="the result")):
        shape.insert(axis, 1)
    return data.reshape(shape)


@kernel("Transpose", moves=True)
def transpose(data: Tensor, *, perm: list[int] | None = None) -> Tensor:
    if perm is not None:
        if sorted(perm) != list(range(len(perm))):
            raise InvalidNode(
                f"perm {shape_text(perm)} must name each axis from 0 to {len(perm) - 1} once"
            )
        if len(perm) != data.ndim:
            raise KernelError(
                f"perm {shape_text(perm)} is for rank {len(perm)}, "
                f"but {{0}} {shape_text(data.shape)} has rank {data.ndim}",
                Dim(0),
            )
    return data.transpose(perm)


@kernel("Expand", since=8, moves=True)
def expand(x: Tensor, shape: Tensor, *, call: Call) -> Tensor:
    target = loose_integers(shape, 1, call)
    need_sizes(target, 1)
    sizes = [1] * (x.ndim - len(target)) + target
    for axis, size in enumerate(x.shape, -x.ndim):
        if sizes[axis] == 1:
            sizes[axis] = size
        elif size not in (1, sizes[axis]):
            raise KernelError(
                f"cannot expand {{0}} {shape_text(x.shape)} to {shape_text(target)}: "
                f"axis {axis} has size {size}, which is neither 1 nor {sizes[axis]}",
                Dim(0, x.ndim + axis),
                Element(1, len(target) + axis),
            )
    if math.prod(sizes) == x.size > 0:
        return x.reshape(sizes)
    reserve(sizes, x.dtype, Element(1), Dim(0))
    return np.broadcast_to(x, sizes)


@kernel("Tile", since=6, moves=True)
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    counts = integers(repeats, 1)
    if len(counts) != x.ndim:
        raise KernelError(
            f"{{1}} = {shape_text(counts)} must hold one count for each axis of "
            f"{{0}} {shape_text(x.shape)}",
            Dim(1, 0),
            Dim(0),
        )
    need_sizes(counts, 1, "count")
    sizes = [size * count for size, count in zip(x.shape, counts, strict=True)]
    reserve(sizes, x.dtype, Element(1), Dim(0))
    return np.tile(x, counts)
