"""Linear quantization, and the exact integer arithmetic of the operators that work on it."""

import numpy as np

from onnx_inspect.ops.call import Call, Dim, InvalidNode, KernelError
from onnx_inspect.ops.checks import axis_of, dtype_of, name_of, need_rank, need_shape
from onnx_inspect.ops.kernels.cast import native, to_float
from onnx_inspect.ops.kernels.matrices import matrix_product, need_product
from onnx_inspect.ops.kernels.wrapping import magnitude
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import DType, Tensor, is_float, limits_of
from onnx_inspect.text import shape_text

# Float32 holds every integer up to here, so sums that stay below it are exact in any order.
EXACT_IN_FLOAT32 = 1 << 24


def centered(x: Tensor, zero_point: Tensor | None, dtype: type = np.float32) -> Tensor:
    """x - zero_point as floats, which is exact for types of up to 16 bits."""
    y: Tensor = x.astype(dtype)
    if zero_point is not None and np.count_nonzero(zero_point):
        y -= zero_point.astype(dtype)
    return y


def reach(x: Tensor, zero_point: Tensor | None) -> int:
    """The largest that |x - zero_point| can be, for an 8-bit integer type."""
    limits = limits_of(x.dtype)
    zero = np.zeros(1, np.int16) if zero_point is None else zero_point.astype(np.int16)
    return max(magnitude(limits.max - zero), magnitude(limits.min - zero), 1)


def requantize(sums: Tensor, scale: Tensor, zero_point: Tensor, opset: int = 21) -> Tensor:
    """saturate(round(sums * scale) + zero_point), in the zero point's type."""
    real = np.multiply(sums, scale, dtype=np.float32)
    return _quantized(real, zero_point, zero_point.dtype, 1, opset)


def _quantized(
    ratio: Tensor, zero_point: Tensor | None, dtype: DType, saturate: int, opset: int
) -> Tensor:
    """Round, shift and saturate `ratio`, which is overwritten."""
    y = np.asarray(ratio)
    if not is_float(dtype):
        np.rint(y, out=y)
    if zero_point is not None:
        y += zero_point.astype(y.dtype)
    if is_float(dtype):
        return to_float(y, dtype, saturate, opset)
    limits = limits_of(dtype)
    return y.clip(limits.min, limits.max, out=y).astype(dtype)


