"""The operators on 8-bit and 16-bit integers, against onnxruntime."""

import numpy as np
import pytest

import onnx_inspect as oi
from dice import Dice
from fused_nodes import assert_defined, fused_model

dice = Dice(0)
each_type = pytest.mark.parametrize("dtype", [np.uint8, np.int8])


@pytest.fixture(autouse=True)
def same_dice():
    """So that the order of the tests cannot put a value on a rounding boundary."""
    dice.rng = np.random.default_rng(0)


def steps(dtype, *shape):
    """Of 7 bits, so that no processor saturates their products."""
    low = -64 if np.dtype(dtype).kind == "i" else 0
    return dice.rng.integers(low, low + 128, shape).astype(dtype)


def scales(*shape):
    return dice.rng.uniform(0.02, 0.05, shape).astype(np.float32)


def operand(dtype, *shape, has_zero=True):
    return steps(dtype, *shape), scales(), steps(dtype) if has_zero else None


@each_type
@pytest.mark.parametrize("has_zero", [True, False])
def test_elementwise(dtype, has_zero):
    a, b = operand(dtype, 2, 3, 8, has_zero=has_zero), operand(dtype, 3, 1, has_zero=has_zero)
    result = operand(dtype)[1:]
    if has_zero:  # onnxruntime refuses these two without, though their schemas allow it.
        assert_defined("QLinearAdd", *b, *a, *result, opsets=(11, 21))
        assert_defined("QLinearMul", *a, *b, *result, opsets=(13,))
    assert_defined("QLinearSigmoid", *a, *result, opsets=(19,))
    assert_defined("QLinearLeakyRelu", *a, *result, alpha=0.3, opsets=(11,))


def test_no_zero_point_is_a_zero_point_of_0():
    a, scale, zero = np.int8([-3, 100]), np.float32(0.5), None
    inputs = a, scale, zero, a, scale, zero, scale
    total = oi.open(*fused_model("QLinearAdd", inputs, opset=23)).value("y0")
    assert (total.dtype, total.tolist()) == (np.int8, [-6, 127])


@each_type
def test_joining_and_choosing(dtype):
    a, b, result = operand(dtype, 2, 3), operand(dtype, 2, 1), operand(dtype)[1:]
    assert_defined("QLinearConcat", *result, *a, *b, *a, axis=-1)
    assert_defined("QLinearWhere", dice.floats(2, 3) > 0, *a, *b, *result)


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", [-1, 1])
@pytest.mark.parametrize(("dtype", "scale"), [(np.uint8, 1 / 256), (np.int8, 0.0123)])
def test_softmax(opset, axis, dtype, scale):
    inputs = *operand(dtype, 2, 3, 4), np.float32(scale), dtype(np.iinfo(dtype).min)
    attributes = {"opset": opset, "axis": axis}
    assert_defined("QLinearSoftmax", *inputs, attributes=attributes, opsets=(11, 21))


@each_type
@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize(
    "window",
    [
        None,
        {"pads": [1, 0, 1, 1]},
        {"pads": [1, 0, 1, 1], "count_include_pad": 1},
        {"strides": [2, 2], "ceil_mode": 1},
        {"strides": [2, 2], "auto_pad": "SAME_LOWER"},
    ],
)
def test_pools(dtype, channels_last, window):
    inputs = *operand(dtype, 2, 4, 6, 5), *operand(dtype)[1:]
    op = "QLinearAveragePool" if window else "QLinearGlobalAveragePool"
    window = {"kernel_shape": [3, 2], **window} if window else {}
    assert_defined(op, *inputs, channels_last=channels_last, opsets=(11,), **window)


@each_type
@pytest.mark.parametrize("columns", [(), (5,)])
@pytest.mark.parametrize("is_plain", [True, False])
def test_integer_products(dtype, columns, is_plain):
    a, a_scale, a_zero = operand(np.uint8, 2, 3, 8)
    b, b_scale, b_zero = steps(dtype, 8, 5), scales(*columns), steps(dtype, *columns)
    rest = () if is_plain else (a_zero, b_zero, dice.floats(5))
    assert_defined("MatMulIntegerToFloat", a, b, a_scale, b_scale, *rest, opsets=(11,))
    assert_defined("DynamicQuantizeMatMul", dice.floats(2, 3, 8), b, b_scale, *rest[1:])


@each_type
@pytest.mark.parametrize("columns", [(), (5,)])
@pytest.mark.parametrize("is_quantized", [True, False])
def test_gemm(dtype, columns, is_quantized):
    a, b = operand(dtype, 8, 8), (steps(dtype, 5, 8), scales(*columns), steps(dtype, *columns))
    c = steps(np.int32, 5) * 50 if columns else None
    result = (np.float32(0.21), steps(dtype)) if is_quantized else ()
    assert_defined("QGemm", *a, *b, c, *result, alpha=0.7, transA=len(columns), transB=1)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
@pytest.mark.parametrize("axis", [None, 1, -1])
def test_quantizers(dtype, axis):
    shape, attributes = ((), {}) if axis is None else ((3,), {"axis": axis})
    parameters = scales(*shape), steps(dtype, *shape)
    x = dice.floats(2, 3, 3) * np.float32([1, 10, 5000])
    assert_defined("QuantizeLinear", x, *parameters, stored=(1, 2), **attributes)
    assert_defined("DequantizeLinear", steps(dtype, 2, 3, 3), *parameters, **attributes)
