"""Telling whether rounding explains a difference that is past the plain tolerance."""

import math
from collections.abc import Iterator

import numpy as np

from onnx_inspect.analysis.compare.execution import Execution
from onnx_inspect.analysis.tolerance import Tolerance, accumulated, epsilon, precision_of
from onnx_inspect.model.build import make_node
from onnx_inspect.ops.traits import ARITHMETIC, ATTENTION, DECIDING, QUANTIZING, RECURRENT, RESIZING
from onnx_inspect.tensors.difference import difference, gaps
from onnx_inspect.tensors.values import FLOAT32, Tensor, Value, Values, is_float, limits_of

_SHAKE_ULPS = 4
_MOST_SHAKEN = 1e-4
_RANDOM_TRIALS = 6
_MOST_SCALED = 8
_RARE_SHARE = 0.01


def excuse(
    execution: Execution, ours: Values, theirs: Values, name: str, tolerance: Tolerance
) -> str | None:
    """Why the two sides may differ as they do in the output `name`, if they may."""
    node, a, b = execution.node, ours[name], theirs[name]
    if not isinstance(a, np.ndarray) or not isinstance(b, np.ndarray) or a.dtype == object:
        return None
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return None
    if _is_tie(execution, ours, theirs, name):
        return "equal candidates were chosen in another order"
    if node.op in RESIZING and _is_between_pixels(execution, gaps(a, b) > 0):
        return "some positions lie on the boundary between two pixels"
    operation = execution.operation
    if node.op in DECIDING or (operation and operation.kernel.moves):
        return None
    dtype = precision_of([a])
    if dtype is None:
        if node.attributes.get("mode") in ("linear", "cubic") and gaps(a, b).max() <= 1:
            return "the standard does not say how to round an interpolated integer"
        is_rare = node.op in QUANTIZING and is_rare_step(gaps(a, b), 1)
        on_boundary = is_rare or _is_within_reach(execution, name, a, b, 0.0, _SHAKE_ULPS)
        return "some values lie on a rounding boundary" if on_boundary else None
    lowest = limits_of(dtype).min
    if node.op in ATTENTION and tolerance.accepts(
        difference(np.maximum(a, lowest), np.maximum(b, lowest)), dtype, node.op
    ):
        return "one side masks with -inf, the other with the lowest float"
    if tolerance.is_custom:
        return None
    found, summed = difference(a, b), accumulated(node.op, execution.inputs, a, dtype)
    allowed = tolerance.relative(dtype, node.op) + summed
    if found.within(allowed):
        return "rounding adds up over many elements"
    # A long sum rounds as if its terms were further off, which a division by a variance magnifies.
    ulps = max(_SHAKE_ULPS, min(summed, _MOST_SHAKEN) / epsilon(dtype))
    if _is_within_reach(execution, name, a, b, allowed * found.scale, ulps):
        return "the result is that sensitive to the last digits of its inputs"
    if dtype == np.float64 and tolerance.accepts(found, FLOAT32, node.op):
        return "the sides agree only to the precision of float32"
    return None


def hides_error(execution: Execution, ours: Value, theirs: Value, tolerance: Tolerance) -> bool:
    """Whether large elements, such as a mask's -1e9, make a wrong small one look like rounding.

    Only where each element is copied or rounded once can it be held to its own size.
    """
    node, operation = execution.node, execution.operation
    is_single = node.op in ARITHMETIC or (operation and operation.kernel.moves)
    if not is_single or tolerance.is_custom or not isinstance(ours, np.ndarray):
        return False
    if ours.dtype.kind != "f" or ours.itemsize < 4 or not tolerance.is_full_precision:
        return False
    allowed = tolerance.relative(ours.dtype) * np.abs(ours) + limits_of(ours.dtype).tiny
    return bool((gaps(ours, np.asarray(theirs)) > allowed).any())


def is_rare_step(apart: Tensor, step: float) -> bool:
    """Whether a few elements of a quantized tensor fell into the neighbouring step."""
    return bool(apart.max(initial=0) <= step and np.mean(apart > step / 2) <= _RARE_SHARE)


