"""The parameters that nodes read."""

from collections.abc import Iterable, Set
from functools import cached_property

from onnx import TensorProto

from onnx_inspect.analysis.architecture.exported import Exported
from onnx_inspect.model.graph import Node
from onnx_inspect.model.scope import Scope
from onnx_inspect.model.weight import Weight
from onnx_inspect.ops import traits

_NOT_LEARNED = traits.SETTINGS | {"scale", "zero", "indices", "condition", "variance"}
_POSITIONS_AND_MASKS = (TensorProto.INT64, TensorProto.BOOL)
_QUANTIZED_TYPES = (TensorProto.INT8, TensorProto.UINT8)
_HEAVY = 0.05
_NONE: frozenset[Weight] = frozenset()


class Parameters:
    """Stored tensors, but for buffers, single numbers, positions, masks and quantization's scales.

    The `helpers` read none of their own.
    """

    def __init__(self, scope: Scope, constants: Set[int], helpers: Set[int]) -> None:
        self._scope, self._constants, self._helpers = scope, constants, helpers
        self._known: dict[Node, frozenset[Weight]] = {}
        self._unpacked: dict[Weight, int] = {}  # The sizes of those with several in a byte.

    def count(self, nodes: Iterable[Node]) -> int:
        """A tensor that several of the nodes read counts once."""
        weights = {weight for node in self._readers.intersection(nodes) for weight in self.of(node)}
        return sum(self._unpacked.get(weight, weight.size) for weight in weights)

    def is_heavy(self, node: Node) -> bool:
        """Whether it alone has a good part of the graph's parameters, as an embedding does."""
        own = self.count([node])
        return own > 0 and own > _HEAVY * self._total

    @cached_property
    def _readers(self) -> set[Node]:
        """The nodes that may read a weight. Most read none."""
        graph = self._scope.graph
        made = (name for n in graph.nodes if n.id in self._constants for name in n.outputs)
        stored = {*graph.weights, *made, *(graph.captures if self._scope.outer else ())}
        return {n for n in graph.nodes if n.subgraphs or not stored.isdisjoint(n.inputs)}

    @cached_property
    def _total(self) -> int:
        return self.count(node for node in self._readers if node.id not in self._helpers)

    @cached_property
    def _exported(self) -> Exported:
        return Exported(self._scope.revision.graph)

    def of(self, node: Node, scope: Scope | None = None) -> frozenset[Weight]:
        """Those that it reads, through constant nodes and in its subgraphs too."""
        if not scope and node not in self._readers:
            return _NONE
        if node not in self._known:
            scope = scope or self._scope
            found = self._read_by(node, scope)
            for body in scope.subgraphs(node).values():
                found.update(*(self.of(inner, body) for inner in body.graph.nodes))
            self._known[node] = frozenset(found)
        return self._known[node]

    def _read_by(self, node: Node, scope: Scope) -> set[Weight]:
        found, seen, unvisited = set(), {node}, [node]
        while unvisited:
            reader = unvisited.pop()
            for slot, name in enumerate(reader.inputs):
                producer = scope.producer(name)
                if producer and producer.id not in self._constants:
                    continue
                if not _may_be_learned(reader, slot, scope):
                    continue
                if stored := scope.constant(name):
                    is_number = stored.size == 1 and traits.role_of(reader.op, slot) != "bias"
                    if is_number or stored.type_code in _POSITIONS_AND_MASKS:
                        continue
                    if weight := self._exported.parameter(name, stored):
                        found.add(weight)
                        self._note_packing(reader, slot, weight)
                elif producer and producer not in seen:
                    seen.add(producer)
                    unvisited.append(producer)
        return found

    def _note_packing(self, reader: Node, slot: int, weight: Weight) -> None:
        if reader.op in traits.MATRIX_PRODUCTS and traits.role_of(reader.op, slot) == "weight":
            rows, columns = reader.attributes.get("K"), reader.attributes.get("N")
            if isinstance(rows, int) and isinstance(columns, int):
                self._unpacked[weight] = rows * columns


def _may_be_learned(reader: Node, slot: int, scope: Scope) -> bool:
    if reader.op == "Mul" and len(reader.inputs) == 2:
        return not _takes_scale(reader.inputs[1 - slot], scope)
    is_mean = traits.role_of(reader.op, slot + 1) == "variance"
    return not is_mean and traits.role_of(reader.op, slot) not in _NOT_LEARNED


def _takes_scale(name: str, scope: Scope) -> bool:
    """Whether this is a quantizer's own scale, or quantized numbers that were cast to floats."""
    producer = scope.producer(name)
    if producer and producer.op == "Cast" and producer.inputs:
        stored, before = scope.constant(producer.inputs[0]), scope.producer(producer.inputs[0])
        if stored:
            return stored.type_code in _QUANTIZED_TYPES
        return bool(before and before.op in traits.INTEGER_PRODUCTS)
    return bool(producer and producer.op in traits.QUANTIZERS and name != producer.outputs[0])
