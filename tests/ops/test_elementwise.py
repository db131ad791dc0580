"""Arithmetic, logic, unary functions and activations."""

import math

import ml_dtypes
import numpy as np
import pytest
from scipy import special

from kernel_calls import assert_fails, draw, remarks
from onnx_inspect.ops.call import Dim, Element
from oracle import assert_agrees, run_op

BROADCASTS = [((), ()), ((3,), ()), ((2, 1, 4), (3, 1)), ((0, 3), (1, 3)), ((1,), (2, 40))]
SPECIALS = np.float32([0, -0.0, np.inf, -np.inf, np.nan, 100, -100])


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int32", "int64"])
@pytest.mark.parametrize(
    "op", ["Add", "Sub", "Mul", "Div", "Max", "Min", "Equal", "Less", "GreaterOrEqual"]
)
def test_binary_operators_agree(op, dtype):
    for left, right in BROADCASTS:
        b = draw(right, dtype, 1)
        assert_agrees(op, draw(left, dtype), np.where(b == 0, 2, b), tolerance=1e-7)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64"])
@pytest.mark.parametrize("fmod", [0, 1])
def test_integer_mod_agrees(dtype, fmod):
    assert_agrees("Mod", draw(40, dtype), draw(40, dtype, 1) | 1, fmod=fmod)


def test_integer_division_is_exact_past_float64():
    big = 2**62 + 1
    (y,) = run_op("Div", np.int64([big, -big, -(2**63)]), np.int64([1, 2, 3]))
    assert y.tolist() == [big, -(2**61), -(2**63 // 3)]


@pytest.mark.parametrize("exponent", [2, 3, 0.5, -1, 0, 1.5])
def test_pow_shortcuts_keep_special_values_and_shapes(exponent):
    x = np.append(SPECIALS, draw(20))
    (y,) = run_op("Pow", x, np.float32([[exponent]]))
    with np.errstate(all="ignore"):
        expected = [[np.float_power(value, exponent) for value in x]]
    np.testing.assert_allclose(y, expected, rtol=3e-7)


def test_integer_pow():
    x, exponent = np.int64([3, -3, 2, 1, -1, -1]), np.int32([39, 3, -1, -5, -3, -2])
    assert run_op("Pow", x, exponent)[0].tolist() == [3**39, -27, 0, 1, -1, 1]
    assert_agrees("Pow", np.int32([4, 9, 10]), np.float32(0.5))


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64"])
def test_overflow_is_reported_exactly_when_python_disagrees(dtype):
    top = np.iinfo(dtype).max
    root = math.isqrt(top)
    edges = [-top - 1, -top, -root - 1, -1, 0, 1, 2, root, root + 1, top // 2 + 1, top]
    for op, exact in {"Add": int.__add__, "Sub": int.__sub__, "Mul": int.__mul__}.items():
        for a in edges:
            for b in edges:
                wraps = not -top - 1 <= exact(a, b) <= top
                assert bool(remarks(op, np.array(a, dtype), np.array([b], dtype))) == wraps


def test_overflow_names_its_operands():
    a = np.ones((50, 1), np.int32)
    a[7] = 40_000
    (remark,) = remarks("Mul", a, np.int32([1, 60_000]))
    assert (remark.kind, remark.suspects) == ("overflow", (Element(1, 1), Element(0, 7)))
    assert remark.message == (
        "{0} * {1} = 40000 * 60000 at [7,1] does not fit int32 "
        "(-2147483648 to 2147483647), and wraps to -1894967296"
    )


def test_other_wraps():
    assert "|{0}| = 128 at [1]" in remarks("Abs", np.int8([1, -128]))[0].message
    assert "-{0} = 128" in remarks("Neg", np.int8(-128))[0].message
    assert "2 ** 31" in remarks("Pow", np.int32(2), np.int32(31))[0].message
    assert not remarks("Pow", np.int32(-2), np.int32(31))
    assert not remarks("Sub", np.uint8(0), np.uint8(1))


def test_float16_overflows_as_float16():
    assert run_op("Mul", np.float16(300), np.float16(300))[0] == np.inf


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        *[(op, {}) for op in ["Relu", "Sigmoid", "Softplus", "Softsign", "Mish", "HardSwish"]],
        *[(op, {}) for op in ["Erf", "Tanh", "Round", "Sign", "Log", "Selu", "Gelu"]],
        *[("LeakyRelu", {"alpha": alpha}) for alpha in (0.1, 0.0, 3.0, -1.0)],
        *[(op, {"alpha": 0.7}) for op in ["Elu", "Celu", "ThresholdedRelu", "HardSigmoid"]],
        ("Gelu", {"approximate": "tanh"}),
        ("Shrink", {"bias": 0.3, "lambd": 1.0}),
    ],
)
def test_activations_agree(op, attributes):
    for shape in [(), (0, 2), (3, 11_111)]:
        assert_agrees(op, draw(shape).T, **attributes)


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("Relu", [0, 0, np.inf, 0, np.nan, 100, 0]),
        ("LeakyRelu", [0, 0, np.inf, -np.inf, np.nan, 100, -1]),
        ("Elu", [0, 0, np.inf, -1, np.nan, 100, -1]),
        ("Sigmoid", [0.5, 0.5, 1, 0, np.nan, 1, 0]),
        ("Softplus", [math.log(2), math.log(2), np.inf, 0, np.nan, 100, 0]),
        ("Erf", [0, 0, 1, -1, np.nan, 1, -1]),
    ],
)
def test_activations_at_the_extremes(op, expected):
    np.testing.assert_allclose(run_op(op, SPECIALS)[0], expected, rtol=1e-6, atol=1e-37)


