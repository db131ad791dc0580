"""Operators that dequantize their inputs, compute in floats, and quantize the result."""

from typing import Any

from onnx_inspect.ops.call import Unsupported
from onnx_inspect.ops.fused.body import Body, Term
from onnx_inspect.ops.fused.definitions.quantizers import quantized, real
from onnx_inspect.ops.fused.registry import fused
from onnx_inspect.tensors.values import FLOAT32

_ONE_AXIS_OPSET = 13  # Before it, a Softmax goes over all the axes from `axis` on.


def _binary(op: str) -> None:
    @fused(f"QLinear{op}")
    def definition(
        g: Body,
        a: Term,
        a_scale: Term,
        a_zero: Term | None,
        b: Term,
        b_scale: Term,
        b_zero: Term | None,
        scale: Term,
        zero: Term | None = None,
    ) -> Term:
        y = g.op(op, real(g, a, a_scale, a_zero), real(g, b, b_scale, b_zero))
        return quantized(g, y, scale, zero, a.dtype)


def _unary(op: str) -> None:
    @fused(f"QLinear{op}")
    def definition(
        g: Body,
        x: Term,
        x_scale: Term,
        x_zero: Term | None,
        scale: Term,
        zero: Term | None = None,
        **attributes: Any,
    ) -> Term:
        y = g.op(op, real(g, x, x_scale, x_zero), **attributes)
        return quantized(g, y, scale, zero, x.dtype)


def _pool(op: str) -> None:
    @fused(f"QLinear{op}")
    def definition(
        g: Body,
        x: Term,
        x_scale: Term,
        x_zero: Term | None,
        scale: Term,
        zero: Term | None = None,
        *,
        channels_last: int = 0,
        **window: Any,
    ) -> Term:
        if window.get("ceil_mode") and window.get("count_include_pad"):
            # onnxruntime then counts what hangs over the padding too, which AveragePool does not.
            raise Unsupported("its definition does not take ceil_mode with count_include_pad")
        # Whole steps add up exactly, so that a mean half-way between two is seen to be there.
        steps = x.to(FLOAT32) - x_zero.to(FLOAT32) if x_zero else x.to(FLOAT32)
        if channels_last:
            steps = steps.transpose(0, x.rank - 1, *range(1, x.rank - 1))
        y = g.op(op, steps, **window) * x_scale
        if channels_last:
            y = y.transpose(0, *range(2, x.rank), 1)
        return quantized(g, y, scale, zero, x.dtype)


_binary("Add")
_binary("Mul")
_unary("LeakyRelu")
_unary("Sigmoid")
_pool("AveragePool")
_pool("GlobalAveragePool")


@fused("QLinearSoftmax")
def qlinear_softmax(
    g: Body,
    x: Term,
    x_scale: Term,
    x_zero: Term | None,
    scale: Term,
    zero: Term,
    *,
    opset: int,
    axis: int = -1,
) -> Term:
    """onnxruntime divides the range from 0 to 1 into a whole number of steps."""
    z = real(g, x, x_scale, x_zero)
    if axis == -1 or (opset < _ONE_AXIS_OPSET) == (g.opset < _ONE_AXIS_OPSET):
        y = g.op("Softmax", z, axis=axis)
    elif opset < _ONE_AXIS_OPSET:
        rows = g.op("Softmax", g.op("Flatten", z, axis=axis), axis=1)
        y = g.op("Reshape", rows, g.op("Shape", z))
    else:
        powers = g.op("Exp", z - g.along("ReduceMax", z, [axis]))
        y = powers / g.along("ReduceSum", powers, [axis])
    return quantized(g, y, 1 / g.op("Floor", 1 / scale), zero, x.dtype)


@fused("QLinearConcat")
def qlinear_concat(g: Body, scale: Term, zero: Term, *parts: Term, axis: int) -> Term:
    """Each part comes with its scale and its zero point."""
    triples = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    y = g.op("Concat", *(real(g, *triple) for triple in triples), axis=axis)
    return quantized(g, y, scale, zero, zero.dtype)


@fused("QLinearWhere")
def qlinear_where(
    g: Body,
    condition: Term,
    x: Term,
    x_scale: Term,
    x_zero: Term,
    y: Term,
    y_scale: Term,
    y_zero: Term,
    scale: Term,
    zero: Term,
) -> Term:
    chosen = g.op("Where", condition, real(g, x, x_scale, x_zero), real(g, y, y_scale, y_zero))
    return quantized(g, chosen, scale, zero, x.dtype)
