"""The shapes that one node gives in the two runs. Only small integer tensors are computed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import NodeProto, helper, numpy_helper, shape_inference

from onnx_inspect.model.graph import Node
from onnx_inspect.model.types import ValueType
from onnx_inspect.model.weight import Weight
from onnx_inspect.ops.call import Call, KernelError
from onnx_inspect.ops.operation import Operation
from onnx_inspect.ops.registry import built_in_kernel
from onnx_inspect.ops.schema import Schema, find_schema
from onnx_inspect.ops.traits import SHAPE_READERS
from onnx_inspect.rewrite.rules.repairs.baked.sizes import Shape, Size, fixed, product
from onnx_inspect.tensors.values import TYPE_CODES, DType, Tensor

_SMALL = 16
# Sizes also pass through floats, as the scales of Resize do.
_FOLLOWED = frozenset(map(np.dtype, (np.int64, np.int32, np.bool_, np.float32, np.float64)))
# For each recurrent operator, the inputs that have its batch axis second.
_BATCHED = {"RNN": (0, 5), "GRU": (0, 5), "LSTM": (0, 5, 6)}


class Conflict(Exception):
    """The shapes of a node's inputs do not go together."""


@dataclass(frozen=True)
class Known:
    """A tensor in the two runs. `elements` are those of a small one, flattened."""

    dtype: DType
    shape: Shape
    elements: tuple[tuple[Any, ...], tuple[Any, ...]] | None = None

    @classmethod
    def of(cls, weight: Weight) -> "Known":
        known = cls(weight.dtype, tuple(map(fixed, weight.shape)))
        if weight.dtype not in _FOLLOWED or weight.size > _SMALL:
            return known
        elements = tuple(weight.array.ravel().tolist())
        return replace(known, elements=(elements, elements))

    @property
    def entries(self) -> Shape | None:
        """The elements of an integer tensor."""
        if self.elements is None or self.dtype.kind != "i":
            return None
        return tuple(map(Size, *self.elements))

    def holding(self, entries: Sequence[Size]) -> "Known":
        return replace(self, elements=(_run(entries, 0), _run(entries, 1)))

    def array(self, run: int) -> Tensor | None:
        if self.elements is None:
            return None
        return np.array(self.elements[run], self.dtype).reshape(_run(self.shape, run))


Operands = tuple[Known | None, ...]


def results(node: Node, opset: int, operands: Operands) -> Operands:
    """None is for a tensor of which not all sizes are known. Raises Conflict."""
    nothing = (None,) * len(node.outputs)
    schema = find_schema(node.domain, node.op, opset)
    if not schema or any(name and not o for name, o in zip(node.inputs, operands, strict=True)):
        return nothing
    if node.op == "Slice":
        operands = _with_room(operands)
    batched = [o for i, o in enumerate(operands) if o and i in _BATCHED.get(node.op, ())]
    if len({o.shape[1 - node.attributes.get("layout", 0) :][:1] for o in batched}) > 1:
        raise Conflict
    if batched and operands[1] and batched[0].shape[-1:] != operands[1].shape[-1:]:
        raise Conflict  # onnx's inference does not set the features against the weights.
    runs = [_in_run(node, schema, opset, operands, run) for run in (0, 1)]
    found = tuple(map(_merged, *runs))
    # onnx's inference does not count the elements of every Reshape.
    data, result = (*operands, None)[0], found[0]
    if node.op == "Reshape" and data and result and product(data.shape) != product(result.shape):
        raise Conflict
    return found


def _with_room(operands: Operands) -> Operands:
    """A table of positions that is cut to a varying length is taken to be long enough."""
    data, _, ends, axes = (*operands, None, None, None)[:4]
    if not data or not ends or not ends.entries:
        return operands
    shape = list(data.shape)
    places = _run(axes.entries, 0) if axes and axes.entries else range(len(shape))
    for axis, end in zip(places, ends.entries, strict=False):
        if abs(axis + 0.5) < len(shape) and shape[axis].is_fixed and not end.is_fixed:
            shape[axis] = fixed(max(shape[axis].first, *end))
    return (
        operands if tuple(shape) == data.shape else (Known(data.dtype, tuple(shape)), *operands[1:])
    )


def _in_run(
    node: Node, schema: Schema, opset: int, operands: Operands, run: int
) -> list[Tensor | ValueType]:
    proto = NodeProto(
        op_type=node.op,
        domain=node.domain,
        input=[f"x{i}" if operand else "" for i, operand in enumerate(operands)],
        output=[f"y{i}" for i in range(len(node.outputs))],
        attribute=node.proto.attribute,
    )
    types, data = {}, {}
    for name, operand in zip(proto.input, operands, strict=True):
        if operand:
            shape = _run(operand.shape, run)
            types[name] = helper.make_tensor_type_proto(TYPE_CODES[operand.dtype], shape)
            if (array := operand.array(run)) is not None:
                data[name] = numpy_helper.from_array(array)
    try:
        found = shape_inference.infer_node_outputs(schema.onnx, proto, types, data)
    except Exception as error:  # Its C++ errors arrive as many Python types.
        raise Conflict from error
    kinds = [ValueType.of(found[name]) if name in found else ValueType() for name in proto.output]
    return _computed(node, schema, opset, operands, run, kinds) or [*kinds]


def _computed(
    node: Node, schema: Schema, opset: int, operands: Operands, run: int, kinds: list[ValueType]
) -> list[Tensor | ValueType] | None:
    """The outputs themselves, where they are small and follow from what is known."""
    given = [operand for operand in operands if operand]
    if node.op in SHAPE_READERS:
        shape = _run(given[0].shape, run)
        part = shape[node.attributes.get("start") : node.attributes.get("end")]
        return [np.array(part if node.op == "Shape" else math.prod(shape) % 2**63, np.int64)]
    sizes = [_numbers(kind) for kind in kinds]
    is_small = all(shape is not None and math.prod(shape) <= _SMALL for shape in sizes)
    kernel = built_in_kernel(node.domain, node.op, opset)
    if not is_small or not kernel or any(operand.elements is None for operand in given):
        return None
    call, arrays = Call(node.outputs, opset), [o.array(run) if o else None for o in operands]
    try:
        values = Operation(node, kernel, schema)(arrays, call)
    except KernelError:
        return None
    tensors = [v for v in values if isinstance(v, np.ndarray) and v.dtype in _FOLLOWED]
    return [*tensors] if len(tensors) == len(values) and not call.drew else None


def _numbers(kind: Tensor | ValueType) -> tuple[int, ...] | None:
    sizes = tuple(size for size in kind.shape or () if isinstance(size, int))
    return sizes if sizes == kind.shape and not getattr(kind, "containers", ()) else None


def _merged(first: Tensor | ValueType, second: Tensor | ValueType) -> Known | None:
    one, other = _numbers(first), _numbers(second)
    if first.dtype is None or one is None or other is None or len(one) != len(other):
        return None
    known = Known(first.dtype, tuple(map(Size, one, other)))
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return replace(
            known, elements=(tuple(first.ravel().tolist()), tuple(second.ravel().tolist()))
        )
    return known


def _run(sizes: Sequence[Size], run: int) -> tuple[int, ...]:
    return tuple(size[run] for size in sizes)
