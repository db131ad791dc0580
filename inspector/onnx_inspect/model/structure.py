"""ONNX's rules on order and names."""

from collections import ChainMap
from collections.abc import Iterator
from difflib import get_close_matches
from functools import partial
from typing import Any

from onnx_inspect.findings import Code, Finding, Reason
from onnx_inspect.model.graph import Node
from onnx_inspect.model.locate import finding_at
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.scope import Scope, nested_scopes, root_scopes
from onnx_inspect.text import counted, listed

# Each name that is defined so far, and how to speak of what defines it.
Defined = ChainMap[str, Node | str]

_MOST_HINTS = 5


def check_structure(revision: Revision) -> Iterator[Finding]:
    for scope in root_scopes(revision):
        yield from _check_names(scope, ChainMap(), hints=iter(range(_MOST_HINTS)))
    for scope in nested_scopes(*root_scopes(revision)):
        yield from _check_node_names(scope)
        if not scope.graph.is_sorted:
            yield from _check_order(scope)


def invalid(scope: Scope, node: Node | None, code: Code, message: str, **details: Any) -> Finding:
    details |= {"path": scope.path, "reason": Reason(code)}
    if node:
        return finding_at(node, "invalid", message, **details)
    return Finding("invalid", message, **details)


def _check_names(scope: Scope, outer: Defined, hints: Iterator[int]) -> Iterator[Finding]:
    graph, defined = scope.graph, outer.new_child()
    own = defined.maps[0]
    repeated = partial(invalid, scope, code="repeated name", fix="unique-names")
    stored = [weight.name for weight in graph.initializers]
    for kind, names in (("an input", graph.input_names), ("an initializer", stored)):
        for name in names:
            if own.get(name) == kind:
                yield repeated(None, message=f"'{name}' is defined twice as {kind}", causes=(name,))
            own[name] = kind

    def undefined(node: Node | None, name: str, message: str) -> Finding:
        # Each search reads every name, so only the first few missing ones get a hint.
        close = next(hints, None) is not None and get_close_matches(name, graph.defined, 1, 0.8)
        hint = f"it may have been renamed: there is a '{close[0]}'" if close else None
        return invalid(scope, node, "undefined name", message, advice=hint)

    for node in graph.nodes:
        for name in node.inputs:
            if name and name not in own and not scope.home(name):
                yield undefined(node, name, f"nothing defines '{name}'")
        for inner in scope.subgraphs(node).values():
            yield from _check_names(inner, defined, hints)
        for name in filter(None, node.outputs):
            if first := own.get(name) or (scope.outer and defined.get(name)):
                what = f"the output of {first.label}" if isinstance(first, Node) else first
                cause = first.label if isinstance(first, Node) else name
                message = f"'{name}' is already defined, as {what}"
                yield repeated(node, message=message, causes=(cause,))
            own.setdefault(name, node)
    for name in graph.output_names:
        if name not in own and not scope.home(name):
            yield undefined(None, name, f"nothing defines the output '{name}'")


def _check_node_names(scope: Scope) -> Iterator[Finding]:
    """onnxruntime turns Constants into initializers, so their names may repeat."""
    named: dict[str, Node] = {}
    for node in scope.graph.nodes:
        if (
            node.name
            and node.op != "Constant"
            and (first := named.setdefault(node.name, node)) is not node
        ):
            message = (
                f"an earlier {first.op} is also called '{node.name}', which onnxruntime refuses"
            )
            yield invalid(scope, node, "repeated node name", message, fix="unique-names")


def _check_order(scope: Scope) -> Iterator[Finding]:
    import networkx as nx

    graph = scope.graph
    flow, position = graph.topology, {node: i for i, node in enumerate(graph.nodes)}
    groups = [sorted(g, key=position.__getitem__) for g in nx.strongly_connected_components(flow)]
    cycles = [g for g in groups if len(g) > 1 or flow.has_edge(g[0], g[0])]
    for cycle in sorted(cycles, key=lambda cycle: position[cycle[0]]):
        labels = [node.label for node in cycle]
        message = f"it depends on its own output, through a cycle of {listed(labels)}"
        yield invalid(scope, cycle[0], "cycle", message, causes=(labels[-1],))
    cycle_of = {node: i for i, cycle in enumerate(cycles) for node in cycle}
    early = [
        (node, name, producer)
        for node in graph.nodes
        for name in node.reads
        if (producer := graph.producers.get(name))
        and position[producer] > position[node]
        and cycle_of.get(node, -1) != cycle_of.get(producer, -2)
    ]
    if early:
        node, name, producer = early[0]
        others = len({reader for reader, _, _ in early}) - 1
        also = f" ({counted(others, 'more node')} out of order)" if others else ""
        message = f"it reads '{name}', but is listed before {producer.label}, which makes it{also}"
        yield invalid(scope, node, "order", message, causes=(producer.label,), fix="sort-nodes")
