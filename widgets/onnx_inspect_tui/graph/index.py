"""The nodes of a revision by id, the scope of each, and the ways from one to another."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from onnx import NodeProto

from onnx_inspect.api.architecture import Architecture
from onnx_inspect.api.overview import keeps_constant
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.scope import Scope
from onnx_inspect_tui.graph.tree import Tree

_NO_PROTO = NodeProto()


def is_input_or_output(node: Node) -> bool:
    """A graph's inputs and outputs are drawn as nodes, which never run."""
    return node.id < 0


@dataclass(eq=False)
class IndexedScope(Scope):
    """A scope with its nodes as they are drawn. A function's `caller` is the call opened last."""

    name: str = ""
    nodes: list[Node] = field(default_factory=list)  # In running order, with inputs and outputs.
    inputs: dict[str, Node] = field(default_factory=dict)
    outputs: dict[str, Node] = field(default_factory=dict)
    architecture: Architecture = field(init=False)
    tree: Tree = field(init=False)

    def source(self, name: str) -> Node | None:
        """The producer of a name, or the node that is drawn for an input."""
        if producer := self.graph.producers.get(name):
            return producer
        if not isinstance(home := self.home(name), IndexedScope):
            return None
        return home.graph.producers.get(name) or home.inputs.get(name)


class GraphIndex:
    def __init__(self, revision: Revision) -> None:
        self.revision = revision
        self.nodes: dict[int, Node] = {}
        self.scope_of: dict[int, IndexedScope] = {}
        self.bodies: dict[int, list[IndexedScope]] = {}  # By the id of the node that holds them.
        self.constants: set[int] = set()  # Nodes that only make constants for other nodes.
        self.helpers: set[int] = set()  # Those, and all others that fold into their readers.
        self.pairs: set[int] = set()  # The Quantize/Dequantize pairs among them.
        self._functions: dict[Graph, IndexedScope] = {}
        self._negative_ids = itertools.count(-1, -1)
        self.main = self._add(IndexedScope(revision, revision.graph))
        self.node_count = revision.node_count

    def callers(self, node: Node) -> list[Node]:
        """The nodes whose bodies lie around this one, innermost first."""
        found: list[Node] = []
        while caller := self.scope_of[node.id].caller:
            found.append(node := caller)
        return found

    def enter(self, caller: Node, name: str, graph: Graph) -> None:
        """Note a call that the run has entered. It may be an operator's standard definition."""
        if caller.id not in self.bodies or not any(
            body.graph.proto is graph.proto for body in self.bodies[caller.id]
        ):
            if graph not in self._functions:  # Fused nodes that are alike share a body.
                body = IndexedScope(self.revision, graph, caller=caller, name=name)
                self._functions[graph] = self._add(body)
            self.bodies[caller.id] = [self._functions[graph]]
        self.claim(caller)

    def claim(self, caller: Node) -> None:
        """Show a function's body under this call, unless the call lies inside it."""
        around = {self.scope_of[node.id] for node in (caller, *self.callers(caller))}
        for body in self.bodies.get(caller.id, ()):
            if body not in around:
                body.caller = self.nodes[caller.id]

    def readers(self, node: Node, name: str) -> list[Node]:
        """The nodes that read the value which `node` knows by this name, in subgraphs too."""
        home = self.scope_of[node.id].home(name)
        return list(self._readers(home if isinstance(home, IndexedScope) else self.main, name))

    def named(self, name: str) -> tuple[Node, str | None] | None:
        """The node of this name or, with the name as its port, where such a value is seen."""
        nodes = self.nodes.values()
        found = itertools.chain(
            ((node, None) for node in nodes if node.label == name and not is_input_or_output(node)),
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
        body = self.scope_of[node.id]
        if upstream:
            yield from filter(None, map(body.source, node.reads))
        else:
            yield from (reader for name in node.outputs for reader in self._readers(body, name))
        for inner in self.bodies.get(node.id, ()):
            yield from (inner.outputs if upstream else inner.inputs).values()
        if body.caller and is_input_or_output(node) and bool(node.outputs) == upstream:
            yield body.caller

    def _readers(self, body: IndexedScope, name: str) -> Iterator[Node]:
        for reader in body.graph.consumers.get(name, ()):
            if name in reader.inputs:
                yield reader
            for inner in self.bodies.get(reader.id, ()):
                if inner.outer and name in inner.graph.captures:
                    yield from self._readers(inner, name)
        if name in body.outputs:
            yield body.outputs[name]

    def _add(self, body: IndexedScope) -> IndexedScope:
        graph = body.graph
        for info in graph.required_inputs:
            body.inputs[info.name] = self._input_or_output("input", info.name)
        body.outputs = {name: self._input_or_output("output", name) for name in graph.output_names}
        body.nodes = list(_with_inputs_and_outputs(body))
        for node in body.nodes:
            self.nodes[node.id], self.scope_of[node.id] = node, body
            if self._is_constant(node, body):
                self.constants.add(node.id)
            if node.subgraphs:
                self.bodies[node.id] = [
                    self._add(IndexedScope(self.revision, inner, body, node, name=name))
                    for name, inner in node.subgraphs.items()
                ]
            elif function := self.revision.function_of(node):
                if function.body not in self._functions:
                    called = IndexedScope(self.revision, function.body, caller=node, name=node.op)
                    self._functions[function.body] = called  # First, as it may call itself.
                    self._add(called)
                self.bodies[node.id] = [self._functions[function.body]]
        body.architecture = Architecture(body, self.constants)
        body.tree = Tree(body, body.architecture)
        self.helpers |= body.architecture.helpers
        self.pairs |= body.architecture.pairs
        return body

    def _input_or_output(self, op: str, name: str) -> Node:
        inputs, outputs = ((), (name,)) if op == "input" else ((name,), ())
        return Node(next(self._negative_ids), _NO_PROTO, op, "", name, inputs, outputs, {}, 0)

    def _is_constant(self, node: Node, body: IndexedScope) -> bool:
        for name in filter(None, node.inputs):
            source = body.source(name)
            if not (source.id in self.constants if source else body.constant(name)):
                return False
        if is_input_or_output(node) or not keeps_constant(node):
            return False
        return not any(name in body.outputs for name in node.outputs)


def _with_inputs_and_outputs(body: IndexedScope) -> Iterator[Node]:
    """Each input just before its first reader, and each output just after its producer."""
    inputs, outputs = dict(body.inputs), dict(body.outputs)
    before: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in body.graph.order:
        if not inputs:
            break
        before[node] += [inputs.pop(name) for name in node.reads if name in inputs]
    yield from inputs.values()
    for node in body.graph.order:
        if node in before:
            yield from before[node]
        yield node
        for name in node.outputs:
            if name in outputs:
                yield outputs.pop(name)
    yield from outputs.values()
