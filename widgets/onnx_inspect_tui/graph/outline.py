"""The rows of the graph pane: what is folded, filtered out or shown."""

import itertools
from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

from onnx_inspect.model.graph import Node
from onnx_inspect_tui.graph.index import GraphIndex, IndexedScope, is_input_or_output
from onnx_inspect_tui.graph.lanes import route, width_of


@dataclass(frozen=True)
class Folds:
    """The user's choices. `only` is a filter, and `reason` says what it keeps."""

    opened: Set[int] = frozenset()
    prefixes: Set[str] = frozenset()
    revealed: Set[int] = frozenset()
    show_constants: bool = False
    only: Set[int] | None = None
    reason: str = ""


class GraphRow(NamedTuple):
    """A node, a folded prefix of names (`node` is its last member) or the heading of a body."""

    node: Node
    depth: int
    prefix: str | None = None
    members: tuple[Node, ...] = ()
    heading: str | None = None


def prefixes_of(node: Node) -> list[str]:
    """For /a/b/Add, /a and /a/b."""
    name = "" if is_input_or_output(node) else node.name
    return [name[:end] for end in range(1, len(name)) if name[end] == "/"]


class Outline:
    def __init__(self, graph_index: GraphIndex, folds: Folds) -> None:
        self.graph_index, self.folds = graph_index, folds
        shown = folds.revealed if folds.only is None else folds.revealed | folds.only
        self.hidden = frozenset(() if folds.show_constants else graph_index.constants - shown)
        self._laid_out: set[IndexedScope] = set()
        self.rows = list(self._rows(graph_index.main, 0))
        self.row_of = {
            node.id: index
            for index, row in enumerate(self.rows)
            if row.heading is None
            for node in row.members or (row.node,)
        }
        self.junctions = route([self._sources(index, row) for index, row in enumerate(self.rows)])
        self.lane_count = width_of(self.junctions)
        self.name_width = max((len(row.node.label) for row in self.rows), default=0)
        self.op_width = max(map(self._op_width, self.rows), default=0)

    def is_open(self, node: Node) -> bool:
        following = self.row_of[node.id] + 1
        return following < len(self.rows) and self.rows[following].node.id == node.id

    def shows(self, node: Node) -> bool:
        """On a row of its own, under the call that it is known by."""
        index = self.row_of.get(node.id)
        if index is None or self.rows[index].prefix:
            return False
        return self.folds.only is not None or all(
            caller.id in self.row_of and self.is_open(caller)
            for caller in self.graph_index.callers(node)
        )

    def revealing(self, node: Node) -> Folds:
        """The least change of the folds that gives a node its row."""
        folds, callers = self.folds, self.graph_index.callers(node)
        if folds.only is not None and node.id not in folds.only:
            folds = replace(folds, only=None, reason="")
        return replace(
            folds,
            opened=folds.opened | {caller.id for caller in callers},
            prefixes=folds.prefixes
            - {s for around in (node, *callers) for s in prefixes_of(around)},
            revealed=folds.revealed | {node.id, *(caller.id for caller in callers)},
        )

    def _op_width(self, row: GraphRow) -> int:
        """With its indent and its marks."""
        node = row.node
        return (
            row.depth + 2 * (node.id in self.graph_index.bodies) + bool(node.made_by) + len(node.op)
        )

    def _rows(self, body: IndexedScope, depth: int) -> Iterator[GraphRow]:
        self._laid_out.add(body)
        only = self.folds.only
        nodes = (node for node in body.nodes if node.id not in self.hidden)
        for prefix, run in itertools.groupby(nodes, self._folded_prefix):
            if prefix:
                members = tuple(run)
                yield GraphRow(members[-1], depth, prefix, members)
                continue
            for node in run:
                inner = (
                    list(self._inner_rows(node, depth))
                    if node.id in self.graph_index.bodies
                    else ()
                )
                if only is None or node.id in only or inner:
                    yield GraphRow(node, depth)
                    yield from inner

    def _inner_rows(self, node: Node, depth: int) -> Iterator[GraphRow]:
        if self.folds.only is None and node.id not in self.folds.opened:
            return
        for body in self.graph_index.bodies[node.id]:
            is_due = body.caller is node and body not in self._laid_out
            if is_due and (rows := list(self._rows(body, depth + 1))):
                yield GraphRow(node, depth + 1, heading=body.name)
                yield from rows

    def _folded_prefix(self, node: Node) -> str | None:
        if not self.folds.prefixes or self.folds.only is not None:
            return None
        return next((prefix for prefix in prefixes_of(node) if prefix in self.folds.prefixes), None)

    def _sources(self, index: int, row: GraphRow) -> tuple[int, ...] | None:
        if row.heading is not None:
            return None
        body, found = self.graph_index.scope_of[row.node.id], set()
        for node in row.members or (row.node,):
            for name in node.reads if node.subgraphs and not self.is_open(node) else node.inputs:
                source = body.source(name)
                if source and source.id in self.row_of:
                    found.add(self.row_of[source.id])
        return tuple(found - {index})
