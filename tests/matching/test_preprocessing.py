"""Naming the preprocessing with which saved values agree."""

import shlex

import numpy as np
import onnx
import pytest
from PIL import Image, ImageOps

import onnx_inspect as oi
from onnx_inspect.cli import main
from oracle import parse, run_onnxruntime

MODEL = """g (float[1,3,28,28] x) => (float[1,3,7,7] y)
{ a = AveragePool<kernel_shape=[4,4], strides=[4,4]>(x) [act] y = Softsign(a) }"""
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
BILINEAR, BICUBIC = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC


def classifier(photo):
    return (np.array(photo.resize((48, 32), BICUBIC))[2:30, 10:38] / 255 - MEAN) / STD


def detector(photo):
    boxed = ImageOps.expand(photo.resize((28, 19), BILINEAR), (0, 4, 0, 5), (114,) * 3)
    return np.array(boxed)[..., ::-1]


def saved(prepare, folder):
    pixels = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
    (photo := Image.fromarray(pixels).resize((60, 40))).save(folder / "photo.png")
    x = prepare(photo).transpose(2, 0, 1)[None].astype("f4")
    return run_onnxruntime(parse(MODEL), {"x": np.ascontiguousarray(x)})[0]


@pytest.mark.parametrize("prepare", [classifier, detector])
def test_the_options_that_are_named_agree(prepare, tmp_path):
    np.savez(tmp_path / "y.npz", y=saved(prepare, tmp_path))
    onnx.save(parse(MODEL), model := str(tmp_path / "m.onnx"))
    session = oi.open(model, tmp_path / "photo.png")
    [fault] = oi.check_expected(session, tmp_path / "y.npz").faults
    assert (fault.node, fault.causes) == (None, ("x",))
    options = shlex.split(fault.advice.removeprefix("they agree with "))
    files = ["--inputs", str(tmp_path / "photo.png"), "--expected", str(tmp_path / "y.npz")]
    assert main(["compare", model, *files, *options]) == 0


def test_a_faulty_model_keeps_the_blame(tmp_path):
    y = saved(lambda photo: np.array(photo.resize((28, 28), BILINEAR)) / 255, tmp_path)
    session = oi.open(parse(MODEL.replace("Softsign", "Tanh")), tmp_path / "photo.png")
    [fault] = oi.check_expected(session, {"y": y}).faults
    assert fault.node == "act"
    assert "--image" not in (fault.advice or "")
