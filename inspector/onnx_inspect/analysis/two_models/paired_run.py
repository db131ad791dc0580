"""Running the second of two models beside a finished run of the first."""

from collections.abc import Callable, Mapping

from onnx_inspect.analysis.recording import RecordedValue, Recording
from onnx_inspect.model.graph import Node
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import Machine
from onnx_inspect.run.tape import Step
from onnx_inspect.tensors.values import Value

Replacement = Callable[[], Value]
# Sees each computed value, with the same execution of its node's partner in the first run.
Observer = Callable[[RecordedValue, Value, Step | None], Replacement | None]


class PairedRun:
    """Its random nodes draw what their partners drew, whatever they are called.

    With an observer, it keeps only the outputs.
    """

    def __init__(
        self,
        first: Recording,
        job: Job,
        partners: Mapping[int, Node],
        observer: Observer | None = None,
    ) -> None:
        self._first, self._partners, self._observer = first, partners, observer
        self.partner_steps: dict[Step, Step | None] = {}
        self.machine = Machine.start(job, {}, recording=observer is None)
        self.machine.on_result = self._on_result

    def _on_result(self, step: Step, name: str, value: Value) -> Replacement | None:
        partner = self.partner_steps[step] = self._partner_step(step)
        position = step.node.outputs.index(name)
        is_redrawn = False
        if step.is_random and partner and partner.is_random:
            value, is_redrawn = self.machine.redraw(step, partner)[position], True
        if self._observer and step.node.op != "Constant":
            place = RecordedValue(name, step.outputs[position], step)
            if replacement := self._observer(place, value, partner):
                return replacement
        return (lambda: value) if is_redrawn else None

    def _partner_step(self, step: Step) -> Step | None:
        partner = self._partners.get(step.node.id)
        steps = self._first.machine.executions.get(partner.id, []) if partner else []
        count = len(self.machine.executions[step.node.id])
        return steps[count] if count < len(steps) else None
