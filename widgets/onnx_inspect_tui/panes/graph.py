"""The graph: a row for each node, with lanes for the data flow."""

from dataclasses import replace
from itertools import chain, takewhile

from rich.text import Text

from onnx_inspect.model.graph import Node
from onnx_inspect_tui.formatting import brief, squeezed
from onnx_inspect_tui.graph import lanes
from onnx_inspect_tui.graph.index import is_input_or_output
from onnx_inspect_tui.graph.labels import Labels
from onnx_inspect_tui.graph.outline import GraphRow
from onnx_inspect_tui.panes.rows import Rows
from onnx_inspect_tui.state import Location, State
from onnx_inspect_tui.style import Part, fit, styled

MARKS = {
    "▶": "runs next",
    "▷": "the run is inside it",
    "✓": "has run",
    "≈": "ran in onnxruntime, unchecked",
    "=": "its value was replaced",
    "✗": "has a fault",
    "!": "has a warning",
    "◆": "has a breakpoint",
    "*": "is marked for a cut",
    "+": "was made by a rewrite",
    "○": "an input or an output",
    "▸": "folded",
    "×": "that many blocks, all alike",
    "≠": "differs from most of its siblings",
    "≥": "some multiply-adds could not be counted",
    "qdq": "reads through a folded Quantize/Dequantize pair",
    "┄": "also reads a value from far above",
}
_RAN = {"onnxruntime": ("≈", "warning"), "override": ("=", "changed")}
_BLANK = (" ", "")


