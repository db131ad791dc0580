"""Matrix products and determinants."""

import math

import numpy as np

from onnx_inspect.blas import blas_product
from onnx_inspect.ops.call import Call, Dim, Element, KernelError
from onnx_inspect.ops.checks import (
    at_text,
    name_of,
    need_broadcast_to,
    need_rank,
    need_shape,
    reserve,
)
from onnx_inspect.ops.kernels.wrapping import watched
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor
from onnx_inspect.text import shape_text

# Up to this many rows, BLAS spends longer repacking a large right operand than multiplying by it.
_FEW_ROWS = 6
# The elements, and the rows, of a piece of that operand which stays in the processor's cache.
_TILE, _TILE_ROWS = 1 << 17, 64


def matrix_product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b, in as few BLAS calls as the shapes allow."""
    if a.ndim > 2 and b.ndim == 2:
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        return matrix_product(rows, b).reshape(*a.shape[:-1], b.shape[1])
    few_rows = a.ndim == b.ndim == 2 and 1 < len(a) <= _FEW_ROWS
    if few_rows and b.size > 4 * _TILE and b.dtype.kind == "f":
        if b.flags.f_contiguous:
            return _by_tiles(a, b, len(b))
        if b.flags.c_contiguous and not len(b) % _TILE_ROWS:
            return _by_tiles(a, b, _TILE_ROWS)
    return blas_product(_for_blas(a), _for_blas(b))


def _by_tiles(a: Tensor, b: Tensor, depth: int) -> Tensor:
    """Vector products of each row with tiles of `depth` rows, which reads `b` from memory once."""
    layers, width = len(b) // depth, max(_TILE // depth, 1)
    vectors = np.ascontiguousarray(a.reshape(len(a), layers, 1, depth).swapaxes(0, 1))
    y = np.empty((len(a), b.shape[1]), np.result_type(a, b))
    for start in range(0, b.shape[1], width):
        tiles = b[:, start : start + width].reshape(layers, 1, depth, -1)
        np.add.reduce(vectors @ tiles, out=y[:, None, start : start + width])
    return y


def _for_blas(x: Tensor) -> Tensor:
    """BLAS reads rows or columns that are contiguous and lie a positive distance apart."""
    if x.ndim > 1 and not x.flags.forc:
        (near, size), (far, _) = sorted(zip(x.strides[-2:], x.shape[-2:], strict=True))
        if near != x.itemsize or far < near * size:
            return np.ascontiguousarray(x)
    return x


def need_product(a: Tensor, b: Tensor, b_input: int = 1) -> None:
    """Check that the first input and `b` multiply as in MatMul, and that the result fits."""
    for input, operand in ((0, a), (b_input, b)):
        if not operand.ndim:
            raise KernelError(f"{name_of(input)} is a scalar, and must have an axis", Dim(input))
    _need_inner(a, a.ndim - 1, b, max(b.ndim - 2, 0), b_input)
    batch = []
    for axis in range(-max(a.ndim, b.ndim), -2):
        left, right = (x.shape[axis] if x.ndim >= -axis else 1 for x in (a, b))
        if left != right and 1 not in (left, right):
            raise KernelError(
                f"cannot multiply {{0}} {shape_text(a.shape)} by {name_of(b_input)} "
                f"{shape_text(b.shape)}: batch axis {axis} has sizes {left} and {right}",
                Dim(b_input, b.ndim + axis),
                Dim(0, a.ndim + axis),
            )
        batch.append(left if right == 1 else right)
    columns = b.shape[-1:] if b.ndim > 1 else ()
    reserve([*batch, *a.shape[-2:-1], *columns], a.dtype, Dim(0), Dim(b_input))


def _need_inner(a: Tensor, a_axis: int, b: Tensor, b_axis: int, b_input: int = 1) -> None:
    if a.shape[a_axis] != b.shape[b_axis]:
        raise KernelError(
            f"cannot multiply {{0}} {shape_text(a.shape)} by {name_of(b_input)} "
            f"{shape_text(b.shape)}: axis {a_axis} of the first has size {a.shape[a_axis]}, "
            f"and axis {b_axis} of the second has size {b.shape[b_axis]}",
            Dim(0, a_axis),
            Dim(b_input, b_axis),
        )


@kernel("MatMul")
def matmul(a: Tensor, b: Tensor, *, call: Call) -> Tensor:
    need_product(a, b)
    return watched(matrix_product, "the product of {0} and {1}", call, a, b)


@kernel("Gemm", since=7)
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
    call: Call,
) -> Tensor:
    if call.opset < 29 and a.ndim == 1:
        call.warn(f"{{0}} {shape_text(a.shape)} should have rank 2 before opset 29")
        a = a[:, None] if transA else a[None]
    elif call.opset < 29 or not a.ndim:
        need_rank(a, 0, 2)
    need_rank(b, 1, 2)
    swap = bool(transA) and a.ndim > 1
    _need_inner(a, a.ndim - 1 - swap, b, 1 if transB else 0)
    a, b = a.mT if swap else a, b.T if transB else b
    reserve([*a.shape[:-1], b.shape[1]], a.dtype, Dim(0), Dim(1))
    if c is not None:
        need_broadcast_to(c, 2, (*a.shape[:-1], b.shape[1]), "the product")

    def compute(a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
        y = _scaled(matrix_product(a, b), alpha)
        if c is None:
            return y
        term = _scaled(c, beta)
        return np.add(y, term, out=y if term.dtype == y.dtype else None)

    operands = (a, b, c) if c is not None and beta else (a, b)
    return watched(compute, "the result", call, *operands)


def _scaled(x: Tensor, factor: float) -> Tensor:
    """Integers stay exact under a whole factor."""
    if factor == 1:
        return x
    whole = x.dtype.kind != "f" and factor.is_integer()
    return np.multiply(x, np.array(factor).astype(np.int64).astype(x.dtype) if whole else factor)


@kernel("GroupedMatMul", since=29)
def grouped_matmul(
    x: Tensor, weights: Tensor, groups: Tensor, bias: Tensor | None = None, *, transB: int
) -> Tensor:
    need_rank(x, 0, 2)
    need_rank(weights, 1, 3)
    need_rank(groups, 2, 2)
    need_shape(groups, 2, (len(x), groups.shape[1]))
    _need_inner(x, 1, weights, 2 if transB else 1)
    weights = weights.mT if transB else weights
    count, _, width = weights.shape
    if bias is not None:
        need_shape(bias, 3, (count, width))
    if (outside := (groups < 0) | (groups >= count)).any():
        index = int(outside.argmax())
        raise KernelError(
            f"{{2}} is {groups.item(index)}{at_text(groups, index)}, and {{1}} has {count} groups "
            f"(valid: 0 to {count - 1})",
            Element(2, index),
            Dim(1, 0),
        )
    reserve([*groups.shape, width], x.dtype, Dim(2), Dim(1))
    y = np.empty((*groups.shape, width), x.dtype)
    for group in np.unique(groups):
        rows, slots = np.nonzero(groups == group)
        y[rows, slots] = x[rows] @ weights[group] + (0 if bias is None else bias[group])
    return y


@kernel("Det", since=11)
def det(x: Tensor) -> Tensor:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise KernelError(
            f"{{0}} is {shape_text(x.shape)}, and must end in two axes of equal size", Dim(0)
        )
    return np.asarray(np.linalg.det(x))
