"""Running a model to explain what goes wrong."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from onnx_inspect.analysis.diagnose import findings
from onnx_inspect.findings import Finding, Report, faults_first
from onnx_inspect.model.graph import Node
from onnx_inspect.session import Session
from onnx_inspect.tensors.values import describe


@dataclass(frozen=True)
class RunReport(Report):
    """`outputs` gives each output's type and shape, and is empty unless the run `finished`."""

    steps: int
    finished: bool
    outputs: Mapping[str, str]

    def to_json(self) -> dict[str, Any]:
        own = {"steps": self.steps, "finished": self.finished, "outputs": dict(self.outputs)}
        return super().to_json() | own


def diagnose(session: Session, *, sweep: bool = False) -> RunReport:
    """Run to the end or the failure, past any breakpoint, and explain what went wrong."""
    debugger = session.debugger
    found = findings.diagnose(debugger).findings
    finished = debugger.machine.finished
    outputs = {n: describe(v) for n, v in debugger.outputs().items()} if finished else {}
    return RunReport(
        faults_first((*found, *session.feed.findings)), len(debugger.tape), finished, outputs
    )


def explain(session: Session) -> tuple[Finding, ...]:
    """The findings up to the cursor, with their causes. Nothing further runs."""
    return faults_first((*findings.explain(session.debugger), *session.feed.findings))


def node_of_cause(session: Session, finding: Finding, cause: str) -> Node | None:
    """The node that a cause names or, for an initializer or an input, a node that reads it."""
    graphs = list(session.revision.graphs())
    named = (node for graph in graphs for node in graph.nodes if node.label == cause)
    readers = (node for graph in graphs for node in graph.nodes if cause in node.inputs)
    return next(named, None) or next(readers, None)
