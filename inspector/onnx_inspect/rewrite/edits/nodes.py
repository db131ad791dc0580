"""Edits of nodes, constants and names."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import AttributeProto

from onnx_inspect.errors import InspectError
from onnx_inspect.model.editing import renamed_graph, with_attributes, with_subgraphs
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.weight import Weight
from onnx_inspect.ops.schema import schema_of
from onnx_inspect.rewrite.edits.address import NoMatch, node_at
from onnx_inspect.rewrite.edits.inputs_outputs import redeclared
from onnx_inspect.rewrite.engine.context import Context
from onnx_inspect.rewrite.engine.draft import Draft, DraftGraph
from onnx_inspect.rewrite.engine.names import names_used_elsewhere, node_names, value_names
from onnx_inspect.rewrite.engine.patch import Patch
from onnx_inspect.rewrite.engine.result import BY_HAND, Applied, Rewritten
from onnx_inspect.rewrite.engine.splice import Declined
from onnx_inspect.tensors.values import TYPE_CODES, DType, Tensor, dtype_name, is_float
from onnx_inspect.text import listed


def set_attribute(revision: Revision, node: str, name: str, value: Any) -> Rewritten:
    target = node_at(revision, node)
    typed = None if value is None else _attribute_value(revision, target, name, value)
    if value is None and name not in target.attributes:
        raise NoMatch(f"{target.label} has no attribute '{name}'")
    changed = with_attributes(target, {name: typed})
    return _patched(revision, target, lambda scope: Patch(rewired=(changed,)))


def set_constant(revision: Revision, name: str, value: Any) -> Rewritten:
    """The constant keeps its element type, and takes the shape of the value."""
    graph, draft = _graph_of(revision, name), Draft(revision)
    scope = next(s for s in (draft.root, *draft.holders) if s.base is graph)
    producer = graph.producers.get(name)
    old = graph.weights.get(name) or (producer and Context(scope, producer, "", {}).weight(name))
    if not old:
        raise InspectError(f"'{name}' is neither an initializer nor the output of a Constant")
    array = _tensor(value, old.dtype, name)
    if producer:
        changed = with_attributes(producer, dict.fromkeys(producer.attributes) | {"value": array})
        return _patched(revision, producer, lambda scope: Patch(rewired=(changed,)))
    new = Weight.of(name, array)
    is_listed = name in graph.input_names and new.shape != old.shape
    types = {name: new.type} if is_listed else {}
    patch = Patch(added_weights=(new,), types=types)
    scope.apply(patch, ())
    scope.forget_types_after(patch)
    return Rewritten(redeclared(revision, draft.freeze()), (Applied(BY_HAND, name),))


def rename_node(revision: Revision, node: str, to: str) -> Rewritten:
    target = node_at(revision, node)
    if not to or to in node_names(revision):
        raise InspectError(f"the name '{to}' is {'taken' if to else 'empty'}")
    draft = Draft(revision)
    draft.homes[target.id].apply(Patch(rewired=(replace(target, name=to),)), ())
    return Rewritten(draft.freeze(), (Applied(BY_HAND, target.label, target.op),))


def rename_value(revision: Revision, name: str, to: str) -> Rewritten:
    home = _graph_of(revision, name)
    if not to or to in value_names(revision):
        raise InspectError(f"the name '{to}' is {'taken' if to else 'empty'}")
    if name in names_used_elsewhere(revision):
        raise InspectError(f"the model's training info or annotations refer to '{name}'")

    def change(graph: Graph) -> Graph:
        return renamed_graph(graph, {name: to}) if graph is home else with_subgraphs(graph, change)

    result = replace(revision, graph=change(revision.graph))
    return Rewritten(result, (Applied(BY_HAND, name),), stand_ins={to: name})


def bypass(revision: Revision, node: str, input: int = 0) -> Rewritten:
    """The readers of the node's first output get one of its inputs instead."""
    target = node_at(revision, node)
    if not 0 <= input < len(target.inputs) or not target.inputs[input]:
        raise InspectError(f"{target.label} has no input {input}")

    def patch(scope: DraftGraph) -> Patch:
        return Context(scope, target, BY_HAND, {}).replace(target, target.inputs[input])

    return _patched(revision, target, patch)


