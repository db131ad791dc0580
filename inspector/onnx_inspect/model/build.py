"""Nodes and graphs from protos."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, ValueInfoProto, helper

from onnx_inspect.model.external import DataFiles
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.weight import Weight

new_node_id = itertools.count().__next__
_NO_SUBGRAPHS: Mapping[str, Graph] = MappingProxyType({})


def standard_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def opsets_of(imports: Iterable[Any]) -> dict[str, int]:
    return {standard_domain(entry.domain): entry.version for entry in imports}


@dataclass(frozen=True)
class Builder:
    """Wraps protos without copying them. Each node gets an id that no other has."""

    files: DataFiles | None = None

    def graph(self, proto: GraphProto) -> Graph:
        dense = (Weight(tensor.name, tensor, self.files) for tensor in proto.initializer)
        sparse = (Weight(s.values.name, s, self.files) for s in proto.sparse_initializer)
        return Graph(
            proto,
            tuple(self._nodes(proto.node)),
            tuple(proto.input),
            tuple(proto.output),
            (*dense, *sparse),
            tuple(proto.value_info),
        )

    def function_body(self, proto: FunctionProto) -> Graph:
        return Graph(
            GraphProto(name=proto.name),
            tuple(self._nodes(proto.node)),
            tuple(ValueInfoProto(name=name) for name in proto.input),
            tuple(ValueInfoProto(name=name) for name in proto.output),
        )

    def node(self, proto: NodeProto, index: int = 0) -> Node:
        graphs = {
            a.name: self.graph(a.g) for a in proto.attribute if a.type == AttributeProto.GRAPH
        }
        return Node(
            new_node_id(),
            proto,
            proto.op_type,
            standard_domain(proto.domain),
            proto.name,
            tuple(proto.input),
            tuple(proto.output),
            graphs or _NO_SUBGRAPHS,
            index,
            self.files,
        )

    def _nodes(self, protos: Iterable[NodeProto]) -> Iterator[Node]:
        return (self.node(proto, index) for index, proto in enumerate(protos))


def make_node(
    op: str,
    inputs: Sequence[str],
    outputs: Sequence[str],
    *,
    name: str = "",
    made_by: str | None = None,
    **attributes: Any,
) -> Node:
    """A node that the file did not have."""
    proto = helper.make_node(op, inputs, outputs, name=name, **attributes)
    return replace(Builder().node(proto), made_by=made_by)
