"""The numbers that a node takes a quantized operand for, as a graph that computes them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from onnx_inspect.model.graph import Node
from onnx_inspect.ops.fused.body import Body, Term
from onnx_inspect.ops.fused.definitions.blocks import gather_block_quantized, nbits_weights
from onnx_inspect.ops.fused.definitions.quantizers import dequantize_linear
from onnx_inspect.ops.fused.registry import Definition
from onnx_inspect.ops.traits import QUANTIZING


@dataclass(frozen=True)
class Reading:
    """A definition for a node that has only the operand and its parameters as inputs."""

    definition: Definition
    node: Node


def reading_of(node: Node, slot: int) -> Reading | None:
    """None if the node does not take this operand as quantized."""
    function, parameters = _READINGS.get((node.op, slot), (None, ()))
    if not function and slot in _slots_before_scales(node):
        function, parameters = _linear, (slot + 1, slot + 2)
    if not function:
        return None
    inputs = tuple(node.inputs[i] if i < len(node.inputs) else "" for i in (slot, *parameters))
    return Reading(Definition(function), replace(node, inputs=inputs, outputs=("numbers",)))


def _slots_before_scales(node: Node) -> range:
    """The QLinear operators take each operand with its scale and its zero point behind it."""
    if node.op not in QUANTIZING or node.op.endswith("QuantizeLinear"):
        return range(0)
    if node.op == "QLinearConcat":
        return range(2, len(node.inputs), 3)
    first = int(node.op == "QLinearWhere")
    return range(first, min(len(node.inputs) - 2, first + 6), 3)


def _linear(g: Body, x: Term, scale: Term, zero: Term | None = None, **_: Any) -> Term:
    return dequantize_linear(g, x, scale, zero, axis=-2)  # A left operand has a scale for a row.


def _columns(g: Body, x: Term, scale: Term, zero: Term | None = None, **product: Any) -> Term:
    return dequantize_linear(g, x, scale, zero, axis=0 if product.get("transB") else -1)


def _filters(g: Body, x: Term, scale: Term, zero: Term | None = None, **_: Any) -> Term:
    return dequantize_linear(g, x, scale, zero, axis=0)


def _standard(g: Body, x: Term, scale: Term, zero: Term | None = None, **layout: int) -> Term:
    return g.op("DequantizeLinear", x, scale, zero, **layout)


def _table(g: Body, data: Term, scales: Term, zeros: Term | None = None, **layout: int) -> Term:
    every_row = g.range(data.size(layout.get("gather_axis", 0)))
    return gather_block_quantized(g, data, every_row, scales, zeros, **layout)


# For an operator and a slot: the formula, and the slots of its other inputs.
_READINGS: dict[tuple[str, int], tuple[Callable[..., Term], tuple[int, ...]]] = {
    ("DequantizeLinear", 0): (_standard, (1, 2)),
    ("DynamicQuantizeMatMul", 1): (_columns, (2, 3)),
    ("GatherBlockQuantized", 0): (_table, (2, 3)),
    ("MatMulIntegerToFloat", 0): (_linear, (2, 4)),
    ("MatMulIntegerToFloat", 1): (_columns, (3, 5)),
    ("MatMulNBits", 1): (nbits_weights, (2, 3, 4)),
    ("QGemm", 3): (_columns, (4, 5)),
    ("QLinearConv", 3): (_filters, (4, 5)),
    ("QLinearMatMul", 3): (_columns, (4, 5)),
}
