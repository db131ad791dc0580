"""Sizes that tracing froze, tied back to the dimensions that they came from."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from onnx_inspect.model.graph import Node
from onnx_inspect.rewrite.engine.context import Context, Operand
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.rule import rule
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.rewrite.rules.builders import cast, concat, cut, ints, squeeze, unsqueeze
from onnx_inspect.rewrite.rules.repairs.baked.patterns import Pattern
from onnx_inspect.rewrite.rules.repairs.baked.size_pairs import Product
from onnx_inspect.rewrite.rules.repairs.baked.ties import Ties, plan_ties
from onnx_inspect.rewrite.rules.repairs.baked.two_runs import TensorPair, TensorPairs
from onnx_inspect.tensors.values import INT64, Tensor


@rule(
    "unbake-dims",
    summary="Tie each size that tracing froze back to the symbolic dimension that it came from.",
    effect="repairs",
)
def unbake_dims(node: Node, at: Context) -> Patch | None:
    """Reshape(x: [b,seq,48], [2,12,-1])  ->  Reshape(x, [Shape(x)[0], Shape(x)[1], -1])"""
    plan = plan_ties(at.revision)
    if reason := plan.refusals.get(node.id):
        raise Declined(reason)
    if node.id not in plan.ties:
        return None
    candidate, operands = plan.ties[node.id]
    name, operand = node.inputs[candidate.input], operands[candidate.input]
    assert operand
    sizes = {position: _computed(at, node, operands, tie, plan) for position, tie in candidate.ties}
    inputs: list[Operand] = list(node.inputs)
    if candidate.pattern:
        inputs[candidate.input] = _resized(at, name, candidate.pattern, sizes)
    else:
        inputs[candidate.input] = _spliced(at, name, operand, sizes)
    for dim, size in plan.traced.items():
        at.was_right_at(dim, size)
    at.doubt(*plan.doubts)
    for output, axes in plan.outputs.items():
        kind = at.declared(output)
        shape = tuple(axes.get(axis, size) for axis, size in enumerate(kind.shape or ()))
        at.declare(output, replace(kind, shape=shape))
    return at.replace(node, *at.copy(node, *inputs))


def _computed(at: Context, node: Node, operands: TensorPairs, tie: Product, plan: Ties) -> str:
    """A size as a vector of one element, read from the node's own data where that has it."""

    def axis_of(name: str, axis: int) -> str:
        return at.op("Gather", at.op("Shape", name), ints([axis]))

    if (data := operands[0]) and data.shape.count(tie.size) == 1:
        return axis_of(node.inputs[0], data.shape.index(tie.size))
    sources = (plan.sources[factor] for factor in tie.factors)
    size = reduce(lambda a, b: at.op("Mul", a, b), (axis_of(n, a) for (_, n), a in sources))
    return size if tie.coefficient == 1 else at.op("Mul", size, ints([tie.coefficient]))


def _spliced(at: Context, name: str, known: TensorPair, sizes: dict[int, str]) -> Operand:
    """An integer tensor with other values at some positions."""
    tied = {i: s if known.dtype == INT64 else cast(at, s, known.dtype) for i, s in sizes.items()}
    if not known.shape:
        return squeeze(at, tied[0], 0)
    count, values, join = known.shape[0].first, at.constant(name), at.producer(name, "Concat")
    pieces: list[Operand]
    if values is not None:
        pieces = list(values.reshape(-1, 1))
    elif join and len(join.inputs) == count and all(at.facts(n).shape == (1,) for n in join.inputs):
        pieces = list(join.inputs)
    else:
        pieces = [cut(at, name, 0, position, position + 1) for position in range(count)]
    return _joined(at, [tied.get(position, piece) for position, piece in enumerate(pieces)])


def _resized(at: Context, name: str, pattern: Pattern, sizes: dict[int, str]) -> Operand:
    """A stored tensor, built again with other sizes along some axes."""
    values = at.constant(name)
    assert values is not None
    core = pattern.core(values)
    once: Operand = core
    if pattern.varied and pattern.varied[0] in sizes:
        positions = at.op("Range", ints(0), squeeze(at, sizes[pattern.varied[0]], 0), ints(1))
        once = (_count if pattern.kind == "count" else _triangle)(at, core, positions)
    once = unsqueeze(at, once, *pattern.repeated)
    repeats = {axis: sizes.get(axis, ints([values.shape[axis]])) for axis in pattern.repeated}
    if not any(axis in sizes or values.shape[axis] > 1 for axis in repeats):
        return once
    shape = [repeats.get(axis, ints([1])) for axis in range(values.ndim)]
    return at.op("Expand", once, _joined(at, shape))


def _count(at: Context, core: Tensor, positions: str) -> Operand:
    moved = at.op("Add", positions, ints(int(core[0]))) if core[0] else positions
    return moved if core.dtype == INT64 else cast(at, moved, core.dtype)


def _triangle(at: Context, core: Tensor, positions: str) -> Operand:
    """By Gather, since runtimes have no Where or Trilu for some types."""
    side = at.op("Sign", at.op("Sub", positions, unsqueeze(at, positions, 1)))
    return at.op("Gather", core[[1, 0, 0], [0, 0, 1]], at.op("Add", side, ints(1)))


def _joined(at: Context, pieces: Sequence[Operand]) -> Operand:
    """With one constant for each run of them."""
    merged: list[Operand] = []
    for is_constant, run in itertools.groupby(pieces, lambda p: isinstance(p, np.ndarray)):
        group = list(run)
        merged += [concat(at, 0, *group)] if is_constant else group
    return concat(at, 0, *merged)
