"""A body's modules as they are drawn, and which of them a model opens with."""

import heapq
import itertools
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING

from onnx_inspect.api.architecture import Architecture, Module, Part, nodes_of
from onnx_inspect.model.graph import Node

if TYPE_CHECKING:
    from onnx_inspect_tui.graph.index import GraphIndex, IndexedScope

_FEW_PORTS = 3
_BEFORE_NUMBER = re.compile(r"\D*")


class Tree:
    def __init__(self, body: "IndexedScope", architecture: Architecture) -> None:
        self._body, self._architecture = body, architecture
        self._members: dict[Module, tuple[Node, ...]] = {}
        self._reads: dict[Module, set[str]] = {}

    @cached_property
    def parts(self) -> list[Part]:
        """The inputs, the top modules and the outputs."""
        body, architecture = self._body, self._architecture
        return [
            *_bundled(body.inputs.values()),
            *architecture.root.parts,
            *architecture.helpers_of.get(None, ()),
            *_bundled(body.outputs.values()),
        ]

    def key(self, module: Module) -> str:
        """It stays the same through most rewrites."""
        caller = self._body.caller if self._body.outer else None
        own = module.path or f"{module.title} {module.repeats} {module.nodes[0].id}"
        return f"{caller and caller.id} {self._body.name} {own}"

    def members(self, module: Module) -> tuple[Node, ...]:
        """Its nodes, each after its helpers."""
        if module not in self._members:
            helpers_of = self._architecture.helpers_of
            groups = ((*helpers_of.get(node.id, ()), node) for node in module.nodes)
            nodes = itertools.chain.from_iterable(groups) if helpers_of else module.nodes
            self._members[module] = tuple(nodes)
        return self._members[module]

    def reads(self, module: Module) -> set[str]:
        """The values that come from outside, but for weights."""
        if module not in self._reads:
            graph, nodes = self._body.graph, module.nodes
            own = [part for part in module.parts if isinstance(part, Node)]
            read = set(_names(own, "reads" if graph.subgraphs else "inputs"))
            read.update(*map(self.reads, _modules(module.parts)))  # Kept for when it unfolds.
            read.difference_update(_names(nodes, "outputs"))
            self._reads[module] = {name for name in read if name not in graph.weights}
        return self._reads[module]

    def around(self, node: Node) -> list[Module]:
        """The modules that hold a node, outermost first."""
        found: list[Module] = []
        part: Part = node
        while holder := self._holders.get(part):
            found.append(part := holder)
        return found[::-1]

    def all_keys(self) -> set[str]:
        return set(map(self.key, self._all_modules()))

    @cached_property
    def _holders(self) -> dict[Part, Module]:
        """The module in which each part lies. A helper lies where the node that it serves does."""
        holders: dict[Part, Module] = {}
        helpers_of = self._architecture.helpers_of
        for module in self._all_modules():
            holders |= dict.fromkeys(module.parts, module)
            for part in module.parts if helpers_of else ():
                if isinstance(part, Node):
                    holders |= dict.fromkeys(helpers_of.get(part.id, ()), module)
        return holders

    def _all_modules(self) -> list[Module]:
        found = list(_modules(self.parts))
        for module in found:
            found += _modules(module.parts)
        return found


def first_look(graph_index: "GraphIndex", room: int) -> tuple[set[str], set[int]]:
    """The modules and bodies to open, the largest first, so that repeated blocks show."""
    modules: set[str] = set()
    bodies: set[int] = set()
    waiting: list[tuple[int, int, Part, IndexedScope]] = []
    turn = itertools.count()

    def offer(parts: Iterable[Part], body: "IndexedScope") -> None:
        for part in parts:
            if isinstance(part, Node):
                is_wanted = bool(part.subgraphs) and _size(part) > whole / 3
            else:
                is_wanted = not part.repeats and (part.has_repeats or _size(part) > whole / 2)
            if is_wanted:
                weight = body.architecture.parameters.count(nodes_of(part)) + _size(part)
                heapq.heappush(waiting, (-weight, next(turn), part, body))

    main = graph_index.main
    whole, rows = sum(map(_size, main.tree.parts)), 1 + _rows(main.tree.parts)
    offer(main.tree.parts, main)
    while waiting:
        *_, part, body = heapq.heappop(waiting)
        if isinstance(part, Node):
            inner = [(each.tree.parts, each) for each in graph_index.bodies[part.id]]
        else:
            inner = [(list(part.parts), body)]
        added = sum(_rows(parts) + isinstance(part, Node) for parts, _ in inner)
        # A screen with next to nothing on it is worse than one that scrolls.
        if rows + added > room and _size(part) < 0.9 * whole:
            continue
        rows += added
        if isinstance(part, Node):
            bodies.add(part.id)
        else:
            modules.add(body.tree.key(part))
        for parts, home in inner:
            offer(parts, home)
    return modules, bodies


def _names(nodes: Iterable[Node], field: str) -> Iterator[str]:
    return itertools.chain.from_iterable(map(attrgetter(field), nodes))


def _size(part: Part) -> int:
    nodes = nodes_of(part)
    graphs = (graph for node in nodes if node.subgraphs for graph in node.subgraphs.values())
    return len(nodes) + sum(n.op != "Constant" for graph in graphs for n in graph.walk())


def _rows(parts: Iterable[Part]) -> int:
    return sum(2 if isinstance(part, Module) and part.repeats else 1 for part in parts)


def _modules(parts: Iterable[Part]) -> Iterator[Module]:
    return (part for part in parts if isinstance(part, Module))


def _bundled(ports: Iterable[Node]) -> Iterator[Part]:
    """A decoder has dozens of inputs and outputs whose names differ from some number on."""
    for stem, group in itertools.groupby(ports, lambda n: _BEFORE_NUMBER.findall(n.name)[0]):
        nodes = tuple(group)
        if len(nodes) > _FEW_PORTS:
            yield Module(f"{len(nodes)} {nodes[0].op}s {stem}*", nodes)
        else:
            yield from nodes