def _is_tie(execution: Execution, ours: Values, theirs: Values, name: str) -> bool:
    """Whether the positions that the two sides chose hold equal values."""
    node, a, b = execution.node, np.asarray(ours[name]), np.asarray(theirs[name])
    if node.op == "MaxPool" and name != node.outputs[0]:
        data = np.asarray(execution.inputs[0])
        if node.attributes.get("storage_order"):
            data = data.transpose(0, 1, *range(data.ndim - 1, 1, -1))
        return _in_range(b, data.size) and difference(data.take(a), data.take(b)).is_zero
    if node.op not in ("ArgMax", "ArgMin", "TopK"):
        return False
    data = np.asarray(execution.inputs[0])
    axis = node.attributes.get("axis", -1 if node.op == "TopK" else 0)
    if node.op == "TopK":
        a, b = (np.asarray(side.get(node.outputs[1])) for side in (ours, theirs))
        if a.shape != b.shape or not a.ndim or (np.diff(np.sort(b, axis), axis=axis) == 0).any():
            return False
    elif a.ndim < data.ndim:
        a, b = np.expand_dims(a, axis), np.expand_dims(b, axis)
    if not _in_range(b, data.shape[axis]):
        return False
    a, b = np.take_along_axis(data, a, axis), np.take_along_axis(data, b, axis)
    if node.op == "TopK" and not difference(b, theirs.get(node.outputs[0], b)).is_zero:
        return False
    if not node.attributes.get("sorted", 1):
        a, b = np.sort(a, axis), np.sort(b, axis)
    return difference(a, b).is_zero


def _in_range(indices: Tensor, size: int) -> bool:
    return bool(((indices >= 0) & (indices < size)).all())


def _is_between_pixels(execution: Execution, differs: Tensor) -> bool:
    """Whether a nearest-pixel Resize differs only where an inexact scale lands on a tie."""
    node, shape = execution.node, np.shape(np.asarray(execution.inputs[0]))
    if node.attributes.get("mode", "nearest") != "nearest":
        return False
    default = "round_prefer_floor" if execution.frame.opsets.get("", 0) > 10 else "floor"
    tie = 0.5 if node.attributes.get("nearest_mode", default).startswith("round") else 0.0
    linear = make_node(node.op, node.inputs, node.outputs, **{**node.attributes, "mode": "linear"})
    ramps: tuple[Tensor, ...] = np.indices(shape, FLOAT32, sparse=True)
    for axis, ramp in enumerate(ramps):
        if math.log2(differs.shape[axis] / shape[axis]).is_integer():
            continue
        # Interpolating the pixels' own positions gives the position that each result is read at.
        at = execution.again({node.inputs[0]: np.broadcast_to(ramp, shape)}, linear)
        if at:
            offset = np.asarray(at[node.outputs[0]]) - tie
            differs = differs & (np.abs(offset - np.rint(offset)) > 1e-6 * max(shape[axis], 8))
    return not differs.any()


def _is_within_reach(
    execution: Execution, name: str, ours: Tensor, theirs: Tensor, allowed: float, ulps: float
) -> bool:
    """Whether moving the inputs by a few units in the last place moves each element as far."""
    reach = np.zeros(ours.shape)
    for changed in _shaken(execution.values, ulps):
        moved = execution.again(changed).get(name)
        if isinstance(moved, np.ndarray) and moved.shape == ours.shape:
            reach = np.maximum(reach, np.nan_to_num(gaps(ours, moved), posinf=0.0))
    if execution.node.op in RECURRENT:
        # Each element of a state feeds all those of the next time step.
        reach = reach.max(tuple(range(1, reach.ndim)), keepdims=True)
    if is_float(ours.dtype) and ours.itemsize > 1:
        # A few trials can miss an element by chance, so its neighbours speak for it too.
        reach = 2 * (reach + np.median(reach))
    return bool((gaps(ours, theirs) <= reach + allowed).all())


def _shaken(values: Values, ulps: float) -> Iterator[Values]:
    """The float values, all moved at random, and then each scaled up and down as a whole."""
    floats = {n: v for n, v in values.items() if isinstance(v, np.ndarray) and precision_of([v])}
    rng = np.random.default_rng(0)

    def moved(tensor: Tensor, direction: Tensor | int) -> Tensor:
        factor = 1 + direction * (ulps * epsilon(tensor.dtype))
        return np.asarray(tensor.astype(np.float64) * factor).astype(tensor.dtype)

    for _ in range(_RANDOM_TRIALS if floats else 0):
        yield {name: moved(v, rng.uniform(-1, 1, v.shape)) for name, v in floats.items()}
    for name in list(floats)[:_MOST_SCALED]:
        yield from ({name: moved(floats[name], direction)} for direction in (1, -1))
