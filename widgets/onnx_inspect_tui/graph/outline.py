"""The rows of the graph pane: what is folded, filtered out or shown."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

from onnx_inspect.api.architecture import LARGE, Module, Part, census
from onnx_inspect.model.graph import Node
from onnx_inspect.model.module_paths import name_within, path_within
from onnx_inspect_tui.graph.index import GraphIndex, IndexedScope, is_input_or_output
from onnx_inspect_tui.graph.lanes import route, width_of
from onnx_inspect_tui.graph.tree import first_look

MOST_FIRST_ROWS = 34  # What the pane has in a terminal of 40 lines.
_MOST_PAIRED = 4  # Nodes in a row. The pairs of a broken graph may form a cycle.


@dataclass(frozen=True)
class Folds:
    """The user's choices. `only` is a filter, and `reason` says what it keeps.

    `modules` has the keys of the open ones. With None, the nodes are listed flat.
    """

    opened: Set[int] = frozenset()
    modules: Set[str] | None = None
    revealed: Set[int] = frozenset()
    show_constants: bool = False
    only: Set[int] | None = None
    reason: str = ""


class GraphRow(NamedTuple):
    """A node, a folded module (`node` is its last), or a heading, on which the cursor never rests.

    A heading is that of a body, of an open `module` or, as a `note`, a remark on other rows.
    """

    node: Node
    depth: int
    module: Module | None = None
    members: tuple[Node, ...] = ()
    heading: str | None = None
    within: str | None = None  # The path of the module around it, unless the list is flat.
    is_note: bool = False

    @property
    def name(self) -> str:
        if self.module:
            return path_within(self.module.title, self.within or "")
        return self.node.label if self.within is None else name_within(self.node, self.within)


def first_folds(graph_index: GraphIndex, room: int = MOST_FIRST_ROWS) -> Folds:
    """A large model opens folded to about so many rows, and a small one flat."""
    if graph_index.node_count - len(graph_index.helpers) <= LARGE:
        return Folds()
    roots = (body.architecture.root for body in _with_subgraphs(graph_index))
    if not any(isinstance(part, Module) for root in roots for part in root.parts):
        return Folds()
    modules, opened = first_look(graph_index, room)
    return Folds(opened, modules)


def _with_subgraphs(graph_index: GraphIndex) -> Iterator[IndexedScope]:
    yield graph_index.main
    yield from (body for bodies in graph_index.bodies.values() for body in bodies if body.outer)


class Outline:
    def __init__(self, graph_index: GraphIndex, folds: Folds) -> None:
        self.graph_index, self.folds = graph_index, folds
        shown = folds.revealed if folds.only is None else folds.revealed | folds.only
        self.hidden = frozenset(() if folds.show_constants else graph_index.helpers - shown)
        self.is_flat = folds.modules is None or folds.only is not None
        self._laid_out: set[IndexedScope] = set()
        self._open: set[int] = set()
        self.rows = list(self._rows(graph_index.main, 0))
        if self.rows and not self.is_flat:  # The names of the columns.
            self.rows.insert(0, GraphRow(self.rows[0].node, 0, heading="", is_note=True))
        self._row_of: dict[int | Module, int] = {
            row.module or row.node.id: index
            for index, row in enumerate(self.rows)
            if row.heading is None
        }
        self.junctions = route([self._sources(index, row) for index, row in enumerate(self.rows)])
        self.lane_count = width_of(self.junctions)

    def row_of(self, node: Node) -> int | None:
        """Its own, or that of the folded module which holds it."""
        if node.id in self._row_of or self.is_flat or node.id not in self.graph_index.nodes:
            return self._row_of.get(node.id)
        around = self.graph_index.scope_of[node.id].tree.around(self.graph_index.nodes[node.id])
        return next((self._row_of[module] for module in around if module in self._row_of), None)

    def is_open(self, node: Node) -> bool:
        return node.id in self._open

    def shows(self, node: Node) -> bool:
        """On a row of its own, under the call that it is known by."""
        index = self.row_of(node)
        if index is None or self.rows[index].module:
            return False
        return self.folds.only is not None or all(map(self.is_open, self.graph_index.callers(node)))

    def nodes_at(self, row: GraphRow) -> tuple[Node, ...]:
        """All that a row stands for, with the helpers that are folded into it."""
        if row.members:
            return row.members
        helpers = self.graph_index.scope_of[row.node.id].architecture.helpers_of
        return (*(n for n in helpers.get(row.node.id, ()) if n.id in self.hidden), row.node)

    def revealing(self, node: Node) -> Folds:
        """The least change of the folds that gives a node its row."""
        folds, callers = self.folds, self.graph_index.callers(node)
        if folds.only is not None and node.id not in folds.only:
            folds = replace(folds, only=None, reason="")
        if folds.modules is not None:
            around = {key for each in (node, *callers) for key in self.keys_around(each)}
            folds = replace(folds, modules=folds.modules | around)
        return replace(
            folds,
            opened=folds.opened | {caller.id for caller in callers},
            revealed=folds.revealed | {node.id, *(caller.id for caller in callers)},
        )

    def keys_around(self, node: Node) -> list[str]:
        """Those of the modules that hold a node, outermost first."""
        tree = self.graph_index.scope_of[node.id].tree
        return list(map(tree.key, tree.around(node)))

    def open_modules(self) -> Set[str]:
        """In a flat list, that is all of them."""
        if self.folds.modules is not None:
            return self.folds.modules
        return {key for body in self._laid_out for key in body.tree.all_keys()}

    def _rows(self, body: IndexedScope, depth: int) -> Iterator[GraphRow]:
        self._laid_out.add(body)
        if self.is_flat:
            return self._node_rows(body.nodes, depth, None)
        return self._part_rows(body.tree.parts, body, depth, body.architecture.root.path)

    def _part_rows(
        self, parts: Iterable[Part], body: IndexedScope, depth: int, within: str
    ) -> Iterator[GraphRow]:
        for part in parts:
            if isinstance(part, Node):
                helpers = body.architecture.helpers_of.get(part.id, ())
                yield from self._node_rows((*helpers, part), depth, within)
                continue
            last = part.nodes[-1]
            if body.tree.key(part) in (self.folds.modules or ()):
                yield GraphRow(last, depth, part, heading=part.title, within=within)
                yield from self._part_rows(part.parts, body, depth + 1, part.path or within)
                continue
            yield GraphRow(last, depth, part, body.tree.members(part), within=within)
            if part.repeats:
                each = "each" if part.is_uniform else "each, in other sizes"
                words = census(part.nodes[: len(part.nodes) // part.repeats])
                yield GraphRow(last, depth + 2, heading=f"{each}: {words}", is_note=True)

    def _node_rows(
        self, nodes: Iterable[Node], depth: int, within: str | None
    ) -> Iterator[GraphRow]:
        only, bodies = self.folds.only, self.graph_index.bodies
        for node in nodes:
            if node.id in self.hidden:
                continue
            inner = list(self._inner_rows(node, depth)) if node.id in bodies else ()
            if only is None or node.id in only or inner:
                # An input or output goes by its exact name, whatever slashes that has.
                around = None if is_input_or_output(node) else within
                yield GraphRow(node, depth, None, (), None, around)
            if inner:
                self._open.add(node.id)
                yield from inner

    def _inner_rows(self, node: Node, depth: int) -> Iterator[GraphRow]:
        if self.folds.only is None and node.id not in self.folds.opened:
            return
        for body in self.graph_index.bodies[node.id]:
            is_due = body.caller is node and body not in self._laid_out
            if is_due and (rows := list(self._rows(body, depth + 1))):
                yield GraphRow(node, depth + 1, heading=body.name)
                yield from rows

    def _sources(self, index: int, row: GraphRow) -> tuple[int, ...] | None:
        if row.heading is not None:
            return None
        node, body, found = row.node, self.graph_index.scope_of[row.node.id], set()
        names: Iterable[str] = node.inputs
        if row.module:
            names = body.tree.reads(row.module)
        elif node.subgraphs and not self.is_open(node):
            names = node.reads
        for name in names:
            source = body.source(name)
            if source and source.id in self.hidden:
                source = self._before_pair(source)
            if source and (source_row := self.row_of(source)) is not None:
                found.add(source_row)
        return tuple(found - {index})

    def _before_pair(self, node: Node) -> Node | None:
        """Data flows through a folded Quantize/Dequantize pair, and through no other helper."""
        for _ in range(_MOST_PAIRED):
            if node.id not in self.graph_index.pairs:
                return None
            source = self.graph_index.scope_of[node.id].source(node.inputs[0])
            if not source or source.id not in self.hidden:
                return source
            node = source
        return None
