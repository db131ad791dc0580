"""The middle of a graph's row: the operator and its gist, the name, and the costs."""

from functools import lru_cache

from rich.cells import cell_len
from rich.text import Text

from onnx_inspect.api.architecture import Module, Part, family_of, gist, nodes_of
from onnx_inspect_tui.formatting import rounded_count
from onnx_inspect_tui.graph.index import is_input_or_output
from onnx_inspect_tui.graph.outline import GraphRow
from onnx_inspect_tui.state import State
from onnx_inspect_tui.style import fit, styled

_COSTS = 14  # Cells.
_MARKS = 6  # Those of a module: "▸ " and " ×12".
_LEAST_NAME = 8
_LEAST_TITLE = 14
_MEASURED = 200  # Rows. In a longer list, so many decide the widths.


class Labels:
    def __init__(self, state: State) -> None:
        self._state = state
        self._costs = lru_cache(maxsize=1024)(self._costs_of)
        self._costs_for: object = None
        self._measured_for: object = None
        self._op_width = self._name_width = self._title_width = 0

    def columns(self, room: int) -> tuple[int, int]:
        """The widths of the label and the result. The result gets what the label does not need."""
        self._follow()
        needed = self._op_width + self._name_width + 3
        if not self._state.outline.is_flat:
            needed = max(needed, self._title_width, 40) + _COSTS
        width = min(needed, room - min(max(room * 3 // 10, 18), 36))
        return width, room - width

    def text(self, row: GraphRow, width: int) -> Text:
        indent = " " * min(row.depth, 8)
        if row.module:
            return self._module(row, row.module, indent, width)
        if row.is_note and row.heading:
            return styled(indent, (row.heading, "muted"))
        if row.is_note:
            return styled(("params   MACs".rjust(width) * self._has_costs(width), "muted"))
        op, name = self._op(row), row.name
        shared = min(self._op_width, max(width // 2, width - self._name_width - 1))
        if self._has_costs(width):
            shared = min(shared, width - _COSTS - _LEAST_NAME)
        # The names start in one column. Only an operator that is wider than that pushes its own.
        op_width = max(shared, min(op.cell_len, width - _LEAST_NAME), 1)
        op.truncate(op_width, overflow="ellipsis", pad=True)
        room = width - op_width - 1
        costs = self._node_costs(row, room) if self._has_costs(width) else ""
        room -= len(costs)
        if cell_len(name) > room and row.within is not None and name.find("/") > 0:
            name = f"{name.partition('/')[0]}/…"  # Its module tells more than its number.
        return styled(op, " ", fit(name, room, keep_end=True), costs)

    def _has_costs(self, width: int) -> bool:
        """Beside a comparison's errors, the modules' names matter more."""
        titles = self._title_width if self._state.comparison else _LEAST_TITLE
        return not self._state.outline.is_flat and width - _COSTS >= titles

    def _node_costs(self, row: GraphRow, room: int) -> str:
        """They give way to the name, unless the node has many of the parameters."""
        if not (costs := self._costs(row.node)).strip():
            return ""
        parameters = self._state.graph_index.scope_of[row.node.id].architecture.parameters
        needed = _LEAST_NAME - 1 if parameters.is_heavy(row.node) else cell_len(row.name)
        return costs if needed <= room - _COSTS else ""

    def _module(self, row: GraphRow, module: Module, indent: str, width: int) -> Text:
        start = indent + ("▸ " if row.heading is None else "▾ ")
        times, odd = f" ×{module.repeats}" if module.repeats else "", " ≠" * module.differs
        has_costs = self._has_costs(width) and not is_input_or_output(row.node)
        costs = self._costs(module) if has_costs else ""
        costs = costs.lstrip()  # The name may reach into their columns.
        room = width - len(start + times + odd + costs)
        is_named = any(isinstance(m, Module) and m.path for m in (module, module.parts[0]))
        name = fit(row.name, room - bool(costs), keep_end=is_named).rstrip()
        style = "current" if module.differs else "heading" if module.path or times else "layout"
        room -= cell_len(name)
        is_told = module.repeats or row.heading is not None or not module.has_repeats
        blocks = "" if is_told else f" {module.blocks} blocks"
        gap = (blocks if len(blocks) < room else "").ljust(room)
        figures = (costs, "" if row.heading is None else "muted")
        return styled(
            (start + name, style), (times, "key"), (odd, "current"), (gap, "muted"), figures
        )

    def _op(self, row: GraphRow) -> Text:
        node, outline = row.node, self._state.outline
        graph_index = outline.graph_index
        body = graph_index.scope_of[node.id]
        fold = "▾ " if outline.is_open(node) else "▸ " if node.id in graph_index.bodies else ""
        op = " " * min(row.depth, 8) + fold + "+" * bool(node.made_by) + node.op
        if is_input_or_output(node):
            return styled((op, "muted"))
        sources = {source.id for source in map(body.source, node.inputs) if source}
        is_quantized = bool(sources & graph_index.pairs & outline.hidden)
        words = "".join(f" {word}" for word in (gist(node, body), "qdq" * is_quantized) if word)
        style = "changed" if node.made_by else family_of(node.op) or "op"
        return styled((op, style), (words, "muted"))

    def _costs_of(self, part: Part) -> str:
        nodes = nodes_of(part)
        architecture = self._state.graph_index.scope_of[nodes[0].id].architecture
        parameters = architecture.parameters.count(nodes)
        types = self._state.fed_types or self._state.types
        total, is_complete = architecture.multiply_adds(nodes, types)
        work = rounded_count(total) if total else ""
        if not is_complete:
            work = f"≥{work}" if total else "?"
        return f"{rounded_count(parameters) if parameters else '':>7}{work:>7}"

    def _follow(self) -> None:
        state = self._state
        wanted = state.graph_index, state.fed_types or state.types
        if self._costs_for != wanted:
            self._costs.cache_clear()
        self._costs_for = wanted
        if self._measured_for is not state.outline:
            self._measured_for, rows = state.outline, state.outline.rows
            sample = [*rows[:: len(rows) // _MEASURED | 1], *rows[-2:]]
            nodes = [row for row in sample if row.heading is None and not row.module]
            self._op_width = max((self._op(row).cell_len for row in nodes), default=0)
            titles = (min(r.depth, 8) + cell_len(r.name) + _MARKS for r in sample if r.module)
            self._title_width = max(titles, default=0)
            self._name_width = max((cell_len(row.name) for row in nodes), default=0)
