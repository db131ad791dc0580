"""The nodes that only serve their readers: arithmetic on shapes, and Quantize/Dequantize pairs."""

from collections.abc import Set

from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.scope import Scope
from onnx_inspect.ops.traits import RANDOM, SETTINGS, SHAPE_READERS, role_of


def shape_nodes(scope: Scope, constants: Set[int]) -> set[int]:
    """Those that compute sizes. A mask or a range that is made from sizes is data again."""
    graph = scope.graph
    if not any(node.op in SHAPE_READERS for node in graph.nodes):
        return set()

    def is_constant(name: str) -> bool:
        producer = scope.producer(name)
        return producer.id in constants if producer else scope.constant(name) is not None

    derived: list[Node] = []  # These depend on no element of any input.
    from_sizes: set[str] = set()
    sizes: set[str] = set()
    found: set[int] = set()
    outputs = set(graph.output_names)
    for node in graph.order:
        if node.op not in SHAPE_READERS:
            if from_sizes.isdisjoint(node.inputs) or node.subgraphs or node.op in RANDOM:
                continue
            free = [(i, n) for i, n in enumerate(node.inputs) if n and not is_constant(n)]
            if node.domain or not all(name in from_sizes for _, name in free):
                continue
        else:
            free = []
        from_sizes.update(filter(None, node.outputs))
        if not outputs.isdisjoint(node.outputs):
            continue
        derived.append(node)
        if all(name in sizes and role_of(node.op, slot) not in SETTINGS for slot, name in free):
            sizes.update(node.outputs)
            found.add(node.id)
    for node in reversed(derived):
        if node.id not in found and _only_sets_shapes(node, graph, found):
            found.add(node.id)
    return found


def _only_sets_shapes(node: Node, graph: Graph, found: Set[int]) -> bool:
    for name in node.outputs:
        for reader in graph.consumers.get(name, ()):
            roles = {role_of(reader.op, i) for i, read in enumerate(reader.inputs) if read == name}
            if reader.id not in found and not (roles and roles <= SETTINGS):
                return False
    return True


def quantizing_pairs(graph: Graph) -> set[int]:
    """Each QuantizeLinear that is only dequantized again, and the nodes that do so."""
    found: set[int] = set()
    for node in graph.nodes:
        if node.op == "QuantizeLinear" and node.inputs and node.outputs:
            readers = graph.consumers.get(node.outputs[0], [])
            undo = all(r.op == "DequantizeLinear" and r.inputs[:1] == node.outputs for r in readers)
            made = [name for each in (node, *readers) for name in each.outputs]
            if readers and undo and not any(name in graph.output_names for name in made):
                found.update(each.id for each in (node, *readers))
    return found


def by_reader(graph: Graph, helpers: Set[int]) -> dict[int | None, list[Node]]:
    """The helpers, by the id of the first other node that they serve. None has the unread ones."""
    served: dict[int, int | None] = {}
    own = [node for node in graph.order if node.id in helpers] if helpers else []
    for node in reversed(own):
        readers = (reader for name in node.outputs for reader in graph.consumers.get(name, ()))
        ends = (served.get(r.id) if r.id in helpers else r.id for r in readers)
        served[node.id] = next((end for end in ends if end is not None), None)
    found: dict[int | None, list[Node]] = {}
    for node in own:
        found.setdefault(served[node.id], []).append(node)
    return found
