"""Reading the values that are at hand, on the engine's thread. Nothing here runs a node."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from onnx_inspect.errors import InspectError
from onnx_inspect.model.graph import Node
from onnx_inspect.model.weight import Weight
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.tape import Cell, Frame
from onnx_inspect.tensors.expression import Expression
from onnx_inspect.tensors.statistics import statistics
from onnx_inspect.tensors.values import Value, dtype_name
from onnx_inspect.text import shape_text
from onnx_inspect_tui.graph.atlas import Atlas, Body
from onnx_inspect_tui.snapshot import cell_text
from onnx_inspect_tui.wording import SMALL, brief, is_small, number, short_type


@dataclass(frozen=True, eq=False)
class Shown:
    """The value in the tensor pane or, in `absent`, why there is none."""

    name: str = ""
    value: Value = None
    absent: str | None = None
    note: str = ""


@dataclass(frozen=True)
class Probe:
    """`ports` describes those of a node's inputs and outputs that have a value."""

    ports: Mapping[str, str]
    shown: Shown


def port_names(node: Node) -> list[str]:
    return list(dict.fromkeys(filter(None, (*node.reads, *node.outputs))))


def probe(
    debugger: Debugger, frame: Frame | None, body: Body, node: Node, port: str | None
) -> Probe:
    """`frame` is that of the node's body or, if the body has not run, of one around it."""
    names, proto = port_names(node), frame.graph.proto if frame else None
    unborn = [at.graph for at in takewhile(lambda at: at.graph.proto is not proto, body.scopes())]
    found = {}
    for name in names:
        is_unborn = any(name in graph.defined for graph in unborn)
        if held := _held(debugger, body, None if is_unborn else frame, name):
            found[name] = held
    name = port or _most_telling(node, found) or next(reversed(names), "")
    held = found.get(name)
    if held is None:
        shown = Shown(name, absent="Not computed yet." if name else "This node has no values.")
    elif isinstance(held, Weight):
        shown = Shown(name, held.array)
    elif held.evicted:
        shown = Shown(name, absent="Dropped to stay within the memory budget.")
    else:
        turns = [f.iteration for f in frame.stack() if f.iteration is not None] if frame else []
        shown = Shown(name, held.value, note=f"iteration {turns[-1]}" if turns else "")
    return Probe({name: _text(held) for name, held in found.items()}, shown)


def watch(debugger: Debugger, atlas: Atlas, expression: str) -> str:
    """One line on a watched expression, as the run stands."""

    def read(name: str) -> Value:
        held = _held(debugger, atlas.main, debugger.frame, name)
        if held is None:
            raise InspectError("no value here")
        return held.array if isinstance(held, Weight) else debugger.read(held)

    try:
        value = as_value(Expression(expression).evaluate(ValueNames(debugger), read))
    except InspectError as error:
        return str(error)
    if not isinstance(value, np.ndarray) or is_small(value):
        return brief(value)
    summary = statistics(value)
    parts = [
        brief(value),
        summary.minimum is not None and f"{number(summary.minimum)} to {number(summary.maximum)}",
        summary.nans and f"NaN {summary.nans:,}",
        summary.infinities and f"inf {summary.infinities:,}",
    ]
    return "  ".join(part for part in parts if isinstance(part, str))


class ValueNames:
    """The names of all graphs, without a set of them being built for each question."""

    def __init__(self, debugger: Debugger) -> None:
        self._revision = debugger.job.revision

    def __contains__(self, name: object) -> bool:
        return name == "_" or any(name in graph.defined for graph in self._revision.graphs())


def as_value(result: object) -> Value:
    """What an expression gave, as something that the tensor pane can show."""
    if result is None or isinstance(result, dict):
        return result
    if isinstance(result, list | tuple) and any(isinstance(r, np.ndarray | dict) for r in result):
        return [as_value(item) for item in result]
    with suppress(ValueError):  # Lists of unequal lengths.
        tensor = np.asarray(result)
        if isinstance(result, np.ndarray) or tensor.dtype.kind not in "OMm":
            return tensor
    raise InspectError(f"that gives a {type(result).__name__} which is no tensor")


def _held(debugger: Debugger, body: Body, frame: Frame | None, name: str) -> Cell | Weight | None:
    for scope in frame.scopes() if frame else ():
        cell = scope.bindings.get(name)
        if cell and (cell.step is None or cell.step.number < debugger.cursor):
            return cell
        if name in scope.graph.defined:
            break
    source = body.source(name)
    if isinstance(source, Node):
        stored = source.attributes.get("value") if source.op == "Constant" else None
        return stored if isinstance(stored, Weight) else None
    return source


def _most_telling(node: Node, found: Mapping[str, Cell | Weight]) -> str | None:
    """The node's result or, before it has run, the input that it works on."""
    cells = {name: held for name, held in found.items() if isinstance(held, Cell)}
    data = [name for name, cell in cells.items() if not is_small(cell.value)]
    return next((name for name in (*node.outputs, *data, *cells, *found) if name in found), None)


def _text(held: Cell | Weight) -> str:
    return cell_text(held) if isinstance(held, Cell) else weight_text(held)


def weight_text(weight: Weight) -> str:
    try:
        if weight.size <= SMALL:
            return brief(weight.array)
        return short_type(dtype_name(weight.dtype) + shape_text(weight.shape))
    except InspectError:
        return "damaged"
