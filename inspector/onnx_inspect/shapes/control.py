"""The facts that go into the bodies of If, Loop and Scan, and that come out of them."""

from collections.abc import Mapping, Sequence

import numpy as np

from onnx_inspect.shapes.facts import Facts
from onnx_inspect.shapes.operands import Operands
from onnx_inspect.shapes.size import Size, unknown
from onnx_inspect.tensors.values import INT64


def first_arguments(x: Operands) -> list[Facts]:
    """The inputs of the body of a Loop or a Scan, in its first iteration."""
    given = [Facts.of_tensor(facts.dtype, facts.shape) for facts in x.inputs]
    if x.node.op == "Loop":
        return [Facts.of_tensor(INT64, ()), Facts.of_tensor(np.dtype(bool), ()), *given[2:]]
    axes = _scan_axes(x)
    for slot, axis in enumerate(axes, len(given) - len(axes)):
        if shape := given[slot].shape:
            axis %= len(shape)
            given[slot] = Facts.of_tensor(given[slot].dtype, shape[:axis] + shape[axis + 1 :])
    return given


def carried(x: Operands) -> range:
    """The slots of the values that one iteration hands to the next."""
    if x.node.op == "Loop":
        return range(2, len(x.inputs))
    return range(len(x.inputs) - len(_scan_axes(x)))


def after_bodies(x: Operands, results: Mapping[str, Sequence[Facts]]) -> list[Facts]:
    """The node's outputs, given those of each body that may run, by its attribute's name."""
    if x.node.op == "If":
        first, *others = results.values()
        return list(map(Facts.common, first, *others) if others else first)
    returned = results["body"][1 if x.node.op == "Loop" else 0 :]  # After a Loop's condition.
    if not x.likely:
        return [Facts(facts.dtype) for facts in returned]
    kept = [x.inputs[slot].common(facts) for slot, facts in zip(carried(x), returned, strict=False)]
    axes = x.attribute("scan_output_axes", [0] * len(returned))
    stacks = zip(returned[len(kept) :], axes, strict=False)
    return [*kept, *(_stacked(facts, _iterations(x), axis) for facts, axis in stacks)]


def _scan_axes(x: Operands) -> list[int]:
    return list(x.attribute("scan_input_axes", [0] * x.attribute("num_scan_inputs", 0)))


def _iterations(x: Operands) -> Size:
    axes = _scan_axes(x)
    shape = x.inputs[-len(axes)].shape if axes else None
    return shape[axes[0] % len(shape)] if shape else unknown()


def _stacked(facts: Facts, count: Size, axis: int) -> Facts:
    if facts.shape is None:
        return Facts(facts.dtype)
    axis %= len(facts.shape) + 1
    return Facts.of_tensor(facts.dtype, (*facts.shape[:axis], count, *facts.shape[axis:]))
