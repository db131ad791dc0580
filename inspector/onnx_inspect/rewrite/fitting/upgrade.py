"""Going up to a newer opset: by onnx's converter, but for the changes that it gets wrong."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.ops.fused.body import Body, Term
from onnx_inspect.ops.fused.registry import Definition
from onnx_inspect.ops.traits import OLD_BROADCASTING
from onnx_inspect.rewrite.engine.applier import apply_all
from onnx_inspect.rewrite.engine.context import Context
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.rule import Rule
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.rewrite.fitting.converter import converted
from onnx_inspect.rewrite.fitting.equivalents import reshape_with_zeros
from onnx_inspect.rewrite.fitting.search import refusal
from onnx_inspect.rewrite.fitting.spelling import ONE_AXIS
from onnx_inspect.rewrite.rules.builders import known_type, rank_of, unsqueeze
from onnx_inspect.rewrite.rules.lowerings.fused import by_definition


def upgrade(revision: Revision, opset: int, goal: str) -> Revision:
    """For a sorted model without functions."""
    for since, ops, change in _OURS:
        if revision.opsets[""] < since <= opset and any(n.op in ops for n in revision.nodes()):
            revision = converted(revision, since - 1, goal)
            revision = converted(_changed(revision, ops, change, goal), since, goal, ops)
    return converted(revision, opset, goal)


Change = Callable[[Node, Context], Patch | None]


def _changed(revision: Revision, ops: Iterable[str], change: Change, goal: str) -> Revision:
    done = apply_all(revision, [Rule("convert-opset", change, tuple(ops), "", "lowers")])
    if done.declined:
        raise refusal(goal, done.declined)
    return done.revision


def _aligned_at_end(node: Node, at: Context) -> Patch | None:
    """Add<broadcast=1, axis=1>(x, b)  ->  Add(x, Unsqueeze(b)), and so for the slope of a PRelu"""
    x, operand, *rest = node.inputs
    if node.op == "PRelu":
        axis = 1 if rank_of(at, operand) == 1 else None
    elif node.attributes.keys().isdisjoint({"axis", "broadcast"}):
        return None
    else:
        axis = node.attributes.get("axis") if node.attributes.get("broadcast") else None
    added: Iterable[int] = ()
    if axis is not None and (rank := rank_of(at, x)):
        added = range(rank_of(at, operand), rank - (axis + rank if axis < 0 else axis))
    aligned = unsqueeze(at, operand, *added)
    return at.replace(node, *at.copy(node, x, aligned, *rest, axis=None, broadcast=None))


def _batched_scan(node: Node, at: Context) -> None:
    raise Declined("the Scan of opset 8 runs over a batch, and later ones do not")


def _resize_from_corner(node: Node, at: Context) -> Patch:
    """The first Resize measures from the corner. It rounds down to enlarge, and up to shrink."""
    x, scales = node.inputs
    rounding, values = None, at.facts(scales).array
    if at.attribute(node, "mode") == "nearest":
        if values is None or values.min() < 1 < values.max():
            raise Declined("its rounding depends on its scales, and later opsets have one for all")
        rounding = "ceil" if values.min() < 1 else "floor"
    attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": rounding}
    return at.replace(node, *at.copy(node, x, np.zeros(0, np.float32), scales, **attributes))


def _on_last_axis(node: Node, at: Context) -> Patch:
    """Softmax<axis=1>(x)  ->  Reshape(Softmax<axis=-1>(x with its axes from 1 on as one))"""
    axis, shape = at.attribute(node, "axis"), known_type(at, node.inputs[0]).shape
    if axis == -1 or (shape is not None and axis == len(shape) - 1):
        return at.replace(node, *at.copy(node, *node.inputs, axis=-1))

    def flattened(g: Body, x: Term, *, axis: int = 1) -> Term:
        tail = [size or 0 for size in (x.shape or ())[axis:]]
        if tail and all(tail):  # Each 0 keeps a size, so a batch may be empty.
            kept = [0] * (x.rank - len(tail))
            return g.op(node.op, x.reshape(*kept, math.prod(tail)), axis=-1).reshape(*kept, *tail)
        rows = g.op(node.op, g.op("Flatten", x, axis=axis), axis=-1)
        return reshape_with_zeros(g, rows, g.op("Shape", x))

    return by_definition(node, at, Definition(flattened))


# The opset that changed some operators, and the rule that writes them as it has them.
_OURS: tuple[tuple[int, frozenset[str], Change], ...] = (
    (7, OLD_BROADCASTING | {"Gemm", "PRelu"}, _aligned_at_end),
    (9, frozenset({"Scan"}), _batched_scan),
    (11, frozenset({"Resize"}), _resize_from_corner),
    (13, ONE_AXIS, _on_last_axis),
)
