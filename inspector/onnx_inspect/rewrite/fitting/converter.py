"""onnx's version converter. It supplies the nodes and loses much else, so all else is kept."""

import re
from collections.abc import Set
from dataclasses import replace

import onnx
from onnx import GraphProto, NodeProto, version_converter

from onnx_inspect.errors import InspectError
from onnx_inspect.model.build import Builder
from onnx_inspect.model.editing import declaration
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.inference import skeleton
from onnx_inspect.model.revision import FREE_INITIALIZERS, Revision
from onnx_inspect.model.weight import Weight

_FOREIGN = "onnx_inspect.foreign"


def converted(revision: Revision, opset: int, goal: str, aside: Set[str] = frozenset()) -> Revision:
    """The nodes of the operators `aside` stay as they are."""
    if revision.opsets[""] == opset:
        return revision
    model = skeleton(revision)
    model.opset_import.add(domain=_FOREIGN, version=1)
    _set_aside(model.graph, aside)
    try:
        result = version_converter.convert_version(model, opset)
    except Exception as error:  # Its C++ errors arrive as many Python types.
        said = re.sub(r".*failed: ", "", " ".join(str(error).split()))
        raise InspectError(f"cannot {goal}: {said}") from None
    graph = _merged(revision.graph, result.graph, revision.ir_version < FREE_INITIALIZERS)
    return replace(revision, graph=graph, opsets={**revision.opsets, "": opset})


def _set_aside(graph: GraphProto, ops: Set[str]) -> None:
    """The converter skips other domains, but stops at an operator that no opset has."""
    for node in graph.node:
        if not node.domain and (node.op_type in ops or not onnx.defs.has(node.op_type)):
            node.domain = _FOREIGN
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _set_aside(attribute.g, ops)


def _merged(graph: Graph, converted: GraphProto, is_old: bool) -> Graph:
    weights = tuple(Weight(t.name, t) for t in converted.initializer if t.name not in graph.weights)
    listed = (declaration(weight.name, weight.type) for weight in weights if is_old)
    return replace(
        graph,
        nodes=tuple(_merged_node(graph, proto, is_old) for proto in converted.node),
        inputs=(*graph.inputs, *listed),
        initializers=(*graph.initializers, *weights),
    )


def _merged_node(graph: Graph, proto: NodeProto, is_old: bool) -> Node:
    """The converted node, with the id, the doc string and the stored tensors of its original."""
    old = graph.producers.get(next(filter(None, proto.output), ""))
    if not old or old.op != proto.op_type:
        return replace(Builder().node(proto), made_by="convert-opset")
    own = NodeProto()
    own.CopyFrom(old.proto)
    del own.attribute[:]
    kept = {a.name: a for a in old.proto.attribute if a.HasField("t") or a.HasField("g")}
    given = {a.name: a for a in proto.attribute}
    own.attribute.extend(kept.get(name, attribute) for name, attribute in given.items())
    subgraphs = {
        name: _merged(inner, given[name].g, is_old) for name, inner in old.subgraphs.items()
    }
    return replace(
        old, proto=own, inputs=tuple(proto.input), outputs=tuple(proto.output), subgraphs=subgraphs
    )
