"""The values of the selected node and of the watches, as the panes show them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from onnx_inspect.api.answering import TopAnswers, recorded_answers
from onnx_inspect.api.operands import holds_filters
from onnx_inspect.api.values import Dropped, FrameAddress, evaluate_recorded, recorded_values
from onnx_inspect.errors import InspectError
from onnx_inspect.model.graph import Node
from onnx_inspect.model.scope import Scope
from onnx_inspect.model.weight import Weight
from onnx_inspect.session import Session
from onnx_inspect.tensors.statistics import statistics
from onnx_inspect.tensors.values import Value
from onnx_inspect_tui.formatting import brief, is_small, number, short_type, weight_text


@dataclass(frozen=True, eq=False)
class ShownValue:
    """The value in the tensor pane or, in `absent`, why there is none."""

    name: str = ""
    value: Value = None
    absent: str | None = None
    note: str = ""
    answers: TopAnswers | None = None
    is_filters: bool = False  # Whether it is open as the weight of a convolution.


@dataclass(frozen=True)
class NodeValues:
    """`ports` describes those of a node's inputs and outputs that have a value."""

    ports: Mapping[str, str]
    shown: ShownValue


def port_names(node: Node) -> list[str]:
    return list(dict.fromkeys(filter(None, (*node.reads, *node.outputs))))


def read_node_values(
    session: Session, frame: FrameAddress, scope: Scope, node: Node, port: str | None
) -> NodeValues:
    names = port_names(node)
    recorded = recorded_values(session, frame, scope, names)
    found = recorded.values
    name = port or _most_telling(node, found) or next(reversed(names), "")
    value = found.get(name)
    if name not in found:
        shown = ShownValue(name, absent="Not computed yet." if name else "This node has no values.")
    elif isinstance(value, Weight):
        shown = ShownValue(name, value.array)
    elif isinstance(value, Dropped):
        shown = ShownValue(name, absent="Dropped to stay within the memory budget.")
    else:
        note = "" if recorded.iteration is None else f"iteration {recorded.iteration}"
        answers = None if scope.outer else recorded_answers(session, name)
        shown = ShownValue(name, value, note=note, answers=answers)
    if holds_filters(node, name):
        shown = replace(shown, is_filters=True)
    return NodeValues({name: value_text(value) for name, value in found.items()}, shown)


def watch_text(session: Session, expression: str) -> str:
    """One line on a watched expression, as the run stands."""
    try:
        value = evaluate_recorded(session, expression)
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


def value_text(value: Value | Dropped | Weight) -> str:
    if isinstance(value, Weight):
        return weight_text(value)
    return short_type(value.description) if isinstance(value, Dropped) else brief(value)


def _most_telling(node: Node, found: Mapping[str, Value | Dropped | Weight]) -> str | None:
    """The node's result or, before it has run, the input that it works on."""
    computed = {name: value for name, value in found.items() if not isinstance(value, Weight)}
    data = [n for n, value in computed.items() if isinstance(value, Dropped) or not is_small(value)]
    return next((name for name in (*node.outputs, *data, *computed, *found) if name in found), None)
