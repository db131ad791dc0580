"""A comparison as the screen shows it, whatever the other side is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from onnx_inspect.analysis.compare.report import CompareReport, NodeComparison
from onnx_inspect.findings import Finding
from onnx_inspect.tensors.values import Value
from onnx_inspect.text import counted, listed
from onnx_inspect_tui.wording import duration

Facts = Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Gap:
    """How far apart the sides are at one node, relative to the scale of its result."""

    relative: float | None
    is_fault: bool = False
    word: str = ""  # Stands in for a figure that would mislead.
    facts: Facts = ()

    @property
    def rank(self) -> tuple[bool, float]:
        return self.is_fault, 0 if self.word else self.relative or 0

    @property
    def figure(self) -> str:
        return "✗" * self.is_fault + (
            self.word or (f"{self.relative:.1e}" if self.relative else "0")
        )

    @property
    def style(self) -> str:
        return "fault" if self.is_fault else "muted"


@dataclass(frozen=True, eq=False)
class Comparison:
    """`gaps` is by node id, in running order. `theirs` gives their value of a name at a node."""

    other: str
    measure: str
    findings: tuple[Finding, ...]
    facts: Facts
    gaps: Mapping[int, Gap]
    theirs: Callable[[str, int], Value]


def with_runtime(report: CompareReport) -> Comparison:
    placed = (f"{counted(count, 'node')} on {name}" for name, count in report.placement.items())
    facts = [
        ("ran", ", ".join(placed)),
        ("left on the CPU", listed(row.node for row in report.left_on_cpu)),
        *((out.name, str(out.unoptimized)) for out in report.outputs[:8] if out.unoptimized),
        *(("note", note) for note in report.notes),
    ]
    gaps = {node_id: _gap(row) for node_id, row in report.nodes.items()}
    other = f"onnxruntime {report.runtime}"
    measure = "error that each node introduces"
    return Comparison(other, measure, report.findings, facts, gaps, report.runtime_value)


def _gap(row: NodeComparison) -> Gap:
    facts = [
        ("compared", ", ".join([row.status, *(f"in {level}" for level in reversed(row.path))])),
        ("introduced", str(row.introduced or "")),
        ("inherited", str(row.inherited or "")),
        ("closer to float64", row.closer or ""),
        ("remark", row.remark or ""),
        ("ran on", f"{row.provider} {duration(row.seconds or 0)}" if row.provider else ""),
    ]
    word = {"random": "random", "unchecked": "?"}.get(row.status, "")
    return Gap(row.introduced and row.introduced.relative, row.status == "mismatch", word, facts)
