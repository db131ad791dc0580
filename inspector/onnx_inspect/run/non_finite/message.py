"""A NaN or an infinity in words, with the operands that made it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from onnx_inspect.findings import Code, Reason, Severity
from onnx_inspect.model.graph import Node
from onnx_inspect.ops.call import Dim, Element, Suspect
from onnx_inspect.ops.traits import (
    ELEMENTWISE,
    POLES,
    REDUCTIONS,
    ROW_NORMALIZATIONS,
    SOFTMAXES,
    slot_of,
)
from onnx_inspect.tensors.values import FLOAT16, Tensor, Value, first_index, is_float, limits_of
from onnx_inspect.text import listed, shape_text


@dataclass(frozen=True)
class NonFinite:
    """`where` marks the elements of the node's output `name` that are news."""

    name: str
    output: Tensor
    where: Tensor
    severity: Severity = "fault"


def elementwise_operands(node: Node, inputs: Sequence[Value]) -> dict[int, Tensor]:
    used = inputs[:1] if node.op == "CastLike" else inputs
    return {slot: value for slot, value in enumerate(used) if isinstance(value, np.ndarray)}


def describe_non_finite(
    node: Node, inputs: Sequence[Value], found: NonFinite
) -> tuple[str, tuple[Suspect, ...], Reason | None]:
    """The first element in words, with the operands that made it, the likeliest culprit first.

    With no suspects, the node itself is the cause.
    """
    output, index = found.output, first_index(found.where)
    count = int(np.count_nonzero(found.where))
    message = f"'{found.name}' is {number_text(output[index])}{_at(index)}"
    if output.size > 1:
        message += f" ({count:,} of {output.size:,} values)"
    if inputs and isinstance(data := inputs[0], np.ndarray) and not data.size:
        message += f", from {node.op} of the empty '{node.inputs[0]}' {shape_text(data.shape)}"
        return message, (Dim(0, data.shape.index(0)),), None
    places = _operand_places(node, inputs, output.shape, index)
    values = {slot: float(tensor[at]) for slot, (tensor, at) in places.items()}
    slots, why, code = _culprits(node, values, found, output[index])
    is_exact = node.op in ELEMENTWISE
    shown = listed(
        f"'{node.inputs[slot]}' {'=' if is_exact else 'holding'} {number_text(values[slot])}"
        + ("" if is_exact else _at(places[slot][1]))
        for slot in (values if is_exact else sorted(slots))
    )
    message += (shown and f", from {node.op} of {shown}") + (why and f": {why}")
    suspects = tuple(
        Element(slot, int(np.ravel_multi_index(places[slot][1], places[slot][0].shape)))
        for slot in slots
    )
    return message, suspects, Reason(code) if code else None


def _culprits(
    node: Node, values: Mapping[int, float], found: NonFinite, result: float
) -> tuple[list[int], str, Code | None]:
    """The slots of the operands to blame, the likeliest first, and why if that is not plain."""
    if node.op in SOFTMAXES and values[0] == -np.inf:
        guard = ", and the model then replaces the NaN" * (found.severity == "warning")
        return [0], f"the whole row is masked{guard}", "masked row"
    if node.op in ("Div", "Mod") and not values[1]:
        return [1], "", None
    if unsound := [slot for slot in values if not np.isfinite(values[slot])]:
        return unsound, "", None
    if (variance := slot_of(node.op, "variance")) and values[variance] < 0:
        return [variance], "a variance cannot be negative", None
    if isinstance(epsilon := node.attributes.get("epsilon"), float) and epsilon <= 0:
        return [], f"its epsilon is {number_text(epsilon)}", None
    slots = [0] if node.op == "Pow" else sorted(values, key=lambda slot: -abs(values[slot]))
    if np.isinf(result) and values and all(values.values()) and node.op not in POLES:
        dtype = found.output.dtype
        why = f"{dtype} ends at {number_text(limits_of(dtype).max)}"
        return slots, why, "past float16" if dtype == FLOAT16 else None
    return slots, "", None


def _operand_places(
    node: Node, inputs: Sequence[Value], shape: tuple[int, ...], index: tuple[int, ...]
) -> dict[int, tuple[Tensor, tuple[int, ...]]]:
    """Of each operand, the element that made the output's or else the worst that went into it."""
    places = {}
    for slot, tensor in elementwise_operands(node, inputs).items():
        is_number = is_float(tensor.dtype) or (node.op in ELEMENTWISE and tensor.dtype != object)
        if not tensor.size or not is_number:
            continue
        window = _window(node, slot, tensor.shape, shape, index)
        part = np.abs(np.asarray(tensor[tuple(window)], float))
        worst = np.unravel_index(part.argmax(), part.shape)  # A NaN comes first.
        at = tuple(int(i + (span.start or 0)) for i, span in zip(worst, window, strict=True))
        places[slot] = tensor, at
    return places


def _window(
    node: Node, slot: int, sizes: tuple[int, ...], shape: tuple[int, ...], index: tuple[int, ...]
) -> list[slice]:
    """The part of an operand that went into one element of the output, or all where unknown."""
    window = [slice(None)] * len(sizes)
    if node.op == "BatchNormalization" and len(sizes) == 1 < len(index):
        return [slice(index[1], index[1] + 1)]
    if node.op in ELEMENTWISE:
        mixed = None
    elif node.op == "MatMul" and len(sizes) > 1 and len(shape) >= len(sizes):
        mixed = len(sizes) - 1 - slot
    elif node.op in ROW_NORMALIZATIONS:
        mixed = node.attributes.get("axis", -1) % max(len(sizes), 1)
    elif node.op in REDUCTIONS and len(shape) == len(sizes):
        mixed = None
    else:
        return window
    for axis in range(-min(len(sizes), len(shape)), 0):
        if sizes[axis] == shape[axis] and axis + len(sizes) != mixed:
            window[axis] = slice(index[axis], index[axis] + 1)
    return window


def number_text(value: float) -> str:
    """The Acos of 1.0000001 is NaN, so that must not read as 1."""
    if np.isnan(value):
        return "NaN"
    text = f"{float(value):.6g}"
    return f"{float(value):.8g}" if text in ("1", "-1") else text


def _at(index: tuple[int, ...]) -> str:
    return f" at {shape_text(index)}" if index else ""
