"""All that makes a model invalid, found without running it."""

from collections.abc import Iterable, Iterator, Mapping

import onnx

from onnx_inspect.cache import cached_while_alive
from onnx_inspect.findings import Code, Finding
from onnx_inspect.gc_pause import gc_paused
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.inference import Types, infer_types, skeleton
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.scope import Scope, nested_scopes
from onnx_inspect.model.structure import check_structure, invalid
from onnx_inspect.model.types import ValueType
from onnx_inspect.ops.call import InvalidNode, worded
from onnx_inspect.ops.operation import check_form
from onnx_inspect.ops.schema import UNKNOWN, Schema, TypeKey, find_schema
from onnx_inspect.ops.traits import CONTROL_FLOW
from onnx_inspect.tensors.values import DTYPES, DType, dtype_name

_UNTYPED = ValueType()


@cached_while_alive
@gc_paused()
def check_validity(revision: Revision) -> tuple[Finding, ...]:
    """Faults of order, names and types or, if there are none, what onnx's checker objects to."""
    faults = (*check_structure(revision), *_check_nodes(revision))
    return faults or tuple(_ask_checker(revision))


def _check_nodes(revision: Revision) -> Iterator[Finding]:
    if not revision.opsets:
        yield Finding("invalid", "the model imports no opset; the file may be truncated")
        return
    types = infer_types(revision, trust_declared=False)
    # A function's nodes have no types, nor all their attributes, until it is called.
    spoiled: set[str] = set()  # What follows from a wrong type is no fault of its own.
    for scope in nested_scopes(Scope.of(revision)):
        graph = scope.graph
        known = _visible_types(scope, types)
        for node in graph.order:
            opset = revision.opsets.get(node.domain)
            schema = (
                opset
                and not revision.function_of(node)
                and find_schema(node.domain, node.op, opset)
            )
            if not spoiled.isdisjoint(node.inputs):
                spoiled.update(filter(None, node.outputs))
            elif schema and (
                fault := _check_node(node, schema, known, scope)
                or _check_bodies(node, known, types, scope)
            ):
                spoiled.update(filter(None, node.outputs))
                yield fault
        yield from _check_declared(scope, types[graph], spoiled)


def _visible_types(scope: Scope, types: Types) -> Mapping[str, ValueType]:
    """Those of a graph's own values, and of the ones that it captures."""
    if not scope.outer:
        return types[scope.graph]
    homes = ((name, scope.home(name) or scope) for name in scope.graph.captures)
    captured = {name: types[home.graph].get(name, _UNTYPED) for name, home in homes}
    return {**captured, **types[scope.graph]}


def _check_node(
    node: Node, schema: Schema, types: Mapping[str, ValueType], scope: Scope
) -> Finding | None:
    try:
        check_form(node, schema)
        keys = tuple(_key(types.get(name, _UNTYPED)) if name else None for name in node.inputs)
        schema.result_types(keys, len(node.outputs))
    except InvalidNode as error:
        names = [node.inputs[suspect.input] for suspect in error.suspects]
        # Of two types that clash, the odd one is likelier a stored value or a Cast than the data.
        names.sort(key=lambda name: not _is_chosen(name, scope))
        origins = (maker.label if (maker := scope.producer(name)) else name for name in names)
        causes = tuple(dict.fromkeys(origins))
        message = worded(error.message, node.inputs)
        fix = "repair-types" if len(names) > 1 else None
        code: Code = "operand types" if names else "node form"
        return invalid(scope, node, code, message, causes=causes, fix=fix)
    return None


def _check_bodies(
    node: Node, known: Mapping[str, ValueType], types: Types, scope: Scope
) -> Finding | None:
    """Both branches of an If give one type, and a loop carries one type through its body."""
    if not node.subgraphs or node.op not in CONTROL_FLOW:
        return None

    def ports(graph: Graph, names: Iterable[str], role: str) -> list[tuple[str, DType | None]]:
        return [(f"'{n}', {role},", types[graph].get(n, _UNTYPED).dtype) for n in names]

    if node.op == "If":
        sides = [ports(g, g.output_names, f"from {key}") for key, g in node.subgraphs.items()]
        pairs = list(zip(sides[0], sides[-1], strict=False))
    else:
        body = node.subgraphs["body"]
        fed = [(f"'{name}'", known.get(name, _UNTYPED).dtype) for name in node.inputs]
        taken = ports(body, body.input_names, "its body's input")
        given = ports(body, body.output_names, "its body's output")
        carried = taken[1:] if node.op == "Loop" else taken[: -node.attributes["num_scan_inputs"]]
        # From the end, since the Scan of opset 8 has one input more than its body.
        pairs = [*zip(fed[::-1], taken[::-1], strict=False), *zip(carried, given, strict=False)]
    for (first, one), (second, other) in pairs:
        if one is not None and other is not None and one != other:
            message = (
                f"{first} is {dtype_name(one)} and {second} is {dtype_name(other)}, "
                f"but {node.op} needs one type for both"
            )
            return invalid(scope, node, "body types", message, fix="repair-types")
    return None


def _check_declared(
    scope: Scope, types: Mapping[str, ValueType], spoiled: set[str]
) -> Iterator[Finding]:
    """The first value whose element type is not the declared one, which onnxruntime refuses."""
    graph, wrong = scope.graph, {}
    for name, info in graph.declared.items():
        actual = types.get(name, _UNTYPED).dtype
        if name in graph.weights:
            actual = DTYPES.get(graph.weights[name].type_code)
        if actual is not None and name not in spoiled:
            declared = ValueType.of(info.type).dtype
            if declared is not None and declared != actual:
                wrong[name] = (
                    f"'{name}' is {dtype_name(actual)}, but is declared {dtype_name(declared)}"
                )
    if not wrong:
        return
    computed = (name for node in graph.order for name in node.outputs)
    name = next(name for name in (*graph.weights, *computed, *wrong) if name in wrong)
    message = wrong[name] + (f" ({len(wrong) - 1} more like it)" if len(wrong) > 1 else "")
    node = graph.producers.get(name)
    causes = () if node else (name,)
    yield invalid(scope, node, "declared type", message, causes=causes, fix="repair-types")


def _key(known: ValueType) -> TypeKey:
    return UNKNOWN if known.containers or known.dtype is None else known.dtype


def _is_chosen(name: str, scope: Scope) -> bool:
    producer = scope.producer(name)
    return bool(scope.constant(name) or (producer and producer.op in ("Cast", "ConstantOfShape")))


def _ask_checker(revision: Revision) -> Iterator[Finding]:
    try:
        onnx.checker.check_model(skeleton(revision), full_check=True)
    except Exception as error:  # Its C++ errors arrive as many Python types.
        said = " ".join(str(error).split())
        yield Finding("invalid", f"onnx's checker objects: {said[:300]}", "warning")
