"""If, Loop, Scan, SequenceMap and function calls.

Each is a function of the frame that has just ended, if any, to the next body to enter or to the
node's outputs. None keeps state of its own, so the tape can be cut anywhere.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from onnx_inspect.model.graph import Graph
from onnx_inspect.model.types import ValueType
from onnx_inspect.ops.call import Call, Dim, Element, InvalidNode, KernelError, Unsupported
from onnx_inspect.ops.checks import axis_of, name_of, scalar
from onnx_inspect.run.store import Store
from onnx_inspect.run.tape import OMITTED, Cell, Step
from onnx_inspect.tensors.values import Tensor, describe
from onnx_inspect.text import counted, shape_text

# Exporters give a while loop the largest integer as its trip count.
_ENDLESS = 2**31 - 1


class IterationLimit(KernelError):
    """A Loop that is sure to end has more iterations than allowed: no fault of the model."""


@dataclass(frozen=True)
class NextBody:
    """A body to run next. With `opsets`, it is a function, and sees no outer names."""

    name: str
    graph: Graph
    arguments: Sequence[Cell]
    iteration: int | None = None
    opsets: Mapping[str, int] | None = None
    is_definition: bool = False


@dataclass(frozen=True)
class BodyVisit:
    """The moment at which a node enters its body, or gets control back from it."""

    step: Step
    store: Store
    call: Call
    max_iterations: int
    results: Sequence[Cell] | None = None  # Of the body that has just ended.

    @property
    def iteration(self) -> int:
        """The number of the iteration that would come next."""
        return 0 if self.results is None else (self.step.frame.iteration or 0) + 1

    def read(self, cell: Cell) -> Any:
        return self.store.read(cell)

    def history(self) -> list[Sequence[Cell]]:
        """The results of every iteration so far."""
        frames = [] if self.results is None else self.step.frame.iterations()
        return [frame.results for frame in frames]

    def derive(self, name: str, recipe: Callable[[list[Any]], Any], *sources: Cell) -> Cell:
        value = recipe([self.read(source) for source in sources])
        return Cell(name, value, self.step, sources, recipe)

    def body(self, name: str, inputs: int, outputs: int) -> Graph:
        graph = self.step.node.subgraphs[name]
        for noun, has, needs in (
            ("input", len(graph.required_inputs), inputs),
            ("output", len(graph.outputs), outputs),
        ):
            if has != needs:
                raise InvalidNode(f"{name} has {counted(has, noun)}, and the node needs {needs}")
        return graph


Outcome = NextBody | Sequence[Cell]
Control = Callable[[BodyVisit], Outcome]


def branch(visit: BodyVisit) -> Outcome:
    if visit.results is not None:
        return visit.results
    name = "then_branch" if scalar(visit.read(visit.step.inputs[0]), 0) else "else_branch"
    return NextBody(name, visit.body(name, 0, len(visit.step.node.outputs)), ())


def call_function(body: Graph, opsets: Mapping[str, int], visit: BodyVisit) -> Outcome:
    node, arguments = visit.step.node, visit.step.inputs
    if visit.results is not None:
        return visit.results[: len(node.outputs)]
    if len(arguments) > len(body.inputs) or len(node.outputs) > len(body.outputs):
        raise InvalidNode(
            f"the function {node.op} has only {counted(len(body.inputs), 'input')} "
            f"and {counted(len(body.outputs), 'output')}"
        )
    omitted = [OMITTED] * (len(body.inputs) - len(arguments))
    return NextBody(node.op, body, [*arguments, *omitted], opsets=opsets)


def loop(visit: BodyVisit) -> Outcome:
    node, iteration = visit.step.node, visit.iteration
    limit, condition, *carried = visit.step.inputs
    _need_outputs(visit, len(carried))
    body = visit.body("body", 2 + len(carried), 1 + len(node.outputs))
    trips = None if limit is OMITTED else scalar(visit.read(limit), 0)
    is_conditional = condition is not OMITTED
    if visit.results is None:
        go_on = not is_conditional or scalar(visit.read(condition), 1)
    else:
        condition, *carried = visit.results[: 1 + len(carried)]
        go_on = _condition(visit.read(condition))
    within_trips = trips is None or iteration < trips
    if within_trips and not go_on and not is_conditional:
        visit.call.warn(
            "the body's condition is false, but a Loop without a condition input goes on, "
            "as the standard says; onnxruntime stops here"
        )
    if not within_trips or (is_conditional and not go_on):
        history = visit.history()
        scanned = range(1 + len(carried), len(body.outputs))
        return [*carried, *(_stack(visit, body, history, output) for output in scanned)]
    if iteration >= visit.max_iterations:
        is_finite = trips is not None and trips < _ENDLESS
        raise (IterationLimit if is_finite else KernelError)(
            f"the Loop has not ended after {counted(iteration, 'iteration')}, which is the limit; "
            "raise it with --max-iterations",
            Element(0 if is_finite else 1),
        )
    counter = _made(visit, body, 0, np.int64(iteration))
    if condition is OMITTED:
        condition = _made(visit, body, 1, np.True_)
    return NextBody("body", body, [counter, condition, *carried], iteration)


def scan(visit: BodyVisit) -> Outcome:
    node, iteration = visit.step.node, visit.iteration
    body, states, sequences = _scan_parts(visit, visit.step.inputs)
    scanned = len(body.outputs) - len(states)
    first = len(states)
    axes = [
        axis_of(axis, visit.read(cell).ndim, Dim(first + i), of=name_of(first + i))
        for i, (cell, axis) in enumerate(
            zip(sequences, _each(visit, "scan_input_axes", len(sequences)), strict=True)
        )
    ]
    length = _common_length(visit, sequences, axes, first)
    if visit.results is not None:
        states = visit.results[: len(states)]
    if iteration < length:
        backward = _each(visit, "scan_input_directions", len(sequences))
        slices = [
            visit.derive(cell.name, partial(_slice, axis, ~iteration if back else iteration), cell)
            for cell, axis, back in zip(sequences, axes, backward, strict=True)
        ]
        return NextBody("body", body, [*states, *slices], iteration)
    history = visit.history()
    layout = zip(
        range(len(states), len(node.outputs)),
        _each(visit, "scan_output_axes", scanned),
        _each(visit, "scan_output_directions", scanned),
        strict=True,
    )
    stacks = [
        _stack(visit, body, history[::-1] if back else history, output, axis)
        for output, axis, back in layout
    ]
    return [*states, *stacks]


def batched_scan(visit: BodyVisit) -> Outcome:
    """Opset 8's Scan, which scans axis 1 for each row of axis 0 in turn."""
    lengths_cell, *inputs = visit.step.inputs
    body, states, sequences = _scan_parts(visit, inputs)
    first = 1 + len(states)
    rows, longest = (_common_length(visit, sequences, [a] * len(sequences), first) for a in (0, 1))
    lengths = visit.read(lengths_cell)
    lengths = np.full(rows, longest) if lengths is None else lengths
    if lengths.shape != (rows,) or not rows or lengths.min() < 1 or lengths.max() > longest:
        raise KernelError(f"each of {rows} rows needs a length from 1 to {longest}", Element(0))
    ends = np.cumsum(lengths)
    if visit.iteration < ends[-1]:
        row = int(np.searchsorted(ends, visit.iteration, side="right"))
        time = visit.iteration - int(ends[row] - lengths[row])
        if time and visit.results is not None:
            states = visit.results[: len(states)]
        else:
            states = [visit.derive(cell.name, partial(_slice, 0, row), cell) for cell in states]
        times = [
            lengths[row] - 1 - time if back else time
            for back in _each(visit, "directions", len(sequences))
        ]
        slices = [
            visit.derive(cell.name, partial(_slice, 0, row, then=at), cell)
            for cell, at in zip(sequences, times, strict=True)
        ]
        return NextBody("body", body, [*states, *slices], visit.iteration)
    history = visit.history()
    last = [history[end - 1] for end in ends]
    finals = [_stack(visit, body, last, output) for output in range(len(states))]
    stacks = [_stack(visit, body, history, o) for o in range(len(states), len(body.outputs))]
    return [
        *finals,
        *(visit.derive(s.name, partial(_pad_rows, lengths, longest), s) for s in stacks),
    ]


