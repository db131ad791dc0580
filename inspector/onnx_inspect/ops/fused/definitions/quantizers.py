"""Going between integers and the numbers that they stand for."""

import numpy as np

from onnx_inspect.ops.call import Unsupported
from onnx_inspect.ops.fused.body import Body, Term
from onnx_inspect.ops.fused.registry import fused
from onnx_inspect.tensors.values import FLOAT32, DType, limits_of

UINT8 = np.dtype(np.uint8)
_PER_AXIS_OPSET = 13
_ALL_TYPES_OPSET = 21  # From here on the standard has integers of 4 and of 16 bits.


@fused("QuantizeLinear")
def quantize_linear(
    g: Body, x: Term, scale: Term, zero: Term | None = None, *, axis: int = 1
) -> Term:
    dtype = zero.dtype if zero else UINT8
    if _is_standard(g, dtype, scale):
        along = axis if _is_per_axis(scale) else None
        return g.op("QuantizeLinear", x.wide(), scale.wide(), zero, axis=along)
    layout = _layout(scale, x, axis)
    steps = g.op("Round", x.wide() / scale.wide().reshape(*layout))
    steps = steps + zero.to(FLOAT32).reshape(*layout) if zero else steps
    return g.op("Clip", steps, limits_of(dtype).min, limits_of(dtype).max).to(dtype)


@fused("DequantizeLinear")
def dequantize_linear(
    g: Body, x: Term, scale: Term, zero: Term | None = None, *, axis: int = 1
) -> Term:
    if _is_standard(g, x.dtype, scale):
        along = axis if _is_per_axis(scale) else None
        return g.op("DequantizeLinear", x, scale.wide(), zero, axis=along).to(scale.dtype)
    layout = _layout(scale, x, axis)
    steps = x.to(FLOAT32) - zero.to(FLOAT32).reshape(*layout) if zero else x.to(FLOAT32)
    return (steps * scale.wide().reshape(*layout)).to(scale.dtype)


def real(g: Body, x: Term, scale: Term, zero: Term | None) -> Term:
    """For 8 bits and one scale, as is `quantized`."""
    return g.op("DequantizeLinear", x, scale, zero)


def quantized(g: Body, x: Term, scale: Term, zero: Term | None, dtype: DType) -> Term:
    return g.op("QuantizeLinear", x, scale, zero or np.zeros((), dtype))


def need_type(g: Body, dtype: DType) -> None:
    if dtype.name in ("int4", "uint4") and g.opset < _ALL_TYPES_OPSET:
        raise Unsupported(f"the standard has {dtype.name} only from opset {_ALL_TYPES_OPSET}")


def _is_standard(g: Body, dtype: DType, scale: Term) -> bool:
    """Whether the standard's operator of the same name can do it at this opset."""
    need_type(g, dtype)
    has_type = dtype.itemsize != 2 or g.opset >= _ALL_TYPES_OPSET
    return has_type and (g.opset >= _PER_AXIS_OPSET or not _is_per_axis(scale))


def _is_per_axis(parameter: Term) -> bool:
    return parameter.shape not in ((), (1,))


def _layout(scale: Term, x: Term, axis: int) -> tuple[int, ...]:
    """The shape in which a scale or a zero point broadcasts against `x`."""
    if not _is_per_axis(scale):
        return ()
    behind = (-1 if axis < 0 else x.rank - 1) - axis
    return (-1, *[1] * behind)
