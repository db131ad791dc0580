"""Passes that change a model's opset and its IR version."""

import re
from dataclasses import replace

import onnx
from onnx import GraphProto, NodeProto, helper, version_converter

from onnx_inspect.errors import InspectError
from onnx_inspect.model.build import Builder
from onnx_inspect.model.editing import declaration
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.inference import skeleton
from onnx_inspect.model.revision import FREE_INITIALIZERS, Revision
from onnx_inspect.model.weight import Weight
from onnx_inspect.ops.schema import differs_between
from onnx_inspect.rewrite.engine.applier import apply_all
from onnx_inspect.rewrite.engine.context import Context
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.result import Applied, Rewritten
from onnx_inspect.rewrite.engine.rule import rule
from onnx_inspect.rewrite.rules.builders import rank_of
from onnx_inspect.rewrite.rules.whole_model.structure import sort_nodes

_OLDEST_IR = 3
_FUNCTIONS_IR = 8
# Before this opset a Softmax runs over all the axes from its own on, which the converter overlooks.
_ONE_AXIS_SOFTMAX = 13
_FOREIGN = "onnx_inspect.foreign"


def set_ir_version(revision: Revision, version: int | None = None) -> Rewritten:
    """Without a version, the lowest that the model's opsets allow."""
    lowest = _FUNCTIONS_IR if revision.functions else _OLDEST_IR
    if version is None:
        version = max(lowest, FREE_INITIALIZERS, _ir_version_of_opsets(revision))
    if not lowest <= version <= onnx.IR_VERSION:
        raise InspectError(
            f"this model's IR version can be {lowest} to {onnx.IR_VERSION}, and not {version}"
        )
    if version == revision.ir_version:
        return Rewritten(revision)
    graph = revision.graph
    if revision.ir_version < FREE_INITIALIZERS <= version:  # Or they would become overridable.
        graph = replace(graph, inputs=graph.required_inputs)
    elif version < FREE_INITIALIZERS <= revision.ir_version:
        if defaults := revision.overridable:
            raise InspectError(
                f"at IR version {version} the input '{min(defaults)}' could no longer be fed; "
                "if that is meant, apply freeze-defaults first"
            )
        listed = (declaration(weight.name, weight.type) for weight in graph.initializers)
        graph = replace(graph, inputs=(*graph.inputs, *listed))
    change = Applied("set-ir-version", f"IR version {revision.ir_version} to {version}")
    return Rewritten(replace(revision, graph=graph, ir_version=version), (change,))


def convert_opset(revision: Revision, version: int | None = None) -> Rewritten:
    """onnx's converter supplies the nodes. It loses much else, so all else is the revision's."""
    newest, current = onnx.defs.onnx_opset_version(), revision.opsets.get("")
    if version is None or not 1 <= version <= newest:
        raise InspectError(
            f"convert-opset needs an opset from 1 to {newest}, as in convert-opset=17"
        )
    if current is None or current == version:
        return Rewritten(revision)
    if revision.functions:
        raise InspectError("convert-opset cannot convert functions; apply inline-functions first")
    revision = sort_nodes(revision).revision
    if version < _ONE_AXIS_SOFTMAX <= current:
        turned = apply_all(revision, [_softmax_last])
        if miss := next(iter(turned.declined), None):
            raise InspectError(f"cannot convert {miss.label} to opset {version}: {miss.reason}")
        revision = turned.revision
    model = skeleton(revision)
    model.opset_import.add(domain=_FOREIGN, version=1)
    _set_foreign_aside(model.graph)
    try:
        converted = version_converter.convert_version(model, version)
    except Exception as error:  # Its C++ errors arrive as many Python types.
        said = re.sub(r".*failed: ", "", " ".join(str(error).split()))
        raise InspectError(f"cannot convert opset {current} to {version}: {said}") from None
    graph = _merged(revision.graph, converted.graph, revision.ir_version < FREE_INITIALIZERS)
    result = replace(revision, graph=graph, opsets={**revision.opsets, "": version})
    if (needed := _ir_version_of_opsets(result)) > result.ir_version:
        result = set_ir_version(result, needed).revision
    # Each operator that the two opsets define differently is a match, which a check must run.
    changed = (
        Applied("convert-opset", node.label, node.op, node.id)
        for node in revision.graph.walk()
        if not node.domain and node.op != "Constant" and differs_between(node, current, version)
    )
    return Rewritten(result, (Applied("convert-opset", f"opset {current} to {version}"), *changed))


@rule("convert-opset", "Softmax", "LogSoftmax")
def _softmax_last(node: Node, at: Context) -> Patch | None:
    """Softmax<axis=1>(x)  ->  Transpose(Softmax<axis=-1>(Transpose(x))), alike in every opset"""
    if (axis := at.attribute(node, "axis")) == -1:
        return None
    order = list(range(rank_of(at, node.inputs[0])))
    order[axis], order[-1] = order[-1], order[axis]
    if order == sorted(order):
        return None
    [result] = at.copy(node, at.op("Transpose", node.inputs[0], perm=order), axis=len(order) - 1)
    return at.replace(node, at.op("Transpose", result, perm=order))


def _set_foreign_aside(graph: GraphProto) -> None:
    """The converter skips other domains, but stops at an operator that no opset has."""
    for node in graph.node:
        if not node.domain and not onnx.defs.has(node.op_type):
            node.domain = _FOREIGN
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _set_foreign_aside(attribute.g)


def _ir_version_of_opsets(revision: Revision) -> int:
    imports = [helper.make_opsetid(domain, opset) for domain, opset in revision.opsets.items()]
    return helper.find_min_ir_version_for(imports, ignore_unknown=True)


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
