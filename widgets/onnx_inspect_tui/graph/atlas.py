"""Where each node of a revision lives, and what each name means there."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from onnx import NodeProto

from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.weight import Weight

_NO_PROTO = NodeProto()
_DRAWS = ("Random", "Bernoulli", "Multinomial", "Dropout")


def is_terminal(node: Node) -> bool:
    """A graph's inputs and outputs are drawn as nodes, which never run."""
    return node.id < 0


@dataclass(eq=False)
class Body:
    """A graph in its place. A function's `holder` is the call that was opened last."""

    name: str
    graph: Graph
    holder: Node | None = None
    outer: "Body | None" = None  # Where the names that it does not define are found.
    nodes: list[Node] = field(default_factory=list)  # In running order, terminals included.
    inputs: dict[str, Node] = field(default_factory=dict)
    outputs: dict[str, Node] = field(default_factory=dict)

    def scopes(self) -> Iterator["Body"]:
        body: Body | None = self
        while body:
            yield body
            body = body.outer

    def source(self, name: str) -> Node | Weight | None:
        """What gives a name its value."""
        for body in self.scopes():
            graph = body.graph
            if found := graph.producers.get(name) or body.inputs.get(name):
                return found
            if name in graph.weights:
                return graph.weights[name]
        return None


class Atlas:
    def __init__(self, revision: Revision) -> None:
        self.revision = revision
        self.nodes: dict[int, Node] = {}
        self.home: dict[int, Body] = {}
        self.bodies: dict[int, list[Body]] = {}  # By the id of the node that holds them.
        self.constants: set[int] = set()  # Nodes that only make constants for other nodes.
        self._functions: dict[Graph, Body] = {}
        self._terminal_ids = itertools.count(-1, -1)
        self.main = self._add(Body("", revision.graph))
        self.node_count = sum(not is_terminal(node) for node in self.nodes.values())

    def holders(self, node: Node) -> list[Node]:
        """The nodes whose bodies lie around this one, innermost first."""
        found: list[Node] = []
        while holder := self.home[node.id].holder:
            found.append(node := holder)
        return found

    def enter(self, caller: Node, name: str, graph: Graph) -> None:
        """Note a call that the run has entered. It may be an operator's standard definition."""
        if caller.id not in self.bodies or not any(
            body.graph.proto is graph.proto for body in self.bodies[caller.id]
        ):
            self.bodies[caller.id] = [self._add(Body(name, graph, caller))]
        self.claim(caller)

    def claim(self, caller: Node) -> None:
        """Show a function's body under this call, unless the call lies inside it."""
        around = {self.home[node.id] for node in (caller, *self.holders(caller))}
        for body in self.bodies.get(caller.id, ()):
            if body not in around:
                body.holder = self.nodes[caller.id]

    def readers(self, node: Node, name: str) -> list[Node]:
        """The nodes that read the value which `node` knows by this name, in subgraphs too."""
        scopes = self.home[node.id].scopes()
        owner = next((body for body in scopes if name in body.graph.defined), self.main)
        return list(self._readers(owner, name))

    def named(self, name: str) -> tuple[Node, str | None] | None:
        """The node of this name or, with the name as its port, where such a value is seen."""
        nodes = self.nodes.values()
        found = itertools.chain(
            ((node, None) for node in nodes if node.label == name and not is_terminal(node)),
            ((node, name) for node in nodes if name in node.outputs),
            ((node, name) for node in nodes if name in node.inputs),
        )
        return next(found, None)

    def relatives(self, node: Node, *, upstream: bool) -> set[int]:
        """A node with its ancestors or its descendants, across subgraphs."""
        found, unvisited = {node.id}, [node]
        while unvisited:
            for other in self._neighbours(unvisited.pop(), upstream):
                if other.id not in found:
                    found.add(other.id)
                    unvisited.append(other)
        return found

    def _neighbours(self, node: Node, upstream: bool) -> Iterator[Node]:
        body = self.home[node.id]
        if upstream:
            yield from (s for s in map(body.source, node.reads) if isinstance(s, Node))
        else:
            yield from (reader for name in node.outputs for reader in self._readers(body, name))
        for inner in self.bodies.get(node.id, ()):
            yield from (inner.outputs if upstream else inner.inputs).values()
        if body.holder and is_terminal(node) and bool(node.outputs) == upstream:
            yield body.holder

    def _readers(self, body: Body, name: str) -> Iterator[Node]:
        for reader in body.graph.consumers.get(name, ()):
            if name in reader.inputs:
                yield reader
            for inner in self.bodies.get(reader.id, ()):
                if inner.outer and name in inner.graph.captures:
                    yield from self._readers(inner, name)
        if name in body.outputs:
            yield body.outputs[name]

    def _add(self, body: Body) -> Body:
        graph = body.graph
        for info in graph.required_inputs:
            body.inputs[info.name] = self._terminal("input", info.name)
        body.outputs = {name: self._terminal("output", name) for name in graph.output_names}
        body.nodes = list(_with_terminals(body))
        for node in body.nodes:
            self.nodes[node.id], self.home[node.id] = node, body
            if self._is_constant(node, body):
                self.constants.add(node.id)
            if node.subgraphs:
                self.bodies[node.id] = [
                    self._add(Body(name, inner, node, body))
                    for name, inner in node.subgraphs.items()
                ]
            elif function := self.revision.function_of(node):
                if function.body not in self._functions:
                    self._functions[function.body] = Body(node.op, function.body, node)
                    self._add(self._functions[function.body])
                self.bodies[node.id] = [self._functions[function.body]]
        return body

    def _terminal(self, op: str, name: str) -> Node:
        inputs, outputs = ((), (name,)) if op == "input" else ((name,), ())
        return Node(next(self._terminal_ids), _NO_PROTO, op, "", name, inputs, outputs, {}, 0)

    def _is_constant(self, node: Node, body: Body) -> bool:
        for name in filter(None, node.inputs):
            source = body.source(name)
            if not isinstance(source, Weight) and not (source and source.id in self.constants):
                return False
        if is_terminal(node) or node.subgraphs or node.domain or node.op.startswith(_DRAWS):
            return False
        return not any(name in body.outputs for name in node.outputs)


def _with_terminals(body: Body) -> Iterator[Node]:
    """Each input just before its first reader, and each output just after its producer."""
    inputs, outputs = dict(body.inputs), dict(body.outputs)
    before: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in body.graph.order:
        if not inputs:
            break
        before[node] += [inputs.pop(name) for name in node.reads if name in inputs]
    yield from inputs.values()
    for node in body.graph.order:
        yield from before.get(node, ())
        yield node
        yield from [outputs.pop(name) for name in node.outputs if name in outputs]
    yield from outputs.values()
