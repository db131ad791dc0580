"""The time, the memory and the range of values of each step that has run."""

from dataclasses import dataclass

import numpy as np

from onnx_inspect.model.graph import Node
from onnx_inspect.progress import tick
from onnx_inspect.session import Session
from onnx_inspect.tensors.statistics import peak
from onnx_inspect.tensors.values import is_float, tensors_in


@dataclass(frozen=True)
class StepCost:
    """`peak` is the largest magnitude in its float outputs, if it has any."""

    node: Node
    seconds: float
    size: int
    peak: float | None


Profile = tuple[StepCost, ...]


def profile(session: Session) -> Profile:
    debugger, costs = session.debugger, []
    for step in debugger.tape[: debugger.cursor]:
        tick("Measuring", step.number, debugger.cursor)
        if step.outputs:
            tensors = [t for cell in step.outputs for t in tensors_in(debugger.read(cell))]
            peaks = [peak(tensor) for tensor in tensors if is_float(tensor.dtype)]
            size = sum(tensor.nbytes for tensor in tensors)
            costs.append(StepCost(step.node, step.seconds, size, np.max(peaks) if peaks else None))
    return tuple(costs)