class GraphPane(Rows):
    def __init__(self, state: State) -> None:
        super().__init__(id="graph", classes="pane")
        self.state = state
        self._seen: tuple[object, ...] = ()
        self._labels = Labels(state)

    @property
    def count(self) -> int:
        return len(self.state.outline.rows)

    @property
    def sources(self) -> tuple[object, ...]:
        state = self.state
        marks = state.findings, state.comparison, state.marked
        sizes = state.types, state.fed_types, state.shows_symbols
        return state.outline, state.snapshot, *sizes, *marks

    @property
    def current(self) -> GraphRow | None:
        location, outline = self.state.location, self.state.outline
        index = outline.row_of(location.node) if location else None
        return None if index is None else outline.rows[index]

    def prepare(self) -> None:
        location, outline = self.state.location, self.state.outline
        self.cursor = outline.row_of(location.node) if location else None
        reason = outline.folds.reason
        self.name_it(f"Graph · only {reason}" if reason else "Graph", reason and "esc shows all")
        super().prepare()
        if self._seen != (seen := (location, outline, self.size)):
            if self.size not in self._seen and (self.cursor or 0) < self.size.height:
                self._scroll(0)  # The pane has its room only after a first, smaller layout.
            self._seen = seen
            self.show(self.cursor or 0)

    def point_at(self, index: int) -> None:
        rows = self.state.outline.rows
        above = (i for i in range(index, -1, -1) if rows[i].heading is None)
        below = (i for i in range(index, len(rows)) if rows[i].heading is None)
        index = next(chain(above, below) if index < (self.cursor or 0) else chain(below, above))
        self.cursor = index
        self.state.select(Location(rows[index].node))

    def move_across(self, distance: int) -> None:
        if distance < 0:
            self._fold()
        else:
            self.unfold()

    def _fold(self) -> None:
        """Close the selected node's bodies, or else the module or the body around it."""
        if not (row := self.current):
            return
        state, node = self.state, row.node
        folds, caller = state.outline.folds, state.graph_index.scope_of[node.id].caller
        outline = state.outline
        open_modules = outline.open_modules()
        around = list(takewhile(open_modules.__contains__, outline.keys_around(node)))
        if not row.module and outline.is_open(node):
            state.fold(replace(folds, opened=folds.opened - {node.id}))
        elif around and folds.only is None:
            state.fold(replace(folds, modules=open_modules - {around[-1]}))
        elif caller:
            state.fold(replace(folds, opened=folds.opened - {caller.id}))
            state.select(Location(caller))

    def unfold(self) -> bool:
        """Whether there was anything to open."""
        state, row = self.state, self.current
        folds = state.outline.folds
        if row and row.module:
            key = state.graph_index.scope_of[row.node.id].tree.key(row.module)
            state.fold(replace(folds, modules=state.outline.open_modules() | {key}))
            if state.location == Location(row.node) or not self.current:
                state.select(Location(row.module.nodes[0]))
        elif (
            row and row.node.id in state.graph_index.bodies and not state.outline.is_open(row.node)
        ):
            state.graph_index.claim(row.node)
            state.fold(replace(folds, opened=folds.opened | {row.node.id}))
        else:
            return False
        return True

    def row(self, index: int) -> Text:
        state, outline = self.state, self.state.outline
        row = outline.rows[index]
        node = row.node
        dot = "○" if is_input_or_output(node) else "●"
        drawn = lanes.draw(outline.junctions[index], dot, outline.lane_count)
        room = self.line_width - len(drawn) - 4 - (9 if state.comparison else 0)
        width, result_width = self._labels.columns(room)
        if row.heading is not None:
            if row.module or row.is_note:
                return styled("  ", (drawn, "muted"), self._labels.text(row, width))
            indent = " " * min(row.depth, 6)
            return styled("  ", (drawn, "muted"), indent, (self._heading(row), "heading"))
        before, _, after = drawn.partition(dot)
        start = styled(*self._marks(index), (before, "muted"), (dot, "op"), (after, "muted"))
        is_ports = row.module and is_input_or_output(node)
        result = ("", "") if is_ports else self._result(node)
        error = self._error(row)
        return styled(
            start,
            self._labels.text(row, width),
            " ",
            (fit(squeezed(result[0], result_width), result_width), result[1]),
            error,
        )

    def _heading(self, row: GraphRow) -> str:
        for level in self.state.snapshot.stack:
            if level.caller.id == row.node.id and level.iteration is not None:
                return f"{row.heading} · iteration {level.iteration}"
        return row.heading or ""

    def _marks(self, index: int) -> tuple[Part, Part]:
        state, row = self.state, self.state.outline.rows[index]
        snapshot, row_of = state.snapshot, state.outline.row_of
        nodes = state.outline.nodes_at(row)
        suspects = nodes if state.findings.merged else ()  # A folded row may hold a huge number.
        found = [finding for node in suspects for finding in state.findings.at(node)]
        node_run = state.node_run(row.node)
        progress = _RAN.get(node_run.engine, ("✓", "good")) if node_run else _BLANK
        if any(row_of(level.caller) == index for level in snapshot.stack):
            progress = "▷", "current"
        if snapshot.upcoming and row_of(state.next_shown(snapshot.upcoming)) == index:
            progress = "▶", "current"
        if state.marked and any(node.id in state.marked for node in nodes):
            return progress, ("*", "changed")
        if any(finding.is_fault for finding in found):
            return progress, ("✗", "fault")
        if snapshot.breakpoints and any(map(state.breakpoints_at, nodes)):
            return progress, ("◆", "fault")
        return progress, ("!", "warning") if found else _BLANK

    def _result(self, node: Node) -> tuple[str, str]:
        state = self.state
        body = state.graph_index.scope_of[node.id]
        if node_run := state.node_run(node):
            return node_run.results[0], "type"
        if faults := [finding for finding in state.findings.at(node) if finding.is_fault]:
            return faults[0].kind, "fault"
        name = next(iter(node.outputs or node.inputs), "")
        if is_input_or_output(node) and (source := body.source(name)):
            if (
                source is state.graph_index.main.inputs.get(name)
                and name not in state.snapshot.replaced
            ):
                return brief(state.snapshot.feed.values.get(name)), "type"
            if node_run := state.node_run(source):
                return node_run.results[source.outputs.index(name)], "type"
        return state.expected(body, name), "muted"

    def _error(self, row: GraphRow) -> Text:
        """The worst of the row, once there is a comparison."""
        if not (comparison := self.state.comparison):
            return styled()
        nodes = self.state.outline.nodes_at(row)
        differences = (comparison.differences.get(node.id) for node in nodes)
        worst = max(filter(None, differences), key=lambda difference: difference.rank, default=None)
        return styled(" ", (worst.figure.rjust(8), worst.style) if worst else " " * 8)
