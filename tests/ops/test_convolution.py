"""Convolutions of every kind."""

import tracemalloc

import numpy as np
import pytest

from dice import Dice
from kernel_calls import assert_fails, draw, remarks
from onnx_inspect.ops.call import Dim
from onnx_inspect.ops.kernels import convolve
from oracle import assert_agrees, assert_same, run_op


@pytest.fixture(params=["whole", "in tiny blocks"])
def blocks(request, monkeypatch):
    if request.param != "whole":
        monkeypatch.setattr(convolve, "_BLOCK", 32)
        monkeypatch.setattr(convolve, "_FEWEST_COLUMNS", 7)


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("seed", range(80))
def test_conv(seed):
    dice = Dice(seed)
    window, image = dice.window(dice.pick(1, 2, 2, 3))
    group, channels, maps = dice.pick(1, 1, 3), dice.pick(1, 2, 6), dice.pick(1, 1, 3)
    x = dice.floats(dice.pick(0, 1, 1, 3), group * channels, *image)
    w, b = dice.floats(group * maps, channels, *window["kernel_shape"]), dice.floats(group * maps)
    assert_agrees("Conv", x, w, dice.maybe(b), group=group, opset=dice.pick(7, 11, 22), **window)


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("seed", range(60))
def test_conv_transpose(seed):
    dice = Dice(seed)
    window, image = dice.window(rank := dice.pick(1, 2, 2, 3))
    group, channels, maps = dice.pick(1, 1, 3), dice.pick(1, 2), dice.pick(1, 2, 5)
    x = dice.floats(dice.pick(0, 1, 1, 2), group * channels, *image)
    w, b = dice.floats(group * channels, maps, *window["kernel_shape"]), dice.floats(group * maps)
    window["output_padding"] = dice.maybe(dice.ints(0, np.array(window["strides"]) - 1, rank))
    window["output_shape"] = dice.pick(None, None, ((np.array(image) - 1) * window["strides"] + 1))
    options = {"group": group, "opset": dice.pick(7, 11, 22), **window}
    assert_agrees("ConvTranspose", x, w, dice.maybe(b), **options)


