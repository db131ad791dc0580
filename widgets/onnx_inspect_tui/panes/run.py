"""The watched values, the stack and the breakpoints. It shows only while there are any."""

from dataclasses import dataclass

from onnx_inspect_tui.panes.rows import Document, Line
from onnx_inspect_tui.state import Location, State
from onnx_inspect_tui.style import fit, styled


@dataclass(frozen=True)
class Watch:
    expression: str


class RunPane(Document):
    def __init__(self, state: State) -> None:
        super().__init__(state, "run")
        self._height: int | None = None

    def prepare(self) -> None:
        super().prepare()
        if self.count != self._height:
            self._height = self.count
            self.display, self.styles.height = bool(self.count), self.count + 2
            self.screen.set_class(self.display, "with-run")

    def write(self) -> list[Line]:
        state, snapshot = self.state, self.state.snapshot
        half = self.line_width // 2
        entries: list[tuple[str, str, str, object]] = [
            ("watch", name, words, Watch(name)) for name, words in state.watches.items()
        ]
        for level in reversed(snapshot.stack):
            turn = "" if level.iteration is None else f", iteration {level.iteration}"
            caller = Location(state.graph_index.nodes[level.caller.id])
            entries.append(("in", level.caller.label, level.name + turn, caller))
        entries += [("set", name, "replaced", None) for name in snapshot.replaced]
        entries += [("break", str(point), "", point) for point in snapshot.breakpoints]
        self.name_it("Run")
        return [
            Line(
                styled(
                    (f"{label:6}", "muted"),
                    fit(name, half, keep_end=True).rstrip() if words else name,
                    (f"  {words}", "type"),
                ),
                subject,
            )
            for label, name, words, subject in entries
        ]