def test_erf_is_within_a_few_units_in_the_last_place():
    x = np.concatenate([np.linspace(-6, 6, 200_001), np.logspace(-37, 38, 5000)]).astype(np.float32)
    exact = special.erf(x.astype(float))
    assert (abs(run_op("Erf", x)[0] - exact) / abs(np.spacing(np.float32(exact)))).max() < 5
    assert run_op("Erf", np.float64(0.3))[0] == pytest.approx(math.erf(0.3), rel=1e-15)


def test_clip():
    x = np.append(draw(9), np.float32([np.inf, -np.inf]))
    one = np.float32(1)
    for bounds in [(), (one,), (None, one), (-one, one), (one, -one)]:
        assert_agrees("Clip", x, *bounds, tolerance=0)
    assert_agrees("Clip", x, opset=7, min=-1.0, tolerance=0)
    assert_agrees("Clip", np.int64([2**62 + 1, -5]), np.int64(0))
    brain = np.array([-3, 0.5, np.nan], ml_dtypes.bfloat16)
    np.testing.assert_array_equal(
        np.float32(run_op("Clip", brain, brain[1])[0]), [0.5, 0.5, np.nan]
    )


def test_shifts_past_the_width():
    x, count = np.int8([-5, 5, -5, 64]), np.int8([8, 9, -1, 1])
    assert run_op("BitShift", x, count, direction="RIGHT", opset=28)[0].tolist() == [-1, 0, -1, 32]
    assert run_op("BitShift", x, count, direction="LEFT", opset=28)[0].tolist() == [0, 0, 0, -128]


def test_broadcasting_before_opset_8_is_a_warning():
    assert "only from opset 8" in remarks("Sum", draw(3), draw(1), opset=7)[0].message


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message", "suspect"),
    [
        ("Add", [draw((2, 3)), draw(4)], {}, "axis -1 has sizes 3 and 4", Dim(1, 0)),
        ("Where", [[True] * 2, draw(2), draw(3)], {}, "{0} [2] and {2} [3] do not", Dim(2, 0)),
        ("Div", [[4, 4], [2, 0]], {}, "division by zero: {1} is 0 at [1]", Element(1, 1)),
        ("Mod", [[4, 4], 0], {}, "division by zero: {1} is 0", Element(1, 0)),
        ("Div", [[1, -(2**63)], -1], {}, "-9223372036854775808 / -1 at [1]", Element(0, 1)),
        ("Pow", [[1, 0], -1], {}, "{0} is 0 and {1} is negative at [1]", Element(0, 1)),
        ("Mod", [1.0, 2.0], {}, "Mod on floats needs fmod=1", None),
        ("PRelu", [draw((1, 3)), draw((2, 3))], {}, "axis -2 has sizes 2 and 1", Dim(1, 0)),
        ("PRelu", [draw(3), draw((1, 3))], {}, "to {0} [3]: it has more axes", Dim(1)),
        ("Clip", [draw(3), draw(3)], {}, "{1} is [3], and must hold one value", Dim(1)),
        ("Gelu", [1.0], {"approximate": "fast"}, "the choices are none and tanh", None),
        ("SwiGLU", [draw(3), draw(1)], {"opset": 28}, "{1} is [1], and must be [3]", Dim(1, 0)),
    ],
)
def test_failures(op, inputs, options, message, suspect):
    assert_fails(op, inputs, options, message, suspect)
