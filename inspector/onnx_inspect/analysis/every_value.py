"""Each value of a run as it is computed, without keeping them."""

from collections.abc import Iterator

from onnx_inspect.progress import tick
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import Machine, Overrides
from onnx_inspect.run.numpy_state import computing
from onnx_inspect.run.tape import Step
from onnx_inspect.tensors.values import Value


class EveryValue:
    """A run of its own. It ends early at a node that cannot execute, which is then `failure`."""

    def __init__(self, job: Job, overrides: Overrides, task: str) -> None:
        machine = Machine.start(job, overrides, recording=False)
        self._machine, self._task = machine, task
        self.inputs = {name: cell.value for name, cell in machine.root.bindings.items()}

    @property
    def failure(self) -> Step | None:
        return self._machine.failure

    def __iter__(self) -> Iterator[tuple[Step, str, Value]]:
        machine, fresh = self._machine, list[tuple[Step, str, Value]]()
        machine.on_result = lambda *result: fresh.append(result)
        while not machine.finished and not machine.failure:
            tick(self._task, machine.reached, len(machine.root.schedule.nodes))
            with computing():
                machine.advance()
            yield from fresh
            fresh.clear()
