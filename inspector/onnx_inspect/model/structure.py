"""ONNX's rules on order and names."""

from collections import ChainMap
from collections.abc import Iterator
from difflib import get_close_matches

import networkx as nx

from onnx_inspect.findings import Finding, Nesting
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.locate import finding_at
from onnx_inspect.model.revision import Revision
from onnx_inspect.text import counted, listed

Way = tuple[Nesting, ...]
# Each name that is defined so far, and how to speak of what defines it.
Defined = ChainMap[str, Node | str]

_MOST_HINTS = 5


def placed_graphs(revision: Revision) -> Iterator[tuple[Graph, Way, tuple[Graph, ...]]]:
    """Each graph, with the way to it and the graphs around it, innermost first."""
    unvisited: list[tuple[Graph, Way, tuple[Graph, ...]]] = list(_roots(revision))
    for graph, path, around in unvisited:
        yield graph, path, around
        for node in graph.nodes if graph.subgraphs else ():
            for name, inner in node.subgraphs.items():
                unvisited.append((inner, (*path, Nesting(node.label, name)), (graph, *around)))


def check_structure(revision: Revision) -> Iterator[Finding]:
    for graph, path, _ in _roots(revision):
        yield from _check_names(graph, path, ChainMap(), (), hints=iter(range(_MOST_HINTS)))
    for graph, path, _ in placed_graphs(revision):
        yield from _check_node_names(graph, path)
        if not graph.is_sorted:
            yield from _check_order(graph, path)


def _roots(revision: Revision) -> Iterator[tuple[Graph, Way, tuple[Graph, ...]]]:
    yield revision.graph, (), ()
    for (_, name, _), function in revision.functions.items():
        yield function.body, (Nesting(name, "function"),), ()


def _check_names(
    graph: Graph, path: Way, outer: Defined, around: tuple[Graph, ...], hints: Iterator[int]
) -> Iterator[Finding]:
    defined, scopes = outer.new_child(), (graph, *around)
    own = defined.maps[0]
    stored = [weight.name for weight in graph.initializers]
    for kind, names in (("an input", graph.input_names), ("an initializer", stored)):
        for name in names:
            if own.get(name) == kind:
                message = f"'{name}' is defined twice as {kind}"
                yield Finding("invalid", message, path=path, causes=(name,), fix="unique-names")
            own[name] = kind

    def is_missing(name: str) -> bool:
        return name not in own and not any(name in scope.defined for scope in scopes)

    def hint(name: str) -> str | None:
        # Each search reads every name, so only the first few missing ones get a hint.
        close = next(hints, None) is not None and get_close_matches(name, graph.defined, 1, 0.8)
        return f"it may have been renamed: there is a '{close[0]}'" if close else None

    for node in graph.nodes:
        for name in node.inputs:
            if name and is_missing(name):
                message = f"nothing defines '{name}'"
                yield finding_at(node, "invalid", message, path=path, advice=hint(name))
        for name, inner in node.subgraphs.items():
            deeper = (*path, Nesting(node.label, name))
            yield from _check_names(inner, deeper, defined, scopes, hints)
        for name in filter(None, node.outputs):
            if first := own.get(name) or (around and defined.get(name)):
                what = f"the output of {first.label}" if isinstance(first, Node) else first
                cause = first.label if isinstance(first, Node) else name
                message = f"'{name}' is already defined, as {what}"
                yield finding_at(
                    node, "invalid", message, path=path, causes=(cause,), fix="unique-names"
                )
            own.setdefault(name, node)
    for name in filter(is_missing, graph.output_names):
        message = f"nothing defines the output '{name}'"
        yield Finding("invalid", message, path=path, advice=hint(name))


def _check_node_names(graph: Graph, path: Way) -> Iterator[Finding]:
    """onnxruntime turns Constants into initializers, so their names may repeat."""
    named: dict[str, Node] = {}
    for node in graph.nodes:
        if (
            node.name
            and node.op != "Constant"
            and (first := named.setdefault(node.name, node)) is not node
        ):
            message = (
                f"an earlier {first.op} is also called '{node.name}', which onnxruntime refuses"
            )
            yield finding_at(node, "invalid", message, path=path, fix="unique-names")


def _check_order(graph: Graph, path: Way) -> Iterator[Finding]:
    flow, position = graph.topology, {node: i for i, node in enumerate(graph.nodes)}
    groups = [sorted(g, key=position.__getitem__) for g in nx.strongly_connected_components(flow)]
    cycles = [g for g in groups if len(g) > 1 or flow.has_edge(g[0], g[0])]
    for cycle in sorted(cycles, key=lambda cycle: position[cycle[0]]):
        labels = [node.label for node in cycle]
        message = f"it depends on its own output, through a cycle of {listed(labels)}"
        yield finding_at(cycle[0], "invalid", message, path=path, causes=(labels[-1],))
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
        yield finding_at(
            node, "invalid", message, path=path, causes=(producer.label,), fix="sort-nodes"
        )
