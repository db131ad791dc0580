"""What differs between two models, and has had no effect in any run so far."""

from collections.abc import Sequence

import numpy as np

from onnx_inspect.analysis.recording import Recording
from onnx_inspect.analysis.two_models.diff import ModelDiff
from onnx_inspect.analysis.two_models.graph_view import Constant
from onnx_inspect.numerics.judge import judge
from onnx_inspect.numerics.policy import NODE
from onnx_inspect.run.machine import run_job
from onnx_inspect.run.tape import Step
from onnx_inspect.tensors.difference import difference
from onnx_inspect.tensors.values import Value, is_float
from onnx_inspect.text import listed

# Each costs a run. More weights than these are tried all together.
_MOST_TRIED_ALONE = 8

WeightPair = tuple[Constant, Constant]


class IdleChanges:
    """Nodes that have not run, and weights whose other value has moved no output."""

    def __init__(self, diff: ModelDiff, *, with_weights: bool) -> None:
        self.nodes = list(diff.changes)
        pairs = [pair for pair in diff.weights if with_weights and _has_other_numbers(*pair)]
        self._weights = [[pair] for pair in pairs] if len(pairs) <= _MOST_TRIED_ALONE else [pairs]

    def __bool__(self) -> bool:
        return bool(self.nodes or self._weights)

    def __str__(self) -> str:
        if self.nodes:
            names = (f"{change.op} {change.node or change.other}" for change in self.nodes)
            return f"what differs never ran: {listed(names, 3)}"
        names = (repr(weight.name) for group in self._weights for weight, _ in group)
        return f"what differs had no effect on an output: {listed(names, 3)}"

    def see(self, first: Recording, second: Recording) -> None:
        ours, theirs = first.machine.executions, second.machine.executions
        self.nodes = [
            change
            for change in self.nodes
            if not (change.node_id is not None and ours.get(change.node_id))
            and not (change.other_id is not None and theirs.get(change.other_id))
        ]
        self._weights = [group for group in self._weights if not _move_an_output(first, group)]


def _has_other_numbers(weight: Constant, other: Constant) -> bool:
    """Wider integers are left out, since the sizes [2,-1] and [2,12] rightly have one effect."""
    old, new = weight.stored.array, other.stored.array
    is_alike = (old.dtype, old.shape) == (new.dtype, new.shape)
    return is_alike and (is_float(old.dtype) or old.itemsize == 1) and judge(old, new, NODE).differs


def _move_an_output(first: Recording, pairs: Sequence[WeightPair]) -> bool:
    """The first model runs with these weights of the second."""
    others = {weight.name: other.stored.array for weight, other in pairs}

    def swap(step: Step, values: list[Value]) -> list[Value]:
        for slot, cell in enumerate(step.inputs):
            other = others.get(cell.name)
            if other is not None and np.shape(other) == cell.shape and other.dtype == cell.dtype:
                values[slot] = other
        return values

    names = first.job.revision.graph.output_names
    before = first.machine.read_all(names)
    after = run_job(first.job, "Trying the weights that differ", on_inputs=swap).read_all(names)
    return any(not difference(before[name], after.get(name)).is_zero for name in before)
