"""The selected node: what is wrong with it, its inputs and outputs, and its attributes."""

from dataclasses import dataclass
from typing import Any

from onnx_inspect.api.operands import operand_name
from onnx_inspect.model.graph import Node
from onnx_inspect.model.source_lines import other_notes, source_of
from onnx_inspect.model.weight import Weight
from onnx_inspect.text import as_text, counted
from onnx_inspect_tui.formatting import duration, number, squeezed, weight_text
from onnx_inspect_tui.graph.index import is_input_or_output
from onnx_inspect_tui.panes.findings import finding_lines, keys_for
from onnx_inspect_tui.panes.rows import Document, Line
from onnx_inspect_tui.state import Location, State
from onnx_inspect_tui.style import fit, styled

_MOST_ITEMS = 24
_LONGEST_TEXT = 400
_ENGINES = {"override": "replaced", "control flow": "has run"}


@dataclass(frozen=True)
class Attribute:
    """A tensor attribute, which `enter` opens."""

    name: str
    weight: Weight


class NodePane(Document):
    def __init__(self, state: State) -> None:
        super().__init__(state, "node")
        self._node: Node | None = None

    def prepare(self) -> None:
        super().prepare()
        location = self.state.location
        self.set_class(bool(location and self.state.findings.at(location.node)), "with-findings")
        if location and location.node is not self._node:
            self._node = location.node
            self.start_over()
        if location and not isinstance(self.subject, Attribute):
            shown = Location(location.node, self.state.node_values.shown.name)
            if self.subject != shown:
                self.point_to(shown)

    def point_at(self, index: int) -> None:
        super().point_at(index)
        if isinstance(self.subject, Location):
            self.state.select(self.subject)

    def write(self) -> list[Line]:
        state = self.state
        if not state.location:
            self.name_it("Node")
            return [Line(styled(("The graph is empty.", "muted")))]
        node = state.location.node
        name = fit(node.label, self.size.width - len(node.op) - 5, keep_end=True).rstrip()
        # What can be done about a finding must show even where its text needs scrolling.
        hints = [hint for f in state.findings.at(node) for hint in keys_for(f)]
        keys = " · ".join(dict.fromkeys(f"{key} {words}" for key, words in hints))
        self.name_it(f"{node.op} {name}", keys or self._how_it_ran(node))
        lines = [line for f in state.findings.at(node) for line in finding_lines(self, f)]
        captured = [name for name in dict.fromkeys(node.reads) if name not in node.inputs]
        ports = [(self._role(node, slot), name) for slot, name in enumerate(node.inputs)]
        ports += [*(("uses", name) for name in captured), *(("out", name) for name in node.outputs)]
        longest = max((len(label) for label, _ in ports), default=0)
        width = min(longest, max(self.line_width // 4, len("weight")))
        lines += [self._port(node, f"{fit(label, width)} ", name) for label, name in ports]
        for name, value in node.attributes.items():
            subject = Attribute(name, value) if isinstance(value, Weight) else None
            lines += self.paragraph((f"{name} ", "muted"), _text(value), subject=subject)
        facts = ((label, words[:_LONGEST_TEXT]) for label, words in self._facts(node))
        return lines + self.facts(facts)

    def _role(self, node: Node, slot: int) -> str:
        index = self.state.graph_index
        scope, name = index.scope_of[node.id], node.inputs[slot]
        source = scope.source(name)
        is_constant = source.id in index.constants if source else bool(scope.constant(name))
        return operand_name(node, slot, index.revision.opsets, is_constant) or "in"

    def _port(self, node: Node, label: str, name: str) -> Line:
        state = self.state
        if not name:
            return Line(styled((f"{label}omitted", "muted")))
        held = state.node_values.ports.get(name)
        words = held or state.expected(state.graph_index.scope_of[node.id], name)
        room = self.line_width - len(label) - 2
        width = min(len(words), max(room * 2 // 3, room - len(name)))
        text = styled(
            (label, "muted"),
            fit(name, room - width, keep_end=True),
            " ",
            (fit(squeezed(words, width), width), "type" if held else "muted"),
        )
        return Line(text, Location(node, name))

    def _how_it_ran(self, node: Node) -> str:
        if not (node_run := self.state.node_run(node)):
            return ""
        return _ENGINES.get(node_run.engine) or f"{node_run.engine} {duration(node_run.seconds)}"

    def _facts(self, node: Node) -> list[tuple[str, str]]:
        if is_input_or_output(node):
            return []
        bodies = self.state.graph_index.bodies.get(node.id, ())
        difference = (
            self.state.comparison.differences.get(node.id) if self.state.comparison else None
        )
        return [
            *(difference.facts if difference else ()),
            *((body.name, counted(len(body.graph.nodes), "node")) for body in bodies),
            ("domain", node.domain),
            ("made by", node.made_by or ""),
            *(("breakpoint", str(point)) for point in self.state.breakpoints_at(node)),
            ("doc", as_text(node.proto.doc_string)),
            ("from", source_of(node) or ""),
            *other_notes(node).items(),
        ]


def _text(value: Any) -> str:
    if isinstance(value, Weight):
        return weight_text(value)
    if isinstance(value, list):
        more = f", … {len(value):,} in all" if len(value) > _MOST_ITEMS else ""
        return f"[{', '.join(map(_text, value[:_MOST_ITEMS]))}{more}]"
    return number(value, 7) if isinstance(value, float) else str(value)[:_LONGEST_TEXT]
