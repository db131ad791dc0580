"""The elements around the cursor. The cost does not depend on the size of the tensor."""

from dataclasses import dataclass

from rich.text import Text

from onnx_inspect.tensors.statistics import Index, Statistics, is_numeric
from onnx_inspect.tensors.values import is_integer
from onnx_inspect_tui.formatting import number
from onnx_inspect_tui.style import fit, styled
from onnx_inspect_tui.tensor.view import View

_FLOAT_WIDTH = 10
_LONGEST_KEY = 16


@dataclass(frozen=True)
class Grid:
    """A matrix scrolls both ways. A single axis is wrapped into rows of `columns` elements."""

    view: View
    label_width: int
    cell_width: int
    rows: int
    columns: int
    top: int
    left: int

    @classmethod
    def of(
        cls, view: View, summary: Statistics | None, width: int, height: int, before: "Grid | None"
    ) -> "Grid":
        """It scrolls as little from `before` as keeps the cursor in sight."""
        length, breadth = view.plane.shape
        is_matrix = len(view.axes) == 2
        label = len(str(length if is_matrix else breadth))
        if view.keys:
            label = min(max(len(str(key)) for key in view.keys), _LONGEST_KEY)
        cell = _cell_width(view, summary) or (20 if is_matrix else width - label - 1)
        cell = max(min(max(cell, len(str(breadth)) * is_matrix), width - label - 1), 1)
        columns = 1 if view.keys else max((width - label) // (cell + 1), 1)
        rows = max(height - is_matrix, 1)
        if is_matrix:
            row, column = (view.index[axis] for axis in view.axes)
        else:
            columns = max(n for n in (1, 2, 3, 4, 5, 8, 10, 16, 20) if n <= columns)
            row, column = divmod(view.index[view.axes[0]] if view.axes else 0, columns)
        top, left = (before.top, before.left) if before else (0, 0)
        top, left = _following(top, row, rows), _following(left, column, columns)
        return cls(view, label, cell, rows, columns, top, left if is_matrix else 0)

    @property
    def is_matrix(self) -> bool:
        return len(self.view.axes) == 2

    def index_at(self, x: int, y: int) -> Index | None:
        """The element drawn at a position."""
        column = (x - self.label_width) // (self.cell_width + 1)
        row = y - self.is_matrix
        if row < 0 or not 0 <= column < self.columns:
            return None
        return self._index(self.top + row, self.left + column)

    def lines(self) -> list[Text]:
        view, lines = self.view, []
        columns = range(self.left, self.left + self.columns)
        if self.is_matrix:
            heads = (f" {c:>{self.cell_width}}" for c in columns if c < view.plane.shape[1])
            lines.append(styled((" " * self.label_width + "".join(heads), "muted")))
        for row in range(self.top, self.top + self.rows):
            indices = [i for c in columns if (i := self._index(row, c)) is not None]
            if not indices:
                break
            label = view.keys[row] if view.keys else row * (1 if self.is_matrix else self.columns)
            head = fit(f"{label!s:>{self.label_width}}", self.label_width)
            lines.append(styled((head, "muted"), *map(self._cell, indices)))
        return lines

    def _index(self, row: int, column: int) -> Index | None:
        view = self.view
        index = list(view.index)
        places = (row, column) if self.is_matrix else (row * self.columns + column,)
        for axis, place in zip(view.axes, places, strict=False):
            if place >= view.tensor.shape[axis]:
                return None
            index[axis] = place
        return tuple(index) if view.axes or places == (0,) else None

    def _cell(self, index: Index) -> Text:
        view = self.view
        element = view.tensor[index]
        words = element if view.holds_values else number(element)
        style = {"NaN": "fault", "inf": "fault", "-inf": "fault", "0": "muted"}.get(words, "")
        padded = words.rjust(self.cell_width) if is_numeric(view.tensor) else words
        cell = styled(" ", (fit(padded, self.cell_width), style))
        if index == view.index:
            cell.stylize("reverse", 1)
        return cell


def _cell_width(view: View, summary: Statistics | None) -> int | None:
    dtype = view.tensor.dtype
    if not is_numeric(view.tensor):
        return None
    if is_integer(dtype) and summary:
        return max(len(str(summary.minimum)), len(str(summary.maximum)), 2)
    return {"b": len("False"), "c": 2 * _FLOAT_WIDTH + 1}.get(dtype.kind, _FLOAT_WIDTH)


def _following(first: int, wanted: int, count: int) -> int:
    return max(min(first, wanted), wanted - count + 1)
