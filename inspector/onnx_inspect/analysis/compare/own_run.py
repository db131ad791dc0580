"""Our own run, step by step beside onnxruntime's."""

from onnx_inspect.progress import tick
from onnx_inspect.run.machine import Machine
from onnx_inspect.run.tape import Cell, Step
from onnx_inspect.tensors.values import Values


class OwnRun:
    """What its machine has recorded is replayed, up to the first value that it takes over."""

    def __init__(self, machine: Machine) -> None:
        self.machine, self._cursor = machine, 0

    def twin(self, step: Step) -> Step | None:
        """The same step of our own run, unless that has taken another way."""
        while (ours := self._upcoming()) and ours.place < step.place:
            tick("Comparing", step.place, len(self.machine.root.schedule.nodes))
            self._advance()
        is_same = ours and (ours.index, ours.frame.key) == (step.index, step.frame.key)
        return self._advance() if is_same else None

    def take_over(self, twin: Step, values: Values) -> None:
        """Go on with onnxruntime's draws, or with its elements where ours are undefined."""
        if values and twin is not self.machine.failure:
            self.machine.cut(twin.number + 1)
            adopt(self.machine, twin, values)

    def _upcoming(self) -> Step | None:
        machine = self.machine
        if self._cursor < len(machine.tape):
            return machine.tape[self._cursor]
        return None if machine.failure or machine.finished else machine.upcoming()

    def _advance(self) -> Step:
        tape = self.machine.tape
        step = tape[self._cursor] if self._cursor < len(tape) else self.machine.advance()
        self._cursor += 1
        return step


def adopt(machine: Machine, step: Step, values: Values) -> None:
    """Later steps read these in place of the step's own results."""
    for name, cell in zip(step.node.outputs, step.outputs, strict=False):
        if name in values:
            step.scope.bindings[name] = Cell(name, values[name])
            if cell.step is step:
                machine.store.release(cell)
