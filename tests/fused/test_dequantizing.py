"""Quantized and packed values as the numbers that they stand for."""

import numpy as np
import pytest

import onnx_inspect as oi
from fused_nodes import fused_model
from terminal import opened

BYTES = np.uint8([[0x21] * 8, [0xF8] * 8])
SCALES = np.float32([[0.5], [2]])
NUMBERS = np.float32([[-3.5, -3] * 8, [0, 14] * 8])


def packed_product():
    inputs = np.ones((1, 12), np.float32), BYTES[:, None], SCALES
    return fused_model("MatMulNBits", inputs, stored=(1, 2), K=12, N=2, block_size=16)


def test_packed_weights_of_a_product():
    numbers = oi.dequantized(oi.open(*packed_product()), "x1")
    np.testing.assert_array_equal(numbers, NUMBERS.T[:12])


def test_a_packed_table():
    inputs = BYTES, np.int64([1]), SCALES
    session = oi.open(*fused_model("GatherBlockQuantized", inputs, stored=(0, 2), block_size=16))
    np.testing.assert_array_equal(oi.dequantized(session, "x0"), NUMBERS)


STEPS, EACH = np.uint8([[1, 2], [3, 4]]), (np.float32([1, 10]), np.uint8([1, 0]))
ONE = np.float32(0.5), np.uint8(2)
BY_ROW, BY_COLUMN, ALIKE = [[0, 1], [30, 40]], [[0, 20], [2, 40]], [[-0.5, 0], [0.5, 1]]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "name", "numbers"),
    [
        ("DequantizeLinear", (STEPS, *EACH), {"axis": 0}, "x0", BY_ROW),
        ("DynamicQuantizeMatMul", (SCALES.T, STEPS, *EACH), {}, "x1", BY_COLUMN),
        ("QGemm", (STEPS, *ONE, STEPS, *EACH), {"transB": 1}, "x3", BY_ROW),
        ("QGemm", (STEPS, *ONE, STEPS, *EACH), {}, "x0", ALIKE),
        ("QLinearAdd", (STEPS, *ONE, STEPS, *ONE, *ONE), {}, "x3", ALIKE),
        ("QLinearConcat", (*ONE, STEPS, *ONE), {"axis": 0}, "x2", ALIKE),
    ],
)
def test_operands_with_a_scale(op, inputs, attributes, name, numbers):
    session = oi.open(*fused_model(op, inputs, **attributes))
    assert oi.dequantized(session, name).tolist() == numbers


def test_a_value_that_is_not_quantized():
    with pytest.raises(oi.InspectError, match="no node reads 'x2' together with a scale"):
        oi.dequantized(oi.open(*packed_product()), "x2")


async def test_the_value_pane_turns_between_bytes_and_numbers():
    async with opened(*packed_product()) as terminal:
        await terminal.press(",")
        assert "248" in terminal.text
        await terminal.press("Q")
        assert "x1 · dequantized" in terminal.text
        assert "min -3.5  max 14" in terminal.text
        await terminal.press("Q")
        assert "248" in terminal.text
        assert "dequantized" not in terminal.text
