"""Writing updates into a copy of a tensor, by index."""

from typing import Any

import numpy as np

from onnx_inspect.ops.call import Call, Dim, Element, InvalidNode, KernelError
from onnx_inspect.ops.checks import axis_of, need_shape, one_of
from onnx_inspect.ops.kernels.gathering import element_coordinates, tuple_coordinates
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor, dtype_name, is_float, is_integer
from onnx_inspect.text import shape_text

_FIRST_OPSET = {"none": 1, "add": 16, "mul": 16, "max": 18, "min": 18, "mean": 29}
_REDUCERS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


@kernel("Scatter", since=9, moves=True)
@kernel("ScatterElements", since=11, narrow=True)
def scatter_elements(
    data: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    call: Call,
    axis: int,
    reduction: str = "none",
) -> Tensor:
    coordinates = element_coordinates(data, indices, axis)
    need_shape(updates, 2, indices.shape)
    return _scatter(data, coordinates, updates, reduction, call)


@kernel("ScatterND", since=11, narrow=True)
def scatter_nd(
    data: Tensor, indices: Tensor, updates: Tensor, *, call: Call, reduction: str = "none"
) -> Tensor:
    coordinates = tuple_coordinates(data, indices, 0, shortest=0)
    need_shape(updates, 2, indices.shape[:-1] + data.shape[len(coordinates) :])
    if coordinates:
        return _scatter(data, coordinates, updates, reduction, call)
    # An empty tuple addresses the whole tensor: the only entry of a new leading axis.
    whole = np.zeros(indices.shape[:-1], np.int64)
    return _scatter(data[np.newaxis], (whole,), updates, reduction, call)[0, ...]


def _scatter(
    data: Tensor, coordinates: tuple[Tensor, ...], updates: Tensor, reduction: str, call: Call
) -> Tensor:
    one_of("reduction", reduction, *_FIRST_OPSET)
    if (since := _FIRST_OPSET[reduction]) > call.opset:
        call.warn(f"reduction {reduction!r} needs opset {since}, and the model has {call.opset}")
    where: Any = coordinates
    if reduction == "none":
        result = data.copy()
        result[*where, ...] = updates
        stored = result[*where, ...]
        if np.any((stored != updates) & ((stored == stored) | (updates == updates))):
            call.warn(
                "{1} sends different updates to the same element. The last one wins here, "
                "but a runtime may keep any of them"
            )
        return result
    kind = data.dtype.kind
    if (
        (kind == "O" and reduction in ("mul", "mean"))
        or (kind == "c" and reduction not in ("add", "mul"))
        or (kind == "b" and reduction == "mean")
    ):
        raise InvalidNode(f"reduction {reduction!r} has no meaning for {dtype_name(data.dtype)}")
    if reduction == "mean":
        return _mean(data, where, updates)
    wide = np.promote_types(data.dtype, np.float32) if is_float(data.dtype) else data.dtype
    result = data.astype(wide)
    _REDUCERS[reduction].at(result, where, updates.astype(wide, copy=False))
    return result


def _mean(data: Tensor, where: Any, updates: Tensor) -> Tensor:
    counts = np.ones(data.shape, np.int64)
    np.add.at(counts, where, 1)
    if is_integer(data.dtype):
        totals = data.astype(object)  # Python's integers cannot wrap.
        np.add.at(totals, where, updates.astype(object))
        return np.asarray(totals // counts, data.dtype)
    totals, shares = data.astype(np.float64), data.astype(np.float64) / counts
    np.add.at(totals, where, updates.astype(np.float64))
    # Adding up shares is less exact, but cannot overflow where the mean itself is finite.
    np.add.at(shares, where, updates.astype(np.float64) / counts[where])
    return np.where(np.isfinite(totals), totals / counts, shares)


@kernel("TensorScatter", since=24, moves=True)
def tensor_scatter(
    cache: Tensor, update: Tensor, write_indices: Tensor | None = None, *, axis: int, mode: str
) -> Tensor:
    one_of("mode", mode, "linear", "circular")
    if not (along := axis_of(axis, cache.ndim)):
        raise KernelError(
            f"axis {axis} is the batch axis of {{0}} {shape_text(cache.shape)}", Dim(0)
        )
    batch, capacity = cache.shape[0], cache.shape[along]
    length = update.shape[along] if update.ndim > along else capacity
    need_shape(update, 1, (*cache.shape[:along], length, *cache.shape[along + 1 :]))
    if length > capacity:
        raise KernelError(
            f"{{1}} {shape_text(update.shape)} is longer on axis {along} than the cache "
            f"{{0}} {shape_text(cache.shape)}",
            Dim(1, along),
            Dim(0, along),
        )
    starts = np.zeros(batch, np.int64) if write_indices is None else write_indices
    need_shape(starts, 2, [batch])
    if mode == "linear" and (outside := (starts < 0) | (starts > capacity - length)).any():
        sample = int(np.argmax(outside))
        raise KernelError(
            f"write index {starts[sample]} at [{sample}] of {{2}} puts an update of length "
            f"{length} outside axis {along} of {{0}}, which has size {capacity} "
            f"(valid: 0 to {capacity - length})",
            Element(2, sample),
            Dim(0, along),
        )
    slots = (starts[:, np.newaxis] + np.arange(length)) % capacity
    result = cache.copy()
    result.swapaxes(1, along)[np.arange(batch)[:, np.newaxis], slots] = update.swapaxes(1, along)
    return result
