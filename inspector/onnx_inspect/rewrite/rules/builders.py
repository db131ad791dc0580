"""Small computations, written in the form that the model's opset has for them."""

from collections.abc import Sequence

import numpy as np

from onnx_inspect.model.graph import Node
from onnx_inspect.model.types import ValueType
from onnx_inspect.ops.traits import END
from onnx_inspect.rewrite.engine.context import Context, Operand
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.shapes.operands import Unproved
from onnx_inspect.shapes.size import Size
from onnx_inspect.tensors.values import TYPE_CODES, DType, Tensor


def ints(values: int | Sequence[int]) -> Tensor:
    return np.array(values, np.int64)


def rank_of(at: Context, *names: str) -> int:
    """The rank that some values share. Declared sizes are often stale, but declared ranks hold."""
    for source in (at.facts, at.declared, at.type):
        for name in names:
            if (shape := source(name).shape) is not None:
                return len(shape)
    raise Declined(f"the rank of '{names[0]}' is not known")


def known_type(at: Context, name: str) -> ValueType:
    """The sizes that are proved, in a type and a rank that may be only likely."""
    if not name:
        return ValueType()
    facts, others = at.facts(name), (at.type(name), at.declared(name))
    if held := next((each for each in others if each.containers), None):
        return ValueType(held.dtype, None, held.containers)
    dtype = next((each.dtype for each in (facts, *others) if each.dtype is not None), None)
    if facts.shape is not None:
        return ValueType(dtype, facts.type.shape)
    rank = next((len(each.shape) for each in others if each.shape is not None), None)
    return ValueType(dtype, None if rank is None else (None,) * rank)


def proved_size(at: Context, name: str, axis: int) -> Size | None:
    shape = at.facts(name).shape or ()
    return shape[axis] if -len(shape) <= axis < len(shape) else None


def fixed_size(at: Context, name: str, axis: int) -> int | None:
    """As proved or, for an input of a Loop's body, as declared."""
    if isinstance(size := proved_size(at, name, axis), int):
        return size
    shape = () if at.producer(name) else at.declared(name).shape or ()
    declared = shape[axis] if -len(shape) <= axis < len(shape) else None
    return declared if isinstance(declared, int) else None


def size_of(at: Context, name: str, axes: int | Sequence[int]) -> Operand:
    """The size of one axis as a scalar, or of several as a vector. Constant where it is fixed."""
    sizes = [proved_size(at, name, axis) for axis in ints(axes).flat]
    fixed = [size for size in sizes if isinstance(size, int)]
    if fixed == sizes:
        return ints(fixed).reshape(np.shape(axes))
    return at.op("Gather", at.op("Shape", name), ints(axes))


def slice_bounds(at: Context, trim: Node) -> list[tuple[int, Size, Size]] | None:
    """The axis, start and end for each axis of a Slice that takes every step."""
    operands = at.operands(trim)
    try:
        starts, ends = operands.sizes("starts", 1), operands.sizes("ends", 2)
        axes, strides = (
            operands.integers("axes", 3, range(len(starts))),
            operands.integers("steps", 4),
        )
    except Unproved:
        return None
    return list(zip(axes, starts, ends, strict=False)) if set(strides) <= {1} else None


def cast(at: Context, value: Operand, dtype: DType) -> Operand:
    if isinstance(value, np.ndarray):
        return value.astype(dtype)
    return at.op("Cast", value, to=TYPE_CODES[dtype])


def unsqueeze(at: Context, value: Operand, *axes: int) -> Operand:
    if isinstance(value, np.ndarray):
        return np.expand_dims(value, axes)
    return _with_axes(at, "Unsqueeze", value, axes)


def squeeze(at: Context, value: Operand, *axes: int) -> Operand:
    return _with_axes(at, "Squeeze", value, axes)


def _with_axes(at: Context, op: str, value: Operand, axes: Sequence[int]) -> Operand:
    if not axes:
        return value
    return at.op(op, value, ints(axes)) if at.opset >= 13 else at.op(op, value, axes=axes)


def cut(at: Context, value: Operand, axis: int, start: int, end: int = END) -> str:
    """`value[start:end]` along an axis."""
    if at.opset < 10:
        return at.op("Slice", value, starts=[start], ends=[end], axes=[axis])
    return at.op("Slice", value, ints([start]), ints([end]), ints([axis]))


def concat(at: Context, axis: int, *pieces: Operand) -> Operand:
    arrays = [piece for piece in pieces if isinstance(piece, np.ndarray)]
    if len(arrays) == len(pieces):
        return np.concatenate(arrays, axis)
    return at.op("Concat", *pieces, axis=axis) if len(pieces) > 1 else pieces[0]
