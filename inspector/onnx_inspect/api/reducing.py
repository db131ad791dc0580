"""Writing the smallest model and inputs that show a fault."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onnx_inspect.analysis.diagnose import findings
from onnx_inspect.analysis.diagnose import sweep as sweeping
from onnx_inspect.analysis.reduce.search import Examine, smallest
from onnx_inspect.api.diagnosing import refuse_source
from onnx_inspect.errors import InspectError
from onnx_inspect.files import PathLike, replacing
from onnx_inspect.findings import Report
from onnx_inspect.inputs.feed import make_feed
from onnx_inspect.model.export import to_proto
from onnx_inspect.model.revision import Revision
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.job import Job
from onnx_inspect.session import Session
from onnx_inspect.tensors.files import write_npz, write_test_data

_FILES = ("model.onnx", "inputs.npz", "test_data_set_0")


@dataclass(frozen=True)
class ReduceReport(Report):
    """Its finding is the fault as the reproduction shows it, under the subcommand `shown_by`."""

    folder: Path
    nodes: int
    original_nodes: int
    shown_by: str

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "folder": str(self.folder),
            "nodes": self.nodes,
            "original_nodes": self.original_nodes,
            "shown_by": self.shown_by,
        }


def reduce(session: Session, folder: PathLike, *, sweep: bool = False) -> ReduceReport:
    folder = Path(folder)
    refuse_source(session, *(folder / name for name in _FILES))
    debugger = _swept(session) if sweep else Debugger(session.job)
    examine: Examine = findings.diagnose
    faults = findings.diagnose(debugger).faults
    if not faults:
        raise InspectError("there is no fault to reduce")
    job, fault = smallest(debugger, faults[0], examine)
    _write(job, folder)
    return ReduceReport((fault,), folder, _count(job.revision), _count(session.revision), "run")


def _swept(session: Session) -> Debugger:
    """A run at the sizes at which a sweep finds its first fault."""
    debugger = Debugger(session.job)
    findings.run_through(debugger)
    swept = sweeping.sweep(debugger, session.request, session.feed)
    first = swept.findings[0] if swept.findings else None
    for trial in (
        swept.trials[1:] if swept.trials[0].works or swept.trials[0].fault != first else ()
    ):
        if (
            first
            and trial.fault
            and (trial.fault.kind, trial.fault.node) == (first.kind, first.node)
        ):
            inputs = make_feed(session.revision, trial.request).values
            return Debugger(Job(session.revision, inputs, session.options))
    return debugger


def _count(revision: Revision) -> int:
    return sum(len(graph.nodes) for graph in revision.graphs())


def _write(job: Job, folder: Path) -> None:
    model, inputs, test_data = (folder / name for name in _FILES)
    write_test_data(test_data, job.inputs, job.revision.graph.inputs)
    write_npz(inputs, job.inputs)
    with replacing(model) as file:
        file.write(to_proto(job.revision).SerializeToString())
