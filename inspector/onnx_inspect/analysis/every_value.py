"""Each value of a run as it is computed, without keeping them."""

from collections.abc import Iterator, Sequence

import numpy as np

from onnx_inspect.progress import tick
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import Machine, Overrides
from onnx_inspect.run.tape import Cell, Frame, Step
from onnx_inspect.tensors.values import Value


class EveryValue:
    """A run of its own. It ends early at a node that cannot execute, which is then `failure`."""

    def __init__(self, job: Job, overrides: Overrides, task: str) -> None:
        machine = _Watched.start(job, overrides, recording=False)
        assert isinstance(machine, _Watched)
        self._machine, self._task = machine, task
        self.inputs = {name: cell.value for name, cell in machine.root.bindings.items()}

    @property
    def failure(self) -> Step | None:
        return self._machine.failure

    def __iter__(self) -> Iterator[tuple[Step, str, Value]]:
        machine = self._machine
        while not machine.finished and not machine.failure:
            tick(self._task, machine.reached, len(machine.root.plan.nodes))
            machine.fresh = []
            with np.errstate(all="ignore"):
                step = machine.advance()
            yield from ((step, name, value) for name, value in machine.fresh)


class _Watched(Machine):
    """Takes a step's outputs before the store evicts those that no node reads."""

    fresh: list[tuple[str, Value]]

    def _leave(self, step: Step, frame: Frame, index: int, cells: Sequence[Cell]) -> None:
        super()._leave(step, frame, index, cells)
        named = zip(step.node.outputs, step.outputs, strict=True)
        self.fresh = [(name, self.store.read(cell)) for name, cell in named if name]
