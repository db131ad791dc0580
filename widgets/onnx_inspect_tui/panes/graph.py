"""The graph: a row for each node, with lanes for the data flow."""

from dataclasses import replace

from rich.text import Text

from onnx_inspect.model.graph import Node
from onnx_inspect.text import counted
from onnx_inspect_tui.formatting import brief, squeezed
from onnx_inspect_tui.graph import lanes
from onnx_inspect_tui.graph.index import is_input_or_output
from onnx_inspect_tui.graph.outline import GraphRow, prefixes_of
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
    "┄": "also reads a value from far above",
}
_RAN = {"onnxruntime": ("≈", "warning"), "override": ("=", "changed")}
_BLANK = (" ", "")


class GraphPane(Rows):
    def __init__(self, state: State) -> None:
        super().__init__(id="graph", classes="pane")
        self.state = state
        self._seen: tuple[object, ...] = ()

    @property
    def count(self) -> int:
        return len(self.state.outline.rows)

    @property
    def sources(self) -> tuple[object, ...]:
        state = self.state
        marks = state.findings, state.comparison, state.marked
        return state.outline, state.snapshot, state.types, *marks

    @property
    def current(self) -> GraphRow | None:
        location, outline = self.state.location, self.state.outline
        index = outline.row_of.get(location.node.id) if location else None
        return None if index is None else outline.rows[index]

    def prepare(self) -> None:
        location, outline = self.state.location, self.state.outline
        self.cursor = outline.row_of.get(location.node.id) if location else None
        reason = outline.folds.reason
        self.name_it(f"Graph · only {reason}" if reason else "Graph", reason and "esc shows all")
        super().prepare()
        if self._seen != (seen := (location, outline, self.size)):
            self._seen = seen
            self.show(self.cursor or 0)

    def point_at(self, index: int) -> None:
        rows = self.state.outline.rows
        if rows[index].heading is not None:
            index += -1 if index < (self.cursor or 0) else 1
        self.cursor = index
        self.state.select(Location(rows[index].node))

    def move_across(self, distance: int) -> None:
        if distance < 0:
            self._fold()
        else:
            self.unfold()

    def _fold(self) -> None:
        """Close the selected node's bodies, or else the longest prefix or the body around it."""
        if not (row := self.current):
            return
        state, node = self.state, row.node
        folds, caller = state.outline.folds, state.graph_index.scope_of[node.id].caller
        around = [s for s in prefixes_of(node) if not row.prefix or len(s) < len(row.prefix)]
        outside = prefixes_of(caller) if caller else []
        if not row.prefix and state.outline.is_open(node):
            state.fold(replace(folds, opened=folds.opened - {node.id}))
        elif around and around[-1] not in outside:
            state.fold(replace(folds, prefixes=folds.prefixes | {around[-1]}))
        elif caller:
            state.fold(replace(folds, opened=folds.opened - {caller.id}))
            state.select(Location(caller))

    def unfold(self) -> bool:
        """Whether there was anything to open."""
        state, row = self.state, self.current
        folds = state.outline.folds
        if row and row.prefix:
            state.fold(replace(folds, prefixes=folds.prefixes - {row.prefix}))
            if self.current != row and state.location == Location(row.node):
                state.select(Location(row.members[0]))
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
        node, indent = row.node, " " * min(row.depth, 6)
        dot = "○" if is_input_or_output(node) else "●"
        drawn = lanes.draw(outline.junctions[index], dot, outline.lane_count)
        if row.heading is not None:
            return styled("  ", (drawn, "muted"), indent, (self._heading(row), "heading"))
        before, _, after = drawn.partition(dot)
        start = styled(*self._marks(index), (before, "muted"), (dot, "op"), (after, "muted"))
        result = self._result(node)
        error = self._error(row)
        room = self.line_width - start.cell_len - error.cell_len - 3
        op_width, name_width, result_width = self._columns(room)
        if row.prefix:
            size = f"  {counted(len(row.members), 'node')}"
            width = op_width + name_width + 1
            title = fit(row.prefix, width - len(indent + size) - 2, keep_end=True).rstrip()
            middle = styled((f"{indent}▸ {title}", "heading"), (size, "muted"))
            middle.truncate(width, pad=True)
        else:
            fold = (
                "▾ "
                if outline.is_open(node)
                else "▸ "
                if node.id in state.graph_index.bodies
                else ""
            )
            op = indent + fold + "+" * bool(node.made_by) + node.op
            style = "muted" if is_input_or_output(node) else "changed" if node.made_by else "op"
            name = fit(node.label, name_width, keep_end=True)
            middle = styled((fit(op, op_width), style), " ", name)
        return styled(
            start,
            middle,
            " ",
            (fit(squeezed(result[0], result_width), result_width), result[1]),
            error,
        )

    def _columns(self, room: int) -> tuple[int, int, int]:
        """The widths of op, name and result. The result gets what the others do not need."""
        outline, shared = self.state.outline, room - min(max(room * 3 // 10, 18), 36)
        op = min(outline.op_width, max(room * 3 // 8, shared - outline.name_width))
        name = min(shared - op, outline.name_width + 2)
        return op, name, room - op - name

    def _heading(self, row: GraphRow) -> str:
        for level in self.state.snapshot.stack:
            if level.caller.id == row.node.id and level.iteration is not None:
                return f"{row.heading} · iteration {level.iteration}"
        return row.heading or ""

    def _marks(self, index: int) -> tuple[Part, Part]:
        state, row = self.state, self.state.outline.rows[index]
        snapshot, row_of = state.snapshot, state.outline.row_of
        nodes = row.members or (row.node,)
        found = [finding for node in nodes for finding in state.findings.at(node)]
        node_run = state.node_run(row.node)
        progress = _RAN.get(node_run.engine, ("✓", "good")) if node_run else _BLANK
        if any(row_of.get(level.caller.id) == index for level in snapshot.stack):
            progress = "▷", "current"
        if snapshot.upcoming and row_of.get(state.next_shown(snapshot.upcoming).id) == index:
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
        differences = (comparison.differences.get(node.id) for node in row.members or (row.node,))
        worst = max(filter(None, differences), key=lambda difference: difference.rank, default=None)
        return styled(" ", (worst.figure.rjust(8), worst.style) if worst else " " * 8)
