"""Cast, CastLike and BitCast."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

from kernel_calls import assert_fails, draw, remarks
from onnx_inspect.ops.call import Element
from onnx_inspect.tensors.values import DTYPES, TYPE_CODES
from oracle import assert_agrees, run_op

NATIVE = ["bool", "int8", "uint8", "int32", "uint64", "int64", "float16", "float32", "float64"]


def cast(x, dtype, opset=25, **attributes):
    return run_op("Cast", x, to=TYPE_CODES[np.dtype(dtype)], opset=opset, **attributes)[0]


@pytest.mark.parametrize("source", NATIVE)
def test_native_casts_agree(source):
    for target in [*NATIVE, "object"]:
        x = draw(12, source) if source[0] != "f" else abs(draw(12, source))
        assert_agrees("Cast", x, to=TYPE_CODES[np.dtype(target)], tolerance=0)


def test_one_survives_a_cast_between_any_two_types():
    dtypes = [dtype for dtype in DTYPES.values() if dtype.kind != "c"]
    for source in dtypes:
        one = cast(np.float32(1), source, 28)
        for target in dtypes:
            y = cast(one, target, 28)
            assert (y.dtype, y.shape, float(y.item())) == (target, (), 1)


def test_integers_narrow_by_dropping_bits_and_without_a_remark():
    assert cast(np.int16([200, -129]), np.int8).tolist() == [-56, 127]
    assert cast(np.int64([9, -9]), ml_dtypes.int4).tolist() == [-7, 7]
    assert not remarks("Cast", np.int64(2**40), to=TensorProto.INT32)


def test_a_float_that_no_integer_holds_is_a_warning():
    (remark,) = remarks("Cast", np.float32([1, np.nan, 2]), to=TensorProto.INT64)
    assert remark.message.startswith("{0} is nan at [1], which int64 cannot hold")
    assert remarks("Cast", np.float32(2**31), to=TensorProto.INT32)
    assert not remarks("Cast", np.float32([-0.9, 255.9]), to=TensorProto.UINT8)


def test_float64_is_rounded_once():
    just_past_a_tie = np.float64(1 + 2**-8 + 2**-40)
    assert cast(just_past_a_tie, ml_dtypes.bfloat16) == 1 + 2**-7
    assert cast(np.float64([1e300, np.inf]), ml_dtypes.bfloat16).tolist() == [np.inf] * 2


@pytest.mark.parametrize(("opset", "expected"), [(23, np.nan), (24, 240)])
def test_saturating_an_infinity_changed_in_opset_24(opset, expected):
    y = cast(np.float32([np.inf, 1e6]), ml_dtypes.float8_e4m3fnuz, opset)
    np.testing.assert_array_equal(np.float32(y), [expected, 240])


@pytest.mark.parametrize(
    ("mode", "expected"), [("up", [1, 2, 2]), ("down", [1, 1, 1]), ("nearest", [1, 1, 2])]
)
def test_powers_of_two(mode, expected):
    x = np.float32([1, 1.25, 1.5, 0, np.inf])
    for saturate, ends in enumerate([[np.nan] * 2, [2.0**-127, 2.0**127]]):
        y = cast(x, ml_dtypes.float8_e8m0fnu, round_mode=mode, saturate=saturate)
        np.testing.assert_array_equal(np.float64(y), expected + ends)


def test_strings():
    assert_agrees("Cast", np.float32([np.nan, -np.inf, 1e20, 0.1]), to=TensorProto.STRING)
    texts = np.array(["1e-5", "+inf", "-INF", "nAn", "3"], object)
    assert_agrees("Cast", texts, to=TensorProto.FLOAT)
    texts = np.array([str(2**63 - 1), "-100.5", "1E3", "0"], object)
    assert cast(texts, np.int64).tolist() == [2**63 - 1, -100, 1000, 0]


@pytest.mark.parametrize(
    ("op", "x", "to", "message", "suspect"),
    [
        ("Cast", np.array(["1", "one"], object), 1, "is 'one' at [1], which", Element(0, 1)),
        ("Cast", np.array("inf", object), 7, "not a number of type int64", Element(0, 0)),
        ("Cast", 1.0, 99, "99 is not an element type", None),
        ("Cast", 1.0, TensorProto.COMPLEX64, "nothing can be cast to complex64", None),
        ("BitCast", np.int8(1), TensorProto.INT4, "of 8 bits, and int4 has 4", None),
        ("BitCast", 1.0, TensorProto.STRING, "strings have no bit pattern", None),
    ],
)
def test_failures(op, x, to, message, suspect):
    assert_fails(op, [x], {"to": to, "opset": 26}, message, suspect)
