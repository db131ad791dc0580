"""One thing that the user can do."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

_NAMES = {
    "escape": "esc",
    "up": "↑",
    "down": "↓",
    "left": "←",
    "right": "→",
    "pageup": "pgup",
    "pagedown": "pgdn",
}


@dataclass(frozen=True)
class Action:
    """`keys` are characters or Textual's names of keys. Without any, it is only in the palette.

    A command that is no coroutine needs no engine, so it also runs during long work. With `panes`,
    the keys work only there. The footer shows `hint`, in the panes of `hint_in` if that is given.
    """

    keys: tuple[str, ...]
    title: str
    command: Callable[[Any], Awaitable[None] | None]
    hint: str = ""
    panes: tuple[str, ...] = ()
    hint_in: tuple[str, ...] = ()

    @property
    def key_names(self) -> list[str]:
        return [_NAMES.get(key, key) for key in self.keys]

    def applies_in(self, pane: str | None) -> bool:
        return not self.panes or pane in self.panes

    def is_hinted_in(self, pane: str | None) -> bool:
        panes = self.hint_in or self.panes
        return bool(self.hint) and (not panes or pane in panes)
