"""A model with some nodes in float16, and with Casts only where the types meet."""

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass, replace

import numpy as np
from onnx import TensorProto, ValueInfoProto

from onnx_inspect.model.build import make_node
from onnx_inspect.model.editing import with_attributes
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.scope import Scope, nested_scopes
from onnx_inspect.model.weight import Weight
from onnx_inspect.ops.schema import formal_at, schema_of
from onnx_inspect.ops.traits import PRODUCTS, QUANTIZED, RANDOM, SETTINGS, SHAPE_READERS, role_of
from onnx_inspect.rewrite.engine.names import Names, node_names, value_names
from onnx_inspect.rewrite.precision.aim import TO_FLOAT16
from onnx_inspect.rewrite.precision.hazards import Place, place_of
from onnx_inspect.rewrite.precision.ranges import Ranges, is_float32

_CODES = {"float16": TensorProto.FLOAT16, "float32": TensorProto.FLOAT}


@dataclass(frozen=True)
class HalfForm:
    """The inputs of a node that change their type with it, and the outputs."""

    slots: frozenset[int]
    outputs: frozenset[str]


def half_form(node: Node, revision: Revision, ranges: Ranges) -> HalfForm | None:
    """None for a node that never ran, reads no float32, or has no such form in its schema."""
    schema = schema_of(node, revision.opsets)
    if not schema or node not in ranges.inputs or node.op in QUANTIZED | RANDOM | {"BitCast"}:
        return None
    inputs, outputs = ranges.inputs[node], ranges.outputs.get(node, {})
    if any(isinstance(known.type, str) for known in (*inputs, *outputs.values())):
        return None  # A sequence keeps its type.
    formals = {
        slot: formal_at(schema.onnx.inputs, slot)
        for slot, known in enumerate(inputs)
        if is_float32(known)
    }
    changing = {
        formal.type_str
        for slot, formal in formals.items()
        if "tensor(float16)" in formal.types and role_of(node.op, slot) not in SETTINGS
    }
    results = {
        name: formal_at(schema.onnx.outputs, position).type_str
        for position, name in enumerate(node.outputs)
        if name in outputs and is_float32(outputs[name])
    }
    if not changing or node.op in SHAPE_READERS or node.op.startswith("Optional"):
        return None
    if node.op != "Cast" and not changing.issuperset(results.values()):
        return None
    slots = (slot for slot, formal in formals.items() if formal.type_str in changing)
    return HalfForm(frozenset(slots), frozenset(results))


class Halver:
    """Builds the forms of one model, which share their float16 weights.

    A value keeps its name in its new type. Those that enter or leave a graph stay float32, so the
    state of a loop does.
    """

    def __init__(self, revision: Revision, forms: dict[Node, HalfForm]) -> None:
        self.revision = revision
        self.root = Scope.of(revision)
        self.scopes = list(nested_scopes(self.root))
        self.forms = {node: forms[node] for node in self._worthwhile(forms)}
        self._weights: dict[Weight, Weight] = {}

    def build(self, kept: Set[Node]) -> Revision:
        graph = _Conversion(self, self.forms.keys() - kept).graph(self.root)
        return replace(self.revision, graph=graph)

    def _worthwhile(self, forms: dict[Node, HalfForm]) -> set[Node]:
        """A cheap node with only float32 around it would gain nothing but two Casts."""
        nodes = set(forms)
        for scope in self.scopes:
            for node in nodes.intersection(scope.graph.nodes):
                names = [node.inputs[slot] for slot in forms[node].slots]
                readers = [r for n in node.outputs for r in scope.graph.consumers.get(n, ())]
                neighbours = {*map(scope.producer, names), *readers}
                weighs = any((w := scope.constant(name)) and w.size > 1 for name in names)
                if nodes.isdisjoint(neighbours) and node.op not in PRODUCTS and not weighs:
                    nodes.remove(node)
        return nodes

    def half_of(self, weight: Weight) -> Weight:
        if weight not in self._weights:
            self._weights[weight] = Weight.of(weight.name, weight.array.astype(np.float16))
        return self._weights[weight]


