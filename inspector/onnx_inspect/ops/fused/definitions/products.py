"""Matrix products and convolutions, with the transposes before them or the activation behind."""

from collections.abc import Sequence
from typing import Any

from onnx_inspect.ops.call import Unsupported
from onnx_inspect.ops.fused.body import Body, Term
from onnx_inspect.ops.fused.registry import fused

# The parameters of each activation, in the order in which FusedConv lists them.
_ACTIVATIONS = {
    **dict.fromkeys(("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"), ()),
    **dict.fromkeys(("Elu", "LeakyRelu", "ThresholdedRelu"), ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
}


@fused("FusedMatMul", "TransposeMatMul")
def fused_matmul(
    g: Body,
    a: Term,
    b: Term,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Term:
    y = _arranged(a, transA, transBatchA).wide() @ _arranged(b, transB, transBatchB).wide()
    return (y if alpha == 1 else y * alpha).to(a.dtype)


@fused("FusedGemm")
def fused_gemm(
    g: Body,
    a: Term,
    b: Term,
    c: Term | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **gemm: Any,
) -> Term:
    y = g.op("Gemm", a, b, c, **gemm)
    given = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    return _activated(g, y, activation, [given[name] for name in _ACTIVATIONS.get(activation, ())])


@fused("FusedConv")
def fused_conv(
    g: Body,
    x: Term,
    w: Term,
    bias: Term | None = None,
    residual: Term | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **window: Any,
) -> Term:
    y = g.op("Conv", x, w, bias, **window)
    y = y + residual if residual else y
    if activation == "Clip":
        return g.op("Clip", y, *activation_params)
    return _activated(g, y, activation, activation_params)


def _arranged(x: Term, transposed: int, batch_inside: int) -> Term:
    """`batch_inside` says that the batch axes stand between the rows and the columns."""
    if not (transposed or batch_inside) or x.rank < 2:
        return x
    *order, last = range(x.rank)
    *batch, rows = (*order[1:], 0) if batch_inside else order
    return x.transpose(*batch, last, rows) if transposed else x.transpose(*batch, rows, last)


def _activated(g: Body, x: Term, activation: str, parameters: Sequence[float | None]) -> Term:
    if not activation:
        return x
    if activation not in _ACTIVATIONS:
        raise Unsupported(f"its definition does not have the activation {activation}")
    return g.op(activation, x, **dict(zip(_ACTIVATIONS[activation], parameters, strict=True)))