def delete(revision: Revision, node: str) -> Rewritten:
    """Remove a node and all that depends on it, outputs of the model included."""
    target = node_at(revision, node)
    home = next(graph for graph in revision.graph.graphs() if target in graph.nodes)
    doomed = home.downstream([target])
    lost = {name for gone in doomed for name in gone.outputs}
    outputs = tuple(info for info in home.outputs if info.name not in lost)
    if not outputs or (home is not revision.graph and len(outputs) < len(home.outputs)):
        whose = "an output of its subgraph depends" if outputs else "all outputs depend"
        raise InspectError(f"{whose} on {target.label}; bypass it, or reconnect its readers first")

    def change(graph: Graph) -> Graph:
        if graph is not home:
            return with_subgraphs(graph, change)
        nodes = tuple(kept for kept in graph.nodes if kept not in doomed)
        value_info = tuple(info for info in graph.value_info if info.name not in lost)
        return replace(graph, nodes=nodes, outputs=outputs, value_info=value_info)

    result = replace(revision, graph=change(revision.graph))
    return Rewritten(result, (Applied(BY_HAND, target.label, target.op),))


def reconnect(revision: Revision, node: str, input: int, value: str) -> Rewritten:
    """Make an input read another value. An empty name leaves an optional input out."""
    target = node_at(revision, node)
    if not 0 <= input <= len(target.inputs):
        raise InspectError(f"{target.label} has no input {input}")

    def patch(scope: DraftGraph) -> Patch:
        owner = scope.owner(value)
        if value and not owner.defines(value):
            refusal = InspectError if value in value_names(revision) else NoMatch
            raise refusal(f"{target.label} can see no value '{value}'")
        reader, inner = target.id, scope
        while inner is not owner and inner.outer:
            reader, inner = scope.draft.holders[inner], inner.outer
        source = owner.base.producers.get(value)
        if source and source in owner.base.downstream([owner.nodes[reader]]):
            raise InspectError(f"'{value}' depends on {target.label}, so this would make a cycle")
        inputs = (*target.inputs[:input], value, *target.inputs[input + 1 :])
        return Patch(rewired=(replace(target, inputs=inputs),))

    return _patched(revision, target, patch)


def _patched(revision: Revision, node: Node, make: Callable[[DraftGraph], Patch]) -> Rewritten:
    draft = Draft(revision)
    scope = draft.homes[node.id]
    try:
        patch = make(scope)
    except Declined as refusal:
        raise InspectError(f"cannot change {node.label}: {refusal}") from None
    scope.apply(patch, scope.places[node.id])
    scope.forget_types_after(patch)
    done = Applied(BY_HAND, node.label, node.op, node.id)
    return Rewritten(redeclared(revision, draft.freeze()), (done,))


def _graph_of(revision: Revision, name: str) -> Graph:
    """The main graph if it defines the value, or else the one subgraph that does."""
    homes = [graph for graph in revision.graph.graphs() if name in graph.defined]
    if not homes:
        raise NoMatch(f"no value is called '{name}'")
    if len(homes) > 1 and homes[0] is not revision.graph:
        raise InspectError(f"{len(homes)} subgraphs have a value '{name}'")
    return homes[0]


def _attribute_value(revision: Revision, node: Node, name: str, value: Any) -> Any:
    """The value in the type that the schema, or the attribute as it stands, calls for."""
    schema = schema_of(node, revision.opsets)
    kinds = {a.name: a.type for a in node.proto.attribute} | (
        schema.attribute_types if schema else {}
    )
    if schema and name not in kinds:
        raise InspectError(f"{node.op} has no attribute '{name}'; it has {listed(kinds) or 'none'}")
    kind = AttributeProto.AttributeType.Name(kinds[name]).lower() if name in kinds else None
    if kind == "tensor":
        old = node.attributes.get(name)
        return _tensor(value, old.dtype if isinstance(old, Weight) else np.dtype("f"), name)
    if kind is None:  # A new attribute of an unknown operator has the type of its value.
        types = set(map(type, value)) if isinstance(value, list) else {type(value)}
        kind = "string" if str in types else "float" if float in types else "int"
        kind += "s" * isinstance(value, list)
    if kind == "int" and name in ("to", "dtype") and isinstance(value, str):
        value = {dtype_name(dtype): code for dtype, code in TYPE_CODES.items()}.get(value, value)
    if dtype := {"int": np.int64, "float": np.float32, "string": object}.get(kind.rstrip("s")):
        array = _tensor(value, np.dtype(dtype), name)
        if array.ndim == kind.endswith("s"):
            return array.tolist()
    raise InspectError(f"the attribute '{name}' is of type {kind}, which {value!r} is not")


def _tensor(value: Any, dtype: DType, name: str) -> Tensor:
    try:
        with np.errstate(all="raise", under="ignore"):
            array = np.array(value, np.float64 if is_float(dtype) else dtype).astype(dtype)
        if dtype.kind == "O":
            is_exact = all(isinstance(item, str) for item in array.flat)
        else:
            is_exact = None not in np.array(value, object) and (
                is_float(dtype) or np.array_equal(array, value)
            )
    except (ValueError, TypeError, ArithmeticError):
        is_exact = False
    if not is_exact:
        raise InspectError(f"'{name}' holds {dtype_name(dtype)}, which {str(value)[:60]} is not")
    return array