class _Conversion:
    def __init__(self, halver: Halver, halved: Set[Node]) -> None:
        self._halver = halver
        self._forms = {node: halver.forms[node] for node in halved}
        self._values, self._nodes = (
            Names(value_names(halver.revision)),
            Names(node_names(halver.revision)),
        )
        self._copies: dict[Place, str] = {}  # Each value's name in the type that it does not have.
        self._made: defaultdict[Graph, list[Node]] = defaultdict(list)
        self._half = self._half_values()

    def _half_values(self) -> set[Place]:
        """The results of halved nodes, and the constants that only such nodes read."""
        half, full = set[Place](), set[Place]()
        for scope in self._halver.scopes:
            graph = scope.graph
            for node in graph.nodes:
                form = self._forms.get(node)
                for slot, name in enumerate(node.inputs):
                    if scope.constant(name) and node.op not in SHAPE_READERS:
                        (half if form and slot in form.slots else full).add(place_of(scope, name))
                half.update((graph, name) for name in (form.outputs if form else ()))
            full.update(place_of(scope, n) for n in (*graph.input_names, *graph.output_names))
        return half - full

    def graph(self, scope: Scope) -> Graph:
        graph = scope.graph
        for node in graph.order:
            self._add(scope, node)
        weights = (
            self._halver.half_of(weight) if (graph, weight.name) in self._half else weight
            for weight in graph.initializers
        )
        infos = (_as_half(i) if (graph, i.name) in self._half else i for i in graph.value_info)
        nodes = tuple(self._made[graph])
        return replace(graph, nodes=nodes, initializers=tuple(weights), value_info=tuple(infos))

    def _add(self, scope: Scope, node: Node) -> None:
        graph, form = scope.graph, self._forms.get(node)
        if node.constant and (graph, node.outputs[0]) in self._half:
            value = self._halver.half_of(node.constant).array
            node = with_attributes(node, dict.fromkeys(node.attributes) | {"value": value})
        inputs = node.inputs
        if node.op not in SHAPE_READERS:
            slots = form.slots if form else ()
            inputs = tuple(self._read(scope, n, slot in slots) for slot, n in enumerate(inputs))
        bodies = {name: self.graph(inner) for name, inner in scope.subgraphs(node).items()}
        if form and form.outputs and node.op == "Cast":
            node = with_attributes(node, {"to": TensorProto.FLOAT16})
        leaving = [
            n for n in node.outputs if form and n in form.outputs and (graph, n) not in self._half
        ]
        for name in leaving:
            self._copies[graph, name] = self._values.fresh(f"{name}_float16")
        outputs = tuple(self._copies[graph, n] if n in leaving else n for n in node.outputs)
        self._made[graph].append(replace(node, inputs=inputs, outputs=outputs, subgraphs=bodies))
        for name in leaving:
            self._cast(graph, self._copies[graph, name], name, "float32")

    def _read(self, scope: Scope, name: str, as_half: bool) -> str:
        """A captured value is cast where it is defined, and so only once for all iterations."""
        place = place_of(scope, name)
        if as_half == (place in self._half):
            return name
        if place not in self._copies:
            dtype = "float16" if as_half else "float32"
            self._copies[place] = self._values.fresh(f"{name}_{dtype}")
            self._cast(place[0], name, self._copies[place], dtype)
        return self._copies[place]

    def _cast(self, graph: Graph, source: str, result: str, dtype: str) -> None:
        name = self._nodes.fresh(f"{result}_Cast")
        cast = make_node(
            "Cast", [source], [result], name=name, made_by=TO_FLOAT16, to=_CODES[dtype]
        )
        self._made[graph].append(cast)


def _as_half(info: ValueInfoProto) -> ValueInfoProto:
    half = ValueInfoProto()
    half.CopyFrom(info)
    half.type.tensor_type.elem_type = TensorProto.FLOAT16
    return half
