"""The gathering operators, for runtimes that know only their plainest forms."""

import math
from collections.abc import Sequence

import numpy as np

from onnx_inspect.model.graph import Node
from onnx_inspect.rewrite.engine.context import Context, Operand
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.rule import rule
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.rewrite.rules.builders import (
    cast,
    concat,
    cut,
    fixed_size,
    ints,
    proved_size,
    rank_of,
    size_of,
    squeeze,
    unsqueeze,
)
from onnx_inspect.shapes.size import is_natural
from onnx_inspect.tensors.values import INT64

_COUNTERS = ("Abs", "ArgMax", "ArgMin", "NonZero", "Shape", "Size")
_MOVERS = ("Identity", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Slice", "Gather")


@rule(
    "normalize-gather-indices",
    "Gather",
    "GatherElements",
    "GatherND",
    summary="Make the axes and indices of Gather, GatherElements and GatherND non-negative.",
    effect="lowers",
)
def normalize_gather_indices(node: Node, at: Context) -> Patch | None:
    """Gather(x, i)  ->  Gather(x, i + size where i < 0)"""
    data, indices = node.inputs
    axis, is_plain = node.attributes.get("axis", 0), _is_non_negative(at, indices)
    if axis >= 0 and is_plain:
        return None
    changes = {}
    if axis < 0:
        same_rank = node.inputs if node.op == "GatherElements" else [data]
        changes["axis"] = axis = _from_front(axis, rank_of(at, *same_rank))
    if is_plain:
        return at.replace(node, *at.copy(node, data, indices, **changes))
    sizes = _indexed_sizes(at, node) if node.op == "GatherND" else size_of(at, data, axis)
    return at.replace(node, *at.copy(node, data, _wrapped(at, indices, sizes), **changes))


def _from_front(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Declined(f"the data has no axis {axis}")
    return axis % rank


def _is_non_negative(at: Context, name: str) -> bool:
    while node := at.producer(name, *_MOVERS):
        name = node.inputs[0]
    if (values := at.constant(name)) is not None:
        return bool((values >= 0).all())
    if (elements := at.facts(name).elements) is not None and all(map(is_natural, elements)):
        return True
    if node := at.producer(name, "Where"):  # As `_wrapped` writes it.
        test, total = at.producer(node.inputs[0], "Less"), at.producer(node.inputs[1], "Add")
        if test and total and test.inputs[0] == total.inputs[0] == node.inputs[2]:
            return at.facts(test.inputs[1]).elements == (0,)
    if node := at.producer(name, "Range"):
        start, _, step = map(at.constant, node.inputs)
        return start is not None and step is not None and bool(start >= 0 and step > 0)
    if node := at.producer(name, "TopK"):
        return name == node.outputs[1]
    return bool(at.producer(name, *_COUNTERS))


def _indexed_sizes(at: Context, gather_nd: Node) -> Operand:
    """The sizes of the axes that each row of indices addresses."""
    data, indices = gather_nd.inputs
    first, depth = gather_nd.attributes.get("batch_dims", 0), fixed_size(at, indices, -1)
    if depth is not None:
        return size_of(at, data, range(first, first + depth))
    end = at.op("Add", cut(at, at.op("Shape", indices), 0, -1), ints([first]))
    return at.op("Slice", at.op("Shape", data), ints([first]), end)


def _wrapped(at: Context, indices: str, sizes: Operand) -> Operand:
    values, dtype = at.constant(indices), at.facts(indices).dtype
    if values is not None and isinstance(sizes, np.ndarray):
        if (values < -sizes).any():
            raise Declined(f"'{indices}' holds an index that is out of range")
        return np.where(values < 0, values + sizes, values).astype(values.dtype)
    if dtype is None:
        indices, dtype = at.value(cast(at, indices, INT64)), INT64
    from_end = at.op("Add", indices, sizes if dtype == INT64 else cast(at, sizes, dtype))
    return at.op("Where", at.op("Less", indices, np.zeros((), dtype)), from_end, indices)


@rule(
    "lower-gather-nd-batch",
    "GatherND",
    summary="Write the batch positions of GatherND into its indices, in place of batch_dims.",
    effect="lowers",
)
def lower_gather_nd_batch(node: Node, at: Context) -> Patch | None:
    """GatherND<batch_dims=1>(x, i)  ->  GatherND(x, Concat(batch positions, i))"""
    if not (batch_dims := node.attributes.get("batch_dims")):
        return None
    data, indices = node.inputs
    rank = rank_of(at, indices)
    if not 0 < batch_dims < rank:
        raise Declined(f"batch_dims is {batch_dims}, and the indices have rank {rank}")
    batch = _positions(at, indices, rank - 1, range(batch_dims))
    wide = cast(at, indices, INT64) if at.type(indices).dtype == np.int32 else indices
    rows = concat(at, rank - 1, *batch.values(), wide)
    return at.replace(node, *at.copy(node, data, rows, batch_dims=None))


@rule(
    "lower-gather-elements",
    "GatherElements",
    summary="Replace GatherElements by GatherND.",
    effect="lowers",
)
def lower_gather_elements(node: Node, at: Context) -> Patch:
    """GatherElements(x, i)  ->  GatherND(x, the position of each element, with i on its axis)"""
    data, indices = node.inputs
    rank = rank_of(at, data, indices)
    axis = _from_front(at.attribute(node, "axis"), rank)
    if rank == 1:
        return at.replace(node, at.op("Gather", data, indices))
    columns = _positions(at, indices, rank, [other for other in range(rank) if other != axis])
    wide = indices if at.facts(indices).dtype == INT64 else cast(at, indices, INT64)
    columns[axis] = unsqueeze(at, wide, rank)
    rows = concat(at, rank, *(columns[position] for position in range(rank)))
    return at.replace(node, at.op("GatherND", data, rows))


def _positions(at: Context, name: str, rank: int, axes: Sequence[int]) -> dict[int, Operand]:
    """Over the first `rank` axes of a value, a column of each element's position along an axis."""
    column = concat(at, 0, size_of(at, name, range(rank)), ints([1]))
    positions: dict[int, Operand] = {}
    for axis in axes:
        steps = at.op("Range", ints(0), size_of(at, name, axis), ints(1))
        positions[axis] = at.op("Expand", unsqueeze(at, steps, *range(1, rank - axis + 1)), column)
    return positions


@rule(
    "lower-compress",
    "Compress",
    summary="Replace Compress by NonZero and Gather.",
    effect="lowers",
)
def lower_compress(node: Node, at: Context) -> Patch:
    """Compress(x, flags)  ->  Gather(x, NonZero(flags))"""
    data, condition = node.inputs
    if (rank := at.facts(condition).rank) not in (None, 1):
        raise Declined(f"the condition has rank {rank}, where Compress takes a vector")
    if (axis := node.attributes.get("axis")) is None:
        room = None if (shape := at.facts(data).shape) is None else math.prod(shape)
        data, axis = at.op("Reshape", data, ints([-1])), 0
    else:
        room = proved_size(at, data, axis)
    flags = proved_size(at, condition, 0)
    chosen = _where_true(at, condition)
    if room is None or flags is None or not is_natural(room - flags):
        # Flags past the end of the data are ignored. Opset 9 has no Slice to a computed end.
        size = at.op("Gather", at.op("Shape", data), ints(axis))
        chosen = at.op("Gather", chosen, _where_true(at, at.op("Less", chosen, size)))
    return at.replace(node, at.op("Gather", data, chosen, axis=axis))


def _where_true(at: Context, flags: str) -> Operand:
    return squeeze(at, at.op("NonZero", flags), 0)
