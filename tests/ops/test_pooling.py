"""Pools and MaxUnpool."""

import numpy as np
import pytest

from dice import Dice
from kernel_calls import assert_fails, draw, remarks
from onnx_inspect.ops.call import Dim, Element
from oracle import assert_agrees, run_op


@pytest.mark.parametrize("seed", range(50))
@pytest.mark.parametrize(
    ("op", "ceil_since", "dilations_since"),
    [("MaxPool", 10, 10), ("AveragePool", 10, 19), ("LpPool", 18, 18)],
)
def test_pools(op, ceil_since, dilations_since, seed):
    dice = Dice(seed)
    opset = dice.pick(8, 11, 18, 19, 22)
    options, image = dice.window(dice.pick(1, 2, 3), dilated=opset >= dilations_since)
    x = dice.floats(dice.pick(0, 1, 1, 2), 2, *image)
    if opset >= ceil_since and "pads" in options:
        options["ceil_mode"] = dice.pick(0, 1)
    if op == "MaxPool":
        options |= {"outputs": dice.pick(1, 2), "storage_order": dice.pick(0, 1)}
        x = (3 * x).astype(dice.pick("f4", "f2", "i1")) if opset >= 12 else x
    elif op == "AveragePool":
        options["count_include_pad"] = dice.pick(0, 1)
    else:
        options["p"] = dice.pick(1, 2, 3)
    assert_agrees(op, x, opset=opset, **options)


@pytest.mark.parametrize("op", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
@pytest.mark.parametrize("shape", [(2, 3, 1), (1, 2, 5, 4), (0, 2, 3, 3), (1, 1, 2, 3, 4)])
def test_global_pools(op, shape):
    assert_agrees(op, draw(shape))


def test_nan_wins_its_windows_and_padding_never_does():
    x = np.float32([[[-np.inf, 1, np.nan, 2, 3]]])
    y, indices = run_op("MaxPool", x, kernel_shape=[2], pads=[1, 0], outputs=2)
    np.testing.assert_array_equal(y.ravel(), [-np.inf, 1, np.nan, np.nan, 3])
    assert indices.ravel().tolist() == [0, 1, 2, 2, 4]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"kernel_shape": [2], "strides": [2], "auto_pad": "VALID", "ceil_mode": 1}, [2, 4]),
        ({"kernel_shape": [2], "dilations": [2], "auto_pad": "SAME_UPPER"}, [2, 3, 4, 5, 4]),
        ({"kernel_shape": [1], "strides": [5], "auto_pad": "SAME_UPPER"}, [1]),
        ({"kernel_shape": [6], "strides": [2]}, []),
    ],
)
def test_sizes_where_onnxruntime_departs_from_the_spec(options, expected):
    assert run_op("MaxPool", np.float32([[[1, 2, 3, 4, 5]]]), **options)[0].tolist() == [[expected]]


def test_a_window_that_empties_the_result_warns():
    assert "is empty" in remarks("MaxPool", draw((1, 1, 1)), kernel_shape=[2])[0].message


def test_unpooling_puts_each_maximum_back():
    x, window = draw((2, 2, 5, 5)), {"kernel_shape": [2, 2], "strides": [2, 2]}
    y, indices = run_op("MaxPool", x, outputs=2, **window)
    (back,) = run_op("MaxUnpool", y, indices, x.shape, **window)
    np.testing.assert_array_equal(back, np.where(np.isin(x, y), x, 0))


@pytest.mark.parametrize(
    ("op", "inputs", "message", "suspect"),
    [
        ("MaxPool", [draw((1, 4))], "at least one spatial axis", Dim(0)),
        ("MaxPool", [draw((1, 1, 4, 4))], "call for a list of 2", Dim(0)),
        ("AveragePool", [draw((1, 1, 1))], "spans 3 along axis 2", Dim(0, 2)),
        ("MaxUnpool", [draw((1, 1, 2)), [[[0, 4]]]], "(valid: 0 to 3)", Element(1, 1)),
        ("MaxUnpool", [draw((1, 1, 1)), [[[0]]], [4]], "{2} is [4]", Element(2)),
    ],
)
def test_failures(op, inputs, message, suspect):
    assert_fails(op, inputs, {"kernel_shape": [3]}, message, suspect)
