"""Printing reports and progress. All text from a model passes through `line`."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TypeVar

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from onnx_inspect.files import is_same_file
from onnx_inspect.findings import Finding, Report
from onnx_inspect.progress import watching
from onnx_inspect.text import counted, printable

R = TypeVar("R", bound=Report)
Blocks = Iterable[RenderableType]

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
    return 1 if report.faults else 0


def _print(report: R, describe: Callable[[R], Blocks], as_json: bool) -> None:
    if as_json:
        print(json.dumps(report.to_json(), indent=2, allow_nan=False))
    else:
        console = Console(highlight=False, width=None if sys.stdout.isatty() else 120)
        with console.capture() as captured:
            for block in describe(report):
                console.print(block, soft_wrap=isinstance(block, Text))
        # Tables pad their cells, which wraps badly once pasted into a bug report.
        print("\n".join(row.rstrip(" ") for row in captured.get().splitlines()))


def line(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def heading(title: str) -> Blocks:
    yield line("")
    yield line(title, "bold")


def more(count: int) -> Blocks:
    """Under a table that leaves out this many rows."""
    if count > 0:
        yield line(f"  \N{HORIZONTAL ELLIPSIS} and {count:,} more; --json has all", "dim")


def notes(texts: Iterable[str]) -> Blocks:
    return (line(f"Note: {text}", "dim") for text in texts)


def verdict(report: Report, clean: str) -> Text:
    """The first line of a report; `clean` is what it says when there is no fault."""
    faults, warnings = len(report.faults), len(report.findings) - len(report.faults)
    also = f" ({counted(warnings, 'warning')})" if warnings else ""
    if faults:
        return line(f"FAULT: {counted(faults, 'fault')} found{also}", "bold red")
    return line(f"OK: {clean}{also}", "bold green")


def table(rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> RenderableType:
    grid = Table(*header, box=None, show_header=bool(header), pad_edge=False)
    for row in rows:
        grid.add_row(*(Text(printable(cell), overflow="fold") for cell in row))
    return Padding(grid, (0, 0, 0, 2), expand=False)


def findings(found: Sequence[Finding]) -> Blocks:
    for finding in found[:_MOST_FINDINGS]:
        yield line("")
        yield line(finding.title, "bold red" if finding.is_fault else "bold yellow")
        for detail in finding.details:
            yield line(f"  {detail}")
    if len(found) > _MOST_FINDINGS:
        yield line(
            f"\N{HORIZONTAL ELLIPSIS} and {len(found) - _MOST_FINDINGS} more; --json has all"
        )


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
                status.update(line(f"{task} {done:,}/{total:,}" if total else task))

        with watching(show):
            yield
