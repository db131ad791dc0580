"""The largest and smallest elements along an axis. NaN counts as the largest in TopK."""

from collections.abc import Callable

import numpy as np

from onnx_inspect.ops.call import Dim, Element, KernelError, Suspect
from onnx_inspect.ops.checks import axis_of, scalar
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor
from onnx_inspect.text import shape_text


def _extreme_index(op: str, find: Callable[..., Tensor]) -> None:
    @kernel(op)
    def index(x: Tensor, *, axis: int, keepdims: int, select_last_index: int = 0) -> Tensor:
        axis = axis_of(axis, x.ndim)
        if not x.shape[axis]:
            raise KernelError(
                f"axis {axis} of {{0}} {shape_text(x.shape)} is empty, so it has no index to give",
                Dim(0, axis),
            )
        if select_last_index:
            from_end = find(np.flip(x, axis), axis, keepdims=bool(keepdims))
            return int(x.shape[axis]) - 1 - from_end
        return find(x, axis, keepdims=bool(keepdims))


_extreme_index("ArgMax", np.argmax)
_extreme_index("ArgMin", np.argmin)


@kernel("TopK")
def top_k_by_attribute(x: Tensor, *, axis: int, k: int) -> tuple[Tensor, Tensor]:
    return _top(x, k, axis, True)


@kernel("TopK", since=10)
def top_k(
    x: Tensor, k: Tensor, *, axis: int, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, Tensor]:
    """With sorted=0 any order is right, so the result is sorted all the same."""
    return _top(x, scalar(k, 1), axis, bool(largest), Element(1, 0))


def _top(x: Tensor, k: int, axis: int, largest: bool, *suspects: Suspect) -> tuple[Tensor, Tensor]:
    axis = axis_of(axis, x.ndim)
    size = x.shape[axis]
    if not 0 <= k <= size:
        raise KernelError(
            f"k is {k}, and axis {axis} of {{0}} {shape_text(x.shape)} has size {size} "
            f"(valid: 0 to {size})",
            *suspects,
            Dim(0, axis),
        )
    rows = x.swapaxes(axis, -1)
    if largest:  # Sorting the reversed rows puts the lower index first among equals.
        order = size - 1 - _sorted_places(rows[..., ::-1], size - k, size)[..., ::-1]
    else:
        order = _sorted_places(rows, 0, k)
    indices = order.swapaxes(axis, -1)
    return np.take_along_axis(x, indices, axis), indices


def _sorted_places(rows: Tensor, start: int, stop: int) -> Tensor:
    """Places `start` to `stop`, at either end, of the stable ascending order of each row."""
    k, size = stop - start, rows.shape[-1]
    if 0 < k < size // 4:
        edge = start or stop - 1
        bound = np.partition(rows, edge)[..., edge, None]
        chosen = ~(rows < bound) if start else rows <= bound
        if (chosen.sum(-1) == k).all():  # No tie at the edge, so the rest need no sorting.
            places = chosen.nonzero()[-1].reshape(*rows.shape[:-1], k)
            order = np.take_along_axis(rows, places, -1).argsort(kind="stable")
            return np.take_along_axis(places, order, -1)
    return rows.argsort(kind="stable")[..., start:stop].copy()
