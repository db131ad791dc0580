"""The shapes that one node gives in the two runs. Only small integer tensors are computed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from onnx_inspect.model.graph import Node
from onnx_inspect.model.weight import Weight
from onnx_inspect.rewrite.rules.repairs.baked.size_pairs import ShapePair, SizePair, fixed
from onnx_inspect.shapes.constraints import is_broken
from onnx_inspect.shapes.facts import Facts
from onnx_inspect.shapes.node import infer_node
from onnx_inspect.shapes.operands import Operands
from onnx_inspect.tensors.values import DType

_SMALL = 16
# Sizes also pass through floats, as the scales of Resize do.
_FOLLOWED = frozenset(map(np.dtype, (np.int64, np.int32, np.bool_, np.float32, np.float64)))


class Conflict(Exception):
    """The shapes of a node's inputs do not go together."""


class TensorPair(NamedTuple):
    """A tensor in the two runs. `elements` are those of a small one, flattened."""

    dtype: DType
    shape: ShapePair
    elements: tuple[tuple[Any, ...], tuple[Any, ...]] | None = None

    @classmethod
    def of(cls, weight: Weight) -> "TensorPair":
        known = cls(weight.dtype, tuple(map(fixed, weight.shape)))
        if weight.dtype not in _FOLLOWED or weight.size > _SMALL:
            return known
        elements = tuple(weight.array.ravel().tolist())
        return known._replace(elements=(elements, elements))

    @property
    def entries(self) -> ShapePair | None:
        """The elements of an integer tensor."""
        if self.elements is None or self.dtype.kind != "i":
            return None
        return tuple(map(SizePair, *self.elements))

    def holding(self, entries: Sequence[SizePair]) -> "TensorPair":
        return self._replace(elements=(_run(entries, 0), _run(entries, 1)))

    def facts(self, run: int) -> Facts:
        shape = _run(self.shape, run)
        if self.elements is None:
            return Facts(self.dtype, shape)
        return Facts.of_array(np.array(self.elements[run], self.dtype).reshape(shape))


TensorPairs = tuple[TensorPair | None, ...]


def results(node: Node, opset: int, operands: TensorPairs) -> TensorPairs:
    """None is for a tensor of which not all sizes are known. Raises Conflict."""
    if any(name and not o for name, o in zip(node.inputs, operands, strict=True)):
        return (None,) * len(node.outputs)
    if node.op == "Slice":
        operands = _with_room(operands)
    return tuple(map(_merged, *(_in_run(node, opset, operands, run) for run in (0, 1))))


def _in_run(node: Node, opset: int, operands: TensorPairs, run: int) -> list[Facts]:
    inputs = [operand.facts(run) if operand else Facts() for operand in operands]
    x = Operands(node, opset, inputs, likely=True)
    outputs = infer_node(x)
    if outputs is None or any(map(is_broken, x.constraints)):
        raise Conflict
    return outputs


def _merged(first: Facts, second: Facts) -> TensorPair | None:
    one, other = first.static_shape, second.static_shape
    if first.dtype is None or one is None or other is None or len(one) != len(other):
        return None
    known = TensorPair(first.dtype, tuple(map(SizePair, one, other)))
    if (
        first.array is None
        or second.array is None
        or max(first.array.size, second.array.size) > _SMALL
    ):
        return known
    elements = tuple(first.array.ravel().tolist()), tuple(second.array.ravel().tolist())
    return known._replace(elements=elements) if first.dtype in _FOLLOWED else known


def _with_room(operands: TensorPairs) -> TensorPairs:
    """A table of positions that is cut to a varying length is taken to be long enough."""
    data, _, ends, axes = (*operands, None, None, None, None)[:4]
    if not data or not ends or not ends.entries:
        return operands
    shape = list(data.shape)
    places = _run(axes.entries, 0) if axes and axes.entries else range(len(shape))
    for axis, end in zip(places, ends.entries, strict=False):
        if abs(axis + 0.5) < len(shape) and shape[axis].is_fixed and not end.is_fixed:
            shape[axis] = fixed(max(shape[axis].first, *end))
    return (
        operands
        if tuple(shape) == data.shape
        else (TensorPair(data.dtype, tuple(shape)), *operands[1:])
    )


def _run(sizes: Sequence[SizePair], run: int) -> tuple[int, ...]:
    return tuple(size[run] for size in sizes)
