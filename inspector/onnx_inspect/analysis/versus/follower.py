"""Running one model in the tracks of another."""

from collections.abc import Callable, Mapping, Sequence

from onnx_inspect.analysis.recording import Place, Recording
from onnx_inspect.model.graph import Node
from onnx_inspect.ops.call import Call
from onnx_inspect.ops.operation import Operation
from onnx_inspect.run.dispatch import Delegated
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import Machine
from onnx_inspect.run.tape import Cell, Frame, Step
from onnx_inspect.tensors.values import Value, read_only_value

# Sees each value as it is computed, with the leader's same execution of the partner node. It may
# answer with a way to get the value that shall stand in for it.
StandIn = Callable[[], Value]
Observer = Callable[[Place, Value, Step | None], StandIn | None]


class Follower(Machine):
    """Its random nodes draw what their partners drew, whatever they are called."""

    _leader: Recording
    _partners: Mapping[int, Node]
    _observer: Observer | None
    _counterparts: dict[Step, Step | None]

    @classmethod
    def behind(
        cls,
        leader: Recording,
        job: Job,
        partners: Mapping[int, Node],
        observer: Observer | None = None,
    ) -> "Follower":
        """With an observer, it keeps only the outputs."""
        follower = cls.start(job, {}, recording=observer is None)
        assert isinstance(follower, cls)
        follower._leader, follower._partners, follower._observer = leader, partners, observer
        follower._counterparts = {}
        return follower

    def counterpart(self, step: Step) -> Step | None:
        if step not in self._counterparts:
            partner = self._partners.get(step.node.id)
            steps = self._leader.machine.executions.get(partner.id, []) if partner else []
            count = len(self.executions[step.node.id])
            self._counterparts[step] = steps[count] if count < len(steps) else None
        return self._counterparts[step]

    def _compute(
        self, step: Step, handler: Operation | Delegated, values: list[Value]
    ) -> list[Cell]:
        cells = super()._compute(step, handler, values)
        if not (step.is_random and (other := self.counterpart(step)) and other.is_random):
            return cells
        # A draw is seeded by the frame and by the name of the first output.
        names = (other.node.outputs[0], *step.node.outputs[1:])
        call = Call(names, step.frame.opsets.get(step.node.domain, 1), other.scope.seed)
        drawn = zip(cells, handler(values, call), strict=False)
        return [Cell(cell.name, value, step, step.inputs) for cell, value in drawn]

    def _leave(self, step: Step, frame: Frame, index: int, cells: Sequence[Cell]) -> None:
        for name, cell in zip(step.node.outputs, cells, strict=True) if self._observer else ():
            if name and step.node.op != "Constant":
                self._show(Place(name, cell, step), step)
        super()._leave(step, frame, index, cells)

    def _show(self, place: Place, step: Step) -> None:
        assert self._observer
        cell = place.cell
        stand_in = self._observer(place, self.store.read(cell), self.counterpart(step))
        if stand_in and cell.step is step:  # Else a body computed it, and the store has it.
            cell.value, cell.recipe = read_only_value(stand_in()), lambda _: stand_in()
