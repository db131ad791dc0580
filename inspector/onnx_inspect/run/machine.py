"""Executing nodes, one step at a time, onto a tape."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from time import perf_counter

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding, Kind, Reason, Severity
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.model.weight import Weight
from onnx_inspect.ops.call import (
    Call,
    Dim,
    Element,
    InvalidNode,
    KernelError,
    Suspect,
    Unsupported,
    worded,
)
from onnx_inspect.ops.operation import Operation
from onnx_inspect.progress import tick
from onnx_inspect.run.control import BodyVisit, IterationLimit, NextBody
from onnx_inspect.run.dispatch import BodyHandler, Delegated, Dispatcher
from onnx_inspect.run.job import Job
from onnx_inspect.run.non_finite.detection import NonFiniteDetector
from onnx_inspect.run.numpy_state import computing
from onnx_inspect.run.placing import finding_of
from onnx_inspect.run.store import Store
from onnx_inspect.run.tape import OMITTED, Cell, Frame, FrameKey, Schedule, Step
from onnx_inspect.tensors.values import Value

MAX_DEPTH = 256

Overrides = Mapping[tuple[FrameKey, str], Value]
# Gives the values that a node's kernel is to get in place of these.
InputHook = Callable[[Step, list[Value]], list[Value]]
# Sees each named result of a step. To replace one, it returns a function that gives the new value,
# which is called again if that is evicted.
ResultHook = Callable[[Step, str, Value], Callable[[], Value] | None]


class Machine:
    """Runs a frame to its end. It only goes forward; `cut` takes the newest steps away.

    Set `on_inputs` or `on_result` to watch the run, or to change it.
    """

    on_inputs: InputHook | None = None
    on_result: ResultHook | None = None

    def __init__(self, job: Job, root: Frame, store: Store, overrides: Overrides) -> None:
        self.job, self.root, self.store, self.overrides = job, root, store, overrides
        self.tape: list[Step] = []
        self.executions: defaultdict[int, list[Step]] = defaultdict(list)  # By node id.
        self.noted: list[Step] = []  # The steps that have findings.
        self.failure: Step | None = None  # The attempt at the next step, if that failed.
        self.frame, self.index = root, 0
        self._non_finite = NonFiniteDetector(self.tape)
        self._dispatcher = Dispatcher(job.revision, job.options)
        self._schedules: dict[Graph, Schedule] = {}
        # An export may repeat a few small Constants thousands of times.
        self._constants: dict[int, Value] = {}  # By their handler.
        self._weights: dict[Weight, Cell] = {}
        self._override_arguments(root)

    @classmethod
    def start(cls, job: Job, overrides: Overrides, *, recording: bool = True) -> "Machine":
        graph = job.revision.graph
        bindings = {name: Cell(name, value) for name, value in job.inputs.items()}
        schedule = Schedule(graph.order, graph.output_names)
        root = Frame(graph, schedule, job.revision.opsets, bindings, (job.options.seed,))
        return cls(job, root, Store(job.options.memory, recording=recording), overrides)

    @property
    def finished(self) -> bool:
        return self.frame is self.root and self.index == len(self.root.schedule.nodes)

    @property
    def reached(self) -> int:
        """How many of the root frame's nodes are done."""
        frame, index = self.frame, self.index
        while frame is not self.root and frame.caller:
            index, frame = frame.caller.index, frame.caller.frame
        return index

    def upcoming(self) -> Step:
        """The next step, not yet executed."""
        frame, nodes = self.frame, self.frame.schedule.nodes
        node = frame.caller.node if frame.caller and self.index == len(nodes) else nodes[self.index]
        return Step(len(self.tape), frame, self.index, node)

    def advance(self) -> Step:
        """Execute the next step. One that fails is not recorded, and becomes `failure`."""
        step = self.upcoming()
        try:
            if step.frame.caller and step.is_return:
                self._return(step, step.frame.caller)
            else:
                self._execute(step)
        except IterationLimit as limit:
            raise InspectError(f"{step.node.label}: {limit.message}") from None
        except KernelError as error:
            finding = _finding(step, _kind_of(error), error.message)
            step.findings = (replace(finding, reason=self._reason(step, error)),)
            step.suspects = error.suspects
            self.failure = step
            return step
        self.failure = None
        self.tape.append(step)
        self.executions[step.node.id].append(step)
        if step.findings:
            self.noted.append(step)
        self.store.trim(len(step.outputs))
        return step

    @computing()
    def finish(self, task: str = "Running") -> Step | None:
        """Run to the end, through NaN and overflow. Returns the step that failed, if one did."""
        while not self.finished:
            tick(task, self.reached, len(self.root.schedule.nodes))
            if self.advance() is self.failure:
                break
        return self.failure

    def cut(self, length: int) -> None:
        """Shorten the tape, as if the later steps had never run."""
        self.failure = None
        while len(self.tape) > length:
            step = self.tape.pop()
            self.executions[step.node.id].pop()
            if step.findings:
                self.noted.pop()
            for name, cell in zip(step.node.outputs, step.outputs, strict=False):
                step.scope.bindings.pop(name, None)
                if cell.step is step:
                    self.store.forget(cell)
            self.frame, self.index = step.frame, step.index

    def binder(self, frame: Frame, name: str) -> Step | None:
        """The recorded step that gave a name its value in a frame."""
        if not (producer := frame.graph.producers.get(name)):
            return frame.opened_by
        steps = self.executions[producer.id]
        return next((step for step in steps if step.outputs and step.scope is frame), None)

    def lookup(self, frame: Frame, name: str) -> Cell | None:
        """The cell of a name as a frame sees it, or None while nothing has defined it."""
        for scope in frame.scopes():
            if cell := scope.bindings.get(name):
                return cell
            if weight := scope.graph.weights.get(name):
                if weight not in self._weights:
                    self._weights[weight] = Cell(name, weight.array)
                return self._weights[weight]
        return None

    def read_all(self, names: Iterable[str]) -> dict[str, Value]:
        """Values of the root frame. A name that nothing has defined is left out."""
        cells = {name: self.lookup(self.root, name) for name in names}
        return {name: self.store.read(cell) for name, cell in cells.items() if cell}

    def redraw(self, step: Step, like: Step) -> list[Value]:
        """The results of a random step, had it drawn what another step did."""
        handler, _ = self._dispatcher.chosen[step.node]
        assert not isinstance(handler, BodyHandler)
        # A draw is seeded by the frame and by the name of the first output.
        names = (like.node.outputs[0], *step.node.outputs[1:])
        call = replace(_call(step.node, step.frame), outputs=names, seed=like.scope.seed)
        return handler([self.store.read(cell) for cell in step.inputs], call)

    def _need(self, frame: Frame, name: str) -> Cell:
        if cell := self.lookup(frame, name):
            return cell
        if any(name in scope.graph.producers for scope in frame.scopes()):
            raise InvalidNode(f"'{name}' depends on its own value, through a cycle")
        raise InvalidNode(f"nothing defines '{name}'")

    def _reason(self, step: Step, error: KernelError) -> Reason:
        def number(suspect: Suspect) -> object:
            cell = step.inputs[suspect.input]
            match suspect, cell.shape:
                case Dim(axis=int(axis)), tuple(shape):
                    return suspect.input, shape[axis : axis + 1 or None]
                case Element(index=int(index)), tuple():
                    return suspect.input, np.asarray(self.store.read(cell)).flat[
                        index : index + 1
                    ].tobytes()
            return suspect.input, cell.shape

        if isinstance(error, InvalidNode):
            return Reason("operand types" if error.suspects else "node form")
        suspects = error.suspects or tuple(map(Dim, range(len(step.inputs))))
        return Reason("operands", tuple(number(s) for s in suspects if s.input < len(step.inputs)))

    def _execute(self, step: Step) -> None:
        node, frame = step.node, step.frame
        bindings = frame.bindings
        step.inputs = [
            (bindings.get(name) or self._need(frame, name)) if name else OMITTED
            for name in node.inputs
        ]
        for name in node.outputs:
            if name in bindings or name in frame.graph.weights:
                raise InvalidNode(f"'{name}' is already defined")
        if self.overrides and all((frame.key, n) in self.overrides for n in node.outputs if n):
            step.engine = "override"
            return self._leave(step, frame, step.index, [OMITTED] * len(node.outputs))
        values = [self.store.read(cell) if cell.evicted else cell.value for cell in step.inputs]
        handler, step.engine = self._dispatcher.choose(node, frame.opsets, values)
        if isinstance(handler, BodyHandler):
            return self._visit(step, step, handler, None)
        if not values and (constant := self._constants.get(id(handler))) is not None:
            return self._leave(step, frame, step.index, [Cell(node.outputs[0], constant, step)])
        if self.on_inputs:
            values = self.on_inputs(step, values)
        cells = self._compute(step, handler, values)
        if node.op == "Constant" and step.engine == "numpy":
            self._constants[id(handler)] = cells[0].value
        return self._leave(step, frame, step.index, cells)

    def _compute(
        self, step: Step, handler: Operation | Delegated, values: list[Value]
    ) -> list[Cell]:
        call = _call(step.node, step.frame)
        started = perf_counter()
        try:
            outputs = handler(values, call)
        except Unsupported as refusal:
            if isinstance(handler, Delegated):
                raise
            fallback = self.job.options.fallback
            step.engine = "onnxruntime"
            outputs = Delegated(step.node, step.frame.opsets, fallback, refusal.message)(
                values, call
            )
        step.seconds, step.is_random = perf_counter() - started, call.drew
        if call.remarks:
            _note(step, call)
        only_moves = isinstance(handler, Operation) and handler.kernel.moves
        self._non_finite.notice(step, values, outputs, only_moves)
        # Only our own kernels are sure to give the same again.
        cells = []
        for output, name in enumerate(step.node.outputs):
            recipe = partial(self._again, step, output) if step.engine == "numpy" else None
            cells.append(Cell(name, outputs[output], step, step.inputs, recipe))
        return cells

    @computing()
    def _again(self, step: Step, output: int, values: list[Value]) -> Value:
        handler, _ = self._dispatcher.chosen[step.node]
        assert isinstance(handler, Operation)
        return handler(values, _call(step.node, step.frame))[output]

    def _return(self, step: Step, caller: Step) -> None:
        frame = step.frame
        step.inputs, step.engine = caller.inputs, caller.engine
        frame.results = [self._need(frame, name) for name in frame.graph.output_names]
        handler, _ = self._dispatcher.chosen[step.node]
        assert isinstance(handler, BodyHandler)
        self._visit(step, caller, handler, frame.results)

    def _visit(
        self, step: Step, caller: Step, body: BodyHandler, results: Sequence[Cell] | None
    ) -> None:
        call = _call(step.node, caller.frame)
        outcome = body.visit(
            BodyVisit(step, self.store, call, self.job.options.max_iterations, results)
        )
        _note(step, call)
        if isinstance(outcome, NextBody):
            self._enter(step, caller, outcome, call.seed)
        else:
            for cell in outcome:
                if cell.step is step:  # Stacked, so the iterations' own values are spent.
                    for source in cell.sources:
                        self.store.release(source)
            self._leave(step, caller.frame, caller.index, outcome)

    def _enter(self, step: Step, caller: Step, entry: NextBody, seed: Sequence[int]) -> None:
        graph, home = entry.graph, caller.frame
        if home.depth >= MAX_DEPTH:
            raise InvalidNode(f"calls nest over {MAX_DEPTH} deep: a function calls itself")
        if graph not in self._schedules:
            self._schedules[graph] = Schedule(graph.order, graph.output_names)
        names = (info.name for info in graph.required_inputs)
        identity = zlib.crc32("".join(caller.node.outputs[:1]).encode())
        self.index = 0
        self.frame = Frame(
            graph,
            self._schedules[graph],
            entry.opsets or home.opsets,
            dict(zip(names, entry.arguments, strict=True)),
            outer=home if entry.opsets is None or caller.node.subgraphs else None,
            caller=caller,
            opened_by=step,
            name=entry.name,
            iteration=entry.iteration,
            depth=home.depth + 1,
            seed=(*seed, identity, entry.iteration or 0),
            is_definition=entry.is_definition,
        )
        self._override_arguments(self.frame)

    def _leave(self, step: Step, frame: Frame, index: int, cells: Sequence[Cell]) -> None:
        """Bind the node's outputs, and move on to the node after it."""
        names, bindings, store = step.node.outputs, frame.bindings, self.store
        if self.overrides:
            cells = [self._overridden(frame, n) or c for n, c in zip(names, cells, strict=True)]
        step.outputs = cells
        if self.on_result:
            self._show_results(step, self.on_result)
        for output, name in enumerate(names):
            cell = cells[output]
            if cell.step is step:
                store.add(cell)
            if name:
                bindings[name] = cell
            else:
                store.release(cell)
        lent = frame.caller.inputs if frame.caller else ()  # The caller's frame may read them yet.
        for name in frame.schedule.last_reads[index]:
            if (last := bindings.get(name)) not in lent:
                store.release(last)
        self.frame, self.index = frame, index + 1

    def _show_results(self, step: Step, hook: ResultHook) -> None:
        for name, cell in zip(step.node.outputs, step.outputs, strict=True):
            replacement = name and hook(step, name, self.store.read(cell))
            if replacement and cell.step is step:  # Else a body computed it, and the store has it.
                cell.replace(replacement)

    def _overridden(self, frame: Frame, name: str) -> Cell | None:
        key = (frame.key, name)
        return Cell(name, self.overrides[key]) if key in self.overrides else None

    def _override_arguments(self, frame: Frame) -> None:
        if self.overrides:
            for name in (*frame.graph.input_names, *frame.graph.weights):
                if cell := self._overridden(frame, name):
                    frame.bindings[name] = cell


def run_job(
    job: Job,
    task: str,
    *,
    on_inputs: InputHook | None = None,
    on_result: ResultHook | None = None,
    overrides: Overrides | None = None,
) -> Machine:
    """Run to the end or the failure. Of all the values, only the outputs are kept."""
    machine = Machine.start(job, overrides or {}, recording=False)
    machine.on_inputs, machine.on_result = on_inputs, on_result
    machine.finish(task)
    return machine


def _call(node: Node, frame: Frame) -> Call:
    return Call(node.outputs, frame.opsets.get(node.domain, 1), frame.seed)


def _kind_of(error: KernelError) -> Kind:
    if isinstance(error, Unsupported):
        return "unsupported"
    return "invalid" if isinstance(error, InvalidNode) else "error"


def _note(step: Step, call: Call) -> None:
    for remark in call.remarks:
        severity: Severity = "warning" if remark.kind == "suspicious" else "fault"
        step.findings += (replace(_finding(step, remark.kind, remark.message), severity=severity),)
        step.suspects = step.suspects or remark.suspects


def _finding(step: Step, kind: Kind, message: str) -> Finding:
    return finding_of(step, kind, worded(message, step.node.inputs))
