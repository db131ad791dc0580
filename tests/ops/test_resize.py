"""Resize, Upsample and GridSample."""

import numpy as np
import pytest

from dice import Dice
from kernel_calls import assert_fails, draw
from onnx_inspect.ops.call import Dim, Element
from oracle import assert_agrees, assert_same, run_onnxruntime, run_op, single_node

TRANSFORMS = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]


@pytest.mark.parametrize("seed", range(50))
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(mode, seed):
    dice = Dice(seed)
    opset, x = dice.pick(11, 13, 18, 19), dice.floats(dice.pick(1, 2), 2, *dice.ints(1, 9, 2))
    transforms = TRANSFORMS + ["half_pixel_symmetric"] * (opset == 19 and mode != "nearest")
    transforms += ["tf_half_pixel_for_nn"] * (opset == 11 and mode == "nearest")
    options = {"opset": opset, "coordinate_transformation_mode": dice.pick(*transforms)}
    if mode == "nearest":
        options["nearest_mode"] = dice.pick(*ROUNDINGS[: 1 if opset == 11 else 4])
    elif opset >= 18:
        options["antialias"] = dice.pick(0, 1)
    if mode == "cubic":
        options |= {"exclude_outside": dice.pick(0, 1), "cubic_coeff_a": dice.pick(-0.5, -0.75)}
    none = np.float32([]) if opset == 11 else None
    scales = np.float32([1, 1, *dice.rng.choice([1 / 3, 0.5, 0.6, 0.7, 1, 2, 2.5, 3], 2)])
    target = dice.pick([scales], [none, [*x.shape[:2], *dice.ints(1, 14, 2)]])
    assert_agrees("Resize", x, none, *target, mode=mode, **options)


@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
@pytest.mark.parametrize("axes", [[2, 3], [3, 2]])
def test_axes_and_aspect_ratio(axes, policy):
    options = {"axes": axes, "keep_aspect_ratio_policy": policy, "mode": "linear"}
    inputs = [draw((1, 2, 4, 7)), None, None, [9, 5]]
    expected = run_onnxruntime(*single_node("Resize", inputs, **options))
    assert_same(run_op("Resize", *inputs, **options), expected)
    assert_same(run_op("Resize", *inputs, **options | {"axes": np.subtract(axes, 4)}), expected)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("scales", [[1, 1, 2, 3], [1, 1, 1.5, 1], [1, 1, 1.1, 1.1]])
def test_older_forms(mode, scales):
    x, scales = draw((1, 2, 4, 5)), np.float32(scales)
    assert_agrees("Upsample", x, scales=scales.tolist(), mode=mode, opset=7)
    assert_agrees("Upsample", x, scales, mode=mode, opset=9)
    assert_agrees("Resize", x, 1 / scales, mode=mode, opset=10)


def test_nearest_ties():
    options = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    x = np.arange(208, dtype="f4")
    assert_agrees("Resize", x[:66], None, np.float32([174 / 66]), **options)
    # From sizes, onnxruntime rounds the ratio to float32, and so takes 103 in place of 104.
    (y,) = run_op("Resize", x, None, None, [14], **options)
    assert y.tolist() == [i * 208 // 14 for i in range(14)]


def test_a_crop_shrinks_the_size_that_scales_give():
    options = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
    x, roi = np.float32([0, 1, 2, 3, 4, 5]), np.float32([0.25, 0.75])
    assert run_op("Resize", x, roi, np.float32([1]), **options)[0].tolist() == [1.25, 2.5, 3.75]


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_a_pixel_without_weight_takes_no_part(mode):
    options = {"mode": mode, "coordinate_transformation_mode": "align_corners"}
    (y,) = run_op("Resize", np.float32([1, np.inf, 3]), None, None, [5], **options)
    assert y.tolist() == [1, np.inf, np.inf, np.inf, 3]


def test_integers_are_rounded_and_never_wrap():
    inputs = [np.uint8([0, 0, 255, 255]), None, None, [8]]
    assert run_op("Resize", *inputs, mode="linear")[0].tolist() == [0, 0, 0, 64, 191, 255, 255, 255]
    assert run_op("Resize", *inputs, mode="cubic")[0].tolist() == [0, 0, 0, 58, 197, 255, 255, 255]


def test_nearest_moves_any_type():
    for x in (np.array(["a", "b"], object), np.array([True, False]), np.int64([2**62 + 1, 1])):
        assert run_op("Resize", x, None, None, [4])[0].tolist() == x.repeat(2).tolist()


@pytest.mark.parametrize(
    ("inputs", "message", "suspect"),
    [
        ([], "neither holds a value", None),
        ([np.float32([1, 1]), [2, 2]], "only one of", None),
        ([np.float32([2])], "one value for each of the axes [0,1]", Dim(2)),
        ([np.float32([1, 0])], "scale of axis 1 is 0", Element(2, 1)),
        ([None, [2, -1]], "cannot be resized to -1", Element(3, 1)),
        ([None, [10**7, 10**7]], "needs 400 TB", Element(3)),
    ],
)
def test_failures(inputs, message, suspect):
    assert_fails("Resize", [draw((2, 2)), None, *inputs], {}, message, suspect)


def test_an_attribute_is_no_suspect():
    assert_fails("Upsample", [draw(2)], {"opset": 7, "scales": [0.5]}, "at least 1", None)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode, padding_mode, align_corners):
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    for image in [(4, 5), (1, 3)] + [(3, 2, 4)] * (mode != "cubic"):
        grid = draw((2, *[4] * len(image), len(image))) / 2
        assert_agrees("GridSample", draw((2, 3, *image)), grid, **options)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_a_nan_point_samples_nan_and_a_far_one_zero(mode):
    grid = np.float32([[[np.nan], [np.inf], [-1e30], [0]]])
    (y,) = run_op("GridSample", np.float32([[[1, 2, 3]]]), grid, mode=mode)
    np.testing.assert_array_equal(y.ravel(), [np.nan, 0, 0, 2])
