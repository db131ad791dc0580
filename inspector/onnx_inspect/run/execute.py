"""Running without a debugger, for callers that want only results."""

from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import Machine
from onnx_inspect.tensors.values import Value


class NodeFailure(InspectError):
    """A node could not execute."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(f"{finding.op} {finding.node}: {finding.message}")
        self.finding = finding


def execute(job: Job) -> dict[str, Value]:
    """The model's outputs. It computes through NaN and overflow, and keeps nothing else."""
    machine = Machine.start(job, {}, recording=False)
    if failure := machine.finish():
        raise NodeFailure(failure.findings[0])
    outputs = {}
    for name in job.revision.graph.output_names:
        if not (cell := machine.lookup(machine.root, name)):
            raise InspectError(f"nothing defines the output '{name}'")
        outputs[name] = machine.store.read(cell)
    return outputs
