"""Passes that mend the order, the names and the inputs of a whole model."""

from collections import ChainMap
from collections.abc import Callable
from dataclasses import replace

from onnx_inspect.model.editing import renamed, renamed_info, renamed_weight, with_subgraphs
from onnx_inspect.model.graph import Graph
from onnx_inspect.model.revision import Revision
from onnx_inspect.rewrite.engine.names import Names, node_names, value_names
from onnx_inspect.rewrite.engine.result import Applied, Rewritten


def sort_nodes(revision: Revision) -> Rewritten:
    moved: list[Applied] = []

    def in_order(graph: Graph) -> Graph:
        graph = with_subgraphs(graph, in_order)
        if graph.order == graph.nodes:
            return graph
        for node, _ in graph.early_reads(graph.nodes):
            moved.append(Applied("sort-nodes", node.label, node.op))
        return replace(graph, nodes=graph.order)

    result = _with_bodies(revision, in_order)
    return Rewritten(result if moved else revision, tuple(moved))


def unique_names(revision: Revision) -> Rewritten:
    """The first to have a name keeps it. A reader gets the latest value of that name before it."""
    values, nodes = Names(value_names(revision)), Names(node_names(revision))
    changed: list[Applied] = []

    def unique(graph: Graph, outer: ChainMap[str, str]) -> Graph:
        meant, labels = outer.new_child(), set()
        own = meant.maps[0]
        own.update((name, name) for name in graph.input_names)
        weights, stored = [], set()
        for weight in reversed(graph.initializers):  # The last of a name is the one that counts.
            if weight.name in stored:
                changed.append(Applied("unique-names", weight.name))
                weight = renamed_weight(weight, values.fresh(weight.name))
            stored.add(weight.name)
            weights.append(weight)
        own.update((name, name) for name in stored)
        inputs = {info.name: info for info in graph.inputs}
        changed.extend([Applied("unique-names", "inputs")] * (len(graph.inputs) - len(inputs)))
        result = []
        for old in graph.nodes:
            subgraphs = {name: unique(inner, meant) for name, inner in old.subgraphs.items()}
            reads = tuple(meant.get(name, name) for name in old.inputs)
            writes = []
            for name in old.outputs:
                own[name] = values.fresh(name) if name and name in meant else name
                writes.append(own[name])
            label = nodes.fresh(old.name) if old.name and old.name in labels else old.name
            labels.add(label)
            if (label, tuple(writes)) != (old.name, old.outputs):
                changed.append(Applied("unique-names", old.label, old.op))
            result.append(
                replace(old, name=label, inputs=reads, outputs=tuple(writes), subgraphs=subgraphs)
            )
        graph = replace(
            graph,
            nodes=tuple(result),
            inputs=tuple(inputs.values()),
            initializers=tuple(reversed(weights)),
        )
        moved = {name: meant[name] for name in graph.output_names if meant.get(name, name) != name}
        if len(outer.maps) == 1:
            return _keep_output_names(graph, moved)
        outputs = (renamed_info(o, moved.get(o.name, o.name)) for o in graph.outputs)
        return replace(graph, outputs=tuple(outputs))

    result = _with_bodies(revision, lambda graph: unique(graph, ChainMap()))
    return Rewritten(result if changed else revision, tuple(changed))


def freeze_defaults(revision: Revision) -> Rewritten:
    """Some exporters list every weight as an input, which keeps all passes away from it."""
    if not (names := revision.overridable):
        return Rewritten(revision)
    inputs = tuple(info for info in revision.graph.inputs if info.name not in names)
    result = replace(revision, graph=replace(revision.graph, inputs=inputs))
    return Rewritten(result, tuple(Applied("freeze-defaults", name) for name in sorted(names)))


def _keep_output_names(graph: Graph, moved: dict[str, str]) -> Graph:
    """Callers know an output by its name, so its last value swaps names with the first."""
    swaps = {old: new for old, new in moved.items() if old in graph.producers}
    swaps |= {new: old for old, new in swaps.items()}
    return replace(graph, nodes=tuple(renamed(node, swaps, swaps) for node in graph.nodes))


def _with_bodies(revision: Revision, change: Callable[[Graph], Graph]) -> Revision:
    graph = change(revision.graph)
    functions = {key: replace(f, body=change(f.body)) for key, f in revision.functions.items()}
    return replace(revision, graph=graph, functions=functions)
