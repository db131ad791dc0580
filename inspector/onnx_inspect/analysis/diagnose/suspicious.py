"""Runs that end well, but probably not as was meant."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from onnx_inspect.analysis.diagnose.backtrace.follow import copies, is_input
from onnx_inspect.analysis.diagnose.backtrace.quantity import Quantity, TracedStep
from onnx_inspect.analysis.diagnose.diagnosis import Diagnosis
from onnx_inspect.model.locate import finding_at
from onnx_inspect.ops.traits import SHAPE_READERS, SHAPED_LIKE
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.tape import OMITTED, Cell, Step, upstream
from onnx_inspect.tensors.values import is_float
from onnx_inspect.text import listed, shape_text

_IN_TRAINING = {
    "Dropout": "drops values at random",
    "BatchNormalization": "uses the statistics of the batch, and not the learned ones",
}
_EXPORT_AGAIN = "put the model in inference mode, as with model.eval(), and export it again"


def diagnose_training(debugger: Debugger) -> Iterator[Diagnosis]:
    """The first Dropout and the first BatchNormalization that trains."""
    training: dict[str, dict[int, Step]] = {}
    for step in debugger.tape[: debugger.cursor]:
        if step.node.op in _IN_TRAINING and not step.node.domain and _trains(debugger, step):
            training.setdefault(step.node.op, {}).setdefault(step.node.id, step)
    for op, steps in training.items():
        message = f"it is in training mode, so it {_IN_TRAINING[op]}"
        yield _warning(next(iter(steps.values())), message, _EXPORT_AGAIN).and_more(len(steps) - 1)


def _trains(debugger: Debugger, step: Step) -> bool:
    node = step.node
    if node.op == "BatchNormalization":
        return bool(node.attributes.get("training_mode") or any(node.outputs[1:]))
    ratio, mode = [*map(debugger.read, step.inputs[1:]), None, None][:2]
    return np.any(np.asarray(mode)).item() and np.all(np.asarray(ratio) != 0).item()


def diagnose_outputs(debugger: Debugger) -> Iterator[Diagnosis]:
    """Of a finished run: outputs that are empty or ignore the inputs, where that began."""
    root = debugger.machine.root
    outputs = {n: cell for n in root.graph.output_names if (cell := root.bindings.get(n))}
    began: dict[tuple[Step, str, str], list[str]] = {}
    flow = _Flow(debugger)
    for name, cell in outputs.items():
        shape = cell.shape
        if shape is None or cell.step is None:
            continue
        start = _empty_since(debugger, cell) if 0 in shape else flow.ignored_since(cell)
        if start:
            began.setdefault(start, []).append(f"'{name}'")
    for (step, state, reason), names in began.items():
        noun = "the output" if len(names) == 1 else "each of the outputs"
        diagnosis = _warning(step, f"{noun} {listed(names, 3)} {state}: {reason}")
        shapes = ((cell, cell.shape or ()) for cell in step.outputs)
        empty = [Quantity(cell, "size", shape.index(0)) for cell, shape in shapes if 0 in shape]
        yield diagnosis.traced(debugger, empty[:1])


def _empty_since(debugger: Debugger, cell: Cell) -> tuple[Step, str, str] | None:
    """An empty input, or a stored placeholder, is empty on purpose."""
    chain = copies(Quantity(cell, "size", (cell.shape or ()).index(0)), debugger.read)
    first = [quantity.cell for quantity in chain if quantity.aspect == "size"][-1]
    while first.step and (
        empty := [source for source in first.sources[:1] if 0 in (source.shape or ())]
    ):
        first = empty[0]
    if not first.step or first.is_constant:
        return None
    return first.step, "is empty", f"'{first.name}' is {shape_text(first.shape or ())}"


class _Flow:
    """Which values of a run depend on the values of its inputs."""

    def __init__(self, debugger: Debugger) -> None:
        self._debugger = debugger
        root = debugger.machine.root
        self._live = {cell for cell in root.bindings.values() if is_input(debugger, cell)}
        self._has_inputs = bool(self._live)
        self._cuts: dict[Cell, str] = {}
        for step in debugger.tape:
            # What an If or a Loop gives depends on what steered it, and on what its body gave.
            is_fed = not self._live.isdisjoint([*step.inputs, *_results(step)])
            for cell in step.outputs if is_fed else ():
                if cell.step is step and (
                    reason := self._cut(TracedStep(step, cell, debugger.read, cell.sources))
                ):
                    self._cuts[cell] = reason
                elif cell is not OMITTED and (cell.step is step or self._is_steered(step)):
                    self._live.add(cell)
            for cell in step.outputs:
                if cell.step is None and cell is not OMITTED and step.engine == "override":
                    self._live.add(cell)

    def _is_steered(self, step: Step) -> bool:
        return bool(step.node.subgraphs) or any(cell.step is None for cell in step.outputs)

    def _cut(self, traced: TracedStep) -> str | None:
        """Why a node's result does not depend on the live values that it reads."""
        inputs = traced.inputs
        match traced.op:
            case op if op in SHAPE_READERS | SHAPED_LIKE:
                return f"it takes only the shape of '{inputs[0].name}'"
            case "CastLike" if inputs[0] not in self._live:
                return f"it takes only the type of '{inputs[1].name}'"
            case "Mul" | "MatMul" | "Conv" | "Gemm":
                fixed = [slot for slot in (0, 1) if inputs[slot] not in self._live]
                for slot in fixed if self._live.isdisjoint(inputs[2:]) else ():
                    factor = traced.tensor(slot)
                    if factor.size and not factor.flat[0] and not factor.any():
                        return f"it multiplies by '{inputs[slot].name}', which is all 0"
            case "Sub" if inputs[0] is inputs[1]:
                return f"it subtracts '{inputs[0].name}' from itself"
            case "Where" if inputs[0] not in self._live:
                condition = traced.tensor(0)
                chosen = [inputs[1]] * bool(condition.any()) + [inputs[2]] * (not condition.all())
                if self._live.isdisjoint(chosen):
                    return f"its condition '{inputs[0].name}' always chooses a constant"
            case "Softmax" | "LogSoftmax" | "ArgMax" | "ArgMin" | "LayerNormalization":
                axis = traced.attribute("axis", 0 if traced.op.startswith("Arg") else -1)
                sizes = traced.shape(0)[axis:]
                if sizes[:1] == (1,) and (traced.op.startswith("Arg") or set(sizes) == {1}):
                    return f"axis {axis} of '{inputs[0].name}' has size 1"
        return None

    def ignored_since(self, output: Cell) -> tuple[Step, str, str] | None:
        if output in self._live or not self._has_inputs or not output.step:
            return None
        state = "ignores the values of the inputs"
        ancestors = upstream([output], lambda cell: () if cell in self._cuts else cell.sources)
        cuts = [
            (cell.step, self._cuts[cell]) for cell in ancestors & self._cuts.keys() if cell.step
        ]
        if cuts:
            step, reason = max(cuts, key=lambda cut: (cut[0].node.op != "Shape", cut[0].number))
            # A size or a count is a fair thing to give.
            dtype = np.asarray(self._debugger.read(output)).dtype
            is_size = step.node.op in SHAPE_READERS and not is_float(dtype)
            return None if is_size else (step, state, reason)
        cell, step = output, output.step
        while cell.step:
            step = cell.step
            if cell.is_source or not cell.sources:
                break
            cell = max(cell.sources, key=lambda c: (not c.is_source, np.prod(c.shape or 0)))
        return step, state, "it is made from constants alone, as happens to a value that was traced"


def _results(step: Step) -> list[Cell]:
    return list(step.frame.results) if step.is_return else []


def _warning(step: Step, message: str, advice: str | None = None) -> Diagnosis:
    finding = finding_at(step.node, "suspicious", message, path=step.scope.path)
    return Diagnosis(replace(finding, severity="warning", advice=advice), step)
