"""Regions of interest, NonMaxSuppression and ImageDecoder."""

import io

import numpy as np
import pytest
from PIL import Image

from dice import Dice
from kernel_calls import assert_fails, draw, remarks
from onnx_inspect.ops.call import Dim, Element
from oracle import assert_agrees, run_op


@pytest.mark.parametrize("seed", range(16))
def test_regions_in_and_beyond_the_image(seed):
    dice = Dice(seed)
    x, images, scale = dice.floats(2, 2, 8, 9), [0, 1, 1], dice.pick(1.0, 0.5)
    rois = np.sort(dice.rng.uniform(-4, 14, (3, 2, 2)), 1).reshape(3, 4).astype("f4")
    options = {"mode": dice.pick("avg", "max"), "opset": dice.pick(10, 16), "spatial_scale": scale}
    bins = {"output_height": 2, "output_width": 3, "sampling_ratio": dice.pick(0, 1, 2)}
    assert_agrees("RoiAlign", x, rois, images, **bins, **options)
    rois = np.column_stack([np.float32(images), rois])
    assert_agrees("MaxRoiPool", x, rois, pooled_shape=dice.ints(1, 4, 2), spatial_scale=scale)


@pytest.mark.parametrize("seed", range(16))
def test_suppression_with_ties_and_flat_boxes(seed):
    dice = Dice(seed)
    boxes, scores = np.float32(dice.ints(0, 5, (2, 20, 4))), np.float32(dice.ints(0, 8, (2, 3, 20)))
    limits = (
        [dice.pick(0, 3, 50)],
        np.float32([dice.pick(0, 0.25, 0.5)]),
        dice.maybe(np.float32([4])),
    )
    assert_agrees("NonMaxSuppression", boxes, scores, *limits, center_point_box=dice.pick(0, 1))


X, BOXES = draw((2, 1, 4, 4)), draw((1, 3, 4))


@pytest.mark.parametrize(
    ("op", "inputs", "message", "suspect"),
    [
        ("RoiAlign", [X, draw((2, 4)), [0, 2]], "puts region 1 in image 2", Element(2, 1)),
        ("RoiAlign", [X, np.float32([[0, 0, np.nan, 1]]), [0]], "holds nan", Element(1, 2)),
        ("RoiAlign", [X, draw((1, 5)), [0]], "must be [1,4]", Dim(1, 1)),
        ("NonMaxSuppression", [BOXES, draw((1, 3, 2))], "must be [1,3,3]", Dim(1, 2)),
        ("NonMaxSuppression", [BOXES, draw((1, 1, 3)), 1, np.float32(50)], "0 to 1", Element(3, 0)),
    ],
)
def test_failures(op, inputs, message, suspect):
    assert_fails(op, inputs, {}, message, suspect)


def encoded(pixels, format):
    Image.fromarray(pixels).save(file := io.BytesIO(), format)
    return np.frombuffer(file.getvalue(), np.uint8)


def test_deep_gray_is_scaled_to_8_bits():
    stream = encoded(np.uint16([[0, 0x8000, 0xFFFF]]), "PNG")
    (image,) = run_op("ImageDecoder", stream, pixel_format="Grayscale")
    assert image.tolist() == [[[0], [128], [255]]]


def test_what_cannot_be_decoded_gives_an_empty_image():
    pixels = draw((20, 20), np.uint8)
    for stream in (np.uint8([1, 2, 3]), encoded(pixels, "PNG")[:80], encoded(pixels, "GIF")):
        assert run_op("ImageDecoder", stream)[0].shape == (0, 0, 3)
        assert "not an image" in remarks("ImageDecoder", stream)[0].message
