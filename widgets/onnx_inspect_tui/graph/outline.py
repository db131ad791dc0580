"""The rows of the graph pane: what is folded, filtered out or shown."""

import itertools
from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

from onnx_inspect.model.graph import Node
from onnx_inspect_tui.graph.atlas import Atlas, Body, is_terminal
from onnx_inspect_tui.graph.lanes import route, width_of


@dataclass(frozen=True)
class Folds:
    """The user's choices. `only` is a filter, and `reason` says what it keeps."""

    opened: Set[int] = frozenset()
    scopes: Set[str] = frozenset()
    revealed: Set[int] = frozenset()
    show_constants: bool = False
    only: Set[int] | None = None
    reason: str = ""


class Row(NamedTuple):
    """A node, a folded scope (`node` is its last member) or the heading of a body."""

    node: Node
    depth: int
    scope: str | None = None
    members: tuple[Node, ...] = ()
    heading: str | None = None


def scopes_of(node: Node) -> list[str]:
    """For /a/b/Add, /a and /a/b."""
    name = "" if is_terminal(node) else node.name
    return [name[:end] for end in range(1, len(name)) if name[end] == "/"]


class Outline:
    def __init__(self, atlas: Atlas, folds: Folds) -> None:
        self.atlas, self.folds = atlas, folds
        shown = folds.revealed if folds.only is None else folds.revealed | folds.only
        self.hidden = frozenset(() if folds.show_constants else atlas.constants - shown)
        self._laid_out: set[Body] = set()
        self.rows = list(self._rows(atlas.main, 0))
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
        if index is None or self.rows[index].scope:
            return False
        return self.folds.only is not None or all(
            holder.id in self.row_of and self.is_open(holder) for holder in self.atlas.holders(node)
        )

    def revealing(self, node: Node) -> Folds:
        """The least change of the folds that gives a node its row."""
        folds, holders = self.folds, self.atlas.holders(node)
        if folds.only is not None and node.id not in folds.only:
            folds = replace(folds, only=None, reason="")
        return replace(
            folds,
            opened=folds.opened | {holder.id for holder in holders},
            scopes=folds.scopes - {s for around in (node, *holders) for s in scopes_of(around)},
            revealed=folds.revealed | {node.id, *(holder.id for holder in holders)},
        )

    def _op_width(self, row: Row) -> int:
        """With its indent and its marks."""
        node = row.node
        return row.depth + 2 * (node.id in self.atlas.bodies) + bool(node.made_by) + len(node.op)

    def _rows(self, body: Body, depth: int) -> Iterator[Row]:
        self._laid_out.add(body)
        only = self.folds.only
        nodes = (node for node in body.nodes if node.id not in self.hidden)
        for scope, run in itertools.groupby(nodes, self._folded_scope):
            if scope:
                members = tuple(run)
                yield Row(members[-1], depth, scope, members)
                continue
            for node in run:
                inner = list(self._inner_rows(node, depth)) if node.id in self.atlas.bodies else ()
                if only is None or node.id in only or inner:
                    yield Row(node, depth)
                    yield from inner

    def _inner_rows(self, node: Node, depth: int) -> Iterator[Row]:
        if self.folds.only is None and node.id not in self.folds.opened:
            return
        for body in self.atlas.bodies[node.id]:
            is_due = body.holder is node and body not in self._laid_out
            if is_due and (rows := list(self._rows(body, depth + 1))):
                yield Row(node, depth + 1, heading=body.name)
                yield from rows

    def _folded_scope(self, node: Node) -> str | None:
        if not self.folds.scopes or self.folds.only is not None:
            return None
        return next((scope for scope in scopes_of(node) if scope in self.folds.scopes), None)

    def _sources(self, index: int, row: Row) -> tuple[int, ...] | None:
        if row.heading is not None:
            return None
        body, found = self.atlas.home[row.node.id], set()
        for node in row.members or (row.node,):
            for name in node.reads if node.subgraphs and not self.is_open(node) else node.inputs:
                source = body.source(name)
                if isinstance(source, Node) and source.id in self.row_of:
                    found.add(self.row_of[source.id])
        return tuple(found - {index})
