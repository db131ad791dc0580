"""A report's blocks as the lines of a pane."""

from collections.abc import Sequence

from rich.cells import cell_len

from onnx_inspect.present import blocks
from onnx_inspect.text import printable
from onnx_inspect_tui.key_advice import with_keys
from onnx_inspect_tui.panes.findings import finding_lines
from onnx_inspect_tui.panes.rows import Document, Line
from onnx_inspect_tui.style import fit, styled, wrapped
from onnx_inspect_tui.tensor.answers import picture_lines

_GAP = "  "
_LEAST_WIDTH = 20  # Of a column of names that are cut, or of words that are wrapped.


def report_lines(
    pane: Document, report: blocks.Blocks, most_rows: int = 300, most_findings: int = 200
) -> list[Line]:
    lines: list[Line] = []
    for block in report:
        match block:
            case blocks.Line(text, style, indent):
                lines += pane.paragraph((with_keys(text), style), indent=indent)
            case blocks.Heading(text):
                lines += [Line(styled())] if lines and lines[-1].text else []
                lines += pane.paragraph((text, "heading"))
            case blocks.Picture():
                lines += map(Line, picture_lines(block, pane.line_width - 1, 16))
            case blocks.Findings(findings):
                for finding in findings[:most_findings]:
                    lines += finding_lines(pane, finding, titled=True)
                lines += pane.more(len(findings) - most_findings)
            case blocks.Table(rows, header, brief):
                # What the brief form picks out, such as the first difference, is never left out.
                shown = [*rows[:most_rows], *(row for row in rows[most_rows:] if row in brief)]
                lines += _table(pane, header, shown) if shown else []
                lines += pane.more(len(rows) - len(shown))
    return lines


def _table(pane: Document, header: Sequence[str], rows: list[blocks.Row]) -> list[Line]:
    """In columns, of which the last wraps. Where there is no room for that, as paragraphs."""
    titled = [blocks.Row(header, "muted"), *rows] if header else rows
    room = pane.line_width - 1
    if (widths := _column_widths(titled, room)) is None:
        return [line for row in rows for line in _paragraph(pane, header, row)]
    lines = []
    for row in titled:
        *cells, last = row.cells
        start = "".join(
            fit(cell, width, keep_end=True) + _GAP
            for cell, width in zip(cells, widths, strict=True)
            if width
        )
        indent = cell_len(start)
        first, *others = wrapped(styled((last, row.style)), room, indent)
        lines += [Line(styled((start, row.style), first[indent:]), row.subject), *map(Line, others)]
    return lines


def _column_widths(rows: list[blocks.Row], room: int) -> list[int] | None:
    """Of all columns but the last. None if they do not fit."""
    *columns, last = zip(*(row.cells for row in rows), strict=True)
    widths = list(map(_width, columns))
    excess = sum(width + len(_GAP) for width in widths if width) - room
    excess += min(_width(last), _LEAST_WIDTH)
    for index, column in enumerate(columns):
        cut = max(min(excess, widths[index] - _LEAST_WIDTH), 0)
        if cut and _can_be_cut(column, widths[index] - cut):
            widths[index] -= cut
            excess -= cut
    return widths if excess <= 0 else None


def _can_be_cut(column: Sequence[str], width: int) -> bool:
    """Only names that still differ afterwards, since a cut sentence could mislead."""
    long = {cell for cell in column if cell_len(cell) > width}
    ends = {fit(cell, width, keep_end=True) for cell in long}
    return len(ends) == len(long) and not any(" " in cell for cell in long)


def _width(column: Sequence[str]) -> int:
    return max(cell_len(printable(cell)) for cell in column)


def _paragraph(pane: Document, header: Sequence[str], row: blocks.Row) -> list[Line]:
    """Its first cell, and below that the others, each after its title."""
    name, *cells = row.cells
    titles = header[1:] or [""] * len(cells)
    parts = [
        styled((f"{title} " if title else "", "muted"), cell)
        for title, cell in zip(titles, cells, strict=True)
        if cell
    ]
    first = pane.paragraph((name, row.style or "bold"), subject=row.subject)
    return first + pane.paragraph(styled(_GAP).join(parts), indent=2)
