"""Damage that a guard such as IsNaN can hide, but that no guard was written for."""

from collections.abc import Iterator, Sequence

import numpy as np

from onnx_inspect.ops.traits import ARRANGING, ATTENTION, CONVERSIONS, PRODUCTS
from onnx_inspect.run.tape import Cell, Step
from onnx_inspect.tensors.finite import all_finite
from onnx_inspect.tensors.values import Value, tensors_in

_WEIGHTED = PRODUCTS - ATTENTION  # An attention can store a mask.
_COPIES = (ARRANGING | CONVERSIONS) - {"Concat"}


def is_spoiled(value: Value) -> bool:
    """Minus infinity may be a mask."""
    return any(not all_finite(t) and not (t < np.inf).all() for t in tensors_in(value))


def is_fed(step: Step, cell: Cell) -> bool:
    """Whether an operand of the step is an input of the model."""
    return cell.step is None and step.frame.stack()[0].bindings.get(cell.name) is cell


def lineage(cell: Cell) -> Iterator[Cell]:
    """A value, and then each that it was arranged or converted from."""
    yield cell
    while cell.step and cell.step.node.op in _COPIES and cell.sources:
        yield (cell := cell.sources[0])


def damaged_weight_readers(step: Step, inputs: Sequence[Value]) -> set[int]:
    """A product with a stored NaN or infinity, and the nodes that hand it that. Else none."""
    readers: set[int] = set()
    if step.node.op in _WEIGHTED:
        for cell, value in zip(step.inputs, inputs, strict=True):
            *copies, source = lineage(cell)
            if source.is_source and not is_fed(step, source) and not all_finite(value):
                readers |= {step.node.id, *(copy.step.node.id for copy in copies if copy.step)}
    return readers
