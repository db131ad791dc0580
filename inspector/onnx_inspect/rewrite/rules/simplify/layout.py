"""Chains of Transpose, Slice and Concat."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from onnx_inspect.model.graph import Node
from onnx_inspect.rewrite.engine.context import Context, Operand
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.rewrite.rules.builders import ints
from onnx_inspect.rewrite.rules.simplify.common import (
    needing,
    require_sole_use,
    simplifies,
)
from onnx_inspect.rewrite.rules.simplify.elementwise import chain_before
from onnx_inspect.shapes.facts import numbers
from onnx_inspect.shapes.operands import Unproved
from onnx_inspect.shapes.rules.slicing import cuts

_Cut = tuple[int, ...]  # Start, end and step.


@simplifies(
    "merge-transposes",
    "Transpose",
    summary="Make one Transpose of two, or none, also with elementwise operators between them.",
)
def merge_transposes(node: Node, at: Context) -> Patch | None:
    """Transpose<q>(Transpose<p>(x))  ->  Transpose<p[q]>(x)"""
    source, first = node.inputs[0], at.producer(node.inputs[0], "Transpose")
    if not first and (chain := chain_before(node, at, "Transpose")):
        first, source = chain.start, chain.rebuilt(at)
    elif first:
        source = first.inputs[0]
    with needing("the order of its axes"):
        order = _permutation(node, at)
        before = _permutation(first, at) if first else sorted(order)
    if len(before) != len(order):
        raise Declined("the two disagree on the rank")
    order = [before[axis] for axis in order]
    if order == sorted(order):
        return at.replace(node, source)
    return at.replace(node, *at.copy(node, source, perm=order)) if first else None


@simplifies("merge-slices", "Slice", summary="Make one Slice of two.")
def merge_slices(node: Node, at: Context) -> Patch | None:
    """x[2:9][1:3]  ->  x[3:5]"""
    if not (first := at.producer(node.inputs[0], "Slice")):
        return None
    with needing("their bounds"):
        merged, second = _constant_cuts(first, at), _constant_cuts(node, at)
    for axis, cut in second.items():
        merged[axis] = _cut_of_cut(merged[axis], cut) if axis in merged else cut
    require_sole_use(node.inputs[0], at)
    axes = sorted(merged)
    starts, ends, steps = ([merged[axis][part] for axis in axes] for part in range(3))
    if at.opset < 10:
        return at.replace(
            node, *at.copy(node, first.inputs[0], starts=starts, ends=ends, axes=axes)
        )
    bounds = map(ints, (starts, ends, axes, steps))
    return at.replace(node, *at.copy(node, first.inputs[0], *bounds))


@simplifies(
    "merge-concats",
    "Concat",
    summary="Flatten nested Concats, drop their empty inputs and join their small constants.",
)
def merge_concats(node: Node, at: Context) -> Patch | None:
    """Concat(Concat(a, b), empty, c)  ->  Concat(a, b, c)"""
    if not (rank := at.facts(node.outputs[0]).rank):
        return None
    axis = node.attributes.get("axis", 1) % rank

    def is_nested(name: str) -> bool:
        """Whether a Concat's output only goes, once, into another along the same axis."""
        inner = at.producer(name, "Concat")
        if not inner or at.uses(name) != 1 or at.is_output(name):
            return False
        (outer,) = at.readers(name)
        return (
            outer.op == "Concat"
            and outer.inputs.count(name) == 1
            and at.is_local(name)
            and at.producer(outer.outputs[0], "Concat") is outer
            and all(n.attributes.get("axis", 1) % rank == axis for n in (inner, outer))
        )

    if is_nested(node.outputs[0]):
        return None  # The outermost takes in all at once, or a long chain would cost its square.
    parts, waiting = [], list(reversed(node.inputs))
    while waiting:
        if (inner := at.producer(name := waiting.pop(), "Concat")) and is_nested(name):
            waiting += reversed(inner.inputs)
        elif not (shape := at.facts(name).shape) or shape[axis] != 0:
            parts.append(name)
    inputs = list(_joined(parts, axis, at))
    is_same = all(isinstance(part, str) for part in inputs) and tuple(inputs) == node.inputs
    return None if is_same or not inputs else at.replace(node, *at.copy(node, *inputs))


def _permutation(node: Node, at: Context) -> list[int]:
    """A Transpose's order of axes. Raises Unproved."""
    order = node.attributes.get("perm")
    order = list(reversed(range(len(at.operands(node).shape(0)))) if order is None else order)
    if sorted(order) != list(range(len(order))):
        raise Declined("its perm is not an order of the axes")
    return order


def _constant_cuts(node: Node, at: Context) -> dict[int, _Cut]:
    found = {}
    for axis, cut in cuts(at.operands(node)).items():
        if (bounds := numbers((cut.start, cut.end, cut.step))) is None:
            raise Unproved
        found[axis] = bounds
    return found


def _cut_of_cut(first: _Cut, second: _Cut) -> _Cut:
    if min(*first, *second) < 0 or first[2] != 1:
        raise Declined("both cut one axis, and one counts from its end or the first skips elements")
    (offset, limit, _), (start, end, step) = first, second
    return min(offset + start, limit), min(offset + end, limit), step


def _joined(names: list[str], axis: int, at: Context) -> Iterator[Operand]:
    for is_small, group in groupby(names, lambda name: at.facts(name).array is not None):
        run = list(group)
        arrays = [array for name in run if (array := at.facts(name).array) is not None]
        yield from [np.concatenate(arrays, axis)] if is_small and len(run) > 1 else run
