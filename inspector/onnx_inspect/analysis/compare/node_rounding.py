"""Telling whether rounding explains a difference that is past the plain tolerance."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from onnx_inspect.analysis.compare.accuracy_level import ALLOWED_ROUNDING, is_within_level
from onnx_inspect.analysis.compare.body_rounding import is_tipped_in_body
from onnx_inspect.analysis.compare.node_run import NodeRun
from onnx_inspect.analysis.compare.provider_policy import ProviderPolicy, accumulated
from onnx_inspect.model.build import make_node
from onnx_inspect.numerics.judge import Agreement, Noise, judge, reach
from onnx_inspect.numerics.policy import (
    NODE,
    Policy,
    epsilon,
    precision_of,
)
from onnx_inspect.ops.traits import ATTENTION, DECIDING, QUANTIZING, RECURRENT, RESIZING, saturates
from onnx_inspect.runtime.precision import KNOWN, shown_type
from onnx_inspect.tensors.difference import difference, gaps
from onnx_inspect.tensors.values import FLOAT32, DType, Tensor, Value, Values, limits_of

_NUDGE_ULPS = 4
_LARGEST_NUDGE = 1e-4
_RANDOM_TRIALS = 6
_MOST_SCALED = 8
_RARE_SHARE = 0.01


def node_agreement(
    run: NodeRun, ours: Values, theirs: Values, name: str, policies: ProviderPolicy
) -> Agreement:
    """By the plain policy of the node's operator."""
    policy = _policy(run, policies, precision_of([ours[name]]))
    return judge(ours[name], theirs[name], policy, _noise(run, name, ours[name], _NUDGE_ULPS))


def excuse(
    run: NodeRun, ours: Values, theirs: Values, name: str, policies: ProviderPolicy
) -> str | None:
    """Why the two sides may differ as they do in the output `name`, if they may."""
    node, a, b = run.node, ours[name], theirs[name]
    if is_tipped_in_body(run, name, a, b, _policy(run, policies, precision_of([a]))):
        return "rounding inside its body moves the result that far"
    if not isinstance(a, np.ndarray) or not isinstance(b, np.ndarray) or a.dtype == object:
        return None
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return None
    if _is_tie(run, ours, theirs, name):
        return "equal candidates were chosen in another order"
    if node.op in RESIZING and _is_between_pixels(run, gaps(a, b) > 0):
        return "some positions lie on the boundary between two pixels"
    if node.op in DECIDING or run.only_moves:
        return None
    if (dtype := precision_of([a])) is None:
        return _excuse_steps(run, name, a, b)
    policy, lowest = _policy(run, policies, dtype), limits_of(dtype).min
    noise = partial(_noise, run, name, a)
    if node.op in ATTENTION:
        masked = np.maximum(a, lowest), np.maximum(b, lowest)
        if not judge(*masked, policy, noise(_NUDGE_ULPS)).differs:
            return "one side masks with -inf, the other with the lowest float"
    if policies.tolerance.is_given:
        return None
    if is_within_level(run, a, b, policy):
        return ALLOWED_ROUNDING
    narrow = None if policies.provider in KNOWN else shown_type(a, b)
    if narrow and not judge(a, b, _policy(run, policies, narrow), noise(_NUDGE_ULPS)).differs:
        return f"its result shows that the provider computed it in {narrow.name}"
    summed = accumulated(node.op, run.inputs, a, dtype)
    # A long sum rounds as if its terms were further off, which a division by a variance magnifies.
    ulps = max(_NUDGE_ULPS, min(summed, _LARGEST_NUDGE) / epsilon(dtype))
    found = judge(a, b, replace(policy.plus(summed), allows_sensitive=True), noise(ulps))
    if found.is_noise:
        return "the result is that sensitive to the last digits of its inputs"
    if not found.differs:
        return "rounding adds up over many elements"
    if dtype == np.float64:
        ulps = epsilon(FLOAT32) / epsilon(dtype)
        if not judge(a, b, _policy(run, policies, FLOAT32), noise(ulps)).differs:
            return "the sides agree only to the precision of float32"
    return None


