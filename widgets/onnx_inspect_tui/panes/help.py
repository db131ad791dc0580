"""The keys and the marks."""

from collections.abc import Mapping, Sequence

from onnx_inspect_tui.action import Action
from onnx_inspect_tui.panes.graph import MARKS
from onnx_inspect_tui.panes.rows import Document, Line, heading
from onnx_inspect_tui.state import State
from onnx_inspect_tui.style import styled

_KEY_WIDTH = 12


class HelpPane(Document):
    def __init__(self, state: State, groups: Mapping[str, Sequence[Action]]) -> None:
        super().__init__(state, "help")
        self._groups = groups

    def write(self) -> list[Line]:
        self.name_it("Help")
        lines = []
        for group, actions in self._groups.items():
            lines += heading(group)
            for action in actions:
                keys = " ".join(action.key_names)
                first = (
                    (keys.ljust(_KEY_WIDTH), "key") if keys else ("in :".ljust(_KEY_WIDTH), "muted")
                )
                lines.append(Line(styled(first, " ", action.title), action))
        lines += heading("Marks in the graph")
        lines += [Line(styled(f"{mark:{_KEY_WIDTH}} {words}")) for mark, words in MARKS.items()]
        return lines[1:]
