"""Making a model of some nodes of another."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, TypeProto, ValueInfoProto, helper

from onnx_inspect.model.editing import declaration
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.revision import FREE_INITIALIZERS, Revision
from onnx_inspect.model.weight import Weight
from onnx_inspect.tensors.values import TYPE_CODES, Value

_USUAL_IR_VERSION = 8


def cut_out(
    within: Revision,
    nodes: Iterable[Node],
    inputs: Iterable[ValueInfoProto],
    weights: Iterable[Weight] = (),
    outputs: Sequence[ValueInfoProto] | None = None,
) -> Revision:
    """A model like `within`, of these nodes alone. By default, all their values are outputs.

    It keeps the functions that they call, and what the main graph declares of their values.
    """
    graph = Graph(within.graph.proto, tuple(nodes), tuple(inputs), (), tuple(weights))
    if within.ir_version < FREE_INITIALIZERS:
        unlisted = (weight for weight in graph.initializers if weight.name not in graph.input_names)
        listed = (declaration(weight.name, weight.type) for weight in unlisted)
        graph = replace(graph, inputs=(*graph.inputs, *listed))
    if outputs is None:
        outputs = [ValueInfoProto(name=name) for name in graph.producers]
    inner = graph.defined - {*graph.input_names, *(info.name for info in outputs)}
    declared = tuple(info for info in within.graph.value_info if info.name in inner)
    part = replace(within, graph=replace(graph, outputs=tuple(outputs), value_info=declared))
    return replace(part, functions=part.called_functions()) if within.functions else part


def empty_model(opsets: Mapping[str, int], like: Revision | None = None) -> Revision:
    """To hold a part that is to run by itself, with the functions of the model `like`."""
    version = max(like.ir_version, FREE_INITIALIZERS) if like else _USUAL_IR_VERSION
    graph = Graph(GraphProto(name="part"), (), (), ())
    return Revision(ModelProto(), graph, like.functions if like else {}, opsets, version)


def runnable_part(
    within: Revision,
    nodes: Sequence[Node],
    inputs: Mapping[str, TypeProto],
    weights: Sequence[Weight] = (),
    outputs: Sequence[str] | None = None,
) -> Revision:
    """A name that is none of the inputs, weights or nodes' results counts as left out."""
    given = {*inputs, *(weight.name for weight in weights)}
    given.update(name for node in nodes for name in node.outputs)
    whole = (replace(n, inputs=tuple(i if i in given else "" for i in n.inputs)) for n in nodes)
    declared = itertools.starmap(helper.make_value_info, inputs.items())
    results = None if outputs is None else [ValueInfoProto(name=name) for name in outputs]
    return cut_out(within, whole, declared, weights, results)


def typed(
    feed: Mapping[str, Value], declared: Mapping[str, ValueInfoProto] | None = None
) -> dict[str, TypeProto]:
    """The values' types, with their sizes. Only a declaration tells of an optional or empty one."""
    types = {name: _type_of(value, (declared or {}).get(name)) for name, value in feed.items()}
    return {name: kind for name, kind in types.items() if kind}


def common_type(kind: TypeProto, earlier: TypeProto | None) -> TypeProto:
    """With only the sizes free that differ, so that one part serves every iteration of a loop."""
    dims = kind.tensor_type.shape.dim
    if earlier is None or not dims or len(dims) != len(earlier.tensor_type.shape.dim):
        return kind
    pairs = zip(dims, earlier.tensor_type.shape.dim, strict=True)
    shape = [dim.dim_value if dim == other else None for dim, other in pairs]
    return helper.make_tensor_type_proto(kind.tensor_type.elem_type, shape)


def _type_of(value: Value, declared: ValueInfoProto | None = None) -> TypeProto | None:
    if declared and declared.type.WhichOneof("value") not in (None, "tensor_type"):
        return declared.type
    if isinstance(value, np.ndarray):
        return helper.make_tensor_type_proto(TYPE_CODES[value.dtype], value.shape)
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
