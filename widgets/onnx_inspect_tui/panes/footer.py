"""The bottom line: the keys that matter in the focused pane."""

from collections.abc import Sequence

from rich.text import Text
from textual import events

from onnx_inspect_tui.action import Action
from onnx_inspect_tui.panes.canvas import Canvas
from onnx_inspect_tui.style import styled

# Where the line is too short, these keys go first, and then the others from the right.
_FIRST_TO_GO = ("s", "m", "tab", ": ctrl+p")
_KEPT = "?q"


class Footer(Canvas):
    def __init__(self, actions: Sequence[Action]) -> None:
        super().__init__(id="footer")
        self._actions = actions
        self._pane: str | None = "graph"

    def follow(self, pane: str | None) -> None:
        if pane != self._pane:
            self._pane = pane
            self.refresh()

    def line(self, y: int) -> Text:
        return styled(*self._hints().values())

    def on_click(self, event: events.Click) -> None:
        end = 0
        for action, hint in self._hints().items():
            end += hint.cell_len
            if event.x < end:
                self.app.simulate_key(action.keys[0])
                return

    def _hints(self) -> dict[Action, Text]:
        hints = {
            action: styled(" ", (action.key_names[0], "key"), f" {word} ")
            for action in self._actions
            if (word := action.hint_in(self._pane))
        }
        spare = [action for action in hints if action.shortcut[0] not in _KEPT]
        spare.sort(key=lambda action: action.shortcut in _FIRST_TO_GO)
        while spare and sum(hint.cell_len for hint in hints.values()) > self.size.width:
            del hints[spare.pop()]
        return hints
