"""Writing the smallest model and inputs that show a fault."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from onnx_inspect.analysis.compare.comparison import compare_job
from onnx_inspect.analysis.diagnose.findings import diagnose, run_through
from onnx_inspect.analysis.diagnose.samples import run_samples
from onnx_inspect.analysis.diagnose.sweep import sweep as run_sweep
from onnx_inspect.analysis.reduce.search import smallest
from onnx_inspect.api.comparing import compare
from onnx_inspect.api.diagnosing import has_samples
from onnx_inspect.api.reproduction import check_folder, write_reproduction
from onnx_inspect.errors import InspectError
from onnx_inspect.files import PathLike
from onnx_inspect.findings import Report
from onnx_inspect.inputs.feed import make_feed
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.job import Job
from onnx_inspect.runtime.client import Runtime
from onnx_inspect.session import Session

# Naming the optimizers loads a model many times, which only a small one can afford at each trial.
_MOST_NODES_TO_BLAME = 40


@dataclass(frozen=True)
class ReduceReport(Report):
    """Its finding is the fault as the reproduction shows it, under the subcommand `shown_by`."""

    folder: Path
    nodes: int
    original_nodes: int
    shown_by: Literal["run", "compare"]

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "folder": str(self.folder),
            "nodes": self.nodes,
            "original_nodes": self.original_nodes,
            "shown_by": self.shown_by,
        }


def reduce(
    session: Session,
    folder: PathLike,
    *,
    sweep: bool = False,
    overwrite: bool = False,
    provider: str = "cpu",
    provider_options: Mapping[str, object] | None = None,
    provider_library: PathLike | None = None,
    runtime_python: PathLike | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    timeout: float | None = None,
) -> ReduceReport:
    """Write model.onnx, inputs.npz and test_data_set_0 for the first fault of the model.

    That is the first that `diagnose` finds or, if it finds none, `compare`, whose options these
    are. Without a fault it raises InspectError. It takes `overwrite` to replace files that are not
    an earlier reproduction.
    """
    folder = Path(folder)
    check_folder(session, folder, overwrite)
    debugger = Debugger(_faulty_sample(session) or (_swept(session) if sweep else session.job))
    original = session.revision.node_count
    if faults := diagnose(debugger).faults:
        job, fault = smallest(debugger, faults[0], diagnose)
        write_reproduction(job, folder)
        return ReduceReport((fault,), folder, job.revision.node_count, original, "run")
    if has_samples(session):
        compared = compare(
            session,
            provider=provider,
            provider_options=provider_options,
            provider_library=provider_library,
            runtime_python=runtime_python,
            rtol=rtol,
            atol=atol,
            timeout=timeout,
        )
        if compared.faults and compared.samples:
            inputs = session.feed_of(compared.samples.worst).values
            debugger = Debugger(replace(session.job, inputs=inputs))
    with Runtime(provider, provider_options, runtime_python, provider_library) as runtime:

        def examine(job: Job) -> Report:
            blame = job is debugger.job or job.revision.node_count <= _MOST_NODES_TO_BLAME
            return compare_job(job, runtime, rtol=rtol, atol=atol, timeout=timeout, blame=blame)

        if not (faults := examine(debugger.job).faults):
            raise InspectError("there is no fault to reduce: neither run nor compare finds one")
        job, fault = smallest(debugger, faults[0], examine)
    write_reproduction(job, folder)
    return ReduceReport((fault,), folder, job.revision.node_count, original, "compare")


def _faulty_sample(session: Session) -> Job | None:
    """With the first of many samples at which a run has a fault."""
    if has_samples(session):
        for record in run_samples(session.job, session.data, session.feed_of).first_faulty:
            return replace(session.job, inputs=session.feed_of(record).values)
    return None


def _swept(session: Session) -> Job:
    """With the inputs at which a sweep finds its first fault."""
    debugger = Debugger(session.job)
    run_through(debugger)
    swept = run_sweep(debugger, session.request, session.feed)
    wanted = [(finding.kind, finding.node) for finding in swept.findings[:1]]
    failed = (t for t in swept.trials if t.fault and (t.fault.kind, t.fault.node) in wanted)
    if (trial := next(failed, None)) and trial.changes:
        return replace(session.job, inputs=make_feed(session.revision, trial.request).values)
    return session.job
