"""The nodes that compute, at any size, what tracing stored for one."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from onnx_inspect.rewrite.engine.context import Context, Operand
from onnx_inspect.rewrite.rules.builders import cast, concat, cut, ints, squeeze, unsqueeze
from onnx_inspect.rewrite.rules.repairs.baked.overrides import Formula
from onnx_inspect.rewrite.rules.repairs.baked.patterns import Pattern
from onnx_inspect.rewrite.rules.repairs.baked.two_runs import TensorPair
from onnx_inspect.tensors.values import FLOAT32, INT64, DType, Tensor, is_float


def scalar(at: Context, size: Operand, formula: Formula, dtype: DType) -> Operand:
    """The formula's value, from the vector that holds its size."""
    working = dtype if dtype == np.float64 or not is_float(dtype) else FLOAT32
    value = cast(at, squeeze(at, size, 0), working)
    if abs(formula.power) != 1:
        value = at.op("Sqrt", value)
    if formula.power < 0:
        value = at.op("Div", np.ones((), working), value)
    if formula.sign < 0:
        value = at.op("Neg", value)
    return value if working == dtype else cast(at, value, dtype)


def counted_to(at: Context, size: Operand) -> str:
    return _positions(at, squeeze(at, size, 0))


def spliced(at: Context, name: str, known: TensorPair, sizes: Mapping[int, Operand]) -> Operand:
    """An integer tensor with other values at some positions."""
    tied = {i: _narrowed(at, size, known.dtype) for i, size in sizes.items()}
    if not known.shape:
        return tied[0][0] if isinstance(tied[0], np.ndarray) else squeeze(at, tied[0], 0)
    if len(known.shape) > 1 and len(known.entries or ()) == 1:
        return unsqueeze(at, tied[0], *range(1, len(known.shape)))
    count, values, join = known.shape[0].first, at.constant(name), at.producer(name, "Concat")
    pieces: list[Operand]
    if values is not None:
        pieces = list(values.reshape(-1, 1))
    elif join and len(join.inputs) == count and all(at.facts(n).shape == (1,) for n in join.inputs):
        pieces = list(join.inputs)
    else:
        pieces = [cut(at, name, 0, position, position + 1) for position in range(count)]
    return _joined(at, [tied.get(position, piece) for position, piece in enumerate(pieces)])


def resized(at: Context, name: str, pattern: Pattern, sizes: Mapping[int, Operand]) -> Operand:
    """A stored tensor, built again with other sizes along some axes."""
    values = at.constant(name)
    assert values is not None
    core = pattern.core(values)
    once: Operand = core
    if any(axis in sizes for axis in pattern.varied):
        lengths = [
            squeeze(at, sizes[axis], 0) if axis in sizes else ints(values.shape[axis])
            for axis in pattern.varied
        ]
        if pattern.kind == "count":
            once = _count(at, core, _positions(at, lengths[0]))
        else:
            once = _triangle(at, pattern, core, *lengths)
    once = unsqueeze(at, once, *pattern.repeated)
    repeats = {axis: sizes.get(axis, ints([values.shape[axis]])) for axis in pattern.repeated}
    if not any(axis in sizes or values.shape[axis] > 1 for axis in repeats):
        return once
    shape = [repeats.get(axis, ints([1])) for axis in range(values.ndim)]
    return at.op("Expand", once, _joined(at, shape))


def _count(at: Context, core: Tensor, positions: str) -> Operand:
    moved = at.op("Add", positions, ints(int(core[0]))) if core[0] else positions
    return moved if core.dtype == INT64 else cast(at, moved, core.dtype)


def _triangle(
    at: Context, pattern: Pattern, core: Tensor, height: Operand, width: Operand
) -> Operand:
    """By Gather, since runtimes have no Where or Trilu for some types."""
    rows = _positions(at, height)
    if pattern.ends_in_corner:
        rows = at.op("Add", rows, at.op("Sub", width, height))
    side = at.op("Sign", at.op("Sub", _positions(at, width), unsqueeze(at, rows, 1)))
    fills = np.concatenate([part[:1] for part in pattern.sides(core)])
    return at.op("Gather", fills, at.op("Add", side, ints(1)))


def _positions(at: Context, length: Operand) -> str:
    return at.op("Range", ints(0), length, ints(1))


def _joined(at: Context, pieces: Sequence[Operand]) -> Operand:
    """With one constant for each run of them."""
    merged: list[Operand] = []
    for is_constant, run in itertools.groupby(pieces, lambda p: isinstance(p, np.ndarray)):
        group = list(run)
        merged += [concat(at, 0, *group)] if is_constant else group
    return concat(at, 0, *merged)


def _narrowed(at: Context, size: Operand, dtype: DType) -> Operand:
    if isinstance(size, np.ndarray):
        size = np.minimum(size, np.iinfo(dtype).max)  # An open end stays open.
    return size if dtype == INT64 else cast(at, size, dtype)
