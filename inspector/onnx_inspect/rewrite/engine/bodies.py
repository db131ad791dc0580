"""The body of a function as a model of its own, so that rules can simplify it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce

from onnx_inspect.model.build import make_node
from onnx_inspect.model.editing import declaration, with_subgraphs
from onnx_inspect.model.function import Function
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.revision import FunctionKey, Revision
from onnx_inspect.model.weight import Weight
from onnx_inspect.rewrite.engine.draft import Draft
from onnx_inspect.rewrite.engine.proof import facts_of
from onnx_inspect.shapes.facts import Facts

# No rule knows this domain, so none misreads a node that takes an attribute from the caller.
_OPAQUE = "(set by the caller) "


def with_bodies(revision: Revision, change: Callable[[Revision], Revision]) -> Revision:
    """Change each function that is called. Its inputs have the types that all its calls give."""
    calls: dict[Function, list[list[Facts]]] = {}
    functions = dict(revision.functions)
    _note_calls(revision, calls)
    for key, function in _callers_first(revision):
        if function not in calls:
            continue
        before = _as_model(revision, function, calls[function])
        after = change(before)
        _note_calls(replace(after, functions=revision.functions), calls)
        if after is not before and after.opsets.items() <= before.opsets.items():
            functions[key] = replace(function, body=_as_body(after.graph, function.body))
    return revision if functions == revision.functions else replace(revision, functions=functions)


def _callers_first(revision: Revision) -> Iterator[tuple[FunctionKey, Function]]:
    """Without those that call themselves. A caller reaches more graphs than what it calls."""
    reach = {
        function: {graph for node in function.body.nodes for graph in revision.graphs_under(node)}
        for function in revision.functions.values()
    }
    if not any(function.body in graphs for function, graphs in reach.items()):
        yield from sorted(revision.functions.items(), key=lambda item: -len(reach[item[1]]))


def _note_calls(model: Revision, calls: dict[Function, list[list[Facts]]]) -> None:
    draft = Draft(model)
    for node_id, home in draft.homes.items():
        node = _plain(home.nodes[node_id])
        if function := model.function_of(node):
            given = [facts_of(home, name) if name else Facts() for name in node.inputs]
            calls.setdefault(function, []).append(given)


def _as_model(revision: Revision, function: Function, calls: list[list[Facts]]) -> Revision:
    inputs = []
    for slot, name in enumerate(function.body.input_names):
        facts = reduce(
            Facts.common, (call[slot] if slot < len(call) else Facts() for call in calls)
        )
        inputs.append(declaration(name, facts.type))
    graph = replace(_mapped(function.body, _opaque), inputs=tuple(inputs))
    opsets = {**revision.opsets, **function.opsets}
    # With the other functions, each body would cost as much as the whole model.
    return replace(revision, graph=graph, opsets=opsets, functions=revision.called_functions(graph))


def _as_body(graph: Graph, old: Graph) -> Graph:
    """A function has no initializers."""
    constants = (
        make_node("Constant", [], [w.name], value=Weight.of("", w.array).to_proto())
        for w in graph.initializers
    )
    return replace(old, nodes=(*constants, *_mapped(graph, _plain).nodes))


def _mapped(graph: Graph, change: Callable[[Node], Node]) -> Graph:
    graph = with_subgraphs(graph, lambda inner: _mapped(inner, change))
    return replace(graph, nodes=tuple(map(change, graph.nodes)))


def _opaque(node: Node) -> Node:
    is_open = any(attribute.ref_attr_name for attribute in node.proto.attribute)
    return replace(node, domain=_OPAQUE + node.domain) if is_open else node


def _plain(node: Node) -> Node:
    is_opaque = node.domain.startswith(_OPAQUE)
    return replace(node, domain=node.domain.removeprefix(_OPAQUE)) if is_opaque else node
