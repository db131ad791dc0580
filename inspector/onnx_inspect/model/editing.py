"""Changed copies of nodes, graphs, weights and declarations."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import (
    AttributeProto,
    GraphProto,
    NodeProto,
    TypeProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)

from onnx_inspect.model.build import Builder, new_node_id
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.types import ValueType
from onnx_inspect.model.weight import Weight
from onnx_inspect.tensors.values import TYPE_CODES


def declaration(name: str, kind: ValueType, base: ValueInfoProto | None = None) -> ValueInfoProto:
    """A tensor's declaration, with the doc string and the metadata of `base`."""
    info = renamed_info(base or ValueInfoProto(), name)
    if kind.dtype is not None:
        proto: TypeProto = helper.make_tensor_type_proto(TYPE_CODES[kind.dtype], kind.shape)
        for container in reversed(kind.containers):
            is_sequence = container == "sequence"
            wrap = (
                helper.make_sequence_type_proto if is_sequence else helper.make_optional_type_proto
            )
            proto = wrap(proto)
        info.type.CopyFrom(proto)
    return info


def with_attributes(node: Node, changes: Mapping[str, Any]) -> Node:
    """The node with some attributes set or, by None, taken away."""
    if not changes:
        return node
    proto = NodeProto()
    proto.CopyFrom(node.proto)
    del proto.attribute[:]
    proto.attribute.extend(a for a in node.proto.attribute if a.name not in changes)
    subgraphs = {name: body for name, body in node.subgraphs.items() if name not in changes}
    for name, value in changes.items():
        if isinstance(value, GraphProto):
            subgraphs[name] = Builder().graph(value)
        if isinstance(value, np.ndarray):
            proto.attribute.append(helper.make_attribute(name, numpy_helper.from_array(value)))
        elif isinstance(value, list | tuple) and not value:
            proto.attribute.append(helper.make_attribute(name, [], attr_type=AttributeProto.INTS))
        elif value is not None:
            proto.attribute.append(helper.make_attribute(name, value))
    return replace(node, proto=proto, subgraphs=subgraphs)


def renamed(node: Node, reads: Mapping[str, str], writes: Mapping[str, str] | None = None) -> Node:
    """The node with other names for what it reads, in its subgraphs too, and for what it writes."""
    if not any(n in reads for n in node.reads) and not any(
        n in (writes or ()) for n in node.outputs
    ):
        return node
    return replace(
        node,
        inputs=tuple(reads.get(name, name) for name in node.inputs),
        outputs=tuple((writes or {}).get(name, name) for name in node.outputs),
        subgraphs={
            attribute: renamed_graph(graph, {n: reads[n] for n in graph.captures if n in reads})
            for attribute, graph in node.subgraphs.items()
        },
    )


def renamed_graph(graph: Graph, names: Mapping[str, str]) -> Graph:
    """The graph with other names for some values, whether it defines or captures them."""
    if not names:
        return graph

    def infos(old: tuple[ValueInfoProto, ...]) -> tuple[ValueInfoProto, ...]:
        return tuple(renamed_info(i, names[i.name]) if i.name in names else i for i in old)

    return replace(
        graph,
        nodes=tuple(renamed(node, names, names) for node in graph.nodes),
        inputs=infos(graph.inputs),
        outputs=infos(graph.outputs),
        initializers=tuple(
            renamed_weight(w, names.get(w.name, w.name)) for w in graph.initializers
        ),
        value_info=infos(graph.value_info),
    )


def renamed_weight(weight: Weight, name: str) -> Weight:
    return weight if weight.name == name else replace(weight, name=name)


def renamed_info(info: ValueInfoProto, name: str) -> ValueInfoProto:
    copy = ValueInfoProto()
    copy.CopyFrom(info)
    copy.name = name
    return copy


def renumbered(node: Node) -> Node:
    """A second node like this one: it and the nodes of its subgraphs get ids of their own."""
    subgraphs = {
        attribute: replace(graph, nodes=tuple(map(renumbered, graph.nodes)))
        for attribute, graph in node.subgraphs.items()
    }
    return replace(node, id=new_node_id(), subgraphs=subgraphs)


def with_subgraphs(graph: Graph, change: Callable[[Graph], Graph]) -> Graph:
    def changed(node: Node) -> Node:
        subgraphs = {name: change(inner) for name, inner in node.subgraphs.items()}
        return node if subgraphs == node.subgraphs else replace(node, subgraphs=subgraphs)

    nodes = tuple(map(changed, graph.nodes))
    return graph if nodes == graph.nodes else replace(graph, nodes=nodes)
