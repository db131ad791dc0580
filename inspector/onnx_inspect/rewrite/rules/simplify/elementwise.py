"""Chains of elementwise nodes, which do not care how their tensor is laid out."""

from dataclasses import dataclass

from onnx_inspect.model.graph import Node
from onnx_inspect.ops.traits import ELEMENTWISE
from onnx_inspect.rewrite.engine.context import Context

# A CastLike need not have the shape of its second input.
_ELEMENTWISE = ELEMENTWISE - {"CastLike"}
# Enough for an activation that is written out, and a bound on the work at each node.
_MOST_NODES = 16


@dataclass(frozen=True)
class Chain:
    """Nodes in running order, which read only scalars and the output of `start`."""

    start: Node
    nodes: tuple[Node, ...]

    def rebuilt(self, at: Context) -> str:
        """Build the nodes on the input of `start`, and give the name of their result."""
        names = {self.start.outputs[0]: self.start.inputs[0]}
        for node in self.nodes:
            (names[node.outputs[0]],) = at.copy(node, *(names.get(n, n) for n in node.inputs))
        return names[self.nodes[-1].outputs[0]]


def chain_before(end: Node, at: Context, *starts: str) -> Chain | None:
    """The chain from one of the operators `starts` to `end`, if nothing else reads from it."""
    nodes: dict[str, Node] = {}
    found: dict[str, Node] = {}

    def collect(name: str, depth: int) -> bool:
        if not name or name in nodes or name in found:
            return True
        if weight := at.weight(name):
            return weight.shape == ()
        if start := at.producer(name, *starts):
            found[name] = start
            return len(found) == 1
        node = at.producer(name, *_ELEMENTWISE)
        if not node or depth + len(nodes) >= _MOST_NODES:
            return False
        is_closed = all(collect(read, depth + 1) for read in node.inputs)
        nodes[name] = node
        return is_closed

    if not collect(end.inputs[0], 0) or not nodes or not found:
        return None
    inside = {end.id, *(node.id for node in nodes.values())}
    for name in (*found, *nodes):
        if at.is_output(name) or not at.is_local(name) or at.uses(name) > len(inside):
            return None
        if not inside.issuperset(reader.id for reader in at.readers(name)):
            return None
    (start,) = found.values()
    return Chain(start, tuple(nodes.values()))
