"""A graph among those around it: the one way to look a name up."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from onnx_inspect.findings import Nesting
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.model.types import ValueType
from onnx_inspect.model.weight import Weight


@dataclass(eq=False)
class Scope:
    """A graph as the node `caller` of the scope `parent` enters it, by the way `path`."""

    revision: Revision
    graph: Graph
    parent: "Scope | None" = None
    caller: Node | None = None
    path: tuple[Nesting, ...] = ()
    _bodies: dict[Node, dict[str, "Scope"]] = field(default_factory=dict)

    @classmethod
    def of(cls, revision: Revision) -> "Scope":
        return cls(revision, revision.graph)

    @property
    def outer(self) -> "Scope | None":
        """The scope whose names this one sees. A function sees none."""
        return self.parent if self.caller and self.caller.subgraphs else None

    def chain(self) -> Iterator["Scope"]:
        """This scope and those that it sees, innermost first."""
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.outer

    def home(self, name: str) -> "Scope | None":
        """The scope that defines a name, as this one sees it."""
        scope: Scope | None = self
        while scope and name not in scope.graph.defined:
            scope = scope.outer
        return scope

    def producer(self, name: str) -> Node | None:
        return home.graph.producers.get(name) if (home := self.home(name)) else None

    def constant(self, name: str) -> Weight | None:
        """An initializer, even one that the caller can override, or the tensor of a Constant."""
        if not (home := self.home(name)):
            return None
        producer = home.graph.producers.get(name)
        return producer.constant if producer else home.graph.weights.get(name)

    def declared(self, name: str) -> ValueType:
        """What the file says of a value, which may be wrong."""
        return (self.home(name) or self).graph.declared_type(name)

    def subgraphs(self, node: Node) -> dict[str, "Scope"]:
        """By the names of the attributes that hold them."""
        return self.bodies(node) if node.subgraphs else {}

    def bodies(self, node: Node) -> dict[str, "Scope"]:
        """Its subgraphs or, under the name "", the function that it calls, unless from within."""
        function = None if node.subgraphs else self.revision.function_of(node)
        if not function and not node.subgraphs:
            return {}
        if node not in self._bodies:
            graphs = {"": function.body} if function else node.subgraphs
            self._bodies[node] = {
                name: Scope(
                    self.revision, graph, self, node, (*self.path, Nesting(node.label, name))
                )
                for name, graph in graphs.items()
                if not self._is_inside(graph)
            }
        return self._bodies[node]

    def _is_inside(self, graph: Graph) -> bool:
        return graph is self.graph or bool(self.parent and self.parent._is_inside(graph))


def root_scopes(revision: Revision) -> Iterator[Scope]:
    """The main graph, and the body of each function."""
    yield Scope.of(revision)
    for (_, name, _), function in revision.functions.items():
        yield Scope(revision, function.body, path=(Nesting(name, "function"),))


def nested_scopes(*roots: Scope) -> Iterator[Scope]:
    """These, and then their subgraphs, level by level."""
    unvisited = list(roots)
    for scope in unvisited:
        yield scope
        for node in scope.graph.nodes if scope.graph.subgraphs else ():
            unvisited += scope.subgraphs(node).values()
