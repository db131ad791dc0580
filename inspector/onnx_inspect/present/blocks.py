"""What a report is made of. A front chooses the colours, and how many rows it has room for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from onnx_inspect.findings import Finding, Report
from onnx_inspect.text import counted

if TYPE_CHECKING:  # `--help` imports this, and must not wait for NumPy.
    from onnx_inspect.tensors.values import Tensor

Style = Literal["", "bold", "muted", "good", "warning", "fault", "added", "removed"]


@dataclass(frozen=True)
class Line:
    text: str
    style: Style = ""
    indent: int = 0


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class ValueAt:
    """An input or an output of one node."""

    node_id: int
    name: str


@dataclass(frozen=True)
class Row:
    """`subject` is where a front can go from it: a node's id, a name, a ValueAt or a Trial."""

    cells: Sequence[str]
    style: Style = ""
    subject: object = None


@dataclass(frozen=True)
class Table:
    """A front with little room shows the rows in `brief`, and says how many it leaves out."""

    rows: Sequence[Row]
    header: Sequence[str] = ()
    brief: Sequence[Row] = ()
    is_summed_up: bool = False  # Whether `brief` tells of all the rows, in another form.

    @property
    def left_out(self) -> int:
        return 0 if self.is_summed_up else len(self.rows) - len(self.brief)


@dataclass(frozen=True)
class Findings:
    findings: Sequence[Finding]


@dataclass(frozen=True, eq=False)
class Picture:
    """Height, width and channels, with boxes as left, top, right and bottom. It needs colours."""

    image: "Tensor"
    boxes: Sequence[Sequence[float]]


Block = Line | Heading | Table | Findings | Picture
Blocks = Iterable[Block]


def table(
    rows: Iterable[Row | Sequence[str]], header: Sequence[str] = (), most: int | None = None
) -> Table:
    """Its first `most` rows are the brief form."""
    whole = [row if isinstance(row, Row) else Row(row) for row in rows]
    return Table(whole, header, whole[:most])


def notes(texts: Iterable[str]) -> Blocks:
    return (Line(f"Note: {text}", "muted") for text in texts if text)


def verdict(report: Report, clean: str) -> Line:
    """The first line of a report; `clean` is what it says when there is no fault."""
    faults, warnings = len(report.faults), len(report.findings) - len(report.faults)
    also = f" ({counted(warnings, 'warning')})" if warnings else ""
    if faults:
        return Line(f"FAULT: {counted(faults, 'fault')} found{also}", "fault")
    if report.unchecked:
        return Line(f"UNCHECKED: {report.unchecked}{also}", "warning")
    return Line(f"OK: {clean}{also}", "good")
