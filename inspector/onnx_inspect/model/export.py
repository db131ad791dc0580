"""A revision back into a proto, with all that the tool does not understand left in place."""

from collections.abc import Callable, Collection
from typing import TypeVar, cast

from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet
from onnx import (
    AttributeProto,
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    helper,
)

from onnx_inspect.model.build import opsets_of
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.weight import Weight

# Decides how a dense tensor is written: elsewhere, inline or as a stub. None leaves it as it is.
Store = Callable[[Weight], TensorProto | None]
M = TypeVar("M", bound=Message)

_GRAPH_PARTS = ("node", "input", "output", "initializer", "sparse_initializer", "value_info")


def to_proto(revision: Revision, store: Store = lambda weight: None) -> ModelProto:
    model = _copy_without(revision.proto, ModelProto(), ("graph", "functions"))
    _write_graph(revision.graph, model.graph, store)
    for function in revision.functions.values():
        written = _copy_without(function.proto, model.functions.add(), ("node",))
        for node in function.body.nodes:
            write_node(node, written.node.add(), store)
    if revision.ir_version != model.ir_version:
        model.ir_version = revision.ir_version
    if revision.opsets != opsets_of(model.opset_import):
        del model.opset_import[:]
        model.opset_import.extend(helper.make_opsetid(*pair) for pair in revision.opsets.items())
    return model


def write_node(node: Node, proto: NodeProto, store: Store = lambda weight: None) -> NodeProto:
    if node.subgraphs:
        _copy_without(node.proto, proto, ("attribute",))
        for attribute in node.proto.attribute:
            written = _copy_without(attribute, proto.attribute.add(), ("g",))
            if attribute.HasField("g"):
                _write_graph(node.subgraphs[attribute.name], written.g, store)
    else:
        proto.CopyFrom(node.proto)
    if proto.name != node.name:
        proto.name = node.name
    proto.input[:], proto.output[:] = node.inputs, node.outputs
    for attribute in proto.attribute:
        is_tensor = attribute.type == AttributeProto.TENSOR and not attribute.ref_attr_name
        if is_tensor and (stored := store(node.attributes[attribute.name])):
            name = attribute.t.name
            attribute.t.CopyFrom(stored)
            attribute.t.name = name
    return proto


def _write_graph(graph: Graph, proto: GraphProto, store: Store) -> None:
    _copy_without(graph.proto, proto, _GRAPH_PARTS).SetInParent()
    for node in graph.nodes:
        write_node(node, proto.node.add(), store)
    proto.input.extend(graph.inputs)
    proto.output.extend(graph.outputs)
    proto.value_info.extend(graph.value_info)
    for weight in graph.initializers:
        if isinstance(weight.proto, SparseTensorProto):
            proto.sparse_initializer.add().CopyFrom(weight.proto)
            proto.sparse_initializer[-1].values.name = weight.name
        else:
            proto.initializer.add().CopyFrom(store(weight) or cast(TensorProto, weight.to_proto()))
            proto.initializer[-1].name = weight.name


def _copy_without(source: M, target: M, dropped: Collection[str]) -> M:
    if len(UnknownFieldSet(source)) or isinstance(getattr(source, "doc_string", ""), bytes):
        # Only a whole copy carries the fields of a newer ONNX, or text that is not UTF-8.
        target.CopyFrom(source)
        for name in dropped:
            target.ClearField(name)
    else:
        for field, value in source.ListFields():
            if field.name in dropped:
                continue
            if field.is_repeated or field.message_type:
                getattr(target, field.name).MergeFrom(value)
            else:
                setattr(target, field.name, value)
    return target
