"""What a model's nodes demand of the free dimensions, from one pass over its shapes.

A size that the model merely states, as in a Reshape's target, is no demand: it may be baked.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from onnx_inspect.errors import InspectError
from onnx_inspect.inputs.extents import (
    Extent,
    Length,
    Lengths,
    length_of,
    product,
    quotient,
    total,
)
from onnx_inspect.inputs.tracing import Scope, Use

_MOST_NODES = 10_000
_LONGEST_SHAPE = 16
_LARGEST_MULTIPLE = 1024
_TO_THE_END = 10**9  # Exporters write an open end as this, or more.
_COPIES = {"Identity", "Cast", "Unsqueeze", "Squeeze", "Reshape", "Floor", "Ceil"}
_BROADCASTING = {
    *("Add", "Sub", "Mul", "Div", "Mod", "Pow", "Where", "Min", "Max", "Sum", "Mean"),
    *("And", "Or", "Equal", "Less", "Greater", "PRelu"),
}
_SAME_SHAPE = {
    *("Identity", "Cast", "Clip", "Relu", "LeakyRelu", "Elu", "Gelu", "Erf", "Tanh", "Sigmoid"),
    *("HardSigmoid", "HardSwish", "Softplus", "Softmax", "Dropout", "Sqrt", "Exp", "Log", "Sin"),
    *("Cos", "Neg", "Abs", "Not", "Reciprocal", "Pad", "QuantizeLinear", "DequantizeLinear"),
    *("BatchNormalization", "InstanceNormalization", "LayerNormalization"),
}


@dataclass
class Demands:
    """By dimension: what it is a multiple of, its least size, and the size that a weight fixes."""

    equal: list[tuple[str, str]] = field(default_factory=list)
    multiple: dict[str, int] = field(default_factory=dict)
    least: dict[str, int] = field(default_factory=dict)
    exact: dict[str, int] = field(default_factory=dict)


def demands_of(scope: Scope, axes: Mapping[str, Sequence[int | str]]) -> Demands:
    walk = _Walk(scope, {name: tuple(map(length_of, sizes)) for name, sizes in axes.items()})
    for node in scope.graph.order[:_MOST_NODES]:
        if any(name in walk.shapes or name in walk.elements for name in node.inputs):
            # Unknown ranks and broken nodes end the trail; the run reports the latter.
            with suppress(LookupError, ValueError, InspectError):
                walk.visit(Use(scope, node, 0))
    return walk.demands


@dataclass
class _Walk:
    """`shapes` are those of data, and `elements` are those of vectors computed from shapes."""

    scope: Scope
    shapes: dict[str, Lengths]
    elements: dict[str, Lengths] = field(default_factory=dict)
    demands: Demands = field(default_factory=Demands)

    def visit(self, use: Use) -> None:
        node, is_arithmetic = use.node, self.shapes.keys().isdisjoint(use.node.inputs)
        if node.op == "Shape":
            shape = self.shapes[node.inputs[0]]
            start, end = use.integer("start", 0), use.integer("end", len(shape))
            self.elements[node.outputs[0]] = shape[start:end]
        elif is_arithmetic and (elements := self._arithmetic(use)):
            self.elements[node.outputs[0]] = elements
        elif (result := self._result(use)) is not None:
            self.shapes[node.outputs[0]] = result
            for length in result:
                self._is_whole(length)

    def _is_whole(self, length: Length) -> None:
        if isinstance(length, Extent) and len(length.symbols) == 1:
            known, symbol = self.demands.multiple, length.symbols[0]
            multiple = math.lcm(known.get(symbol, 1), length.factor.denominator)
            if multiple <= _LARGEST_MULTIPLE:
                known[symbol] = multiple

    def _meet(self, lengths: Sequence[Length]) -> Length:
        """The one length that these must be, but for those that broadcast."""
        if not (extents := [length for length in lengths if isinstance(length, Extent)]):
            return next((n for n in lengths if n not in (None, 1)), None if None in lengths else 1)
        first, *others = extents
        for other in others:
            is_simple = len(first.symbols) == len(other.symbols) == 1
            if is_simple and first.factor == other.factor and first != other:
                self.demands.equal.append((first.symbols[0], other.symbols[0]))
        return first

    def _contract(self, length: Length, other: Length, weight: str) -> None:
        self._meet([length, other])
        is_simple = isinstance(length, Extent) and len(length.symbols) == 1
        if isinstance(length, Extent) and is_simple and self.scope.stored(weight):
            size = (other if isinstance(other, int) else 0) / length.factor
            if size and size.denominator == 1:
                self.demands.exact.setdefault(length.symbols[0], int(size))

    def _holds(self, length: Length, count: Length) -> None:
        if isinstance(length, Extent) and isinstance(count, int) and count > 1:
            side = math.ceil((count / length.factor) ** (1 / len(length.symbols)))
            for symbol in length.symbols:
                self.demands.least[symbol] = max(self.demands.least.get(symbol, 1), side)

    def _shape(self, name: str) -> Lengths:
        weight = None if name in self.shapes else self.scope.stored(name)
        return weight.shape if weight else self.shapes[name]

    def _vector(self, name: str) -> Lengths:
        if name in self.elements:
            return self.elements[name]
        if (weight := self.scope.stored(name)) and weight.size <= _LONGEST_SHAPE:
            numbers = map(float, weight.array.flat)
            return tuple(int(number) if number.is_integer() else None for number in numbers)
        producer = self.scope.graph.producers[name]
        if producer.op == "Unsqueeze" and self.scope.stored(producer.inputs[0]):
            return self._vector(producer.inputs[0])
        raise KeyError(name)

    def _integers(self, use: Use, slot: int, attribute: str = "") -> list[int]:
        given = self._vector(use.operand(slot)) if use.operand(slot) else use.integers(attribute)
        if len(known := [n for n in given if isinstance(n, int)]) < len(given):
            raise KeyError(slot)
        return known

    def _arithmetic(self, use: Use) -> Lengths | None:
        op, names = use.node.op, use.node.inputs
        if op == "Concat":
            return tuple(n for name in names for n in self._vector(name))[:_LONGEST_SHAPE]
        if op in ("Add", "Sub", "Mul", "Div"):
            (left,), (right,) = map(self._vector, names)
            if op in ("Mul", "Div"):
                return (product((left, right)) if op == "Mul" else quotient(left, right),)
            return (left if isinstance(left, Extent) and isinstance(right, int) else None,)
        vector = self.elements[names[0]]
        if op == "Gather":
            return tuple(vector[at] for at in self._integers(use, 1))
        if op == "Slice" and self._integers(use, 4) in ([], [1]):
            return vector[self._integers(use, 1, "starts")[0] : self._integers(use, 2, "ends")[0]]
        return vector if op in _COPIES else None

    def _result(self, use: Use) -> Lengths | None:
        op, names = use.node.op, use.node.inputs
        if op in _BROADCASTING:
            # An operand of which nothing is known is taken to fit the data.
            known = [self._shape(n) for n in names if n in self.shapes or self.scope.stored(n)]
            return None if self.shapes.keys().isdisjoint(names) else self._broadcast(known)
        if op == "Reshape":
            return _reshaped(self.shapes.get(names[0]), self._vector(names[1]))
        shape = self._shape(names[0])
        match op:
            case "Conv" | "MaxPool" | "AveragePool":
                channels = self._shape(names[1])[0] if op == "Conv" else shape[1]
                strides = use.integers("strides") or [1] * (len(shape) - 2)
                return (shape[0], channels, *map(quotient, shape[2:], strides))
            case "SpaceToDepth":
                block = use.integer("blocksize", 1)
                channels = product((shape[1], block, block))
                return (shape[0], channels, *(quotient(length, block) for length in shape[2:]))
            case "GlobalAveragePool" | "GlobalMaxPool":
                return (*shape[:2], *[1] * (len(shape) - 2))
            case "MatMul" | "Gemm":
                left = shape[:: -1 if use.integer("transA", 0) else 1]
                right = self._shape(names[1])[:: -1 if use.integer("transB", 0) else 1]
                self._contract(left[-1], right[-2], names[1])
                return (*self._broadcast([left[:-2], right[:-2]]), left[-2], right[-1])
            case "LSTM" | "GRU" | "RNN":
                self._contract(shape[-1], self._shape(names[1])[-1], names[1])
            case "TopK":
                self._holds(shape[use.integer("axis", -1)], self._vector(names[1])[0])
            case "Concat":
                columns = list(zip(*map(self._shape, names), strict=True))
                along = range(len(shape))[use.integer("axis", 0)]
                return tuple(
                    total(c) if i == along else self._meet(c) for i, c in enumerate(columns)
                )
            case "Gather":
                along = range(len(shape))[use.integer("axis", 0)]
                return (*shape[:along], *self._shape(names[1]), *shape[along + 1 :])
        return self._rearranged(use, list(shape))

    def _rearranged(self, use: Use, shape: list[Length]) -> Lengths | None:
        match op := use.node.op:
            case "Transpose":
                return tuple(shape[i] for i in use.integers("perm") or range(len(shape))[::-1])
            case "Flatten":
                along = use.integer("axis", 1)
                return product(shape[:along]), product(shape[along:])
            case "Unsqueeze":
                axes = self._integers(use, 1, "axes")
                for axis in sorted(range(len(shape) + len(axes))[axis] for axis in axes):
                    shape.insert(axis, 1)
            case "Slice":
                axes = self._integers(use, 3, "axes") or [0]
                for place, axis in enumerate(axes):
                    length, shape[axis] = shape[axis], None
                    with suppress(LookupError):
                        step = self._integers(use, 4)[place]
                        if step > 1 and self._integers(use, 2)[place] >= _TO_THE_END:
                            shape[axis] = quotient(length, step)
            case _ if op == "Squeeze" or op.startswith("Reduce"):
                gone = {range(len(shape))[axis] for axis in self._integers(use, 1, "axes")}
                keeps = op != "Squeeze" and use.integer("keepdims", 1)
                kept = [(i, n) for i, n in enumerate(shape) if keeps or i not in gone]
                return tuple(1 if i in gone else n for i, n in kept) if gone else None
            case _ if op not in _SAME_SHAPE:
                return None
        return tuple(shape)

    def _broadcast(self, shapes: Sequence[Lengths]) -> Lengths:
        rank = max(map(len, shapes))
        padded = ((1,) * (rank - len(shape)) + shape for shape in shapes)
        return tuple(map(self._meet, zip(*padded, strict=True)))


def _reshaped(source: Lengths | None, target: Lengths) -> Lengths:
    result = [(source[i] if source else None) if n == 0 else n for i, n in enumerate(target)]
    if -1 in result:
        at = result.index(-1)
        result[at] = None
        # After an axis that changed, the -1 may be making up for a baked size.
        if source and (tuple(result[:at]) == source[:at] if at else isinstance(source[0], Extent)):
            result[at] = quotient(product(source), product(result[:at] + result[at + 1 :]))
    return tuple(result)
