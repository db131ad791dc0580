"""Matrix products of 8-bit integers, whose exact sums are then scaled."""

from onnx_inspect.ops.fused.body import Body, Term
from onnx_inspect.ops.fused.definitions.activations import biased
from onnx_inspect.ops.fused.definitions.quantizers import quantized
from onnx_inspect.ops.fused.registry import fused
from onnx_inspect.tensors.values import FLOAT32


@fused("MatMulIntegerToFloat")
def matmul_integer_to_float(
    g: Body,
    a: Term,
    b: Term,
    a_scale: Term,
    b_scale: Term,
    a_zero: Term | None = None,
    b_zero: Term | None = None,
    bias: Term | None = None,
) -> Term:
    sums = g.op("MatMulInteger", a, b, a_zero, b_zero)
    y = sums.to(FLOAT32) * (a_scale.wide() * b_scale.wide())
    return biased(y, bias).to(a_scale.dtype)


@fused("DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    g: Body, a: Term, b: Term, b_scale: Term, b_zero: Term | None = None, bias: Term | None = None
) -> Term:
    steps, a_scale, a_zero = g.ops("DynamicQuantizeLinear", 3, a)
    return matmul_integer_to_float(g, steps, b, a_scale, b_scale, a_zero, b_zero, bias)


@fused("QGemm")
def qgemm(
    g: Body,
    a: Term,
    a_scale: Term,
    a_zero: Term,
    b: Term,
    b_scale: Term,
    b_zero: Term,
    c: Term | None = None,
    scale: Term | None = None,
    zero: Term | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Term:
    """`c` is in steps of the product. Without a scale of its own, the result stays float."""
    left, right = a.transpose(1, 0) if transA else a, b.transpose(1, 0) if transB else b
    sums = g.op("MatMulInteger", left, right, a_zero, b_zero)
    sums = sums + c if c else sums
    y = sums.to(FLOAT32) * (a_scale * alpha * b_scale)
    return quantized(g, y, scale, zero, a.dtype) if scale else y
