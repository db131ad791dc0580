"""Arithmetic on two broadcast tensors."""

import numpy as np

from onnx_inspect.ops.call import Element, KernelError
from onnx_inspect.ops.checks import broadcast
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor


@kernel("Div", since=7)
def div(a: Tensor, b: Tensor) -> Tensor:
    broadcast(a, b)
    if a.dtype.kind == "f":
        return np.asarray(a / b)
    if not b.all():
        raise KernelError("integer division by zero: {1} holds a 0", Element(1, int(np.argmin(b != 0))))
    return np.asarray((a - np.fmod(a, b)) // b)
