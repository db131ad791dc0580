"""A comparison as the screen shows it, whatever the other side is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from onnx_inspect.analysis.compare.report import CompareReport, NodeComparison
from onnx_inspect.analysis.expected.report import ExpectedReport
from onnx_inspect.analysis.two_models.report import ModelsReport
from onnx_inspect.findings import Finding, Nesting
from onnx_inspect.tensors.values import Value
from onnx_inspect.text import counted, listed
from onnx_inspect_tui.graph.atlas import Atlas
from onnx_inspect_tui.wording import duration, with_keys

_MOST_OUTPUTS = 8

Facts = Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Gap:
    """How far apart the sides are at one node, relative to the scale of its result."""

    relative: float | None
    is_fault: bool = False
    word: str = ""  # Stands in for a figure that would mislead.
    facts: Facts = ()
    path: tuple[Nesting, ...] = ()  # In a body, the execution that was compared.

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
    theirs: Callable[[str, int], Value] | None = None


def with_runtime(report: CompareReport) -> Comparison:
    placed = (f"{counted(count, 'node')} on {name}" for name, count in report.placement.items())
    facts = [
        ("ran", ", ".join(placed)),
        ("left on the CPU", listed(row.node for row in report.left_on_cpu)),
        *(
            (out.name, str(out.unoptimized))
            for out in report.outputs[:_MOST_OUTPUTS]
            if out.unoptimized
        ),
        *(("note", with_keys(note)) for note in report.notes),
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
    relative = row.introduced.relative if row.introduced else None
    return Gap(relative, row.status == "mismatch", word, facts, row.path)


def with_expected(report: ExpectedReport, name: str) -> Comparison:
    facts = [
        (status, listed(array.name for array in report.having(status)))
        for status in ("agrees", "differs", "random", "unmatched")
    ]
    gaps = {
        array.node_id: Gap(
            array.difference.relative,
            array.status == "differs",
            facts=[
                (f"against {array.name}, matched by {array.matched_by}:", str(array.difference))
            ],
        )
        for array in report.arrays
        if array.node_id is not None and array.difference
    }
    return Comparison(name, "error of each saved value", report.findings, facts, gaps)


def with_model(report: ModelsReport, name: str, atlas: Atlas) -> Comparison:
    def changes(kind: str) -> str:
        return listed(
            change.node or change.other for change in report.nodes if change.change == kind
        )

    facts = [
        ("the same", counted(report.same_nodes, "node")),
        *((kind, changes(kind)) for kind in ("added", "removed", "changed")),
        ("weights", listed(f"{weight.name} {weight.message}" for weight in report.weights)),
        *((out.name, f"{out.status}: {out.difference}") for out in report.outputs[:_MOST_OUTPUTS]),
        ("keep in float32", ", ".join(report.keep_float32)),
        *(("note", note) for note in report.notes),
    ]
    losses = {layer.node: layer.error for layer in report.layers}
    changed = {change.node_id: change for change in report.nodes}
    faulty = {finding.node_id for finding in report.faults}
    gaps = {}
    for node in atlas.nodes.values():
        loss, change = losses.get(node.label), changed.get(node.id)
        word = "" if loss else change.change if change else "differs" * (node.id in faulty)
        if loss or word:
            told = [(change.change, "; ".join(change.details))] if change else []
            gaps[node.id] = Gap(loss, node.id in faulty, word, told)
    return Comparison(name, "error that each layer adds", report.findings, facts, gaps)
