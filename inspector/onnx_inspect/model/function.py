"""Functions: a body of nodes, and its attributes filled in for one call."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from onnx import AttributeProto, FunctionProto, NodeProto

from onnx_inspect.model.build import Builder, opsets_of
from onnx_inspect.model.graph import Graph, Node


@dataclass(frozen=True, eq=False)
class Function:
    """`body` overrides the proto's nodes. `default_graphs` are its defaults that are graphs."""

    proto: FunctionProto
    body: Graph
    default_graphs: Mapping[str, Graph]
    index: int = 0  # Its place among those of the file.

    @classmethod
    def of(cls, proto: FunctionProto, builder: Builder, index: int = 0) -> "Function":
        defaults = (a for a in proto.attribute_proto if a.type == AttributeProto.GRAPH)
        graphs = {default.name: builder.graph(default.g) for default in defaults}
        return cls(proto, builder.function_body(proto), graphs, index)

    @property
    def opsets(self) -> dict[str, int]:
        return opsets_of(self.proto.opset_import)

    def called_by(self, caller: Node) -> Graph:
        """The body with the caller's attributes. Its nodes keep their ids in every call."""
        given = {a.name: a for a in (*self.proto.attribute_proto, *caller.proto.attribute)}
        return _fill_graph(self.body, given, {**self.default_graphs, **caller.subgraphs})


def _fill_graph(
    graph: Graph, given: Mapping[str, AttributeProto], graphs: Mapping[str, Graph]
) -> Graph:
    return replace(graph, nodes=tuple(_fill_node(node, given, graphs) for node in graph.nodes))


def _fill_node(
    node: Node, given: Mapping[str, AttributeProto], graphs: Mapping[str, Graph]
) -> Node:
    if not node.subgraphs and not any(a.ref_attr_name for a in node.proto.attribute):
        return node
    proto = NodeProto()
    proto.CopyFrom(node.proto)
    del proto.attribute[:]
    subgraphs = {}
    for attribute in node.proto.attribute:
        name, reference = attribute.name, attribute.ref_attr_name
        if reference and reference not in given:
            continue
        proto.attribute.append(given[reference] if reference else attribute)
        proto.attribute[-1].name = name
        if reference in graphs:
            subgraphs[name] = graphs[reference]
        elif name in node.subgraphs:
            subgraphs[name] = _fill_graph(node.subgraphs[name], given, graphs)
    return replace(node, proto=proto, subgraphs=subgraphs)
