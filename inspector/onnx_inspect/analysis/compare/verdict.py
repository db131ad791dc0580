"""Judging one execution of a node."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import get_args

from onnx_inspect.analysis.compare.execution import Execution
from onnx_inspect.analysis.compare.report import Side, Status
from onnx_inspect.analysis.compare.rounding import excuse
from onnx_inspect.analysis.compare.tolerance import Tolerance, precision_of
from onnx_inspect.tensors.difference import Difference, difference
from onnx_inspect.tensors.values import Value

Values = Mapping[str, Value]


@dataclass(frozen=True)
class Verdict:
    status: Status
    value: str | None = None
    introduced: Difference | None = None
    closer: Side | None = None
    remark: str | None = None

    @property
    def rank(self) -> tuple[int, float]:
        order = get_args(Status)
        return order.index(self.status), self.introduced.relative if self.introduced else 0.0


def judge(
    execution: Execution,
    ours: Values,
    theirs: Values,
    tolerance: Tolerance,
    alone: Callable[[Execution], Values | None],
) -> Verdict:
    """The verdict on the node's worst output. `alone` runs the node by itself in onnxruntime."""
    verdicts = []
    for name in ours:
        found = difference(ours[name], theirs[name])
        dtype = precision_of([ours[name]])
        if found.is_zero:
            verdicts.append(Verdict("equal", name, found))
        elif tolerance.accepts(found, dtype, execution.node.op):
            verdicts.append(Verdict("rounding", name, found))
        else:
            remark = excuse(execution, ours, theirs, name, tolerance)
            remark = remark or _kept_precision(execution, ours, name, tolerance, alone)
            closer = _closer(execution, name, ours[name], theirs[name])
            status: Status = "rounding" if remark else "mismatch"
            verdicts.append(Verdict(status, name, found, closer, remark))
    return max(verdicts, key=lambda verdict: verdict.rank)


def _kept_precision(
    execution: Execution,
    ours: Values,
    name: str,
    tolerance: Tolerance,
    alone: Callable[[Execution], Values | None],
) -> str | None:
    """Between float16 nodes onnxruntime may pass float32, so the inputs were not the same."""
    given = precision_of(list(execution.values.values()))
    if given is None or given.itemsize > 2 or name not in (theirs := alone(execution) or {}):
        return None
    found = difference(ours[name], theirs[name])
    if tolerance.accepts(found, precision_of([ours[name]]), execution.node.op) or excuse(
        execution, ours, theirs, name, tolerance
    ):
        return f"onnxruntime kept the {given.name} inputs in float32"
    return None


def _closer(execution: Execution, name: str, ours: Value, theirs: Value) -> Side | None:
    if difference(ours, theirs).clash or name not in (exact := execution.in_float64()):
        return None
    a, b = (difference(side, exact[name], same_type=False).absolute for side in (ours, theirs))
    return None if a == b else "numpy" if a < b else "onnxruntime"
