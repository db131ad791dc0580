"""Reading elements by index or by condition."""

from typing import Any

import numpy as np

from onnx_inspect.ops.call import Call, Dim, Element, InvalidNode, KernelError
from onnx_inspect.ops.checks import axis_of, need_indices, one_of, reserve
from onnx_inspect.ops.kernels.operands import zero
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor, first_index
from onnx_inspect.text import shape_text


@kernel("Gather", moves=True)
def gather(data: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    axis = axis_of(axis, data.ndim)
    size = data.shape[axis]
    before: Any = (slice(None),) * axis
    if not indices.ndim and -size <= (index := indices.item()) < size:
        return data[*before, index, ...]
    need_indices(indices, 1, size, axis)
    if indices.size > size:
        shape = data.shape[:axis] + indices.shape + data.shape[axis + 1 :]
        reserve(shape, data.dtype, Dim(1), Dim(0))
    # `take` is the faster, but would first copy all of a strided table.
    return data.take(indices, axis) if data.flags.c_contiguous else data[*before, indices]


@kernel("GatherElements", since=11, moves=True)
def gather_elements(data: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return data[element_coordinates(data, indices, axis)]


def element_coordinates(data: Tensor, indices: Tensor, axis: int) -> tuple[Tensor, ...]:
    """The checked NumPy index that replaces each position's coordinate on `axis`."""
    axis = axis_of(axis, data.ndim)
    both = f"{{1}} {shape_text(indices.shape)} and {{0}} {shape_text(data.shape)}"
    if indices.ndim != data.ndim:
        raise KernelError(f"{both} must have the same rank", Dim(1), Dim(0))
    for other, (size, limit) in enumerate(zip(indices.shape, data.shape, strict=True)):
        if other != axis and size > limit:
            raise KernelError(
                f"{both} do not fit: on axis {other}, {size} indices reach past {limit} entries",
                Dim(1, other),
                Dim(0, other),
            )
    need_indices(indices, 1, data.shape[axis], axis)
    grid = np.indices(indices.shape, sparse=True)
    return (*grid[:axis], indices, *grid[axis + 1 :])


@kernel("GatherND", since=11, moves=True)
def gather_nd(data: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    if batch_dims < 0:
        raise InvalidNode(f"batch_dims is {batch_dims}, and must not be negative")
    both = f"{{0}} {shape_text(data.shape)} and {{1}} {shape_text(indices.shape)}"
    if batch_dims >= min(data.ndim, indices.ndim):
        raise KernelError(
            f"{both} must both have a rank above batch_dims, which is {batch_dims}",
            Dim(int(indices.ndim < data.ndim)),
        )
    for axis in range(batch_dims):
        if data.shape[axis] != indices.shape[axis]:
            raise KernelError(f"{both} differ on batch axis {axis}", Dim(1, axis), Dim(0, axis))
    coordinates = tuple_coordinates(data, indices, batch_dims, shortest=1)
    shape = indices.shape[:-1] + data.shape[batch_dims + len(coordinates) :]
    reserve(shape, data.dtype, Dim(1), Dim(0))
    batches: Any = np.indices(indices.shape[:-1], sparse=True)[:batch_dims] if batch_dims else ()
    return data[*batches, *coordinates, ...]


def tuple_coordinates(
    data: Tensor, indices: Tensor, first_axis: int, shortest: int
) -> tuple[Tensor, ...]:
    """The checked NumPy index of the tuples along the last axis of `indices`."""
    longest = data.ndim - first_axis
    if not indices.ndim or not shortest <= indices.shape[-1] <= longest:
        raise KernelError(
            f"the last axis of {{1}} {shape_text(indices.shape)} must hold {shortest} to "
            f"{longest} coordinates in {{0}} {shape_text(data.shape)}",
            Dim(1, indices.ndim - 1 if indices.ndim else None),
            Dim(0),
        )
    sizes = np.array(data.shape[first_axis : first_axis + indices.shape[-1]], np.int64)
    if (outside := (indices < -sizes) | (indices >= sizes)).any():
        position = first_index(outside)
        axis = first_axis + position[-1]
        size = data.shape[axis]
        valid = f"valid: {-size} to {size - 1}" if size else "no index is valid"
        raise KernelError(
            f"index {indices[position]} at {shape_text(position)} of {{1}} is outside "
            f"axis {axis} of {{0}}, which has size {size} ({valid})",
            Element(1, int(np.argmax(outside))),
            Dim(0, axis),
        )
    return tuple(indices[..., i] for i in range(len(sizes)))


@kernel("Compress", since=9, moves=True)
def compress(x: Tensor, condition: Tensor, *, call: Call, axis: int | None = None) -> Tensor:
    if condition.ndim != 1:
        call.warn(f"{{1}} is {shape_text(condition.shape)}, and should have rank 1")
        condition = condition.reshape(-1)
    source = x.reshape(-1) if axis is None else x
    along = axis_of(axis or 0, source.ndim)
    size = source.shape[along]
    if condition[size:].any():
        call.warn(f"{{1}} selects past the {size} entries of {{0}}; those choices are ignored")
    return source.compress(condition[:size], along)


@kernel("NonZero", since=9, moves=True)
def non_zero(x: Tensor) -> Tensor:
    present = x if x.dtype == bool else np.asarray(x != zero(x.dtype))
    reserve([x.ndim, int(np.count_nonzero(present))], np.int64, Dim(0))
    return np.ascontiguousarray(np.argwhere(present).T)


@kernel("Unique", since=11)
def unique(x: Tensor, *, sorted: int, axis: int | None = None) -> tuple[Tensor, ...]:
    one_of("sorted", sorted, 0, 1)
    if axis is None:
        x, axis = x.reshape(-1), 0
    axis = axis_of(axis, x.ndim)
    keys = x
    if x.ndim > 1:
        # NumPy cannot compare slices of strings or with NaN, but it can compare their ranks.
        ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
        keys = np.moveaxis(ranks, axis, 0)
    _, firsts, inverse, counts = np.unique(keys, True, True, True, 0 if x.ndim > 1 else None)
    if not sorted:
        order = np.argsort(firsts)
        firsts, inverse, counts = firsts[order], np.argsort(order)[inverse], counts[order]
    return x.take(firsts, axis), firsts, inverse.reshape(-1), counts
