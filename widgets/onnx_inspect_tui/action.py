"""One thing that the user can do."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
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


@dataclass(frozen=True, eq=False)
class Action:
    """`shortcut` holds characters or Textual's names of keys. Without any, it is in the palette.

    A command that is no coroutine needs no engine, so it also runs during long work. `hints` gives
    a word for the footer and the ids of the panes to show it in; no ids means all.
    """

    shortcut: str
    title: str
    command: Callable[[Any], Awaitable[None] | None]
    hints: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    only_in: str | None = None

    @property
    def keys(self) -> list[str]:
        return self.shortcut.split()

    @property
    def key_names(self) -> list[str]:
        return [_NAMES.get(key, key) for key in self.keys]

    def applies_in(self, pane: str | None) -> bool:
        return self.only_in in (None, pane)

    def hint_in(self, pane: str | None) -> str | None:
        return next((word for word, ids in self.hints.items() if not ids or pane in ids), None)