def sequence_map(visit: BodyVisit) -> Outcome:
    node, inputs = visit.step.node, visit.step.inputs
    body = visit.body("body", len(inputs), len(node.outputs))
    lengths = {
        i: len(v) for i, cell in enumerate(inputs) if isinstance(v := visit.read(cell), list)
    }
    for position, length in lengths.items():
        if length != lengths[0]:
            raise KernelError(
                f"{{0}} has {counted(lengths[0], 'tensor')} and {name_of(position)} has {length}",
                Dim(position),
            )
    if (at := visit.iteration) < lengths[0]:
        items = [
            visit.derive(cell.name, lambda values: values[0][at], cell) if i in lengths else cell
            for i, cell in enumerate(inputs)
        ]
        return NextBody("body", body, items, at)
    history = visit.history()
    return [
        visit.derive(name, list, *(results[output] for results in history))
        for output, name in enumerate(node.outputs)
    ]


def find_control(op: str, opset: int) -> Control | None:
    if op == "Scan":
        return scan if opset > 8 else batched_scan
    return {"If": branch, "Loop": loop, "SequenceMap": sequence_map}.get(op)


def _condition(value: Any) -> bool:
    if not isinstance(value, np.ndarray) or value.size != 1 or value.dtype != bool:
        raise InvalidNode(f"the body's condition is {describe(value)}, and must be one bool")
    return bool(value.item())


