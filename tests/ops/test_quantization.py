"""Quantized types, their matrix products, and packed storage."""

import numpy as np
import pytest
from onnx import TensorProto, defs
from onnx.reference import ReferenceEvaluator

from kernel_calls import assert_fails, draw, remarks
from onnx_inspect.ops.call import Dim, Element
from oracle import assert_agrees, run_op, single_node

# The spec's table: identifier, name, elements and bytes of a block.
GGUF_FORMATS = [
    (cells[1], int(cells[5]), int(cells[7]))
    for cells in map(str.split, defs.get_schema("DequantizePacked").doc.splitlines())
    if len(cells) == 9 and cells[1].startswith("gguf:")
]


def codes(shape, dtype, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, True)


def scales(shape, seed=0):
    return np.random.default_rng(seed).uniform(0.01, 0.1, shape).astype(np.float32)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((), {}),
        ((1,), {}),
        ((7,), {}),
        ((50,), {"axis": -1}),
        ((3, 2, 50), {"block_size": 4}),
        ((3, 7, 4), {"block_size": 16, "axis": 2}),
    ],
)
def test_quantization_is_bit_exact(dtype, shape, options):
    parameters = scales(shape), codes(shape, dtype)
    assert_agrees("QuantizeLinear", draw((3, 7, 50)), *parameters, **options)
    assert_agrees("DequantizeLinear", codes((3, 7, 50), dtype), *parameters, tolerance=0, **options)


def test_dynamic_quantization_is_bit_exact():
    cases = [draw((40, 999), seed=seed) + seed for seed in range(12)]
    for x in [*cases, abs(draw(9)), -abs(draw(9)), np.zeros(3, np.float32), np.float32(2)]:
        assert_agrees("DynamicQuantizeLinear", x, outputs=3, tolerance=0)


@pytest.mark.parametrize("left", ["int8", "uint8"])
@pytest.mark.parametrize("right", ["int8", "uint8"])
def test_integer_products_are_exact(left, right):
    a, b = codes((2, 3, 3001), left), codes((3001, 4), right, 1)
    a[0, 0], b[:, 0] = np.iinfo(left).max, np.iinfo(right).max  # The largest sum, and an odd one.
    lowest = [np.array(np.iinfo(dtype).min, dtype) for dtype in (left, right)]
    for a_zero, b_zero in [lowest, (codes((2, 3, 1), left), codes(4, right))]:
        expected = (a.astype(int) - a_zero) @ (b.astype(int) - b_zero)
        np.testing.assert_array_equal(run_op("MatMulInteger", a, b, a_zero, b_zero)[0], expected)


def test_a_vector_of_zero_points_is_per_row_of_the_first_matrix():
    a, b = np.uint8([[5, 5], [5, 5]]), np.uint8([[1], [0]])
    assert run_op("MatMulInteger", a, b, np.uint8([1, 2]))[0].tolist() == [[4], [3]]


@pytest.mark.parametrize("per_column", [(), (20,)])
def test_qlinear_matmul_is_bit_exact(per_column):
    a = codes((2, 30, 16), "uint8"), scales(()), np.uint8(120)
    b = codes((16, 20), "uint8", 1), scales(per_column, 1), codes(per_column, "uint8")
    assert_agrees("QLinearMatMul", *a, *b, np.float32(0.9), np.uint8(128))


@pytest.mark.parametrize("word", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize(("radix", "group_size"), [(2, 1), (32, 1), (3, 5), (255, 7), (2, 62)])
def test_packing_matches_python_integers(radix, group_size, word):
    layout = {"radix": radix, "group_size": group_size, "axis": 0, "opset": 29}
    x = codes((71, 2), "uint8") % radix
    (packed,) = run_op("Pack", x, output_type=word, **layout)
    width = (radix**group_size - 1).bit_length()
    stream = sum(
        code * radix ** (i % group_size) << i // group_size * width
        for i, code in enumerate(x[:, 1].tolist())
    )
    assert int.from_bytes(packed[:, 1].tobytes(), "little") == stream
    np.testing.assert_array_equal(run_op("Unpack", packed, 71, **layout)[0], x)


@pytest.mark.parametrize(("name", "elements", "size"), GGUF_FORMATS)
def test_gguf_formats_match_the_decoder_that_comes_with_onnx(name, elements, size):
    x = codes(12 * size, "uint8")
    options = {"format": name, "shape": [3, 4 * elements], "opset": 29}
    model, feed = single_node("DequantizePacked", [x], **options)
    with np.errstate(all="ignore"):
        (expected,) = ReferenceEvaluator(model).run(None, feed)
    np.testing.assert_array_equal(run_op("DequantizePacked", x, **options)[0], expected)


X, BYTES, ONE = draw((2, 6)), codes((2, 6), "uint8"), np.float32(1)


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message", "suspect"),
    [
        ("QuantizeLinear", [X, scales(2)], {}, "{1} is [2], and must be [6]", Dim(1, 0)),
        ("QuantizeLinear", [X, scales(6), BYTES[0, 0]], {}, "must have rank 1", Dim(2)),
        ("QuantizeLinear", [X, scales((2, 3))], {"block_size": 4}, "must be [2,2]", Dim(1, 1)),
        ("QuantizeLinear", [X, ONE], {"block_size": -1}, "must not be negative", None),
        ("QuantizeLinear", [X, ONE, np.int8(0)], {"output_dtype": 2}, "and {2} is int8", None),
        ("QuantizeLinear", [X, ONE], {"output_dtype": 1}, "not a quantized type", None),
        ("DequantizeLinear", [BYTES, ONE], {"output_dtype": 2}, "would be uint8", None),
        ("MatMulInteger", [BYTES, BYTES.T, BYTES[0]], {}, "{2} is [6], and must be [2]", Dim(2, 0)),
        ("Pack", [np.uint8([1, 4])], {"bits": 2}, "4 at [1], which is no code", Element(0, 1)),
        ("Pack", [BYTES], {"bits": 2, "radix": 4}, "either bits, or both", None),
        ("Pack", [BYTES], {"radix": 256, "group_size": 8}, "within int64", None),
        ("Unpack", [BYTES, 5], {"bits": 2}, "5 codes fill 2 words", Element(1, 0)),
        ("Unpack", [BYTES, -1], {"bits": 2}, "must not be negative", Element(1, 0)),
        ("Unpack", [np.uint8([243]), 5], {"radix": 3, "group_size": 5}, "0 to 242", Element(0)),
        ("DequantizePacked", [BYTES[0]], {"format": "gguf:q4_0", "shape": [32]}, "18", Dim(0, 0)),
        ("DequantizePacked", [BYTES[0]], {"format": "gguf:q4_0", "shape": [6]}, "of 32", None),
    ],
)
def test_failures(op, inputs, options, message, suspect):
    assert_fails(op, inputs, {"opset": 29} | options, message, suspect)


@pytest.mark.parametrize(("op", "x"), [("QuantizeLinear", X), ("DequantizeLinear", BYTES)])
def test_a_scale_per_channel_before_opset_13_runs_with_a_warning(op, x):
    inputs = x, scales(6), BYTES[0]
    [remark] = remarks(op, *inputs, opset=10)
    assert "one value before opset 13" in remark.message
    assert_agrees(op, *inputs, opset=10)
