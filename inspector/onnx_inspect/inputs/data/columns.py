"""Where a table's data begins, and which of its columns feed which input."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from onnx_inspect.inputs.convert import Unfit
from onnx_inspect.inputs.data.cells import is_number
from onnx_inspect.inputs.data.sheet import Row
from onnx_inspect.model.types import ValueType
from onnx_inspect.shell import command
from onnx_inspect.text import counted, listed


@dataclass
class Columns:
    start: int  # The line at which data may begin.
    width: int
    titles: Sequence[str] = ()
    places: dict[str, list[int]] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)

    def title(self, place: int) -> str:
        title = self.titles[place].strip() if place < len(self.titles) else ""
        return f"'{title}'" if title else str(place + 1)


def columns_of(head: Sequence[Row], inputs: Mapping[str, ValueType]) -> Columns:
    """By name, and what is left in order into one matrix. Raises Unfit."""
    single = [name for name, declared in inputs.items() if width_of(declared) in (1, None)]
    header = max(head, key=lambda row: sum(bool(places_of(name, row)) for name in single))
    named = {name: places for name in single if (places := places_of(name, header))}
    left = [name for name in inputs if name not in named]
    if named:
        columns = Columns(header.line + 1, len(header.cells), header.cells, named)
    else:
        columns = _unnamed(head, has_text=any(each.dtype == object for each in inputs.values()))
    for name, places in named.items():
        if len(places) > 1:
            raise Unfit(f"has {len(places)} columns called '{name}'")
    # Were one missing column made up from what is left, a misspelt title would feed the target.
    if len(left) > 1 or (left and named and width_of(inputs[left[0]]) == 1):
        titles = listed(map(columns.title, range(len(columns.titles))), 12)
        raise Unfit(
            f"has no column for {listed(map(repr, left), 5)}"
            + (f", only {titles}" if titles else ", and no header")
            + f"; name one so, or give a value with {command('--input', f'{left[0]}=VALUE')}"
        )
    for name in left:
        body = [row for row in head if row.line >= columns.start]
        columns.places[name] = _matrix(columns, body, name, inputs[name])
    return columns


def width_of(declared: ValueType) -> int | None:
    """How many cells of a row an input takes. None is any number."""
    sizes = row_axes(declared)
    fixed = [size for size in sizes if isinstance(size, int)]
    return math.prod(fixed) if len(fixed) == len(sizes) else None


def row_axes(declared: ValueType) -> Sequence[int | str | None]:
    """Its axes without the batch. One fixed axis alone is the features."""
    match declared.shape:
        case None:
            return (None,)
        case [int(size)] if size > 1:
            return (size,)
    return declared.shape[1:]


def places_of(name: str, header: Row) -> list[int]:
    """Exporters turn "Petal width (cm)" into `Petal_width__cm_`, so a loose match counts too."""
    exact = [place for place, title in enumerate(header.cells) if title.strip() == name]
    key = _key(name)
    return exact or [
        place for place, title in enumerate(header.cells) if key and _key(title) == key
    ]


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _unnamed(head: Sequence[Row], has_text: bool) -> Columns:
    """No title names an input, so the header, if any, is told by its look."""
    widest = max(row.filled for row in head)
    is_wide = [row.filled >= max(widest - 1, min(widest, 2)) for row in head]
    first = head[is_wide.index(True)]
    if has_text:
        doubt = f"line {first.line} of the table is taken for its header, and is not run"
        return Columns(first.line + 1, len(first.cells), first.cells, doubts=[doubt])
    header = None
    for row, wide in zip(head, is_wide, strict=True):
        if wide and _counts_columns(row, head) and not header:
            header = row
        elif wide and any(map(is_number, row.cells)):
            break
        elif wide:
            header = row
    if header:
        return Columns(header.line + 1, len(header.cells), header.cells)
    # A title is text in the first cell. Any other short row is data with gaps.
    is_title = (row.line < first.line and _is_text(row.cells[0]) for row in head)
    start = next(row for row, title in zip(head, is_title, strict=True) if not title)
    return Columns(start.line, max(len(start.cells), len(first.cells)))


def _is_text(cell: str) -> bool:
    return bool(cell.strip()) and not is_number(cell)


def _counts_columns(row: Row, head: Sequence[Row]) -> bool:
    """Whether it is the header 0,1,2 that pandas gives to columns without names."""
    cells = [cell.strip() for cell in row.cells if cell.strip()]
    if len(cells) < 2 or cells != [str(place) for place in range(len(cells))]:
        return False
    others = (other for other in head if other.line > row.line)
    has_decimals = all(re.search(r"\d[.,]\d", " ".join(other.cells)) for other in others)
    if len(cells) > 2 and has_decimals and row is not head[-1]:
        return True
    raise Unfit(
        f"has {','.join(cells[:3])} on line {row.line}, which may be a header or data; "
        "begin the table with a header of names"
    )


def _matrix(columns: Columns, body: Sequence[Row], name: str, declared: ValueType) -> list[int]:
    def cells(place: int) -> list[str]:
        return [cell for row in body for cell in row.cells[place : place + 1] if cell.strip()]

    def is_column(place: int) -> bool:
        """Not a margin, nor the index that pandas writes without a title."""
        title = "".join(columns.titles[place : place + 1]).strip()
        if columns.titles and title in ("", "Unnamed: 0"):
            is_index = place == 0 and all(cell.strip().isdecimal() for cell in cells(place))
            return bool(cells(place)) and not is_index
        return bool(title or cells(place))

    taken = {place for places in columns.places.values() for place in places}
    places = [place for place in range(columns.width) if place not in taken and is_column(place)]
    wanted = width_of(declared)
    if wanted is None or len(places) == wanted:
        return places
    numbers = [place for place in places if any(map(is_number, cells(place)))]
    if columns.titles and declared.dtype != object and len(numbers) == wanted:
        return numbers  # The others hold only text, such as the name of the class.
    raise Unfit(
        f"has {counted(len(places), 'column')} ({listed(map(columns.title, places))}) for the "
        f"input '{name}', which takes {wanted}; keep just its columns, in the model's order"
    )
