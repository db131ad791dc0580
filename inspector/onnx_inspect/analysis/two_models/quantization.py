"""Reading a quantized model's integers as what they stand for."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

from onnx_inspect.analysis.two_models.graph_view import GraphView
from onnx_inspect.ops.traits import COPYING, QUANTIZING
from onnx_inspect.tensors.values import DType, Tensor, is_integer

# These take each quantized input with its scale and zero point after it.
_TAKES_SCALES = QUANTIZING - {"QuantizeLinear", "DynamicQuantizeLinear"} | {"DequantizeLinear"}
_KEEPS_SCALE = COPYING | {"MaxPool", "Resize"}


@dataclass(frozen=True)
class Scale:
    step: float
    zero: float

    def real(self, stored: Tensor) -> Tensor:
        return (stored.astype(np.float32) - np.float32(self.zero)) * np.float32(self.step)

    def stored(self, real: Tensor, dtype: DType) -> Tensor:
        steps = real.astype(np.float32) / np.float32(self.step)
        if not is_integer(dtype):
            return steps.astype(dtype)
        limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
        return np.asarray(np.clip(np.rint(steps) + self.zero, limits.min, limits.max), dtype)


def scales_of(view: GraphView) -> dict[str, Scale]:
    """The values that are quantized with one constant scale, which their readers tell."""

    def scalar(name: str) -> float | None:
        stored = constant.stored if (constant := view.constant(name)) else None
        is_number = stored and stored.size == 1 and stored.dtype != object
        return float(stored.array.flat[0]) if stored and is_number else None

    scales: dict[str, Scale] = {}
    for node in reversed(view.nodes):
        if node.op in _TAKES_SCALES:
            inputs = (*node.inputs, "", "")
            for name, step, zero in zip(inputs, inputs[1:], inputs[2:], strict=False):
                size, offset = scalar(step), scalar(zero) if zero else 0.0
                if name and size and offset is not None and not view.constant(name):
                    scales[name] = Scale(size, offset)
        elif node.op in _KEEPS_SCALE and node.outputs[0] in scales:
            scales[node.inputs[0]] = scales[node.outputs[0]]
    return scales
