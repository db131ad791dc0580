"""Chains of operators that only give their input another shape."""

from onnx_inspect.model.graph import Node
from onnx_inspect.ops.traits import REDUCTIONS, VIEWS
from onnx_inspect.rewrite.engine.context import Context
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.rewrite.rules.builders import ints
from onnx_inspect.rewrite.rules.simplify.common import (
    needing,
    require_sole_use,
    simplifies,
)
from onnx_inspect.rewrite.rules.simplify.elementwise import chain_before
from onnx_inspect.shapes.operands import Unproved


@simplifies(
    "fold-reshape-targets",
    "Reshape",
    summary="Replace a computed Reshape target by a constant with 0 and -1 for the dynamic sizes.",
)
def fold_reshape_target(node: Node, at: Context) -> Patch | None:
    """Reshape(x, [Shape(x)[0], 4, 8])  ->  Reshape(x, [0, 4, 8])"""
    if len(node.inputs) < 2 or at.weight(node.inputs[1]):
        return None
    if (target := _constant_target(node.inputs[0], node, at)) is None:
        raise Declined("no constant target gives the same shape at every size")
    return at.replace(node, *at.copy(node, node.inputs[0], ints(target), allowzero=None))


@simplifies(
    "merge-reshapes",
    *VIEWS,
    summary="Make one Reshape of two, also with elementwise operators between them.",
)
def merge_reshapes(node: Node, at: Context) -> Patch | None:
    """Reshape(Reshape(x, s), t)  ->  Reshape(x, t)"""
    if not (first := at.producer(node.inputs[0], *VIEWS)) or at.opset < 5:
        return None
    source, shape = first.inputs[0], at.facts(node.outputs[0]).shape
    if shape is not None and shape == at.facts(source).shape:
        return at.replace(node, source)
    if _ignores_input_shape(node, at):
        return at.replace(node, *at.copy(node, source, node.inputs[1]))
    if first.op == node.op and node.op in ("Squeeze", "Unsqueeze"):
        return None  # They make one of their own kind.
    if (target := _constant_target(source, node, at)) is None:
        raise Declined("the second shape depends on the first in a way that no constant can say")
    if node.op == "Reshape":
        return at.replace(node, *at.copy(node, source, ints(target), allowzero=None))
    require_sole_use(node.inputs[0], at)
    return at.replace(node, at.op("Reshape", source, ints(target)))


@simplifies("merge-reshapes", "Reshape")
def merge_reshapes_around_elementwise(node: Node, at: Context) -> Patch | None:
    """Reshape(Relu(Reshape(x, s)), t)  ->  Reshape(Relu(x), t)"""
    if not _ignores_input_shape(node, at) or not (chain := chain_before(node, at, *VIEWS)):
        return None
    return at.replace(node, *at.copy(node, chain.rebuilt(at), node.inputs[1]))


@simplifies(
    "merge-squeezes", "Squeeze", "Unsqueeze", summary="Make one Squeeze or Unsqueeze of two."
)
def merge_squeezes(node: Node, at: Context) -> Patch | None:
    """Unsqueeze(Unsqueeze(x, [0]), [2])  ->  Unsqueeze(x, [0, 2])"""
    if not (first := at.producer(node.inputs[0], node.op)):
        return None
    # Both count their axes in the shape that has them, so the outer one is that with more.
    outer, inner = (first, node) if node.op == "Squeeze" else (node, first)
    with needing("their axes"):
        axes, inner_axes = _axes(outer, at), _axes(inner, at)
    others = [axis for axis in range(max(inner_axes) + len(axes) + 1) if axis not in axes]
    merged = sorted([*axes, *(others[axis] for axis in inner_axes)])
    if at.opset < 13:
        return at.replace(node, *at.copy(node, first.inputs[0], axes=merged))
    return at.replace(node, *at.copy(node, first.inputs[0], ints(merged)))


@simplifies(
    "fuse-keepdims",
    "Unsqueeze",
    summary="Let a reduction keep the axes that an Unsqueeze puts back.",
)
def fuse_keepdims(node: Node, at: Context) -> Patch | None:
    """Unsqueeze(ReduceSum<keepdims=0>(x, a), a)  ->  ReduceSum<keepdims=1>(x, a)"""
    reduction = at.producer(node.inputs[0], *REDUCTIONS)
    if not reduction or at.attribute(reduction, "keepdims"):
        return None
    with needing("their axes"):
        if _axes(reduction, at) != _axes(node, at):
            raise Declined("it adds other axes than the reduction took away")
    require_sole_use(node.inputs[0], at)
    return at.replace(node, *at.copy(reduction, *reduction.inputs, keepdims=1))


def _axes(node: Node, at: Context) -> list[int]:
    """The axes that a node adds or takes away, counted from the front."""
    axes = at.operands(node).integers("axes", 1)
    rank = at.facts(node.outputs[0] if node.op == "Unsqueeze" else node.inputs[0]).rank
    if axes and min(axes) < 0 and rank:
        axes = [axis + rank if axis < 0 else axis for axis in axes]
    if not axes or min(axes) < 0 or max(axes) >= (rank or 64) or len(set(axes)) < len(axes):
        raise Unproved
    return sorted(axes)


def _infers(axis: int, node: Node, at: Context) -> bool:
    """Whether it is a Reshape with a -1 there, which fails when another size is 0."""
    if node.op != "Reshape" or len(node.inputs) < 2 or node.attributes.get("allowzero"):
        return False
    return -1 in (at.facts(node.inputs[1]).elements or ())[axis : axis + 1]


def _ignores_input_shape(node: Node, at: Context) -> bool:
    """Whether it is a Reshape that never copies a size by a 0."""
    if node.op != "Reshape" or len(node.inputs) < 2:
        return False
    target = at.facts(node.inputs[1]).array
    return bool(node.attributes.get("allowzero") or (target is not None and target.all()))


def _constant_target(source: str, node: Node, at: Context) -> list[int] | None:
    """A target that reshapes `source` to the node's output, whatever the sizes."""
    given, wanted = at.facts(source).shape or (), at.facts(node.outputs[0]).shape
    if wanted is None:
        return None
    target = []
    for axis, size in enumerate(wanted):
        if isinstance(size, int) and size > 0:
            target.append(size)
        else:
            target.append(0 if given[axis : axis + 1] == (size,) else -1)
    if target.count(-1) > 1:
        return None
    # Beside a size that can be 0, a -1 fails, unless the node would fail there too.
    if -1 in target and 0 in target and not _infers(target.index(-1), node, at):
        return None
    return target
