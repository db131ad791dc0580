"""The open value: its statistics, and its elements or a picture of them."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import reduce

from rich.text import Text
from textual import events
from textual.content import Content
from textual.style import Style

from onnx_inspect.errors import InspectError
from onnx_inspect.present.answers import in_short
from onnx_inspect.progress import Cancelled
from onnx_inspect.tensors.statistics import Statistics, is_numeric, statistics
from onnx_inspect.tensors.values import describe
from onnx_inspect.text import shape_text
from onnx_inspect_tui.bugs import reporting_bugs
from onnx_inspect_tui.formatting import exact, number, short_type
from onnx_inspect_tui.keyboard import CLICK
from onnx_inspect_tui.node_values import ShownValue
from onnx_inspect_tui.panes.canvas import Canvas
from onnx_inspect_tui.state import State
from onnx_inspect_tui.style import Part, fit, styled, wrapped
from onnx_inspect_tui.task_thread import TaskThread
from onnx_inspect_tui.tensor.answers import answer_lines
from onnx_inspect_tui.tensor.filters import fits_tiles
from onnx_inspect_tui.tensor.grid import Grid
from onnx_inspect_tui.tensor.pictures import PICTURES, channel_axis
from onnx_inspect_tui.tensor.view import View, ViewSettings, subscripted

MODES = ("Values", *PICTURES)
ANSWERS = "Answers"  # A mode that only some outputs have. Other values show as in the first.
_AT_ONCE = 1 << 16  # So few elements are summed up in the same frame, which spares a flicker.


class TensorPane(Canvas, can_focus=True):
    """Whatever reads a whole tensor runs on the pane's own thread, and the newest request wins."""

    def __init__(self, state: State) -> None:
        super().__init__(id="tensor", classes="pane")
        self.state = state
        self.chosen_mode = MODES[0]
        self.view = View(None, ViewSettings())
        self.summary: Statistics | None = None
        self.drawing: asyncio.Future[tuple[Statistics, list[Text]]] | None = None
        self._thread = TaskThread("tensor pane")
        self._settings: dict[str, ViewSettings] = {}
        self._source: tuple[ShownValue, tuple[str, ...]] = ShownValue(), ()
        self._request: tuple[object, ...] = ()
        self._grid: Grid | None = None
        self._picture: list[Text] = []
        self._lines: list[Text] = []
        self._header_height = 0

    @property
    def modes(self) -> tuple[str, ...]:
        has_answers = self.state.shown.answers and not self.settings.subscripts
        return (*MODES, ANSWERS) if has_answers else MODES

    @property
    def mode(self) -> str:
        return self.chosen_mode if self.chosen_mode in self.modes else MODES[0]

    @property
    def settings(self) -> ViewSettings:
        return self._settings.get(self.state.shown.name, ViewSettings())

    @property
    def page(self) -> int:
        return max(self.size.height - self._header_height - 1, 1)

    def set_view(self, settings: ViewSettings) -> None:
        self._settings[self.state.shown.name] = settings

    def move(self, distance: int) -> None:
        """Down the rows or, in the table of channels, the channels."""
        view, grid = self.view, self._grid
        if self.mode == "Channels" and view.tensor.ndim:
            self.set_view(view.moved(channel_axis(view), distance))
        elif view.axes:
            stride = grid.columns if grid and not grid.is_matrix else 1
            self.set_view(view.moved(view.axes[0], distance * stride))

    def move_across(self, distance: int) -> None:
        if self.view.axes:
            self.set_view(self.view.moved(self.view.axes[-1], distance))

    def prepare(self) -> None:
        shown, width = self.state.shown, max(self.size.width - 2, 8)
        self._focus_on(shown)
        is_filters = shown.is_filters and self.mode == "Heatmap" and fits_tiles(self.view)
        if is_filters != self.view.is_filters:
            self.view, self._request = replace(self.view, is_filters=is_filters), ()
        name = shown.name + "".join(f"[{part}]" for part in self.settings.subscripts)
        note = f" · {shown.note}" if shown.note else ""
        title = fit(name or "Value", width - len(note) - 2, keep_end=True).rstrip()
        self.name_it(title + note, self._tabs())
        if shown.absent is not None:
            offer: list[Part] = [("enter", "key"), " computes it."] if shown.name else []
            self._lines = wrapped(styled((f"{shown.absent} ", "muted"), *offer), width)
        elif self.mode == ANSWERS and shown.answers:
            self._lines = answer_lines(shown.name, shown.answers, width, self.size.height)
        else:
            header = self._header(width)
            if ANSWERS in self.modes and shown.answers:
                header.append(styled(("6 ", "key"), fit(in_short(shown.answers), width - 2)))
            self._header_height = len(header)
            self._lines = header + self._body(width, max(self.size.height - len(header), 2))

    def _focus_on(self, shown: ShownValue) -> None:
        before, subscripts = self._source
        if shown.value is before.value and self.settings.subscripts == subscripts:
            if self.settings != self.view.settings:
                self.view = replace(self.view, settings=self.settings)
            return
        try:
            value = reduce(subscripted, self.settings.subscripts, shown.value)
        except InspectError:  # The value has another shape than when it was sliced.
            value = shown.value
            self.set_view(ViewSettings())
        self._source, self.view = (shown, self.settings.subscripts), View(value, self.settings)
        self.summary = statistics(self.view.tensor) if self.view.tensor.size <= _AT_ONCE else None
        self._grid, self._request = None, ()

    def _tabs(self) -> Content:
        def tab(key: int, mode: str) -> Content:
            look = Style(bold=True, reverse=True) if mode == self.mode else Style()
            click = Style.from_meta({"@click": f"app.simulate_key('{key}')"})
            is_named = self.size.width >= 11 * len(self.modes) - 1 or mode == self.mode
            return Content.styled(f"{key} {mode}" if is_named else f"{key}", look + click)

        return Content("  ").join(tab(key, mode) for key, mode in enumerate(self.modes, 1))

    def _header(self, width: int) -> list[Text]:
        view = self.view
        summary = self.summary if self.summary and view.tensor.size > 1 else Statistics(0)
        first = styled((short_type(describe(view.value)), "type"))
        if view.tensor.size and not view.holds_values:
            position = styled((self._position(), "muted"))
            both = styled(first, "  ", position)
            first = both if both.cell_len <= width else position  # The node pane has the type too.
        figures = {
            "NaN": summary.nans or None,
            "inf": summary.infinities or None,
            "min": summary.minimum,
            "max": summary.maximum,
            "mean": summary.mean,
            "std": summary.deviation,
            "zeros": summary.zeros or None,
        }
        lines = [first, styled()]
        for label, figure in figures.items():
            if figure is not None:
                style = "fault" if label in ("NaN", "inf") else ""
                item = styled((f"{label} ", style or "muted"), (number(figure), style))
                if lines[-1].cell_len + item.cell_len > width:
                    lines.append(styled())
                lines[-1].append_text(styled(item, "  "))
        for line in lines:
            line.rstrip()
        return lines + [styled()] * (3 - len(lines) if width < 70 else 0)

    def _position(self) -> str:
        view = self.view
        if self.mode == "Values" or view.tensor.size == 1:
            index = [repr(view.keys[view.index[0]])] if view.keys else view.index
            place = f"{shape_text(index)} " if index else ""
            return f"{place}= {exact(view.tensor[view.index])}"
        axes = {"Heatmap": view.axes, "Line": view.axes[-1:]}.get(self.mode)
        picks = (
            ":" if axes is None or view.is_filters or a in axes else str(i)
            for a, i in enumerate(view.index)
        )
        return shape_text(picks)

    def _body(self, width: int, height: int) -> list[Text]:
        view = self.view
        if not view.tensor.size:
            return [styled(("It has no elements.", "muted"))]
        if view.tensor.size == 1 and view.tensor is view.value:
            return []  # The header has it.
        picture = PICTURES.get(self.mode) if is_numeric(view.tensor) else None
        request = (self.mode, view.axes, view.index, width, height) if picture else ("summary",)
        if request != self._request and (picture or not self.summary):
            self._request, known = request, self.summary

            def draw() -> tuple[Statistics, list[Text]]:
                summary = known or statistics(view.tensor)
                return summary, picture(view, summary, width, height) if picture else []

            self._start(draw)
        if picture:
            return self._picture
        self._grid = Grid.of(view, self.summary, width, height, self._grid)
        return self._grid.lines()

    def _start(self, draw: Callable[[], tuple[Statistics, list[Text]]]) -> None:
        self._thread.cancel()
        self._picture = [styled(("Drawing…", "muted"))]
        self.drawing = self._thread.submit(draw)
        request, source = self._request, self._source

        def finish(drawing: asyncio.Future[tuple[Statistics, list[Text]]]) -> None:
            if drawing is self.drawing:
                self.drawing = None
            is_wanted = request == self._request and source is self._source
            with suppress(Cancelled, asyncio.CancelledError), reporting_bugs(self):
                drawn = drawing.result()
                if is_wanted:
                    self.summary, self._picture = drawn
                    self.redraw()

        self.drawing.add_done_callback(finish)

    def line(self, y: int) -> Text:
        return styled(" ", self._lines[y]) if y < len(self._lines) else styled()

    def on_unmount(self) -> None:
        self._thread.close()

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and self._grid and self.mode == "Values":
            index = self._grid.index_at(offset.x - 1, offset.y - self._header_height)
            if index is not None:
                self.set_view(replace(self.settings, index=index))
        self.app.simulate_key(CLICK)

    def on_mouse_scroll_down(self) -> None:
        self.move(3)
        self.redraw()

    def on_mouse_scroll_up(self) -> None:
        self.move(-3)
        self.redraw()
