"""Our own run, as it goes beside onnxruntime's: a record of it, or the run itself once more."""

from typing import Protocol

from onnx_inspect.ops.fused.registry import definition_of
from onnx_inspect.progress import tick
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import Machine
from onnx_inspect.run.tape import Cell, Step
from onnx_inspect.tensors.values import Values


class OwnRun(Protocol):
    machine: Machine

    def twin(self, step: Step, reached: int) -> Step | None:
        """The same step of our own run, unless that has taken another way."""


class Recorded:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._steps = {(step.frame.key, step.index): step for step in machine.tape}

    def twin(self, step: Step, reached: int) -> Step | None:
        return self._steps.get((step.frame.key, step.index))


class Repeated:
    """It keeps no values, and can take over onnxruntime's draws and undefined elements."""

    def __init__(self, job: Job) -> None:
        self.machine = Machine.start(job, {}, recording=False)

    def twin(self, step: Step, reached: int) -> Step | None:
        machine = self.machine
        while not machine.failure and not machine.finished:
            if machine.reached >= reached:
                ours = machine.upcoming()
                is_same = (ours.index, ours.frame.key) == (step.index, step.frame.key)
                return machine.advance() if is_same else None
            tick("Comparing", reached, len(machine.root.schedule.nodes))
            machine.advance()
        return None


def own_run(machine: Machine) -> OwnRun:
    """A finished run's record serves if it is whole, and leaves room for onnxruntime's values."""
    has_room = 2 * machine.store.held <= machine.store.budget
    if has_room and all(map(_is_settled, machine.tape)):
        return Recorded(machine)
    return Repeated(machine.job)


def adopt(machine: Machine, step: Step, values: Values) -> None:
    """Later steps read these in place of the step's own results."""
    for name, cell in zip(step.node.outputs, step.outputs, strict=False):
        if name in values:
            step.scope.bindings[name] = Cell(name, values[name])
            if cell.step is step:
                machine.store.release(cell)


def _is_settled(step: Step) -> bool:
    """Whether its results are at hand, and nothing in them is left to onnxruntime."""
    if step.is_return:
        definition = definition_of(step.node, step.scope.opsets.get(step.node.domain, 1))
        if definition and definition.undefined:
            return False
    return not step.is_random and not any(cell.evicted for cell in step.outputs)
