"""Reductions over axes, and running totals along one."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from onnx_inspect.ops.call import Call, Dim, Element, KernelError, Suspect
from onnx_inspect.ops.checks import axis_of, scalar
from onnx_inspect.ops.kernels.operands import loose_integers
from onnx_inspect.ops.kernels.wrapping import magnitude, watched
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import DType, Tensor
from onnx_inspect.text import shape_text

Axes = tuple[int, ...]
# Reduces the axes to size 1.
Formula = Callable[[Tensor, Axes], Any]

# The most terms that are added one after another in the tensor's own precision.
_SHORT_SUM = 2048


def count_of(x: Tensor, axes: Axes) -> int:
    return math.prod([x.shape[axis] for axis in axes])


def summed(x: Tensor, axes: Axes) -> Tensor:
    """The sum, with the axes kept, in a way that is quick on short runs and stable on long ones."""
    count, last = count_of(x, axes), axes == (x.ndim - 1,)
    if x.dtype.kind == "f" and last and 0 < count <= _SHORT_SUM:
        rows = x.reshape(-1, count) if x.flags.c_contiguous else x
        sums: Tensor = rows @ _ones(x.dtype)[:count]
        return sums.reshape(*x.shape[:-1], 1)
    # NumPy adds pairwise only along the axis that is contiguous in memory.
    drifts = x.dtype.kind == "f" and count > _SHORT_SUM and not (last and x.flags.c_contiguous)
    total: Tensor = np.add.reduce(x, axes, float if drifts else x.dtype, keepdims=True)
    return total.astype(x.dtype, copy=False)


@cache
def _ones(dtype: DType) -> Tensor:
    return np.ones(_SHORT_SUM, dtype)


def averaged(x: Tensor, axes: Axes) -> Tensor:
    """The mean of floats, with the axes kept."""
    return np.divide(summed(x, axes), count_of(x, axes))


def mean_square(x: Tensor, axes: Axes) -> Tensor:
    if axes == (x.ndim - 1,) and x.shape[-1] <= _SHORT_SUM:
        return np.asarray(np.vecdot(x, x) / x.shape[-1])[..., None]
    return averaged(np.square(x), axes)


def _reduction(
    op: str, *, axes_input_since: int = 18, wraps: str = ""
) -> Callable[[Formula], Formula]:
    """Register both forms of a Reduce operator. `wraps` names a result that can overflow."""

    def register(formula: Formula) -> Formula:
        def reduced(x: Tensor, axes: Axes, keepdims: int, call: Call) -> Tensor:
            def compute(x: Tensor) -> Tensor:
                y = np.asarray(formula(x, axes))
                return y if keepdims else y.squeeze(axes)

            return watched(compute, f"the {wraps} of {{0}}", call, x) if wraps else compute(x)

        @kernel(op)
        def by_attribute(
            x: Tensor, *, keepdims: int, call: Call, axes: list[int] | None = None
        ) -> Tensor:
            return reduced(x, _distinct(axes or range(x.ndim), x, call), keepdims, call)

        @kernel(op, since=axes_input_since)
        def by_input(
            x: Tensor,
            axes: Tensor | None = None,
            *,
            keepdims: int,
            noop_with_empty_axes: int,
            call: Call,
        ) -> Tensor:
            if axes is None or not axes.size:
                chosen = () if noop_with_empty_axes else tuple(range(x.ndim))
            else:
                chosen = _distinct(loose_integers(axes, 1, call), x, call, Element(1), Dim(0))
            return reduced(x, chosen, keepdims, call)

        return formula

    return register


def _distinct(axes: Sequence[int], x: Tensor, call: Call, *suspects: Suspect) -> Axes:
    if not x.ndim and list(axes) in ([0], [-1]):  # PyTorch allows it, and exports it as it is.
        call.warn(f"{{0}} is a scalar, which has no axis {axes[0]}; it is taken as one element")
        return ()
    found = {axis_of(axis, x.ndim, *suspects) for axis in axes}
    if len(found) < len(axes):
        call.warn(f"axes {shape_text(axes)} name an axis twice; it is reduced once")
    return tuple(sorted(found))


_reduction("ReduceSum", axes_input_since=13, wraps="sum")(summed)


@_reduction("ReduceMean")
def reduce_mean(x: Tensor, axes: Axes) -> Any:
    if x.dtype.kind == "f":
        return averaged(x, axes)
    count = count_of(x, axes)
    if not count:
        empty = next(axis for axis in axes if not x.shape[axis])
        raise KernelError(
            f"integer division by zero: the mean is over axis {empty} of {{0}} "
            f"{shape_text(x.shape)}, which is empty",
            Dim(0, empty),
        )
    # The mean always fits, but the sum may need Python's own integers.
    wide = np.dtype(np.int64 if magnitude(x) * count < 1 << 63 else object)
    total = np.asarray(x.astype(wide).sum(axes, keepdims=True), wide)
    return np.where(total < 0, -(-total // count), total // count).astype(x.dtype)


@_reduction("ReduceProd", wraps="product")
def reduce_prod(x: Tensor, axes: Axes) -> Any:
    return x.prod(axes, x.dtype, keepdims=True)


@_reduction("ReduceMax")
def reduce_max(x: Tensor, axes: Axes) -> Any:
    return x.max(axes, keepdims=True, initial=_limits(x)[0])


@_reduction("ReduceMin")
def reduce_min(x: Tensor, axes: Axes) -> Any:
    return x.min(axes, keepdims=True, initial=_limits(x)[1])


def _limits(x: Tensor) -> tuple[float, float]:
    if x.dtype.kind in "iu":
        limits = np.iinfo(x.dtype)
        return limits.min, limits.max
    return (False, True) if x.dtype.kind == "b" else (-np.inf, np.inf)


@_reduction("ReduceL1", wraps="L1 norm")
def reduce_l1(x: Tensor, axes: Axes) -> Any:
    return summed(np.abs(x), axes)


@_reduction("ReduceL2")
def reduce_l2(x: Tensor, axes: Axes) -> Any:
    return np.sqrt(summed(np.square(_real(x)), axes))


@_reduction("ReduceSumSquare", wraps="sum of squares")
def reduce_sum_square(x: Tensor, axes: Axes) -> Any:
    return summed(np.square(x), axes)


@_reduction("ReduceLogSum")
def reduce_log_sum(x: Tensor, axes: Axes) -> Any:
    return np.log(summed(_real(x), axes))


@_reduction("ReduceLogSumExp")
def reduce_log_sum_exp(x: Tensor, axes: Axes) -> Any:
    peak = reduce_max(_real(x), axes)
    shift = np.where(np.isfinite(peak), peak, 0)
    return np.log(summed(np.exp(x - shift), axes)) + shift


def _real(x: Tensor) -> Tensor:
    return x if x.dtype.kind == "f" else x.astype(float)


def _running(op: str, since: int, combine: np.ufunc, what: str) -> None:
    @kernel(op, since=since)
    def accumulate(x: Tensor, axis: Tensor, *, exclusive: int, reverse: int, call: Call) -> Tensor:
        along = axis_of(scalar(axis, 1), x.ndim, Element(1), Dim(0))
        step = -1 if reverse else 1

        def compute(x: Tensor) -> Tensor:
            y = np.full(x.shape, combine.identity, x.dtype)
            source, target = x.swapaxes(0, along)[::step], y.swapaxes(0, along)[::step]
            if exclusive:
                source, target = source[:-1], target[1:]
            combine.accumulate(source, 0, x.dtype, target)
            return y

        return watched(compute, f"the {what} of {{0}}", call, x)


_running("CumSum", 11, np.add, "running sum")
_running("CumProd", 26, np.multiply, "running product")


@kernel("LogCumSumExp", since=29)
def log_cum_sum_exp(x: Tensor, *, axis: int) -> Tensor:
    return np.logaddexp.accumulate(x, axis_of(axis, x.ndim), float)
