"""Casting around a type that an operator lacks, where no value can change."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from onnx_inspect.model.graph import Node
from onnx_inspect.model.types import ValueType
from onnx_inspect.ops.schema import Schema, formal_at
from onnx_inspect.ops.traits import COMPARISONS, COPYING, EXTREMES, WRAPPING, ops
from onnx_inspect.rewrite.engine.context import Context, Operand
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.rules.builders import cast
from onnx_inspect.tensors.values import DType, is_float

# These never look at the elements that they move.
_MOVING = COPYING | ops("DepthToSpace ReverseSequence SpaceToDepth Where")
# These compare elements, or give a number that their type holds.
_CHOOSING = COMPARISONS | EXTREMES
_CHOOSING |= ops("Abs ArgMax ArgMin Ceil Clip Floor IsInf IsNaN Max MaxPool Min Neg NonZero")
_CHOOSING |= ops("Relu Round Sign TopK Unique")
# On integers, the low bits of a wider result are the narrow one.
_MODULAR = WRAPPING - ops("BitShift Gemm") | ops("BitwiseAnd BitwiseNot BitwiseOr BitwiseXor")
_MODULAR |= ops("CumSum")
_COMMON = tuple(map(np.dtype, ("int32", "int64", "float32", "float64", "uint8")))


def exact_types(node: Node, dtype: DType) -> list[DType]:
    """The other types in which a node gives the very same values, the likeliest first."""
    if node.domain or node.attributes.get("reduction", "none") != "none":
        return []
    wider = [other for other in _COMMON if other != dtype and _holds(other, dtype)]
    if node.op in _MOVING:
        return [np.dtype(np.int64)] if dtype == np.uint64 else wider
    is_signed = dtype.kind == "i"
    if node.op in _MODULAR or (node.op in ("Abs", "Neg") and is_signed):
        return [other for other in wider if other.kind == "i"] if dtype.kind in "iu" else []
    if node.op in EXTREMES and not is_float(dtype):  # Of no elements, they give the type's limit.
        kind = {"b": "u", "u": "i"}.get(dtype.kind)
        return [other for other in wider if other.kind == kind]
    return wider if node.op in _CHOOSING else []


def _holds(wide: DType, narrow: DType) -> bool:
    if is_float(narrow):
        return wide.kind == "f" and wide.itemsize > narrow.itemsize > 1
    if narrow.kind not in "biu":
        return False
    # NumPy calls it safe to take an int64 for a float64.
    return np.can_cast(narrow, wide) and (narrow.kind == "b" or wide.itemsize > narrow.itemsize)


def widenings(
    node: Node, schema: Schema, types: Sequence[ValueType]
) -> Iterator[tuple[list[ValueType], list[ValueType]]]:
    """The types of a node's inputs and outputs, and others in which its data loses nothing."""
    data = data_slot(node)
    if len(node.inputs) <= data or (dtype := types[data].dtype) is None or types[data].containers:
        return
    formals = [formal_at(schema.onnx.inputs, slot) for slot in range(len(node.inputs))]
    formals += [formal_at(schema.onnx.outputs, slot) for slot in range(len(node.outputs))]

    def with_data(chosen: DType) -> list[ValueType]:
        return [
            replace(kind, dtype=chosen) if formal.type_str == formals[data].type_str else kind
            for kind, formal in zip(types, formals, strict=True)
        ]

    yield from ((with_data(dtype), with_data(wide)) for wide in exact_types(node, dtype))


def data_slot(node: Node) -> int:
    return int(node.op == "Where")


def in_types(node: Node, at: Context, own: Sequence[ValueType], new: Sequence[ValueType]) -> Patch:
    """Op(x)  ->  Cast(Op(Cast(x)))"""

    def converted(name: str, source: ValueType, wanted: ValueType) -> Operand:
        if not name or wanted.dtype is None or source == wanted:
            return name
        return cast(at, name, wanted.dtype)

    count = len(node.inputs)
    results = at.copy(node, *map(converted, node.inputs, own, new))
    return at.replace(node, *map(converted, results, new[count:], own[count:]))