@pytest.mark.parametrize(
    ("x", "w", "group"),
    [
        ((1, 2, 70_000), (2, 1, 5), 2),
        ((2, 24, 90, 70), (4, 24, 3, 3), 1),
        ((1, 8, 90, 70), (32, 8, 3, 3), 1),
        ((2, 300, 9, 9), (300, 1, 5, 5), 300),
        ((2, 6, 5, 5), (4, 3, 1, 1), 2),
    ],
)
def test_large_strided_inputs_and_doubles(x, w, group):
    x, w = draw(x)[..., ::-1], np.asfortranarray(draw(w))
    assert_agrees("Conv", x, w, group=group)
    (precise,) = run_op("Conv", x.astype("f8"), w.astype("f8"), group=group)
    assert_same([precise.astype("f4")], run_op("Conv", x, w, group=group))


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize(("maps", "group"), [(4, 4), (1, 1), (16, 1)])
def test_a_bad_pixel_reaches_its_own_windows_alone(poison, maps, group):
    x, w = np.ones((2, 4, 12, 12), "f4"), np.ones((maps, 4 // group, 3, 3), "f4")
    x[0, 1, 5, 11] = poison
    expected = np.zeros((2, maps, 10, 10), "f4")
    expected[0, 1 if group > 1 else slice(None), 3:6, 9] = poison
    np.testing.assert_array_equal(run_op("Conv", x, w, group=group)[0], expected + w[0].size)


def test_patches_are_never_all_in_memory():
    x, w = np.ones((1, 4, 9, 200, 200), "f4"), np.ones((4, 4, 7, 7, 7), "f4")
    tracemalloc.start()
    (y,) = run_op("Conv", x, w, strides=[1, 1, 2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (y == w[0].size).all()
    assert peak < y.nbytes * w[0].size / len(w) / 10


def test_same_padding_where_onnxruntime_departs_from_the_spec():
    x = np.float32([[[1, 2, 3]]])
    (y,) = run_op("Conv", x, np.float32([[[1, 10]]]), auto_pad="SAME_UPPER", dilations=[2])
    assert y.tolist() == [[[20, 31, 2]]]
    (y,) = run_op("ConvTranspose", x, np.float32([[[1]]]), auto_pad="SAME_UPPER", strides=[2])
    assert y.tolist() == [[[1, 0, 2, 0, 3, 0]]]


def test_no_channels_leave_the_bias():
    (y,) = run_op("Conv", draw((1, 0, 3)), draw((2, 0, 2)), np.float32([5, 6]))
    assert y.tolist() == [[[5, 5], [6, 6]]]


@pytest.mark.parametrize("seed", range(20))
def test_quantized_conv(seed):
    dice = Dice(seed)
    window, image = dice.window(dice.pick(1, 2))
    window["group"] = group = dice.pick(1, 2)
    x = dice.rng.integers(256, size=(2, 3 * group, *image), dtype="u1")
    w = dice.rng.integers(256, size=(4, 3, *window["kernel_shape"]), dtype="u1")
    x_zero, w_zero, y_zero = np.uint8(dice.ints(100, 150, 3))
    assert_agrees("ConvInteger", x, w, dice.maybe(x_zero), dice.maybe(w_zero), **window)
    w_scale = dice.pick(np.float32(0.01), np.float32([0.01, 0.02, 0.005, 0.03]))
    inputs = [x, np.float32(0.1), x_zero, w, w_scale, w_zero, np.float32(0.7), y_zero]
    assert_agrees("QLinearConv", *inputs, dice.maybe(np.int32(dice.ints(-999, 999, 4))), **window)


@pytest.mark.parametrize("channels", [259, 40_001])
def test_integer_sums_are_exact_past_float32_and_wrap_past_int32(channels):
    x = np.full((1, channels, 1), 255, "u1")
    assert run_op("ConvInteger", x, x)[0].item() == np.int64(channels * 255**2).astype("i4")


@pytest.mark.parametrize(("group", "offset_group"), [(1, 1), (1, 2), (2, 1), (4, 2)])
def test_deform_conv(group, offset_group):
    offset, mask = draw((2, offset_group * 12, 3, 6)), draw((2, offset_group * 6, 3, 6), seed=1)
    inputs = [draw((2, 4, 6, 7)), draw((4, 4 // group, 2, 3)), offset, draw(4), mask]
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 2, 0, 1]}
    assert_agrees("DeformConv", *inputs, group=group, offset_group=offset_group, opset=22, **window)


def test_forbidden_forms_with_one_meaning_warn():
    x = draw((1, 1, 3))
    assert "auto_pad decides" in remarks("Conv", x, x, auto_pad="VALID", pads=[1, 1])[0].message
    assert "spatial axes" in remarks("ConvTranspose", x, x, output_shape=[1, 1, 5])[0].message
    assert not remarks("Conv", x, x, auto_pad="VALID", pads=[0, 0])


@pytest.mark.parametrize(
    ("op", "shapes", "options", "message", "suspect"),
    [
        (
            "Conv",
            [(1, 8, 8, 3), (4, 3, 1, 1)],
            {},
            "8 channels, and {1} [4,3,1,1] takes 3",
            Dim(0, 1),
        ),
        ("Conv", [(3, 8, 8), (4, 3, 1, 1)], {}, "has rank 3, and must have rank 4", Dim(0)),
        (
            "Conv",
            [(1, 1, 2), (1, 1, 5)],
            {},
            "spans 5 along axis 2, where {0} has size 2",
            Dim(0, 2),
        ),
        ("Conv", [(1, 2, 2), (3, 1, 1)], {"group": 2}, "does not split into 2 groups", Dim(1, 0)),
        ("Conv", [(1, 1, 2), (3, 1, 1), (2,)], {}, "{2} is [2], and must be [3]", Dim(2, 0)),
        ("Conv", [(1, 1, 2)] * 2, {"kernel_shape": [1]}, "holds kernels of [2]", Dim(1)),
        ("Conv", [(1, 1, 2)] * 2, {"strides": [0]}, "each must be at least 1", None),
        ("Conv", [(1, 1, 2)] * 2, {"pads": [1]}, "call for a list of 2", Dim(0)),
        ("Conv", [(1, 1, 2)] * 2, {"pads": [10**14, 0]}, "needs 400 TB", Dim(0)),
        ("ConvTranspose", [(1, 2, 2), (3, 1, 1)], {}, "2 channels", Dim(0, 1)),
        ("ConvTranspose", [(1, 1, 2)] * 2, {"pads": [2, 2]}, "would have size -1", Dim(0, 2)),
        ("ConvTranspose", [(1, 1, 2)] * 2, {"output_padding": [1]}, "less than the stride", None),
        ("DeformConv", [(1, 1, 2)] * 3, {}, "must be [1,2,1]", Dim(2, 1)),
    ],
)
def test_failures(op, shapes, options, message, suspect):
    assert_fails(op, [draw(shape) for shape in shapes], options, message, suspect)


def test_col2im_needs_every_block():
    assert_fails("Col2Im", [draw((1, 4, 3)), [3, 3], [2, 2]], {}, "needs [N,C*4,4]", Dim(0, 2))
