"""What the panes share: lines that are drawn only when visible, and a cursor on them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Generic, TypeVar

from rich.text import Text
from textual import events
from textual.geometry import Size
from textual.scroll_view import ScrollView

from onnx_inspect.session import Session
from onnx_inspect_tui.keyboard import CLICK
from onnx_inspect_tui.panes.canvas import Canvas
from onnx_inspect_tui.state import State
from onnx_inspect_tui.style import Part, styled, wrapped

T = TypeVar("T")

FAR = 1 << 62  # A move to the very start or end.


class Rows(Canvas, ScrollView, can_focus=True, inherit_bindings=False):
    """Subclasses give `count` and `row`."""

    def __init__(self, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id, classes)
        self.cursor: int | None = None
        self._row = lru_cache(maxsize=256)(self.row)
        self._written: object = None

    @property
    def count(self) -> int:
        raise NotImplementedError

    def row(self, index: int) -> Text:
        raise NotImplementedError

    @property
    def sources(self) -> tuple[object, ...] | None:
        """All that the rows depend on. Without it, each redraw writes them afresh."""
        return None

    def rewrite(self) -> None:
        """The sources or the width have changed."""
        self._row.cache_clear()

    @property
    def line_width(self) -> int:
        """The room beside the scrollbar. The cursor's mark takes one cell of it."""
        return max(self.size.width - 1, 1)

    @property
    def page(self) -> int:
        return max(self.size.height - 1, 1)

    def prepare(self) -> None:
        written = self.sources, self.line_width
        if self.sources is None or written != self._written:
            self.rewrite()
        self._written = written  # Also when equal, since the same objects are quick to compare.
        self.virtual_size = Size(0, self.count)

    def move(self, distance: int) -> None:
        if self.count:
            self.point_at(max(0, min((self.cursor or 0) + distance, self.count - 1)))

    def move_across(self, distance: int) -> None:
        """Left or right, where that means something."""

    def point_at(self, index: int) -> None:
        self.cursor = index
        self.show(index)

    def show(self, index: int) -> None:
        """Scroll a little to keep a row off the edges, or centre one that is far away."""
        top, height = self.scroll_offset.y, self.size.height
        margin = min(3, max(height - 1, 0) // 3)
        wanted = max(min(top, index - margin), index + margin + 1 - height)
        self._scroll(index - height // 2 if abs(wanted - top) > height else wanted)

    def _scroll(self, top: int) -> None:
        self.scroll_to(y=top, animate=False, force=True, immediate=True)

    def line(self, y: int) -> Text:
        index = self.scroll_offset.y + y
        if index != self.cursor or index >= self.count:
            return styled(" ", self._row(index)) if index < self.count else styled()
        line = styled(("▌", "op" if self.has_focus else "muted"), self._row(index))
        line.style = "cursor" if self.has_focus else "resting"
        return line

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and (index := self.scroll_offset.y + offset.y) < self.count:
            self.point_at(index)
            self.app.simulate_key("enter" if event.chain == 2 else CLICK)


@dataclass(frozen=True)
class Line:
    """The cursor rests only on lines with a subject, which is what `enter` opens."""

    text: Text
    subject: object = None


def heading(words: str, note: str = "") -> list[Line]:
    return [Line(styled()), Line(styled((words, "heading"), (f"  {note}", "muted")))]


class Document(Rows):
    """A pane whose lines are written afresh from the state."""

    def __init__(self, state: State, id: str) -> None:
        super().__init__(id=id, classes="pane")
        self.state = state
        self._lines: list[Line] = []
        self._stops: list[int] = []

    def write(self) -> list[Line]:
        raise NotImplementedError

    @property
    def count(self) -> int:
        return len(self._lines)

    @property
    def subject(self) -> object:
        return None if self.cursor is None else self._lines[self.cursor].subject

    def row(self, index: int) -> Text:
        return self._lines[index].text

    def paragraph(self, *parts: Part, indent: int = 0, subject: object = None) -> list[Line]:
        """Of several parts, the first is a label, and the lines hang below it."""
        hang = 2 * (len(parts) > 1)
        first, *others = wrapped(styled(*parts), self.line_width - 1, indent, hang)
        return [Line(first, subject), *map(Line, others)]

    def facts(self, facts: Iterable[tuple[str, str]], indent: int = 0) -> list[Line]:
        """Labels with their words. One without words is left out."""
        told = ((label, words) for label, words in facts if words)
        return [
            line
            for label, words in told
            for line in self.paragraph((f"{label} ", "muted"), words, indent=indent)
        ]

    def more(self, count: int, indent: int = 0) -> list[Line]:
        """Says how many were left out, if any."""
        return self.paragraph((f"and {count:,} more", "muted"), indent=indent) if count > 0 else []

    def rewrite(self) -> None:
        super().rewrite()
        kept, self._lines = self.subject, self.write()
        self._stops = [i for i, line in enumerate(self._lines) if line.subject is not None]
        same = (i for i in self._stops if self._lines[i].subject == kept)
        nearest = self._stops[bisect_left(self._stops, self.cursor or 0) :] or self._stops[-1:]
        if self.cursor not in self._stops or self.subject != kept:
            self.cursor = next(same, nearest[0] if nearest else None)

    def start_over(self) -> None:
        """For new content, which is read from its top."""
        self.cursor = None
        self.scroll_home(animate=False, immediate=True)

    def point_to(self, subject: object) -> None:
        self.cursor = next((i for i in self._stops if self._lines[i].subject == subject), None)

    def point_at(self, index: int) -> None:
        if before := self._stops[: bisect_right(self._stops, index)]:
            super().point_at(before[-1])

    def move(self, distance: int) -> None:
        """To the next line with a subject or, where none is near, by scrolling."""
        top, cursor = self.scroll_offset.y, -1 if self.cursor is None else self.cursor
        if abs(distance) > 1:
            top = max(0, min(top + distance, self.count - self.size.height))
            self._scroll(top)
        ahead = [i for i in self._stops if (i - cursor) * distance > 0]
        if near := [i for i in ahead if top - 1 <= i <= top + self.size.height]:
            self.point_at(min(near, key=lambda i: abs(i - cursor - distance)))
        elif abs(distance) == 1:
            self._scroll(top + distance)


class Fetching(Document, Generic[T]):
    """A pane that needs something from the engine, which is fetched only while the pane shows."""

    fetched: T | None = None
    _fetched_for: object = None

    @property
    def depends_on(self) -> object:
        raise NotImplementedError

    def fetch(self, session: Session) -> T:
        """Runs on the engine's thread."""
        raise NotImplementedError

    def write_fetched(self, fetched: T) -> list[Line]:
        raise NotImplementedError

    @property
    def is_stale(self) -> bool:
        return self._fetched_for is not self.depends_on

    @property
    def sources(self) -> tuple[object, ...]:
        return id(self.fetched), self._fetched_for

    def take(self, fetched: T) -> None:
        self.fetched, self._fetched_for = fetched, self.depends_on

    def forget(self) -> None:
        self._fetched_for = None

    def write(self) -> list[Line]:
        return [] if self.fetched is None else self.write_fetched(self.fetched)
