"""Weights of a few bits, against onnxruntime."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest

import onnx_inspect as oi
from dice import Dice
from fused_nodes import assert_defined, fused_model
from rewriting import assert_declines

dice = Dice(0)
IS_OLD = onnxruntime.__version__.startswith("1.23.")


def packed(*shape):
    return dice.rng.integers(0, 256, shape).astype(np.uint8)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", [None, "packed", "floats"])
@pytest.mark.parametrize("rows", [32, 40])
def test_matmul(bits, zeros, rows):
    if bits == 2 and IS_OLD:
        pytest.skip("this onnxruntime multiplies only 4 and 8 bits")
    if zeros == "floats" and bits != 4:
        pytest.skip("onnxruntime takes float zero points only with 4 bits")
    blocks = -(-rows // 16)
    points = {"packed": packed(5, -(-blocks * bits // 8)), "floats": dice.floats(5, blocks) + 8}
    weights = packed(5, blocks, 2 * bits), dice.floats(5, blocks), points.get(zeros)
    inputs = dice.floats(2, 3, rows), *weights, None, dice.floats(5) if zeros else None
    layout = {"K": rows, "N": 5, "bits": bits, "block_size": 16}
    assert_defined("MatMulNBits", *inputs, stored=(1, 2, 3, 5), opsets=(11, 21), **layout)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_matmul_with_flat_scales_and_rows_in_any_block(dtype):
    groups = dice.rng.permutation(np.arange(32, dtype=np.int32) // 16)
    a, scales = dice.floats(3, 32).astype(dtype), dice.floats(8).astype(dtype)
    zeros = dice.floats(8).astype(dtype)  # Beside groups, onnxruntime ignores packed ones.
    inputs = a, packed(4, 2, 8), scales, zeros, groups
    tolerance = 1e-5 if dtype == np.float32 else 2e-3
    assert_defined("MatMulNBits", *inputs, K=32, N=4, block_size=16, tolerance=tolerance)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_gather_from_bytes(bits, has_zeros):
    if bits == 2 and IS_OLD:
        pytest.skip("this onnxruntime gathers only 4 and 8 bits")
    blocks = 2 if IS_OLD else 3  # It does not start each row's zero points at a new byte.
    zeros = packed(6, -(-blocks * bits // 8)) if has_zeros else None
    inputs = packed(6, 2 * blocks * bits), np.int64([[5, 0], [-2, 5]]), dice.floats(6, blocks)
    assert_defined(
        "GatherBlockQuantized", *inputs, zeros, stored=(0, 2, 3), bits=bits, block_size=16
    )


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("gather_axis", "axis"), [(0, 1), (1, 0), (0, 0), (-1, 1)])
def test_gather_from_4_bit_types(dtype, gather_axis, axis):
    blocks = (2, 20) if axis == 0 else (20, 2)
    zeros = packed(*blocks).astype(dtype) if gather_axis < 1 else None
    inputs = packed(20, 20).astype(dtype), np.int32([[17, 0, -2]]), dice.floats(*blocks), zeros
    axes = {"gather_axis": gather_axis, "quantize_axis": axis, "block_size": 16}
    assert_defined("GatherBlockQuantized", *inputs, stored=(0, 2, 3), opsets=(21,), **axes)


def test_4_bit_types_at_an_opset_without_them_run_in_onnxruntime_and_say_so():
    inputs = packed(4, 16).astype(ml_dtypes.uint4), np.int64([1]), dice.floats(4, 1)
    session = oi.open(*fused_model("GatherBlockQuantized", inputs, stored=(0, 2), block_size=16))
    messages = [finding.message for finding in oi.diagnose(session).findings]
    assert any("ran in onnxruntime" in m and "uint4 only from opset 21" in m for m in messages)


def test_packed_zero_points_beside_groups_are_not_lowered():
    inputs = dice.floats(3, 32), packed(4, 2, 8), dice.floats(8), packed(4), np.zeros(32, np.int32)
    model, _ = fused_model("MatMulNBits", inputs, K=32, N=4, block_size=16)
    assert_declines("lower-fused", model, "g_idx")
