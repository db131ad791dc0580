"""The selected node: what is wrong with it, its inputs and outputs, and its attributes."""

from dataclasses import dataclass
from typing import Any

from onnx_inspect.model.graph import Node
from onnx_inspect.model.weight import Weight
from onnx_inspect.text import as_text, counted
from onnx_inspect_tui.graph.atlas import is_terminal
from onnx_inspect_tui.panes.findings import finding_lines, offers_for
from onnx_inspect_tui.panes.rows import Document, Line
from onnx_inspect_tui.probe import weight_text
from onnx_inspect_tui.state import Place, State
from onnx_inspect_tui.style import fit, styled
from onnx_inspect_tui.wording import duration, number, squeezed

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
        place = self.state.place
        self.set_class(bool(place and self.state.ledger.at(place.node)), "with-findings")
        if place and place.node is not self._node:
            self._node, self.cursor = place.node, None
            self.scroll_home(animate=False, immediate=True)
        if place and not isinstance(self.subject, Attribute):
            shown = Place(place.node, self.state.probe.shown.name)
            if self.subject != shown:
                self.point_to(shown)

    def point_at(self, index: int) -> None:
        super().point_at(index)
        if isinstance(self.subject, Place):
            self.state.select(self.subject)

    def write(self) -> list[Line]:
        state = self.state
        if not state.place:
            self.name_it("Node")
            return [Line(styled(("The graph is empty.", "muted")))]
        node = state.place.node
        name = fit(node.label, self.size.width - len(node.op) - 5, keep_end=True).rstrip()
        # What can be done about a finding must show even where its text needs scrolling.
        offers = [offer for f in state.ledger.at(node) for offer in offers_for(f)]
        keys = " · ".join(dict.fromkeys(f"{key} {words}" for key, words in offers))
        self.name_it(f"{node.op} {name}", keys or self._how_it_ran(node))
        lines = [line for f in state.ledger.at(node) for line in finding_lines(self, f)]
        captured = [name for name in dict.fromkeys(node.reads) if name not in node.inputs]
        for label, names in (("in", node.inputs), ("uses", captured), ("out", node.outputs)):
            lines += [self._port(node, label * (not i), name) for i, name in enumerate(names)]
        for name, value in node.attributes.items():
            subject = Attribute(name, value) if isinstance(value, Weight) else None
            lines += self.paragraph((f"{name} ", "muted"), _text(value), subject=subject)
        facts = ((label, words[:_LONGEST_TEXT]) for label, words in self._facts(node))
        return lines + self.facts(facts)

    def _port(self, node: Node, label: str, name: str) -> Line:
        state = self.state
        if not name:
            return Line(styled((f"{label:5}omitted", "muted")))
        held = state.probe.ports.get(name)
        words = held or state.expected(state.atlas.home[node.id], name)
        room = self.line_width - 7
        width = min(len(words), max(room * 2 // 3, room - len(name)))
        text = styled(
            (f"{label:5}", "muted"),
            fit(name, room - width, keep_end=True),
            " ",
            (fit(squeezed(words, width), width), "type" if held else "muted"),
        )
        return Line(text, Place(node, name))

    def _how_it_ran(self, node: Node) -> str:
        if not (execution := self.state.execution(node)):
            return ""
        return _ENGINES.get(execution.engine) or f"{execution.engine} {duration(execution.seconds)}"

    def _facts(self, node: Node) -> list[tuple[str, str]]:
        if is_terminal(node):
            return []
        bodies = self.state.atlas.bodies.get(node.id, ())
        gap = self.state.comparison.gaps.get(node.id) if self.state.comparison else None
        return [
            *(gap.facts if gap else ()),
            *((body.name, counted(len(body.graph.nodes), "node")) for body in bodies),
            ("domain", node.domain),
            ("made by", node.made_by or ""),
            *(("breakpoint", str(point)) for point in self.state.breakpoints_at(node)),
            ("doc", as_text(node.proto.doc_string)),
            *((as_text(entry.key), as_text(entry.value)) for entry in node.proto.metadata_props),
        ]


def _text(value: Any) -> str:
    if isinstance(value, Weight):
        return weight_text(value)
    if isinstance(value, list):
        more = f", … {len(value):,} in all" if len(value) > _MOST_ITEMS else ""
        return f"[{', '.join(map(_text, value[:_MOST_ITEMS]))}{more}]"
    return number(value, 7) if isinstance(value, float) else str(value)[:_LONGEST_TEXT]
