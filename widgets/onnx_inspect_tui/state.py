"""All that the panes draw. Only the screen's thread touches it."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding
from onnx_inspect.model.graph import Node
from onnx_inspect.model.inference import Types
from onnx_inspect.model.types import ValueType
from onnx_inspect.model.weight import Weight
from onnx_inspect.run.breakpoints import Breakpoint
from onnx_inspect_tui.comparison import Comparison
from onnx_inspect_tui.graph.atlas import Atlas, Body
from onnx_inspect_tui.graph.outline import Folds, Outline
from onnx_inspect_tui.graph.visits import execution_of
from onnx_inspect_tui.ledger import Ledger
from onnx_inspect_tui.probe import Probe, Shown, weight_text
from onnx_inspect_tui.snapshot import Execution, Snapshot
from onnx_inspect_tui.wording import short_type


@dataclass(frozen=True)
class Place:
    """A node and, if one was chosen, the input or output of it that is open."""

    node: Node
    port: str | None = None


class State:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.outline = Outline(Atlas(snapshot.job.revision), Folds())
        self.place: Place | None = None
        self.earlier: list[Place] = []
        self.later: list[Place] = []
        self.probe = Probe({}, Shown(absent=""))
        self.asked: Shown | None = None  # A value on demand, shown until the place changes.
        self.watches: dict[str, str] = {}
        self.types: Types = {}
        self.ledger = Ledger(fed=snapshot.feed.findings)
        self.comparison: Comparison | None = None
        self.at_cause: tuple[Finding, int] | None = None  # Which one, until the place changes.
        self.runtime_choice: dict[str, Any] = {}
        self.follow()

    @property
    def atlas(self) -> Atlas:
        return self.outline.atlas

    @property
    def shown(self) -> Shown:
        try:
            self.snapshot.job.revision.check_files()
        except InspectError:  # The value may be a view of the very file.
            return Shown(absent="The data file has changed. L reloads the model.")
        return self.asked or self.probe.shown

    def breakpoints_at(self, node: Node) -> list[Breakpoint]:
        return [
            point
            for point in self.snapshot.breakpoints
            if point.node_id == node.id or (point.node_id is None and point.node == node.label)
        ]

    def execution(self, node: Node) -> Execution | None:
        return execution_of(self.snapshot, self.atlas, node)

    def expected(self, body: Body, name: str) -> str:
        """What is known of a value without running: its inferred or its declared type."""
        if isinstance(source := body.source(name), Weight):
            return weight_text(source)
        for scope in body.scopes():
            if found := self.types.get(scope.graph, {}).get(name):
                return _type_text(found)
            if name in scope.graph.declared:
                return _type_text(scope.graph.declared_type(name))
        return ""

    def adopt(self, snapshot: Snapshot, atlas: Atlas | None) -> None:
        """Take up a new snapshot and, if the model has changed, its atlas."""
        before, self.snapshot = self.snapshot, snapshot
        if snapshot.job is not before.job:
            self.comparison = None
            self.ledger = Ledger(invalid=self.ledger.invalid, fed=snapshot.feed.findings)
        elif snapshot.replaced:  # A comparison is of the model as it is.
            self.comparison, self.ledger = None, replace(self.ledger, compared=())
        is_undone = snapshot.cursor < before.cursor or snapshot.executions is not before.executions
        if is_undone or snapshot.findings != self.ledger.raised:
            self.ledger = replace(self.ledger, raised=snapshot.findings, explained=None)
        if atlas:
            self._change_model(atlas)
        for level in snapshot.stack:
            self.atlas.enter(level.caller, level.name, level.graph)

    def fold(self, folds: Folds) -> None:
        self.outline = Outline(self.atlas, folds)

    def select(self, place: Place) -> None:
        self.place, self.asked, self.at_cause = place, None, None

    def reveal(self, place: Place) -> None:
        if not self.outline.shows(place.node):
            self.fold(self.outline.revealing(place.node))
        self.select(place)

    def visit(self, place: Place) -> None:
        """Go to a place, and remember the way back."""
        if self.place and self.place != place:
            self.earlier.append(self.place)
            self.later.clear()
        self.reveal(place)

    def follow(self) -> None:
        """Select the node at which the run stands or, at its end, the last row."""
        rows, snapshot = self.outline.rows, self.snapshot
        node = None if snapshot.stop.node_id is None else self.atlas.nodes[snapshot.stop.node_id]
        if node and snapshot.stop.reason == "start":
            node = self.next_shown(node)
        if node:
            self.reveal(Place(node))
        elif rows:
            self.select(Place(rows[-1].node))

    def next_shown(self, node: Node) -> Node:
        """The node itself or, for a folded constant, the next that is not one."""
        if node.id not in self.outline.hidden:
            return node
        return _next_shown(self.outline, node)

    def _change_model(self, atlas: Atlas) -> None:
        def counterpart(place: Place | None) -> Place | None:
            if place and place.node.id >= 0 and place.node.id in atlas.nodes:
                return Place(atlas.nodes[place.node.id])
            found = atlas.named(place.node.label) if place else None
            return found and Place(found[0])

        self.types, self.earlier, self.later = {}, [], []
        self.ledger = replace(self.ledger, invalid=())
        self.outline = Outline(atlas, replace(self.outline.folds, only=None, reason=""))
        place, self.place = counterpart(self.place), None
        if place:
            self.reveal(place)
        else:
            self.follow()


@lru_cache(maxsize=1024)  # Find asks for that of every node, and few differ.
def _type_text(value_type: ValueType) -> str:
    return short_type(str(value_type))


@lru_cache(maxsize=1)
def _next_shown(outline: Outline, node: Node) -> Node:
    order = outline.atlas.home[node.id].graph.order
    later = order[next(i for i, other in enumerate(order) if other.id == node.id) :]
    return next((other for other in later if other.id not in outline.hidden), node)
