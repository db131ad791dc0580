"""A run, as the search for frozen sizes sees it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Set

from onnx_inspect.analysis.diagnose.backtrace.free_axes import FreeAxes
from onnx_inspect.analysis.diagnose.backtrace.quantity import TracedStep
from onnx_inspect.analysis.recording import ancestry
from onnx_inspect.findings import Finding, Reason
from onnx_inspect.model.locate import finding_at
from onnx_inspect.ops.traits import SHAPE_READERS
from onnx_inspect.run.machine import Machine
from onnx_inspect.run.tape import OMITTED, Cell, Step

EXPORT_AGAIN = (
    "if tracing froze this, export again with the size taken from the tensor's shape, "
    "without int(), len() or a Python loop"
)


class Record:
    """`readers` holds the steps that read the elements of each cell."""

    def __init__(self, machine: Machine) -> None:
        self.job, self.read, self._tape = machine.job, machine.store.read, machine.tape
        self.graph = machine.root.graph
        self.axes = FreeAxes(self.graph, self.read)
        bindings = machine.root.bindings
        self.inputs = [bindings[name] for name in self.job.inputs if name in bindings]
        self.outputs = {n: bindings[n] for n in self.graph.output_names if n in bindings}
        self.readers: defaultdict[Cell, list[Step]] = defaultdict(list)
        self._varying = set(self.inputs)
        for step in machine.tape:
            for cell in step.inputs if step.node.op not in SHAPE_READERS else ():
                self.readers[cell].append(step)
            if step.is_random or not self._varying.isdisjoint(step.inputs):
                self._varying.update(cell for cell in step.outputs if cell is not OMITTED)

    def is_fixed(self, cell: Cell) -> bool:
        """Whether it is the same whatever the inputs and their shapes are."""
        if cell.is_constant or not cell.step:
            return cell not in self._varying
        # A body may read a counter, or whatever else its caller hands it.
        is_plain = not cell.step.frame.caller and not cell.step.node.subgraphs
        return is_plain and cell not in self._varying

    def comes_after(self, cell: Cell, ops: Set[str]) -> bool:
        """Whether its elements went through any of these operators."""
        return any(other.step and other.step.node.op in ops for other in ancestry([cell]))

    def steps(self, ops: Iterable[str]) -> Iterator[TracedStep]:
        """The first execution of each node with one of these operators."""
        wanted, seen = set(ops), set[int]()
        for step in self._tape:
            if step.node.op in wanted and step.node.id not in seen and (traced := self.view(step)):
                seen.add(step.node.id)
                yield traced

    def view(self, step: Step) -> TracedStep | None:
        """None unless the standard operator made the step's result."""
        if not step.outputs or step.outputs[0].step is not step:
            return None
        traced = TracedStep(step, step.outputs[0], self.read, step.inputs)
        return traced if traced.op else None


def warning(step: Step, message: str, advice: str = EXPORT_AGAIN) -> Finding:
    return finding_at(
        step.node,
        "suspicious",
        message,
        severity="warning",
        path=step.scope.path,
        advice=advice,
        reason=Reason("frozen size"),
    )
