"""Noticing the node at which a NaN or an infinity is born."""

from collections.abc import Sequence

import numpy as np

from onnx_inspect.findings import Finding
from onnx_inspect.model.locate import finding_at
from onnx_inspect.run.tape import Step
from onnx_inspect.tensors.finite import all_finite
from onnx_inspect.tensors.values import Value, first_index, is_float, tensors_in
from onnx_inspect.text import shape_text


def birth(step: Step, inputs: Sequence[Value], outputs: Sequence[Value]) -> Finding | None:
    """Called only for a step with an output that is not all finite."""
    operands = [t for value in inputs for t in tensors_in(value) if is_float(t.dtype)]
    for name, output in zip(step.node.outputs, outputs, strict=True):
        if not name or not isinstance(output, np.ndarray) or all_finite(output):
            continue
        born = np.isnan(output)
        if any(np.isnan(operand).any() for operand in operands):
            continue
        if not born.any() and all(map(all_finite, operands)):
            born = np.isinf(output)
        if born.any():
            index = first_index(born)
            message = f"'{name}' is {output[index]} at {shape_text(index)}"
            return finding_at(step.node, "non-finite", message, path=step.scope.path)
    return None
