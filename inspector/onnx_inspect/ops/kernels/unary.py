"""Mathematical functions of one tensor."""

import numpy as np

from onnx_inspect.ops.kernels.chunks import by_chunks
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor

# P, highest power first, in erf(x) = tanh(x P(x²)): a minimax fit of the relative error on [0, 4],
# within 4 ulp in float32. P keeps growing past 4, where tanh rounds to 1, so x needs no clamp.
_ERF_FIT = np.array(
    [
        1.4185207e-7,
        -5.6684726e-6,
        8.763731e-5,
        -6.1978464e-4,
        -1.9183087e-4,
        0.102769054,
        1.1283792,
    ],
    np.float32,
)


def _unary(op: str, since: int, function: np.ufunc) -> None:
    kernel(op, since=since)(lambda x: function(x))


_unary("Sign", 9, np.sign)
_unary("Ceil", 6, np.ceil)
_unary("Floor", 6, np.floor)
_unary("Round", 11, np.rint)
_unary("Reciprocal", 6, np.reciprocal)
_unary("Sqrt", 6, np.sqrt)
_unary("Exp", 6, np.exp)
_unary("Expm1", 29, np.expm1)
_unary("Log", 6, np.log)
_unary("Log1p", 29, np.log1p)
_unary("Sin", 7, np.sin)
_unary("Cos", 7, np.cos)
_unary("Tan", 7, np.tan)
_unary("Asin", 7, np.arcsin)
_unary("Acos", 7, np.arccos)
_unary("Atan", 7, np.arctan)
_unary("Sinh", 9, np.sinh)
_unary("Cosh", 9, np.cosh)
_unary("Tanh", 6, np.tanh)
_unary("Asinh", 9, np.arcsinh)
_unary("Acosh", 9, np.arccosh)
_unary("Atanh", 9, np.arctanh)


@kernel("Erf", since=9)
def erf(x: Tensor) -> Tensor:
    if x.dtype == np.float32:
        return by_chunks(_erf_float32, x)
    from scipy import special  # Slow to import, and few models come this way.

    return np.asarray(special.erf(x))


def _erf_float32(x: Tensor, y: Tensor) -> None:
    square = x * x
    np.multiply(square, _ERF_FIT[0], out=y)
    for coefficient in _ERF_FIT[1:-1]:
        y += coefficient
        y *= square
    y += _ERF_FIT[-1]
    y *= x
    np.tanh(y, out=y)