def _need_outputs(visit: BodyVisit, carried: int) -> None:
    if (outputs := len(visit.step.node.outputs)) < carried:
        raise InvalidNode(
            f"the node carries {counted(carried, 'value')} and has {counted(outputs, 'output')}; "
            "it needs one for each"
        )


def _made(visit: BodyVisit, body: Graph, position: int, value: np.generic) -> Cell:
    """A Loop's counter or condition, with the rank that the body declares."""
    declared = body.required_inputs[position]
    rank = len(declared.type.tensor_type.shape.dim)
    return Cell(declared.name, np.full([1] * rank, value), visit.step)


def _scan_parts(
    visit: BodyVisit, inputs: Sequence[Cell]
) -> tuple[Graph, Sequence[Cell], Sequence[Cell]]:
    node = visit.step.node
    count = node.attributes["num_scan_inputs"]
    if not 0 < count <= len(inputs):
        raise InvalidNode(f"num_scan_inputs is {count} (valid: 1 to {len(inputs)})")
    _need_outputs(visit, len(inputs) - count)
    return visit.body("body", len(inputs), len(node.outputs)), inputs[:-count], inputs[-count:]


def _each(visit: BodyVisit, attribute: str, count: int) -> list[int]:
    values: list[int] = visit.step.node.attributes.get(attribute, [0] * count)
    if len(values) != count:
        raise InvalidNode(f"{attribute} has {counted(len(values), 'value')}, and needs {count}")
    return values


def _common_length(
    visit: BodyVisit, sequences: Sequence[Cell], axes: Sequence[int], first: int
) -> int:
    lengths: list[int] = []
    for position, (cell, axis) in enumerate(zip(sequences, axes, strict=True), first):
        shape = visit.read(cell).shape
        lengths.append(shape[axis_of(axis, len(shape), Dim(position), of=name_of(position))])
        if lengths[-1] != lengths[0]:
            raise KernelError(
                f"{name_of(first)} has {counted(lengths[0], 'step')} and {name_of(position)} "
                f"has {lengths[-1]}",
                Dim(position, axis),
                Dim(first, axes[0]),
            )
    return lengths[0]


def _slice(axis: int, index: int, values: list[Tensor], then: int | None = None) -> Tensor:
    deeper = () if then is None else (then,)
    where: Any = (*[slice(None)] * axis, index, *deeper, ...)
    return np.asarray(values[0][where])


def _pad_rows(lengths: Tensor, longest: int, values: list[Tensor]) -> Tensor:
    padded = np.zeros((len(lengths), longest, *values[0].shape[1:]), values[0].dtype)
    padded[np.arange(longest) < lengths[:, None]] = values[0]
    return padded


def _stack(
    visit: BodyVisit, body: Graph, history: Sequence[Sequence[Cell]], output: int, axis: int = 0
) -> Cell:
    """One output of every iteration, along a new axis."""
    name = body.output_names[output]
    if not history:
        declared = ValueType.of(body.outputs[output].type)
        if declared.dtype is None:
            raise Unsupported(f"the body never ran, and does not declare the type of '{name}'")
        shape = [size if isinstance(size, int) else 0 for size in declared.shape or ()]
        shape.insert(axis % (len(shape) + 1), 0)
        return Cell(name, np.empty(shape, declared.dtype), visit.step)
    cells = [results[output] for results in history]
    for iteration, cell in enumerate(cells):
        if cell.description != cells[0].description:
            raise KernelError(
                f"cannot stack '{name}': it is {cells[0].description} in the first iteration "
                f"and {cell.description} in iteration {iteration}"
            )
    first = visit.read(cells[0])
    if not isinstance(first, np.ndarray):
        raise InvalidNode(f"cannot stack '{name}', which is a {describe(first)}, not a tensor")
    axis = axis_of(axis, first.ndim + 1, of=f"the stack of '{name}' {shape_text(first.shape)}")
    return visit.derive(name, partial(np.stack, axis=axis), *cells)
