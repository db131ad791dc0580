"""Element-wise activation functions."""

import math

import numpy as np

from onnx_inspect.ops.checks import need_shape, one_of
from onnx_inspect.ops.kernels.chunks import by_chunks, positive_part
from onnx_inspect.ops.kernels.unary import erf
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor


@kernel("Relu", since=6)
def relu(x: Tensor) -> Tensor:
    return by_chunks(positive_part, x)


@kernel("LeakyRelu", since=6)
def leaky_relu(x: Tensor, *, alpha: float) -> Tensor:
    if 0 < alpha <= 1:
        return by_chunks(lambda x, y: np.maximum(x, np.multiply(x, alpha, out=y), out=y), x)
    return np.where(x < 0, alpha * x, x)


@kernel("ThresholdedRelu", since=10)
def thresholded_relu(x: Tensor, *, alpha: float) -> Tensor:
    return np.where(x > alpha, x, 0)


@kernel("Shrink", since=9)
def shrink(x: Tensor, *, bias: float, lambd: float) -> Tensor:
    return np.where(x < -lambd, x + bias, np.where(x > lambd, x - bias, 0))


@kernel("Elu", since=6)
def elu(x: Tensor, *, alpha: float) -> Tensor:
    def formula(x: Tensor, y: Tensor) -> None:
        np.add(positive_part(x), alpha * np.expm1(-positive_part(-x)), out=y)

    return by_chunks(formula, x)


@kernel("Selu", since=6)
def selu(x: Tensor, *, alpha: float, gamma: float) -> Tensor:
    return gamma * elu(x, alpha=alpha)


@kernel("Celu", since=12)
def celu(x: Tensor, *, alpha: float) -> Tensor:
    return np.add(relu(x), np.minimum(0, alpha * np.expm1(x / alpha)))


@kernel("Sigmoid", since=6)
def sigmoid(x: Tensor) -> Tensor:
    def formula(x: Tensor, y: Tensor) -> None:
        np.exp(np.negative(x, out=y), out=y)
        y += 1
        np.divide(1, y, out=y)

    return by_chunks(formula, x)


@kernel("HardSigmoid", since=6)
def hard_sigmoid(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return by_chunks(lambda x, y: (alpha * x + beta).clip(0, 1, out=y), x)


@kernel("HardSwish", since=14)
def hard_swish(x: Tensor) -> Tensor:
    return by_chunks(lambda x, y: np.multiply(x, (x / 6 + 0.5).clip(0, 1), out=y), x)


@kernel("Softplus")
def softplus(x: Tensor) -> Tensor:
    """log(1 + exp(x)), in a form that cannot overflow."""
    return by_chunks(lambda x, y: np.add(positive_part(x), np.log1p(np.exp(-abs(x))), out=y), x)


@kernel("Softsign")
def softsign(x: Tensor) -> Tensor:
    return by_chunks(lambda x, y: np.divide(x, 1 + abs(x), out=y), x)


@kernel("Mish", since=18)
def mish(x: Tensor) -> Tensor:
    return by_chunks(lambda x, y: np.multiply(x, np.tanh(softplus(x)), out=y), x)


@kernel("Swish", since=24)
def swish(x: Tensor, *, alpha: float) -> Tensor:
    return by_chunks(lambda x, y: np.divide(x, 1 + np.exp(-alpha * x), out=y), x)


@kernel("Gelu", since=20)
def gelu(x: Tensor, *, approximate: str) -> Tensor:
    one_of("approximate", approximate, "none", "tanh")

    def formula(x: Tensor, y: Tensor) -> None:
        if approximate == "tanh":
            gate = np.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x))
        else:
            gate = erf(x * math.sqrt(0.5))
        np.multiply(0.5 * x, 1 + gate, out=y)

    return by_chunks(formula, x)


@kernel("SwiGLU", since=28)
def swiglu(gate: Tensor, value: Tensor, *, alpha: float) -> Tensor:
    need_shape(value, 1, gate.shape)
    return np.multiply(swish(gate, alpha=alpha), value)


@kernel("GeGLU", since=29)
def geglu(gate: Tensor, value: Tensor, *, approximate: str) -> Tensor:
    need_shape(value, 1, gate.shape)
    return np.multiply(gelu(gate, approximate=approximate), value)
