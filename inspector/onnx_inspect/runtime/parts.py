"""Models that show the inside of another: some of its nodes alone, or all of its values."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, TypeProto, ValueInfoProto, helper

from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.revision import FREE_INITIALIZERS, Revision
from onnx_inspect.model.weight import Weight
from onnx_inspect.tensors.values import TYPE_CODES, Value

_MOST_AXES = 8


def exposed(revision: Revision, only: Container[str] | None = None) -> Revision:
    """With the values of the main graph's nodes as outputs."""
    return revision.exposing(n for n in revision.graph.producers if only is None or n in only)


def cut_out(
    nodes: Sequence[Node],
    inputs: Mapping[str, TypeProto],
    opsets: Mapping[str, int],
    weights: Iterable[Weight] = (),
    within: Revision | None = None,
) -> Revision:
    """A model of these nodes alone, with all their values as outputs.

    Names that are neither inputs, weights nor made by the nodes count as left out.
    """
    declared = tuple(helper.make_value_info(name, kind) for name, kind in inputs.items())
    graph = Graph(GraphProto(name="part"), tuple(nodes), declared, (), tuple(weights))
    whole = [
        replace(node, inputs=tuple(name if name in graph.defined else "" for name in node.inputs))
        for node in nodes
    ]
    version = max(within.ir_version, FREE_INITIALIZERS) if within else 8
    functions = within.functions if within else {}
    graph = replace(graph, nodes=tuple(whole))
    return exposed(Revision(ModelProto(), graph, functions, opsets, version))


def typed(
    feed: Mapping[str, Value], declared: Mapping[str, ValueInfoProto] | None = None
) -> dict[str, TypeProto]:
    """The values' types, with free sizes. Only a declaration tells of an optional or empty one."""
    types = {name: _type_of(value, (declared or {}).get(name)) for name, value in feed.items()}
    return {name: kind for name, kind in types.items() if kind}


def _type_of(value: Value, declared: ValueInfoProto | None = None) -> TypeProto | None:
    if declared and declared.type.WhichOneof("value") not in (None, "tensor_type"):
        return declared.type
    if isinstance(value, np.ndarray):
        # Shape inference refuses a Resize whose `sizes` has a free length.
        is_shape = value.dtype == np.int64 and value.ndim == 1 and value.size <= _MOST_AXES
        shape = value.shape if is_shape else [None] * value.ndim
        return helper.make_tensor_type_proto(TYPE_CODES[value.dtype], shape)
    if isinstance(value, list) and value and (item := _type_of(value[0])):
        if item.HasField("tensor_type"):
            item.tensor_type.ClearField("shape")
        return helper.make_sequence_type_proto(item)
    if isinstance(value, dict) and value:
        key, content = (_scalar_type(part) for part in next(iter(value.items())))
        return helper.make_map_type_proto(key, helper.make_tensor_type_proto(content, None))
    return None


def _scalar_type(scalar: object) -> int:
    kinds = {"U": TensorProto.STRING, "O": TensorProto.STRING, "i": TensorProto.INT64}
    return kinds.get(np.asarray(scalar).dtype.kind, TensorProto.FLOAT)
