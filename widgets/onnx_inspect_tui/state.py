"""All that the panes draw. Only the screen's thread touches it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from onnx_inspect.api.snapshot import Breakpoint, Snapshot, StepSummary
from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding
from onnx_inspect.gc_pause import gc_paused
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.inference import Types
from onnx_inspect.model.scope import Scope
from onnx_inspect.model.types import ValueType
from onnx_inspect.present.blocks import ValueAt
from onnx_inspect_tui.comparison import Comparison, OtherSide
from onnx_inspect_tui.findings_by_source import FindingsBySource
from onnx_inspect_tui.formatting import short_type, weight_text
from onnx_inspect_tui.graph.index import GraphIndex
from onnx_inspect_tui.graph.latest_run import latest_run
from onnx_inspect_tui.graph.outline import Folds, Outline, first_folds
from onnx_inspect_tui.node_values import NodeValues, ShownValue


@dataclass(frozen=True)
class Location:
    """A node and, if one was chosen, the input or output of it that is open."""

    node: Node
    port: str | None = None


class State:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        with gc_paused():
            graph_index = GraphIndex(snapshot.job.revision)
            self.outline = Outline(graph_index, first_folds(graph_index))
        self.location: Location | None = None
        self.earlier: list[Location] = []
        self.later: list[Location] = []
        self.node_values = NodeValues({}, ShownValue(absent=""))
        self.asked: ShownValue | None = None  # A value on demand, shown until the location changes.
        self.marked: frozenset[int] = frozenset()  # The ids of the nodes at which to cut.
        self.watches: dict[str, str] = {}
        self.types: Types = {}
        self.fed_types: Types = {}  # For the current inputs.
        self.shows_symbols = False
        self._body_types: dict[Graph, Mapping[str, ValueType]] = {}
        self.findings = FindingsBySource(fed=snapshot.feed.findings)
        self.comparison: Comparison | None = None
        self.at_cause: tuple[Finding, int] | None = None  # Which one, until the location changes.
        self.other_side: OtherSide | None = None  # That of the last comparison.
        self.follow()

    @property
    def graph_index(self) -> GraphIndex:
        return self.outline.graph_index

    @property
    def shown(self) -> ShownValue:
        try:
            self.snapshot.job.revision.check_files()
        except InspectError:  # The value may be a view of the very file.
            return ShownValue(absent="The data file has changed. L reloads the model.")
        return self.asked or self.node_values.shown

    def breakpoints_at(self, node: Node) -> list[Breakpoint]:
        return [
            point
            for point in self.snapshot.breakpoints
            if point.node_id == node.id or (point.node_id is None and point.node == node.label)
        ]

    def node_run(self, node: Node) -> StepSummary | None:
        return latest_run(self.snapshot, self.graph_index, node)

    def expected(self, scope: Scope, name: str) -> str:
        """What is known of a value without running: a constant, or its likely or declared type."""
        if constant := scope.constant(name):
            return weight_text(constant)
        home = scope.home(name) or scope
        types = self._body_types.get(home.graph) or self.types.get(home.graph, {})
        if not self.shows_symbols:
            types = self.fed_types.get(home.graph, types)
        known = types.get(name) or scope.declared(name)
        return _type_text(known)

    def locate(self, subject: object) -> Location | None:
        """Where the subject of a report's row is in the graph, if it is."""
        graph_index, main = self.graph_index, self.graph_index.main
        match subject:
            case int(node_id) if node_id in graph_index.nodes:
                return Location(graph_index.nodes[node_id])
            case ValueAt(node_id, name) if node_id in graph_index.nodes:
                return Location(graph_index.nodes[node_id], name)
            case str(name) if node := main.inputs.get(name) or main.outputs.get(name):
                return Location(node)
            case str(name) | ValueAt(name=name) if found := graph_index.named(name):
                return Location(*found)
        return None

    def adopt(self, snapshot: Snapshot, graph_index: GraphIndex | None) -> None:
        """Take up a new snapshot and, if the model has changed, its index."""
        before, self.snapshot = self.snapshot, snapshot
        if snapshot.job is not before.job:
            self.comparison, self.fed_types = None, {}
            self.findings = FindingsBySource(
                invalid=self.findings.invalid, fed=snapshot.feed.findings
            )
        elif snapshot.replaced:  # A comparison is of the model as it is.
            self.comparison, self.findings = None, replace(self.findings, compared=())
        is_undone = snapshot.cursor < before.cursor or snapshot.node_runs is not before.node_runs
        if is_undone or snapshot.findings != self.findings.raised:
            self.findings = replace(self.findings, raised=snapshot.findings, explained=None)
        if graph_index:
            self._change_model(graph_index)
        for level in snapshot.stack:
            self.graph_index.enter(level.caller, level.name, level.graph)
            self._body_types[level.graph] = level.types

    def fold(self, folds: Folds) -> None:
        with gc_paused():
            self.outline = Outline(self.graph_index, folds)

    def select(self, location: Location) -> None:
        self.location, self.asked, self.at_cause = location, None, None

    def reveal(self, location: Location) -> None:
        if not self.outline.shows(location.node):
            self.fold(self.outline.revealing(location.node))
        self.select(location)

    def visit(self, location: Location) -> None:
        """Go to a location, and remember the way back."""
        if self.location and self.location != location:
            self.earlier.append(self.location)
            self.later.clear()
        self.reveal(location)

    def follow(self) -> None:
        """Select the node at which the run stands or, at its end, the last row."""
        rows, snapshot = self.outline.rows, self.snapshot
        node = (
            None if snapshot.stop.node_id is None else self.graph_index.nodes[snapshot.stop.node_id]
        )
        if node and snapshot.stop.reason == "start":
            node = self.next_shown(node)
        if node and snapshot.stop.reason == "start" and self.outline.row_of(node) is not None:
            self.select(Location(node))  # Nothing unfolds before the first step.
        elif node:
            self.reveal(Location(node))
        elif rows:
            self.select(Location(rows[-1].node))

    def next_shown(self, node: Node) -> Node:
        """The node itself or, for a folded helper, the next that is not one."""
        if node.id not in self.outline.hidden:
            return node
        return _next_shown(self.outline, node)

    def _change_model(self, graph_index: GraphIndex) -> None:
        def in_new_model(location: Location | None) -> Location | None:
            if location and location.node.id >= 0 and location.node.id in graph_index.nodes:
                return Location(graph_index.nodes[location.node.id])
            found = graph_index.named(location.node.label) if location else None
            return found and Location(found[0])

        was_folded = self.location and not self.outline.shows(self.location.node)
        self.types, self.earlier, self.later = {}, [], []
        self.marked = frozenset()
        self.findings = replace(self.findings, invalid=())
        self.outline = Outline(graph_index, replace(self.outline.folds, only=None, reason=""))
        location, self.location = in_new_model(self.location), None
        if location and was_folded and self.outline.row_of(location.node) is not None:
            self.select(location)
        elif location:
            self.reveal(location)
        else:
            self.follow()


@lru_cache(maxsize=1024)  # Find asks for that of every node, and few differ.
def _type_text(value_type: ValueType) -> str:
    return "" if value_type == ValueType() else short_type(str(value_type))


@lru_cache(maxsize=1)
def _next_shown(outline: Outline, node: Node) -> Node:
    order = outline.graph_index.scope_of[node.id].graph.order
    later = order[next(i for i, other in enumerate(order) if other.id == node.id) :]
    return next((other for other in later if other.id not in outline.hidden), node)