def _spread(
    x: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int, block_size: int, call: Call
) -> tuple[Tensor, Tensor | None]:
    """The scale and zero point, laid out to broadcast against `x`."""
    if zero_point is not None and not zero_point.size == scale.size == 1:
        need_shape(zero_point, 2, scale.shape)
    if block_size < 0:
        raise InvalidNode(f"block_size is {block_size}, and must not be negative")
    if scale.size == 1 and scale.ndim < 2:
        return scale.reshape(()), None if zero_point is None else zero_point.reshape(())
    if call.opset < 13:
        call.warn(
            f"{{1}} is {shape_text(scale.shape)}, and should hold one value before opset 13; "
            "it is taken along axis 1"
        )
    along = axis_of(axis, x.ndim)
    size = x.shape[along]
    blocks = (*x.shape[:along], -(-size // (block_size or 1)), *x.shape[along + 1 :])
    need_shape(scale, 1, blocks if block_size else [size])

    def laid_out(parameter: Tensor) -> Tensor:
        if block_size:
            return parameter.take(np.arange(size) // block_size, along)
        return parameter.reshape(size, *[1] * (x.ndim - along - 1))

    return laid_out(scale), None if zero_point is None else laid_out(zero_point)


@kernel("QuantizeLinear", since=10, narrow=True)
def quantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    call: Call,
    axis: int = 1,
    block_size: int = 0,
    saturate: int = 1,
    output_dtype: int = 0,
    precision: int = 0,
) -> Tensor:
    dtype = np.dtype(np.uint8) if zero_point is None else zero_point.dtype
    if output_dtype:
        if zero_point is not None and dtype_of(output_dtype) != dtype:
            raise InvalidNode(f"output_dtype is {dtype_of(output_dtype)}, and {{2}} is {dtype}")
        dtype = dtype_of(output_dtype)
    if dtype.itemsize > (1 if is_float(dtype) else 2) or dtype.kind == "b":
        raise InvalidNode(f"output_dtype is {dtype}, which is not a quantized type")
    scale, zero_point = _spread(x, scale, zero_point, axis, block_size, call)
    division = dtype_of(precision) if precision else _division_type(scale.dtype, call.opset)
    ratio = x.astype(division, copy=False) / scale.astype(division)
    wide = np.promote_types(native(ratio).dtype, np.float32)
    return _quantized(ratio.astype(wide, copy=False), zero_point, dtype, saturate, call.opset)


def _division_type(scale: DType, opset: int) -> DType:
    """Only from opset 23 does the spec ask for a division in the scale's own 16 bits."""
    if scale.itemsize == 1 or (scale.itemsize == 2 and opset < 23):
        return np.dtype(np.float32)
    return scale


@kernel("DequantizeLinear", since=10, narrow=True)
def dequantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    call: Call,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    dtype = dtype_of(output_dtype) if output_dtype else scale.dtype
    if not is_float(dtype) or dtype.itemsize == 1:
        raise InvalidNode(f"the output would be {dtype}; output_dtype must name a wider float")
    scale, zero_point = _spread(x, scale, zero_point, axis, block_size, call)
    y = centered(x, zero_point, np.float64 if dtype == np.float64 else np.float32)
    y *= native(scale)
    return y.astype(dtype, copy=False)


@kernel("DynamicQuantizeLinear", since=11)
def dynamic_quantize_linear(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = x.min(initial=0), x.max(initial=0)
    scale = (high - low) / 255 if high != low else x.dtype.type(1)
    zero_point = np.rint(min(-low / scale, 255)).astype(np.uint8)
    return _quantized(x / scale, zero_point, zero_point.dtype, 1, 11), scale, zero_point


@kernel("MatMulInteger", since=10)
def matmul_integer(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    need_product(a, b)
    a_zero = None if a_zero is None else _per_line(a_zero, 2, a, -1)
    b_zero = None if b_zero is None else _per_line(b_zero, 3, b, -2)
    return _integer_product(a, a_zero, b, b_zero)


@kernel("QLinearMatMul", since=10, narrow=True)
def qlinear_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    *,
    call: Call,
) -> Tensor:
    need_product(a, b, 3)
    a_scale, a_zero = _per_line(a_scale, 1, a, -1), _per_line(a_zero, 2, a, -1)
    b_scale, b_zero = _per_line(b_scale, 4, b, -2), _per_line(b_zero, 5, b, -2)
    if is_float(a.dtype) or is_float(b.dtype):
        sums = matrix_product(centered(a, a_zero), centered(b, b_zero))
    else:
        sums = _integer_product(a, a_zero, b, b_zero)
    y_scale, y_zero = _per_line(y_scale, 6, sums, -1), _per_line(y_zero, 7, sums, -1)
    if b.ndim == 1 and a_scale.ndim:
        a_scale = a_scale[..., 0]
    if a.ndim == 1 and b_scale.ndim:
        b_scale = b_scale[..., 0, :]
    scale = np.multiply(a_scale, b_scale, dtype=np.float32) / y_scale.astype(np.float32)
    return requantize(sums, scale, y_zero, call.opset)


def _per_line(parameter: Tensor, input: int, matrix: Tensor, summed_axis: int) -> Tensor:
    """One value for the whole matrix, or one for each of its lines along `summed_axis`."""
    if parameter.size == 1:
        return parameter.reshape(())
    if matrix.ndim < 2:
        raise KernelError(
            f"{name_of(input)} is {shape_text(parameter.shape)}, and must hold one value",
            Dim(input),
        )
    need_rank(parameter, input, 1, matrix.ndim)
    shape = list(matrix.shape if parameter.ndim > 1 else matrix.shape[-2:])
    shape[summed_axis] = 1
    need_shape(parameter, input, shape if parameter.ndim > 1 else [shape[0] * shape[1]])
    return parameter.reshape(shape)


def _integer_product(a: Tensor, a_zero: Tensor | None, b: Tensor, b_zero: Tensor | None) -> Tensor:
    """The int32 product, from float32 products over runs short enough to be exact."""
    run = EXACT_IN_FLOAT32 // (reach(a, a_zero) * reach(b, b_zero))

    def partial(start: int) -> Tensor:
        inner = slice(start, start + run)
        right = b[..., inner, :] if b.ndim > 1 else b[inner]
        product = matrix_product(centered(a[..., inner], a_zero), centered(right, b_zero))
        return product.astype(np.int32)

    sums = partial(0)
    for start in range(run, a.shape[-1], run):
        sums += partial(start)
    return sums
