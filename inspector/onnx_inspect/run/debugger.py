"""A cursor on the tape: stepping both ways, breakpoints, values and overrides."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding, Nesting, faults_first
from onnx_inspect.model.graph import Node
from onnx_inspect.progress import tick
from onnx_inspect.run.breakpoints import Breakpoint
from onnx_inspect.run.job import Job
from onnx_inspect.run.lookahead import Lookahead
from onnx_inspect.run.machine import Machine
from onnx_inspect.run.non_finite.effects import NonFiniteEffects
from onnx_inspect.run.numpy_state import computing
from onnx_inspect.run.tape import Cell, Frame, FrameKey, Step
from onnx_inspect.tensors.values import Value

StopReason = Literal["start", "step", "breakpoint", "fault", "finished"]


@dataclass(frozen=True)
class Stop:
    """Why the run stands still, and at which node: the faulty one, or else the next to run."""

    reason: StopReason
    node: str | None = None
    path: tuple[Nesting, ...] = ()
    finding: Finding | None = None
    breakpoint: Breakpoint | None = None
    node_id: int | None = None


class Debugger:
    """The steps before the cursor have run. Those after it are replayed, not run again."""

    def __init__(self, job: Job, breakpoints: list[Breakpoint] | None = None) -> None:
        self.job = job
        self.breakpoints = [] if breakpoints is None else breakpoints
        self.overrides: dict[tuple[FrameKey, str], Value] = {}
        self._earlier_overrides: list[dict[tuple[FrameKey, str], Value]] = []
        self._reset()

    @property
    def tape(self) -> list[Step]:
        return self.machine.tape

    @property
    def current(self) -> Step | None:
        """The step at the cursor, which comes next; None at the end."""
        if self.cursor < len(self.tape):
            return self.tape[self.cursor]
        return None if self.machine.finished else self.machine.failure or self.machine.upcoming()

    @property
    def frame(self) -> Frame:
        return step.frame if (step := self.current) else self.machine.root

    @property
    def progress(self) -> tuple[int, int]:
        """How many nodes of the main graph lie before the cursor, and how many it has."""
        step, total = self.current, len(self.machine.root.schedule.nodes)
        return step.place if step else total, total

    @property
    def noted(self) -> list[Step]:
        """The steps up to the cursor that have findings, a failed one included."""
        steps = [step for step in self.machine.noted if step.number < self.cursor]
        failure = self.machine.failure
        return [*steps, failure] if failure and self.cursor == len(self.tape) else steps

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What was found up to the cursor, once for each node and kind."""
        first: dict[tuple[int, str, str], Finding] = {}
        for step in self.noted:
            for finding in step.findings:
                first.setdefault((step.owner.node.id, finding.kind, finding.severity), finding)
        return faults_first(first.values())

    def last_step(self, node: Node) -> Step | None:
        """The node's latest execution before the cursor."""
        steps = self.machine.executions.get(node.id, [])
        count = bisect_left(steps, self.cursor, key=lambda step: step.number)
        return steps[count - 1] if count else None

    def step(self) -> Stop:
        """Execute one node, or enter its body."""
        return self._run(until=lambda step: True)

    def step_over(self) -> Stop:
        depth = self.frame.depth
        return self._run(until=lambda step: step.frame.depth <= depth)

    def step_out(self) -> Stop:
        depth = self.frame.depth
        return self._run(until=lambda step: step.frame.depth < depth)

    def resume(self, *, through_faults: bool = False) -> Stop:
        """Run to a breakpoint, a fault or the end. A node that cannot execute always stops it."""
        return self._run(None, through_faults)

    def run_to(self, node: Node) -> Stop:
        """Stop before a node: its next execution or, once its part of the run is over, its last."""
        current, last = self.current, self.last_step(node)
        if last and last.frame.caller and last.is_return:
            last = last.frame.caller
        if last and not (last.frame.caller and self._may_still_run(node)):
            return self._move_to(last.number)
        if current and current.node.id == node.id and not current.frame.caller:
            return self._move_to(self.cursor)
        return self._run(until=lambda step: step.node.id == node.id and not step.is_return)

    def back(self) -> Stop:
        """Take one step back, into a body too."""
        return self._move_to(max(self.cursor - 1, 0))

    def back_over(self) -> Stop:
        """Take back what `step_over` did."""
        depth, number = self.frame.depth, max(self.cursor - 1, 0)
        while number and self.tape[number].frame.depth > depth:
            number -= 1
        return self._move_to(number)

    def restart(self) -> Stop:
        return self._move_to(0)

    def read(self, cell: Cell) -> Value:
        return self.machine.store.read(cell)

    def value(self, name: str, node: Node | None = None) -> Value:
        return self.read(self.cell(name, node))

    def cell(self, name: str, node: Node | None = None) -> Cell:
        """The cell of any value. If it has not run yet, only what it depends on runs.

        The name means what it does at the cursor or, where subgraphs reuse it, at `node`.
        """
        return self._ahead.find(self.frame, self.cursor, name, node)[1]

    def outputs(self) -> dict[str, Value]:
        root = self.machine.root
        find = self._ahead.find
        return {name: self.read(find(root, 0, name, None)[1]) for name in root.graph.output_names}

    def override(self, name: str, value: Value) -> None:
        """Replace a value. Whatever ran after it is cut off, and the cursor moves back to it."""
        scope = next((f for f in reversed(self.frame.stack()) if name in f.graph.defined), None)
        key = (scope or self._ahead.find(self.frame, self.cursor, name, None)[0]).key
        self._earlier_overrides.append(dict(self.overrides))
        self.overrides[key, name] = value
        self._rebind(key, name)

    def undo_override(self) -> None:
        if not self._earlier_overrides:
            raise InspectError("no value has been replaced")
        earlier, absent = self._earlier_overrides.pop(), object()
        changed = [k for k, value in self.overrides.items() if earlier.get(k, absent) is not value]
        self.overrides.clear()
        self.overrides.update(earlier)
        for key, name in changed:
            self._rebind(key, name)

    def _may_still_run(self, node: Node) -> bool:
        """Whether a node of the main graph, from the cursor on, has this one inside it."""
        remaining = self.machine.root.schedule.nodes[self.progress[0] :]
        graphs = (graph for n in remaining for graph in self.job.revision.graphs_under(n))
        return any(inner.id == node.id for graph in graphs for inner in graph.nodes)

    def _reset(self) -> None:
        self.machine = Machine.start(self.job, self.overrides)
        self._forget_what_is_ahead()
        self.cursor = 0
        self.stop = self._stop_here("start")

    def _forget_what_is_ahead(self) -> None:
        self._ahead = Lookahead(self.machine)
        self._non_finite = NonFiniteEffects(self.job, self.overrides)

    @computing()
    def _rebind(self, key: FrameKey, name: str) -> None:
        """Repeat the step that gave a name its value, and drop all later ones."""
        machine = self.machine
        if not key and name not in machine.root.graph.producers:
            self._reset()
            return
        self._forget_what_is_ahead()
        frames = dict.fromkeys([*(step.frame for step in self.tape), machine.frame])
        frame = next((frame for frame in frames if frame.key == key), None)
        binder = machine.binder(frame, name) if frame else None
        machine.cut(binder.number if binder else len(self.tape))
        if binder:
            machine.advance()
        self._move_to(min(self.cursor, len(self.tape)))

    @computing()
    def _run(self, until: Callable[[Step], bool] | None, through_faults: bool = False) -> Stop:
        try:
            self.stop = self._next_stop(until, through_faults)
        except BaseException:  # Cancelled, most often. The cursor stays where it got to.
            self.stop = self._stop_here("step")
            raise
        return self.stop

    def _next_stop(self, until: Callable[[Step], bool] | None, through_faults: bool) -> Stop:
        machine, tape = self.machine, self.tape
        total = len(machine.root.schedule.nodes)
        if until is None and self.stop.reason == "start" and (stop := self._break_here()):
            return stop
        while self.cursor < len(tape) or not machine.finished:
            tick("Running", machine.reached, total)
            step = tape[self.cursor] if self.cursor < len(tape) else machine.advance()
            if step is machine.failure:
                return _stop_at(step, "fault", finding=step.findings[0])
            if step.findings:
                self._non_finite.excuse(step)
            self.cursor += 1
            for finding in step.findings:
                if finding.is_fault and not through_faults:
                    return _stop_at(step, "fault", finding=finding)
            for point in self.breakpoints:
                if point.stops_after(step, machine):
                    return _stop_at(step, "breakpoint", breakpoint=point)
            if self.breakpoints and (stop := self._break_here()):
                return stop
            if until and (upcoming := self.current) and until(upcoming):
                break
        return self._stop_here("step")

    def _break_here(self) -> Stop | None:
        if step := self.current:
            for point in self.breakpoints:
                if point.stops_before(step):
                    return _stop_at(step, "breakpoint", breakpoint=point)
        return None

    def _move_to(self, cursor: int) -> Stop:
        self.cursor = cursor
        self.stop = self._stop_here("step" if cursor else "start")
        return self.stop

    def _stop_here(self, reason: StopReason) -> Stop:
        return _stop_at(step, reason) if (step := self.current) else Stop("finished")


def _stop_at(
    step: Step,
    reason: StopReason,
    finding: Finding | None = None,
    breakpoint: Breakpoint | None = None,
) -> Stop:
    return Stop(reason, step.node.label, step.scope.path, finding, breakpoint, step.node.id)
