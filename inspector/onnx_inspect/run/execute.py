"""Running without a debugger, for callers that want only results."""

from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding, in_brief
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import run_job
from onnx_inspect.tensors.values import Value


class NodeFailure(InspectError):
    """A node could not execute."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(in_brief(finding))
        self.finding = finding


def execute(job: Job) -> dict[str, Value]:
    """The model's outputs. It computes through NaN and overflow, and keeps nothing else."""
    machine = run_job(job, "Running")
    if failure := machine.failure:
        raise NodeFailure(failure.findings[0])
    names = job.revision.graph.output_names
    outputs = machine.read_all(names)
    if missing := [name for name in names if name not in outputs]:
        raise InspectError(f"nothing defines the output '{missing[0]}'")
    return outputs
