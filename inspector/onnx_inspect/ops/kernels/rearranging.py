"""Fixed patterns of moving elements: blocks, triangles and reversed sequences."""

import numpy as np

from onnx_inspect.ops.call import Dim, Element, InvalidNode, KernelError
from onnx_inspect.ops.checks import need_rank, need_shape, one_of, scalar
from onnx_inspect.ops.kernels.operands import zero
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor
from onnx_inspect.text import shape_text


@kernel("DepthToSpace", moves=True)
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    _check_blocks(x, blocksize, mode, blocksize**2, 1)
    n, channels, height, width = x.shape
    depth = channels // blocksize**2
    if mode == "DCR":
        blocks = x.reshape(n, blocksize, blocksize, depth, height, width)
        blocks = blocks.transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(n, depth, blocksize, blocksize, height, width)
        blocks = blocks.transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(n, depth, height * blocksize, width * blocksize)


@kernel("SpaceToDepth", moves=True)
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    _check_blocks(x, blocksize, mode, blocksize, 2, 3)
    n, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    blocks = x.reshape(n, channels, rows, blocksize, columns, blocksize)
    blocks = blocks.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return blocks.reshape(n, channels * blocksize**2, rows, columns)


def _check_blocks(x: Tensor, blocksize: int, mode: str, divisor: int, *axes: int) -> None:
    one_of("mode", mode, "DCR", "CRD")
    if blocksize < 1:
        raise InvalidNode(f"blocksize is {blocksize}, and must be at least 1")
    need_rank(x, 0, 4)
    for axis in axes:
        if x.shape[axis] % divisor:
            raise KernelError(
                f"axis {axis} of {{0}} {shape_text(x.shape)} must be a multiple of {divisor} "
                f"for blocksize {blocksize}",
                Dim(0, axis),
            )


@kernel("Trilu", since=14, moves=True)
def trilu(x: Tensor, k: Tensor | None = None, *, upper: int) -> Tensor:
    _need_two_axes(x)
    rows, columns = x.shape[-2:]
    diagonal = 0 if k is None else min(max(scalar(k, 1), -rows), columns)
    if upper:
        return np.where(np.tri(rows, columns, diagonal - 1, bool), zero(x.dtype), x)
    return np.where(np.tri(rows, columns, diagonal, bool), x, zero(x.dtype))


@kernel("ReverseSequence", since=10, moves=True)
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int, time_axis: int) -> Tensor:
    if {batch_axis, time_axis} != {0, 1}:
        raise InvalidNode(
            f"batch_axis is {batch_axis} and time_axis is {time_axis}; one must be 0, the other 1"
        )
    _need_two_axes(x)
    batch, steps = x.shape[batch_axis], x.shape[time_axis]
    need_shape(lengths, 1, [batch])
    if (outside := (lengths < 0) | (lengths > steps)).any():
        position = int(np.argmax(outside))
        raise KernelError(
            f"length {lengths[position]} at [{position}] of {{1}} does not fit axis {time_axis} "
            f"of {{0}} {shape_text(x.shape)} (valid: 0 to {steps})",
            Element(1, position),
            Dim(0, time_axis),
        )
    time = np.arange(steps)[:, np.newaxis]
    source = np.where(time < lengths, lengths - 1 - time, time)
    return x.swapaxes(0, time_axis)[source, np.arange(batch)].swapaxes(0, time_axis)


def _need_two_axes(x: Tensor) -> None:
    if x.ndim < 2:
        raise KernelError(f"{{0}} {shape_text(x.shape)} must have at least rank 2", Dim(0))
