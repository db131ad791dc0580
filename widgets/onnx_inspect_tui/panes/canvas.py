"""A widget of plain lines that repaints only those which have changed."""

from rich.style import Style
from rich.text import Text
from textual.content import Content
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from onnx_inspect.text import printable
from onnx_inspect_tui.bugs import reporting_bugs
from onnx_inspect_tui.style import strip, styled


class Canvas(Widget):
    """Subclasses give `line`, whose style fills the whole line, and may give `prepare`."""

    ALLOW_SELECT = False

    def __init__(self, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self._drawn: dict[int, Text] = {}
        self._titles: tuple[Content, Content] | None = None
        self._base = Style()

    def line(self, y: int) -> Text:
        raise NotImplementedError

    def prepare(self) -> None:
        """Take up the state, before any line is drawn."""

    @property
    def line_width(self) -> int:
        return self.size.width

    def redraw(self) -> None:
        with reporting_bugs(self):
            self.prepare()
            width, height = self.size
            for y in range(height):
                line, drawn = self.line(y), self._drawn.get(y, styled())
                if line != drawn or line.style != drawn.style:
                    self.refresh(Region(0, y, width, 1))

    def on_resize(self) -> None:
        self.redraw()

    def name_it(self, title: str, note: str | Content = "") -> None:
        """Write on the border, above and below."""
        below = Content(printable(note)) if isinstance(note, str) else note
        above = Content(printable(title))
        if not self._titles or not (above == self._titles[0] and below.is_same(self._titles[1])):
            self.border_title, self.border_subtitle = self._titles = above, below

    def render_lines(self, crop: Region) -> list[Strip]:
        self._base = self.rich_style
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        line = styled()
        with reporting_bugs(self):
            line = self.line(y)
        self._drawn[y] = line
        return strip(line, self.line_width, self.size.width, self.app.current_theme, self._base)
