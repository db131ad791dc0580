"""Reading the values that a run has recorded, and expressions over values."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Nesting
from onnx_inspect.model.graph import Node
from onnx_inspect.model.scope import Scope
from onnx_inspect.model.weight import Weight
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.tape import Cell, Frame
from onnx_inspect.session import Session
from onnx_inspect.tensors.expression import Expression
from onnx_inspect.tensors.values import Value


@dataclass(frozen=True)
class Dropped:
    """Stands for a value that was let go to stay within the memory budget."""

    description: str


@dataclass(frozen=True)
class FrameAddress:
    """The frame at a `depth` of the stack, or else that in which a `step` ran, or else none."""

    depth: int | None = None
    step: int | None = None


@dataclass(frozen=True)
class RecordedValues:
    """A constant that the run has not come to is a Weight, which may not have been read yet."""

    values: dict[str, Value | Dropped | Weight]
    iteration: int | None


def content_of(cell: Cell) -> Value | Dropped:
    return Dropped(cell.description) if cell.evicted else cell.value


def recorded_values(
    session: Session, address: FrameAddress, scope: Scope, names: Iterable[str]
) -> RecordedValues:
    """Those of the names that have a value at the cursor. No node runs.

    The frame is that of the scope or, if the scope has not run, of one around it.
    """
    debugger = session.debugger
    frame = _frame_at(debugger, address)
    proto = frame.graph.proto if frame else None
    not_run = list(takewhile(lambda inner: inner.graph.proto is not proto, scope.chain()))
    values: dict[str, Value | Dropped | Weight] = {}
    for name in names:
        if scope.home(name) not in not_run and (cell := _cell(debugger, frame, name)):
            values[name] = content_of(cell)
        elif constant := scope.constant(name):
            values[name] = constant
    iterations = [f.iteration for f in frame.stack() if f.iteration is not None] if frame else []
    return RecordedValues(values, iterations[-1] if iterations else None)


def value_in_iteration(session: Session, node: Node, name: str, path: tuple[Nesting, ...]) -> Value:
    """A node's output from the pass through its bodies that `path` names."""
    debugger = session.debugger
    if not path:
        return debugger.value(name, node)
    for step in debugger.machine.executions.get(node.id, ()):
        if step.outputs and step.scope.path == path:
            return debugger.read(step.outputs[node.outputs.index(name)])
    raise InspectError(f"the value is from {path[-1]}; run the model that far")


def evaluate_recorded(session: Session, text: str) -> Value:
    """An expression over what is known at the cursor. The run does not go on for it."""
    debugger = session.debugger

    def read(name: str) -> Value:
        if cell := _cell(debugger, debugger.frame, name):
            return debugger.read(cell)
        if constant := Scope.of(session.revision).constant(name):
            return constant.array
        raise InspectError("no value here")

    return as_value(Expression(text).evaluate(_ValueNames(session), read))


def evaluate_on_demand(session: Session, text: str, underscore: Callable[[], Value]) -> Value:
    """An expression or a bare name, in which `_` is `underscore()`. What it needs is computed."""

    def read(name: str) -> Value:
        return underscore() if name == "_" else session.debugger.value(name)

    names = _ValueNames(session)
    return read(text) if text in names else as_value(Expression(text).evaluate(names, read))


def as_value(result: object) -> Value:
    """What an expression gave, as a tensor, a sequence, a map or None."""
    if result is None or isinstance(result, dict):
        return result
    if isinstance(result, list | tuple) and any(isinstance(r, np.ndarray | dict) for r in result):
        return [as_value(item) for item in result]
    with suppress(ValueError):  # Lists of unequal lengths.
        tensor = np.asarray(result)
        if isinstance(result, np.ndarray) or tensor.dtype.kind not in "OMm":
            return tensor
    raise InspectError(f"that gives a {type(result).__name__} which is no tensor")


class _ValueNames:
    """The names of all graphs, without a set of them being built for each question."""

    def __init__(self, session: Session) -> None:
        self._revision = session.revision

    def __contains__(self, name: object) -> bool:
        return name == "_" or any(name in graph.defined for graph in self._revision.graphs())


def _frame_at(debugger: Debugger, address: FrameAddress) -> Frame | None:
    if address.depth is not None:
        return debugger.frame.stack()[address.depth]
    return None if address.step is None else debugger.tape[address.step].scope


def _cell(debugger: Debugger, frame: Frame | None, name: str) -> Cell | None:
    for around in frame.scopes() if frame else ():
        cell = around.bindings.get(name)
        if cell and (cell.step is None or cell.step.number < debugger.cursor):
            return cell
        if name in around.graph.defined:
            break
    return None
