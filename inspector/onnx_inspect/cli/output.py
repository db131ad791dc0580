"""Printing reports and progress. All text from a model passes through `_text`."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TypeVar

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text

from onnx_inspect.files import is_same_file
from onnx_inspect.findings import Report
from onnx_inspect.present.blocks import (
    Block,
    Blocks,
    Findings,
    Heading,
    Line,
    Picture,
    Style,
    Table,
)
from onnx_inspect.progress import watching
from onnx_inspect.text import printable

R = TypeVar("R", bound=Report)
_COLOURS: dict[Style, str] = {
    "": "",
    "bold": "bold",
    "muted": "dim",
    "good": "bold green",
    "warning": "bold yellow",
    "fault": "bold red",
    "added": "green",
    "removed": "red",
}

_FAULT, UNCHECKED = 1, 3
_STDOUT = Path("/dev/stdout")
_MOST_FINDINGS = 5
_REDRAW_SECONDS = 0.1


def answer(
    work: Callable[[], R],
    describe: Callable[[R], Blocks],
    as_json: bool,
    targets: Iterable[Path | None] = (),
) -> int:
    """Do the work with progress shown, print its report, and give the exit status.

    If one of the `targets` that the work writes is stdout, the report goes to stderr.
    """
    is_taken = any(is_same_file(target, _STDOUT) for target in targets if target)
    # What a user's kernel prints must not end up inside the JSON.
    with _progress(), redirect_stdout(sys.stderr):
        report = work()
    with redirect_stdout(sys.stderr if is_taken else sys.stdout):
        _print(report, describe, as_json)
    if report.faults:
        return _FAULT
    return UNCHECKED if report.unchecked else 0


def _print(report: R, describe: Callable[[R], Blocks], as_json: bool) -> None:
    if as_json:
        print(json.dumps(report.to_json(), indent=2, allow_nan=False))
    else:
        console = Console(highlight=False, width=None if sys.stdout.isatty() else 120)
        with console.capture() as captured:
            for block in describe(report):
                if isinstance(block, Picture) and (console.no_color or not console.color_system):
                    continue
                for part in _rendered(block):
                    console.print(part, soft_wrap=isinstance(part, Text))
        # Tables pad their cells, which wraps badly once pasted into a bug report.
        print("\n".join(row.rstrip(" ") for row in captured.get().splitlines()))


def _rendered(block: Block) -> Iterator[RenderableType]:
    match block:
        case Line(text, style, indent):
            yield _text(" " * indent + text, style)
        case Heading(text):
            yield from (_text(""), _text(text, "bold"))
        case Table():
            yield from [_grid(block)] if block.brief else []
            yield from _more(block.left_out, indent="  ")
        case Picture():
            from onnx_inspect_tui.tensor.answers import picture_lines

            yield from (_text("  ") + line for line in picture_lines(block, 60, 16))
        case Findings(findings):
            for finding in findings[:_MOST_FINDINGS]:
                yield from (
                    _text(""),
                    _text(finding.title, "fault" if finding.is_fault else "warning"),
                )
                yield from (_text(f"  {detail}") for detail in finding.details)
            yield from _more(len(findings) - _MOST_FINDINGS)


def _text(words: str, style: Style = "") -> Text:
    return Text(printable(words), _COLOURS[style], overflow="fold")


def _grid(table: Table) -> RenderableType:
    grid = Grid(*table.header, box=None, show_header=bool(table.header), pad_edge=False)
    for row in table.brief:
        grid.add_row(*(_text(cell, row.style) for cell in row.cells))
    return Padding(grid, (0, 0, 0, 2), expand=False)


def _more(count: int, indent: str = "") -> Iterator[Text]:
    if count > 0:
        yield _text(f"{indent}\N{HORIZONTAL ELLIPSIS} and {count:,} more; --json has all", "muted")


@contextmanager
def _progress() -> Iterator[None]:
    console = Console(stderr=True)
    if not console.is_terminal:
        yield
        return
    with console.status("Loading") as status:
        shown = 0.0

        def show(task: str, done: int, total: int | None) -> None:
            nonlocal shown
            if time.monotonic() - shown > _REDRAW_SECONDS:
                shown = time.monotonic()
                status.update(_text(f"{task} {done:,}/{total:,}" if total else task))

        with watching(show):
            yield
