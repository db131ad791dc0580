"""Writing a body of standard operators as formulas, for any opset from 11 on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from onnx import numpy_helper

from onnx_inspect.model.build import make_node
from onnx_inspect.model.graph import Node
from onnx_inspect.ops.call import Unsupported
from onnx_inspect.ops.schema import find_schema
from onnx_inspect.ops.traits import END
from onnx_inspect.tensors.values import (
    DTYPES,
    FLOAT32,
    INT64,
    TYPE_CODES,
    DType,
    Tensor,
    is_float,
)
from onnx_inspect.text import listed

OLDEST_OPSET = 11

# A plain number takes the type of the node's last operand that has one.
Operand: TypeAlias = "Term | Tensor | float | None"
# A number where it is known, and else a scalar that the body computes.
Size: TypeAlias = "int | Term"


@dataclass(frozen=True, eq=False)
class Term:
    """A value of a body. Only an input has a `slot`, and a `shape` with None for unknown sizes."""

    body: "Body"
    name: str
    dtype: DType
    shape: tuple[int | None, ...] | None = None
    slot: int | None = None

    __array_ufunc__ = None  # An array on the left leaves the operation to us.

    @property
    def rank(self) -> int:
        if self.shape is None:
            raise Unsupported(f"the rank of its input {self.name} is not known")
        return len(self.shape)

    def size(self, axis: int) -> Size:
        if self.shape and (known := self.shape[axis]) is not None:
            return known
        return self.body.op("Gather", self.body.op("Shape", self), np.array(axis, INT64))

    def named(self, name: str) -> "Term":
        """Names a result that has only just been made, for those who step through the body."""
        nodes = self.body.nodes
        if not nodes or nodes[-1].outputs != (self.name,):
            return self
        node = nodes[-1]
        nodes[-1] = make_node(node.op, node.inputs, [name], name=node.label, **node.attributes)
        return replace(self, name=name)

    def to(self, dtype: DType) -> "Term":
        return self if dtype == self.dtype else self.body.op("Cast", self, to=TYPE_CODES[dtype])

    def wide(self) -> "Term":
        """In float32 if it is a narrower float, as runtimes compute a fused operator."""
        return self.to(FLOAT32) if is_float(self.dtype) and self.dtype.itemsize < 4 else self

    def reshape(self, *sizes: Size) -> "Term":
        """As in Reshape, 0 keeps a size and -1 takes what is left."""
        return self.body.op("Reshape", self, self.body.vector(*sizes))

    def transpose(self, *order: int) -> "Term":
        return self.body.op("Transpose", self, perm=order)

    def unsqueeze(self, *axes: int) -> "Term":
        return self.body.along("Unsqueeze", self, axes)

    def squeeze(self, *axes: int) -> "Term":
        return self.body.along("Squeeze", self, axes)

    def cut(self, axis: int, start: Size, end: Size = END, step: int = 1) -> "Term":
        """`self[start:end:step]` along an axis."""
        vector = self.body.vector
        return self.body.op("Slice", self, vector(start), vector(end), vector(axis), vector(step))

    def __add__(self, other: Operand) -> "Term":
        return self.body.op("Add", self, other)

    def __sub__(self, other: Operand) -> "Term":
        return self.body.op("Sub", self, other)

    def __rsub__(self, other: Operand) -> "Term":
        return self.body.op("Sub", other, self)

    def __mul__(self, other: Operand) -> "Term":
        return self.body.op("Mul", self, other)

    def __truediv__(self, other: Operand) -> "Term":
        return self.body.op("Div", self, other)

    def __rtruediv__(self, other: Operand) -> "Term":
        return self.body.op("Div", other, self)

    def __matmul__(self, other: Operand) -> "Term":
        return self.body.op("MatMul", self, other)

    def __neg__(self) -> "Term":
        return self.body.op("Neg", self)

    def __lt__(self, other: Operand) -> "Term":
        return self.body.op("Less", self, other)

    def __gt__(self, other: Operand) -> "Term":
        return self.body.op("Greater", self, other)

    __radd__, __rmul__ = __add__, __mul__
    __floordiv__, __rfloordiv__ = __truediv__, __rtruediv__  # For sizes.


class Body:
    """`wanted` tells which outputs of the fused node have a name."""

    def __init__(self, opset: int, wanted: Sequence[bool]) -> None:
        self.opset, self._wanted = opset, wanted
        self.nodes: list[Node] = []

    @property
    def output_count(self) -> int:
        return len(self._wanted)

    def wants(self, output: int) -> bool:
        return any(self._wanted[output : output + 1])

    def op(self, op: str, *operands: Operand, **attributes: Any) -> Term:
        return self.ops(op, 1, *operands, **attributes)[0]

    def ops(self, op: str, count: int, *operands: Operand, **attributes: Any) -> list[Term]:
        """A node with `count` outputs. Attributes that are None are left out."""
        if not (schema := find_schema("", op, self.opset)):
            raise Unsupported(f"its body needs {op}, which opset {self.opset} lacks")
        given = {name for name, value in attributes.items() if value is not None}
        if unknown := sorted(given - schema.attribute_types.keys()):
            raise Unsupported(f"{op} of opset {self.opset} has no attribute {listed(unknown)}")
        typed = [x.dtype for x in operands if isinstance(x, Term | np.ndarray)]
        terms = [
            None if x is None else self.term(x, typed[-1] if typed else None) for x in operands
        ]
        while terms and terms[-1] is None:
            terms.pop()
        dtypes = schema.result_types(tuple(term and term.dtype for term in terms), count)
        if "to" in attributes:
            dtypes = (DTYPES[attributes["to"]],)
        elif op == "QuantizeLinear":  # Its schema binds no type without a zero point.
            dtypes = (np.dtype(np.uint8) if dtypes[0] is None else dtypes[0],)
        elif op == "DequantizeLinear":  # Nor does this one's, from opset 23.
            dtypes = (typed[1],)
        names = self._add(op, [term.name if term else "" for term in terms], count, attributes)
        pairs = zip(names, dtypes, strict=True)
        return [Term(self, name, typed[0] if dtype is None else dtype) for name, dtype in pairs]

    def along(self, op: str, x: Term, axes: Sequence[int], **attributes: Any) -> Term:
        """For the operators whose `axes` became an input at some opset, such as ReduceMean."""
        schema = find_schema("", op, self.opset)
        if schema and "axes" in schema.attribute_types:
            return self.op(op, x, axes=list(axes), **attributes)
        return self.op(op, x, np.array(axes, INT64), **attributes)

    def term(self, operand: Operand, dtype: DType | None = None) -> Term:
        """A constant, unless it is a term already."""
        if isinstance(operand, Term):
            return operand
        array = operand if isinstance(operand, np.ndarray) else np.array(operand, dtype)
        [name] = self._add("Constant", [], 1, {"value": numpy_helper.from_array(array)})
        return Term(self, name, array.dtype, array.shape)

    def vector(self, *sizes: Size) -> Term:
        if all(isinstance(size, int) for size in sizes):
            return self.term(np.array(sizes, INT64))
        parts = (
            size.to(INT64).reshape(1) if isinstance(size, Term) else self.vector(size)
            for size in sizes
        )
        return self.concat(parts, 0)

    def concat(self, parts: Iterable[Term | None], axis: int) -> Term:
        """Parts that are None are left out."""
        given = [part for part in parts if part]
        return self.op("Concat", *given, axis=axis) if len(given) > 1 else given[0]

    def range(self, size: Size) -> Term:
        return self.op("Range", np.array(0, INT64), self.term(size, INT64), np.array(1, INT64))

    def _add(self, op: str, inputs: list[str], count: int, attributes: dict[str, Any]) -> list[str]:
        label = f"{op}_{len(self.nodes)}"
        names = [label.lower() + (f"_{i}" if count > 1 else "") for i in range(count)]
        self.nodes.append(make_node(op, inputs, names, name=label, **attributes))
        return names