def _excuse_steps(run: NodeRun, name: str, ours: Tensor, theirs: Tensor) -> str | None:
    """For integers and 8-bit floats."""
    node, apart = run.node, gaps(ours, theirs)
    if node.attributes.get("mode") in ("linear", "cubic") and apart.max() <= 1:
        return "the standard does not say how to round an interpolated integer"
    if node.op not in QUANTIZING or not is_rare_step(apart, 1):
        policy = replace(NODE, scale="tensor", allows_sensitive=True)
        if not judge(ours, theirs, policy, _noise(run, name, ours, _NUDGE_ULPS)).is_noise:
            return None
    return "some values lie on a rounding boundary"


def _policy(run: NodeRun, policies: ProviderPolicy, dtype: DType | None) -> Policy:
    node = run.node
    return policies.for_node(node.op, dtype, run.only_moves, saturates(node.op, node.attributes))


def is_rare_step(apart: Tensor, step: float) -> bool:
    """Whether a few elements of a quantized tensor fell into the neighbouring step."""
    return bool(apart.max(initial=0) <= step and np.mean(apart > step / 2) <= _RARE_SHARE)


def _is_tie(run: NodeRun, ours: Values, theirs: Values, name: str) -> bool:
    """Whether the positions that the two sides chose hold equal values."""
    node, a, b = run.node, np.asarray(ours[name]), np.asarray(theirs[name])
    if node.op == "MaxPool" and name != node.outputs[0]:
        data = np.asarray(run.inputs[0])
        if node.attributes.get("storage_order"):
            data = data.transpose(0, 1, *range(data.ndim - 1, 1, -1))
        return _in_range(b, data.size) and difference(data.take(a), data.take(b)).is_zero
    if node.op not in ("ArgMax", "ArgMin", "TopK"):
        return False
    data = np.asarray(run.inputs[0])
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


def _is_between_pixels(run: NodeRun, differs: Tensor) -> bool:
    """Whether a nearest-pixel Resize differs only where an inexact scale lands on a tie."""
    node, shape = run.node, np.shape(np.asarray(run.inputs[0]))
    if node.attributes.get("mode", "nearest") != "nearest":
        return False
    default = "round_prefer_floor" if run.frame.opsets.get("", 0) > 10 else "floor"
    tie = 0.5 if node.attributes.get("nearest_mode", default).startswith("round") else 0.0
    linear = make_node(node.op, node.inputs, node.outputs, **{**node.attributes, "mode": "linear"})
    ramps: tuple[Tensor, ...] = np.indices(shape, FLOAT32, sparse=True)
    for axis, ramp in enumerate(ramps):
        if math.log2(differs.shape[axis] / shape[axis]).is_integer():
            continue
        # Interpolating the pixels' own positions gives the position that each result is read at.
        at = run.again({node.inputs[0]: np.broadcast_to(ramp, shape)}, linear)
        if at:
            offset = np.asarray(at[node.outputs[0]]) - tie
            differs = differs & (np.abs(offset - np.rint(offset)) > 1e-6 * max(shape[axis], 8))
    return not differs.any()


def _noise(run: NodeRun, name: str, ours: Value, ulps: float) -> Noise:
    """How far the output moves when the inputs move by a few units in the last place."""

    def reaches() -> Iterator[Tensor]:
        for changed in _nudged(run.values, ulps):
            if (moved := reach(ours, run.again(changed).get(name))) is None:
                continue
            if run.node.op in RECURRENT:
                # Each element of a state feeds all those of the next time step.
                steps = moved.reshape(len(np.asarray(ours)), -1)
                moved = np.repeat(steps.max(1), steps.shape[1])
            yield moved

    return Noise(reaches=reaches())


def _nudged(values: Values, ulps: float) -> Iterator[Values]:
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
