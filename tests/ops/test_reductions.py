"""Reductions, running totals, rankings and Softmax."""

import numpy as np
import pytest

from kernel_calls import assert_fails, draw, remarks
from onnx_inspect.ops.call import Dim, Element
from oracle import assert_agrees, run_op

REDUCTIONS = ["Sum", "Mean", "Prod", "Max", "Min", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]


def random_shape(rng, least_rank=0):
    return tuple(rng.integers(1, 5, rng.integers(least_rank, 5)).tolist())


@pytest.mark.parametrize("opset", [7, 11, 13, 18, 21])
@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions_agree(name, opset):
    rng = np.random.default_rng([opset, REDUCTIONS.index(name)])
    exact = name in ("Sum", "Mean", "Max", "Min", "L1", "SumSquare")
    for case in range(12):
        dtype = rng.choice(["float32", "float64", "int32", "int64"][: 4 if exact else 2])
        x = draw(random_shape(rng), dtype, case)
        x = abs(x) if name == "LogSum" else x
        axes = [
            int(axis - x.ndim * rng.integers(2))
            for axis in rng.permutation(x.ndim)[: rng.integers(x.ndim + 1)]
        ]
        options = {"opset": opset, "keepdims": int(rng.integers(2))}
        if opset >= (13 if name == "Sum" else 18):
            noop = int(rng.integers(2))
            assert_agrees(f"Reduce{name}", x, np.int64(axes), noop_with_empty_axes=noop, **options)
        else:
            assert_agrees(f"Reduce{name}", x, **options, **({"axes": axes} if axes else {}))


@pytest.mark.parametrize(
    ("name", "dtype", "value"),
    [
        *[(name, "float32", 0) for name in ("Sum", "L1", "L2", "SumSquare")],
        *[(name, "float16", -np.inf) for name in ("Max", "LogSum", "LogSumExp")],
        ("Prod", "int32", 1),
        ("Max", "int64", -(2**63)),
        ("Min", "uint64", 2**64 - 1),
        ("Min", "bool", True),
    ],
)
def test_reducing_an_empty_axis(name, dtype, value):
    (y,) = run_op(f"Reduce{name}", np.zeros((2, 0), dtype), np.int64([-1]), keepdims=0)
    assert (y.dtype, y.tolist()) == (dtype, [value] * 2)


@pytest.mark.parametrize("axis", [0, 1])
def test_long_sums_do_not_drift(axis):
    x = np.full((500_000, 2) if axis == 0 else (2, 500_000), 0.1, np.float32)
    np.testing.assert_allclose(run_op("ReduceMean", x, np.int64([axis]))[0], 0.1, rtol=5e-7)


def test_integer_mean_truncates_and_cannot_overflow():
    x = np.int64([[2**63 - 1, 2**63 - 3], [-3, -4]])
    assert run_op("ReduceMean", x, np.int64([1]), keepdims=0)[0].tolist() == [2**63 - 2, -3]


def test_log_sum_exp_at_the_extremes():
    x = np.float32([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0], [np.nan, 0]])
    expected = [1000 + np.log(2), -np.inf, np.inf, np.nan]
    np.testing.assert_allclose(run_op("ReduceLogSumExp", x, np.int64([1]))[0][:, 0], expected)
    np.testing.assert_allclose(run_op("LogCumSumExp", x, axis=1, opset=29)[0][:, 1], expected)


def test_remarks():
    (wrap,) = remarks("ReduceProd", np.int32([65536, 65536]))
    assert (wrap.kind, wrap.message[:38]) == ("overflow", "the product of {0} does not fit int32 ")
    assert "sum of {0} at [1]" in remarks("CumSum", np.int64([2**62, 2**62]), 0)[0].message
    assert not remarks("ReduceSum", np.int32([2**31 - 1, 5, -5]))
    assert "name an axis twice" in remarks("ReduceSum", draw((2, 2)), [1, -1])[0].message


@pytest.mark.parametrize("case", range(16))
def test_axis_operators_agree(case):
    rng = np.random.default_rng(case)
    x = draw(random_shape(rng, 1), seed=case)
    axis, one, other = int(rng.integers(-x.ndim, x.ndim)), case % 2, case // 2 % 2
    assert_agrees("CumSum", x, np.int32(axis), exclusive=one, reverse=other)
    for op in ("ArgMax", "ArgMin"):
        assert_agrees(op, x.round(), axis=axis, keepdims=one, select_last_index=other)
    for op in ("Softmax", "LogSoftmax", "Hardmax"):
        assert_agrees(op, x, axis=axis, opset=11 + 2 * one)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("k", [0, 1, 5, 60])
def test_top_k_breaks_ties_by_index(k, largest):
    floats = draw((2, 60, 3))
    pairs = np.random.default_rng(k).permutation(60).astype(np.int64)[:, None] // 5
    for x in (floats, floats.astype(np.int32), pairs):
        assert_agrees("TopK", x, np.int64([k]), axis=-2, largest=largest, outputs=2)


def test_top_k_by_attribute():
    assert_agrees("TopK", draw((3, 9)), k=2, opset=9, outputs=2)


def test_softmax_keeps_relative_accuracy_in_every_row():
    x = draw((700, 50)) + np.linspace(-200, 200, 700, dtype=np.float32)[:, None]
    x[::3, 10:] = -np.inf
    for rows in (x, x[340:360], x[200:210]):
        exact = np.exp(rows.astype(float))
        np.testing.assert_allclose(
            run_op("Softmax", rows)[0], exact / exact.sum(1, keepdims=True), rtol=3e-6
        )


def test_softmax_of_a_fully_masked_row_is_nan():
    (y,) = run_op("Softmax", np.float32([[-np.inf, -np.inf], [0, -np.inf], [-3e38, -3e38]]))
    np.testing.assert_array_equal(y, [[np.nan, np.nan], [1, 0], [0.5, 0.5]])
    assert run_op("Softmax", draw((2, 0)))[0].shape == (2, 0)


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message", "suspect"),
    [
        ("ReduceSum", [draw((2, 3)), [2]], {}, "rank 2 (valid: -2 to 1)", Element(1)),
        ("ReduceMean", [np.zeros((2, 0), int)], {}, "axis 1 of {0} [2,0], which is", Dim(0, 1)),
        ("CumSum", [draw(3), 1], {}, "axis 1 is outside {0}", Element(1)),
        ("ArgMax", [draw((0, 2))], {}, "axis 0 of {0} [0,2] is empty", Dim(0, 0)),
        ("TopK", [draw(3), [4]], {"outputs": 2}, "size 3 (valid: 0 to 3)", Element(1, 0)),
        ("Softmax", [draw(3)], {"opset": 11}, "axis 1 is outside {0}", Dim(0)),
    ],
)
def test_failures(op, inputs, options, message, suspect):
    assert_fails(op, inputs, options, message, suspect)


@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2"])
@pytest.mark.parametrize("axis", [0, -1])
def test_a_scalar_reduces_over_its_one_element_with_a_warning(op, axis):
    inputs = np.float32(-3), np.array([axis])
    [remark] = remarks(op, *inputs)
    assert "is a scalar" in remark.message
    assert_agrees(op, *inputs)
