"""Weights of a few bits, which have a scale and a zero point for each block."""

import numpy as np

from onnx_inspect.ops.call import Unsupported
from onnx_inspect.ops.fused.body import Body, Size, Term
from onnx_inspect.ops.fused.definitions.activations import biased
from onnx_inspect.ops.fused.definitions.quantizers import UINT8, need_type
from onnx_inspect.ops.fused.registry import fused
from onnx_inspect.tensors.values import FLOAT32, is_float


@fused("MatMulNBits")
def matmul_nbits(
    g: Body,
    a: Term,
    b: Term,
    scales: Term,
    zeros: Term | None = None,
    groups: Term | None = None,
    bias: Term | None = None,
    **layout: int,
) -> Term:
    weights = nbits_weights(g, b, scales, zeros, groups, **layout)
    return biased(a.wide() @ weights, bias).to(a.dtype)


def nbits_weights(
    g: Body,
    b: Term,
    scales: Term,
    zeros: Term | None = None,
    groups: Term | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Term:
    """The float32 matrix [K, N]. `groups` tells the block of each row, if not its place does.

    `accuracy_level` only allows a runtime to round the other operand.
    """
    if weight_prepacked or 0 in (b.shape or ()):
        raise Unsupported("its definition takes no weights that are prepacked or left out")
    blocks = -(-K // block_size)
    steps = _unpacked(g, b, bits).reshape(N, blocks, block_size)
    scales = scales.wide().reshape(N, blocks, 1)
    if zeros and zeros.dtype == UINT8:  # Those of each column start at a new byte.
        if groups:
            raise Unsupported("onnxruntime and its schema differ on packed zero points with g_idx")
        zeros = _unpacked(g, zeros, bits).reshape(N, -1, 1).cut(1, 0, blocks)
    elif zeros:
        zeros = zeros.wide().reshape(N, blocks, 1)
    if groups:
        steps = steps.reshape(N, -1, 1).cut(1, 0, K)
        scales = g.op("Gather", scales, groups.cut(0, 0, K), axis=1)
        zeros = zeros and g.op("Gather", zeros, groups.cut(0, 0, K), axis=1)
    columns = ((steps - (zeros or 2 ** (bits - 1))) * scales).reshape(N, -1)
    return (columns.cut(1, 0, K) if K % block_size else columns).transpose(1, 0)


@fused("GatherBlockQuantized")
def gather_block_quantized(
    g: Body,
    data: Term,
    indices: Term,
    scales: Term,
    zeros: Term | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Term:
    """Bytes hold several numbers along the last axis. Only what is picked is unpacked."""
    need_type(g, data.dtype)
    is_packed = data.dtype == UINT8
    gather_axis, axis = gather_axis % data.rank, quantize_axis % data.rank
    if is_float(data.dtype) or (is_packed and not gather_axis < axis == data.rank - 1):
        raise Unsupported(f"its definition does not take {data.dtype} blocks along axis {axis}")

    def picked(table: Term) -> Term:
        if not is_packed:  # Gather takes no 4-bit type.
            return g.op("Gather", table.to(np.dtype(np.int8)), indices, axis=gather_axis)
        rows = g.op("Gather", table, indices, axis=gather_axis)
        return _joined(g, _unpacked(g, rows, bits), table.size(-1) * (8 // bits))

    def spread(parameter: Term) -> Term:
        """From one for each block to one for each number."""
        size = data.size(axis) * (8 // bits if is_packed else 1)
        place = axis if axis < gather_axis else axis - data.rank
        return g.op("Gather", parameter, g.range(size) // block_size, axis=place)

    steps = picked(data).to(FLOAT32)
    if axis == gather_axis:
        blocks = g.op("Mod", indices, g.term(data.size(axis), indices.dtype).to(indices.dtype))
        blocks //= block_size
        scale = g.op("Gather", scales, blocks, axis=axis)
        zero = zeros and g.op("Gather", zeros.to(FLOAT32), blocks, axis=axis)
    else:
        scale = spread(g.op("Gather", scales, indices, axis=gather_axis))
        zero = zeros and spread(picked(zeros).to(FLOAT32))
    if zero or is_packed:
        steps -= zero or 2 ** (bits - 1)
    return (steps * scale.wide()).to(scales.dtype)


def _unpacked(g: Body, packed: Term, bits: int) -> Term:
    """The numbers in each byte, the lowest bits first, as floats along a new last axis."""
    if bits not in (2, 4, 8):
        raise Unsupported(f"its definition takes 2, 4 or 8 bits, not {bits}")
    if bits == 8:
        return packed.to(FLOAT32).unsqueeze(-1)
    numbers = (np.arange(256)[:, None] >> np.arange(0, 8, bits)) % 2**bits
    return g.op("Gather", numbers.astype(FLOAT32), packed.to(np.dtype(np.int32)))


def _joined(g: Body, x: Term, size: Size) -> Term:
    """With the last two axes as one of this size."""
    return g.op("Reshape", x, g.concat([g.op("Shape", x).cut(0, 0, -2), g.vector(size)], 0))
