"""The bottom line: the keys that matter in the focused pane."""

from collections.abc import Sequence

from rich.text import Text
from textual import events
from textual.strip import Strip
from textual.widget import Widget

from onnx_inspect_tui.action import Action
from onnx_inspect_tui.style import strip, styled

_ALWAYS = 2  # The last hints, help and quit, are never left off.


class Footer(Widget):
    def __init__(self, actions: Sequence[Action]) -> None:
        super().__init__(id="footer")
        self._actions = actions
        self._pane: str | None = "graph"

    def follow(self, pane: str | None) -> None:
        if pane != self._pane:
            self._pane = pane
            self.refresh()

    def render_line(self, y: int) -> Strip:
        line = styled(*map(_hint, self._offered()))
        return strip(line, self.size.width, self.app.current_theme, self.rich_style)

    def on_click(self, event: events.Click) -> None:
        end = 0
        for action in self._offered():
            end += _hint(action).cell_len
            if event.x < end:
                self.app.simulate_key(action.keys[0])
                return

    def _offered(self) -> list[Action]:
        offered = [action for action in self._actions if action.is_hinted_in(self._pane)]
        while len(offered) > _ALWAYS and sum(_hint(a).cell_len for a in offered) > self.size.width:
            del offered[-_ALWAYS - 1]
        return offered


def _hint(action: Action) -> Text:
    return styled(" ", (action.key_names[0], "key"), f" {action.hint} ")
