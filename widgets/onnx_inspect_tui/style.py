"""The two themes, and text in their named styles. All text passes through `styled`."""

from functools import cache, lru_cache

from rich.cells import cell_len
from rich.console import Console
from rich.style import Style
from rich.text import Span, Text
from rich.theme import Theme as RichTheme
from textual.strip import Strip
from textual.theme import Theme

from onnx_inspect.text import printable

DARK = Theme(
    "inspect-dark",
    primary="#7aa2f7",
    secondary="#7dcfff",
    accent="#bb9af7",
    success="#9ece6a",
    warning="#e0af68",
    error="#f7768e",
    foreground="#c8d0e8",
    background="#16181f",
    surface="#1f2330",
    panel="#2c3550",
    variables={"muted": "#7f88a6", "rule": "#3d4460", "reduction": "#ff9e64", "layout": "#9aa5ce"},
)
LIGHT = Theme(
    "inspect-light",
    primary="#2456c4",
    secondary="#0a6f8c",
    accent="#7a3fc0",
    success="#3a7316",
    warning="#96600a",
    error="#c22540",
    foreground="#262b3a",
    background="#fbfaf7",
    surface="#eeede8",
    panel="#d6e0f7",
    dark=False,
    variables={"muted": "#697088", "rule": "#bcc0cd", "reduction": "#b1500f", "layout": "#565f80"},
)

Part = str | tuple[str, str] | Text


def styled(*parts: Part) -> Text:
    """Join strings and (string, style) pairs. None is read as markup or can drive the terminal."""
    line = Text(no_wrap=True, end="")
    for part in parts:
        if isinstance(part, Text):
            line.append_text(part)
        else:
            words, style = (part, None) if isinstance(part, str) else part
            line.append(printable(words), style)
    return line


def fit(words: str, width: int, *, keep_end: bool = False) -> str:
    """Exactly `width` cells. The end of a path-like name tells more than its start."""
    words = printable(words)
    if width <= 0:
        return ""
    if cell_len(words) > width:
        kept = words[-width:] if keep_end else words[:width]
        while cell_len(kept) >= width:
            kept = kept[1:] if keep_end else kept[:-1]
        words = f"…{kept}" if keep_end else f"{kept}…"
    return words + " " * (width - cell_len(words))


def wrapped(text: Text, width: int, indent: int = 0, hang: int = 0) -> list[Text]:
    """The lines after the first are further in by `hang`."""
    if text.cell_len <= width - indent:
        return [styled(" " * indent, text)]
    room = max(width - indent - hang, 8)
    lines = text.wrap(_console(True), room, no_wrap=False, overflow="fold")
    return [styled(" " * (indent + hang * bool(i)), line) for i, line in enumerate(lines)]


def strip(text: Text, room: int, width: int, theme: Theme, base: Style) -> Strip:
    """One line, cut to the room and padded to the width."""
    return _strip(text.plain, tuple(text.spans), text.style, room, width, theme.dark, base)


@lru_cache(maxsize=1024)  # Scrolling draws the same lines again.
def _strip(
    plain: str, spans: tuple[Span, ...], fill: str, room: int, width: int, dark: bool, base: Style
) -> Strip:
    console = _console(dark)
    text = Text(plain, base + console.get_style(fill or "none"), spans=list(spans))
    text.truncate(room, overflow="ellipsis")
    text.pad_right(width - text.cell_len)
    text.stylize_before(text.style)  # Rich leaves out the style of a text that has no spans.
    return Strip(text.render(console), width)


@cache
def _console(dark: bool) -> Console:
    theme = DARK if dark else LIGHT
    styles = {
        "muted": theme.variables["muted"],
        "rule": theme.variables["rule"],
        "op": f"{theme.primary}",
        "type": f"{theme.secondary}",
        "key": f"bold {theme.primary}",
        "heading": f"bold {theme.accent}",
        "changed": f"{theme.accent}",
        "good": f"{theme.success}",
        "warning": f"{theme.warning}",
        "current": f"bold {theme.warning}",
        "fault": f"bold {theme.error}",
        "added": f"{theme.success}",
        "removed": f"{theme.error}",
        "product": f"bold {theme.primary}",
        "normalization": f"{theme.secondary}",
        "activation": f"{theme.success}",
        "reduction": theme.variables["reduction"],
        "layout": theme.variables["layout"],
        "cursor": f"on {theme.panel}",
        "resting": f"on {theme.surface}",
    }
    return Console(theme=RichTheme(styles))
