"""The rows of a CSV table as samples."""

import re
from collections.abc import Container, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.inputs.convert import Unfit, to_tensor
from onnx_inspect.inputs.data.cells import MARKS, Mark, number_in
from onnx_inspect.inputs.data.columns import columns_of, places_of, row_axes, width_of
from onnx_inspect.inputs.data.sheet import WHOLE_LINES, Row, Sheet
from onnx_inspect.inputs.given import refusal
from onnx_inspect.model.graph import Graph
from onnx_inspect.model.types import ValueType
from onnx_inspect.progress import tick
from onnx_inspect.tensors.files import reading
from onnx_inspect.tensors.values import Tensor, is_float
from onnx_inspect.text import listed

SUFFIXES = (".csv", ".tsv", ".txt")

_TOTAL = re.compile(r"(?i)((grand )?totals?|sum):?")


class Table:
    """It feeds the inputs that are not `given`. Opening it reads it through, to count its rows."""

    def __init__(self, path: Path, graph: Graph, given: Container[str]) -> None:
        names = [info.name for info in graph.required_inputs if info.name not in given]
        self._path, self._inputs = path, {name: graph.declared_type(name) for name in names}
        if not names or any(declared.containers for declared in self._inputs.values()):
            raise refusal(graph, f"{path} can feed only tensors that are not given otherwise")
        self._sheet = self._open()
        if not (head := self._sheet.head() or list(self._sheet.rows())):
            raise InspectError(f"{path} holds no samples")
        try:
            self._columns = columns_of(head, self._inputs)
        except Unfit as reason:
            raise refusal(graph, f"{path} {reason}") from None
        self.count, self._mark = self._survey()
        self.doubts = self._columns.doubts
        self.notes = {name: self._note(places) for name, places in self._columns.places.items()}

    def __iter__(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for number, row in enumerate(self._rows(), 1):
            values = {name: self._tensor(row, name) for name in self._inputs}
            yield f"{self._path}, row {number} (line {row.line})", values

    def _open(self) -> Sheet:
        """Under a lone title that names the one input, a comma is part of its cell."""
        sheet = Sheet.of(self._path)
        (name, declared), *others = self._inputs.items()
        is_lone = any(len(row.cells) == 1 and places_of(name, row) for row in sheet.head()[:1])
        if is_lone and not others and width_of(declared) == 1:
            return replace(sheet, delimiter=WHOLE_LINES)
        return sheet

    def _note(self, places: list[int]) -> str:
        titles = listed(map(self._columns.title, places), 5)
        encoding = self._sheet.encoding
        read_as = "" if encoding.startswith("utf") else f", read as {encoding}"
        return f"column{'s' * (len(places) > 1)} {titles} of {self._path.name}{read_as}"

    def _rows(self) -> Iterator[Row]:
        columns = self._columns
        needed = 1 + max((max(places, default=0) for places in columns.places.values()), default=0)
        with reading(self._path):
            for row in self._sheet.rows():
                if row.line < columns.start:
                    continue
                if len(row.cells) < needed or "".join(row.cells[columns.width :]).strip():
                    raise InspectError(
                        f"{self._path}, line {row.line}: the table has {columns.width} columns, "
                        f"and this row has {len(row.cells)}"
                    )
                if row.cells == columns.titles and len(row.cells) > 1:
                    continue  # The header again, as in tables that were joined.
                yield row

    def _survey(self) -> tuple[int, Mark]:
        """The number of rows, and the decimal mark, which one cell may settle for all."""
        numeric = (name for name, declared in self._inputs.items() if declared.dtype != object)
        places = [place for name in numeric for place in self._columns.places[name]]
        seen: dict[tuple[Mark, ...], tuple[Row, int]] = {}  # By the marks that a cell allows.
        count, totals = 0, list[int]()
        for count, row in enumerate(self._rows(), 1):
            tick("Counting rows", count)
            if _TOTAL.fullmatch(row.cells[0].strip()):
                totals = [*totals[:1], count]
            for place in places:
                if "." in (cell := row.cells[place]) or "," in cell:
                    marks = tuple(mark for mark in MARKS if number_in(cell, mark) is not None)
                    seen.setdefault(marks, (row, place))
        if places and totals == [count] and count > 1:
            raise self._refusal(row, 0, "looks like a row of sums, and not a sample; remove it")
        if (".",) in seen and (",",) in seen:
            point, place = seen[".",]
            other = f"'{point.cells[place]}' on line {point.line}"
            raise self._refusal(*seen[",",], f"has a decimal comma, but {other} a point; use one")
        if MARKS in seen and (".",) not in seen and (",",) not in seen:
            row, place = seen[MARKS]
            if "," in row.cells[place] or self._sheet.delimiter == ";":
                reason = "may have decimals or thousands; save it without a thousands separator, "
                raise self._refusal(row, place, reason + "or with a fourth decimal")
        return count, "," if (",",) in seen else "."

    def _tensor(self, row: Row, name: str) -> Tensor:
        declared, places = self._inputs[name], self._columns.places[name]
        items = [self._item(row, place, declared) for place in places]
        sizes = [size if isinstance(size, int) else -1 for size in row_axes(declared)]
        if -1 in sizes:  # Only one free axis can take up the cells.
            last = len(sizes) - sizes[::-1].index(-1)
            sizes[: last - 1] = map(abs, sizes[: last - 1])
        try:
            tensor = to_tensor(items, declared.dtype).reshape(sizes)
        except (Unfit, ValueError) as reason:
            raise InspectError(f"{self._path}, line {row.line}: '{name}' {reason}") from None
        if declared.shape is not None and len(declared.shape) == tensor.ndim:
            return tensor
        batch = declared.shape[0] if declared.shape else 1
        return np.repeat(tensor[None], batch if isinstance(batch, int) else 1, axis=0)

    def _item(self, row: Row, place: int, declared: ValueType) -> str | float | int:
        if declared.dtype == object:
            # Any other encoding is a guess, and a wrong one would feed the model other words.
            if not (self._sheet.encoding.startswith("utf") or row.cells[place].isascii()):
                raise self._refusal(row, place, "is in an unsure encoding; save it as CSV UTF-8")
            return row.cells[place]
        if (number := number_in(row.cells[place], self._mark)) is None:
            raise self._refusal(row, place, "is not a number")
        if declared.dtype is None or is_float(declared.dtype):
            return float(number)
        if not number.is_finite() or number != int(number):
            raise self._refusal(row, place, "is not a whole number, which the model takes")
        return int(number)

    def _refusal(self, row: Row, place: int, reason: str) -> InspectError:
        where = f"{self._path}, line {row.line}, column {self._columns.title(place)}"
        return InspectError(f"{where}: {row.cells[place]!r:.60} {reason}")
