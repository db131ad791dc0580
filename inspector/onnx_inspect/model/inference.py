"""onnx's own inference of types and shapes. It is quick, but loses most computed sizes."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import onnx
from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto

from onnx_inspect.cache import cached_while_alive
from onnx_inspect.errors import InspectError
from onnx_inspect.model.export import to_proto
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.types import ValueType
from onnx_inspect.model.weight import Weight
from onnx_inspect.tensors.values import DTYPES

Types = Mapping[Graph, Mapping[str, ValueType]]

# Shapes, axes and pads are far smaller than this, and no other tensor's values decide a shape.
_SMALL = 256


def infer_types(revision: Revision, *, trust_declared: bool = True) -> Types:
    """For each graph, what is known of the values that it defines. Unknown ones are absent.

    Without `trust_declared`, only the declarations of inputs count.
    """
    return _infer(revision, trust_declared)


def skeleton(revision: Revision) -> ModelProto:
    """The model for onnx's checker and inference: its large weights have a type and no values."""
    return to_proto(revision, _stub)


def _stub(weight: Weight) -> TensorProto | None:
    with suppress(InspectError):
        if weight.size <= _SMALL:
            return onnx.numpy_helper.from_array(weight.array) if weight.is_external else None
    stub = TensorProto(data_type=weight.type_code, dims=weight.shape)
    stub.data_location = TensorProto.EXTERNAL
    stub.external_data.add(key="location", value="#stub")  # The checker opens no such location.
    return stub


@cached_while_alive
def _infer(revision: Revision, trust_declared: bool) -> Types:
    main = _prepared(revision.graph, trust_declared)
    fixed = (weight for weight in main.initializers if weight.name not in revision.overridable)
    main = replace(main, initializers=tuple(fixed))
    model = inferred = skeleton(replace(revision, graph=main))
    with suppress(Exception):  # Broken models raise errors of many kinds.
        inferred = onnx.shape_inference.infer_shapes(model)
    types = {graph: _stored_types(graph) for graph in revision.graphs()}
    _add_inferred(revision.graph, inferred.graph, types)
    return types


def _prepared(graph: Graph, trust_declared: bool) -> Graph:
    """Sorted, at every depth, and without the declarations that are not to count."""

    def prepared(node: Node) -> Node:
        inner = {name: _prepared(g, trust_declared) for name, g in node.subgraphs.items()}
        return replace(node, subgraphs=inner) if inner else node

    graph = replace(graph, nodes=tuple(map(prepared, graph.order)))
    if trust_declared:
        return graph
    bare = (ValueInfoProto(name=o.name) if o.name in graph.producers else o for o in graph.outputs)
    return replace(graph, value_info=(), outputs=tuple(bare))


def _stored_types(graph: Graph) -> dict[str, ValueType]:
    return {w.name: ValueType(DTYPES.get(w.type_code), w.shape) for w in graph.initializers}


def _add_inferred(
    graph: Graph, proto: GraphProto, types: dict[Graph, dict[str, ValueType]]
) -> None:
    computed = (i for i in (*proto.value_info, *proto.output) if i.name in graph.producers)
    for info in (*computed, *proto.input):
        if info.type.WhichOneof("value"):
            types[graph][info.name] = ValueType.of(info.type)
    for node, written in zip(graph.order, proto.node, strict=True):
        for attribute in written.attribute if node.subgraphs else ():
            if inner := node.subgraphs.get(attribute.name):
                _add_inferred(inner, attribute.g, types)
