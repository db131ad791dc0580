"""The measures of difference, against values worked out by hand."""

import math

import numpy as np
import pytest

from onnx_inspect.tensors.difference import difference


def floats(*values):
    return np.array(values, np.float32)


def test_the_measures():
    found = difference(floats(3, 4, 0), floats(3, 0, 0))
    assert (found.absolute, found.relative, found.differing) == (4, 1, 1)
    assert (found.worst, found.elements) == ((1,), (4, 0))
    assert found.cosine == pytest.approx(3 / 5)


def test_the_worst_element_of_a_large_tensor():
    a = np.zeros((300, 1000), np.float32)
    b = a.copy()
    b[1, 2], b[250, 7] = 1, -2
    assert difference(a, b).worst == (250, 7)


@pytest.mark.parametrize(
    ("a", "b", "absolute"),
    [
        (floats(np.nan, np.inf), floats(np.nan, np.inf), 0),
        (floats(np.nan), floats(1), math.inf),
        (floats(np.inf), floats(-np.inf), math.inf),
        (floats(1), floats(1, 1), math.inf),
        (floats(1), np.ones(1), math.inf),
        (np.array([2**62]), np.array([2**62 + 1]), 1),
        (np.array([0], np.uint8), np.array([255], np.uint8), 255),
        (np.array(["a"], object), np.array(["b"], object), 1),
        ([floats(1), floats(2)], [floats(1), floats(5)], 3),
        ({1: 0.5, 2: 0.25}, {2: 0.25, 1: 1.0}, 0.5),
        (floats(), floats(), 0),
        (None, floats(1), math.inf),
    ],
)
def test_every_kind_of_value(a, b, absolute):
    assert difference(a, b).absolute == difference(b, a).absolute == absolute


@pytest.mark.parametrize("fill", [np.finfo(np.float32).min, -1e9])
def test_a_masks_fill_is_not_the_scale(fill):
    assert difference(floats(fill, 1), floats(fill, 2)).relative == 0.5
    assert difference(floats(fill, 1), floats(fill / 2, 2)).scale == -np.float32(fill)


@pytest.mark.parametrize("scale", [1e-30, 1e-10, 1, 1e7])
@pytest.mark.parametrize("noise", [0, 1e-6, 1e-3, 1, 1e3])
def test_float32_measures_as_float64_does(scale, noise):
    rng = np.random.default_rng(0)
    a = (scale * rng.normal(size=70_000)).astype(np.float32)
    b = (a * (1 + noise * rng.normal(size=a.size))).astype(np.float32)
    found, x, y = difference(a, b), a.astype(float), b.astype(float)
    assert (found.absolute, found.differing) == (abs(x - y).max(), (x != y).sum())
    assert found.scale == max(abs(x).max(), abs(y).max())
    cosine = x @ y / np.sqrt((x @ x) * (y @ y))
    assert 1 - found.cosine == pytest.approx(1 - cosine, rel=1e-3, abs=1e-14)


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8", "int64"])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0), (2, 1, 0)])
def test_the_layout_in_memory_changes_no_measure(dtype, order):
    rng = np.random.default_rng(0)
    first = rng.integers(50, 100, (70, 41, 53)).astype(dtype).transpose(order)[::-1]
    second = first.copy()
    second[3, 5, 7] += 1
    second[30, 20, 10] += 2
    a, b = first.ravel().astype(float), second.ravel().astype(float)
    for found in difference(first, second), difference(second, first).swapped():
        assert (found.absolute, found.differing, found.worst) == (2, 2, (30, 20, 10))
        assert found.scale == b.max()
        assert found.cosine == pytest.approx(a @ b / np.sqrt((a @ a) * (b @ b)), abs=1e-12)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0), (2, 1, 0)])
@pytest.mark.parametrize("shape", [(7, 4, 5), (70, 41, 53)])
@pytest.mark.parametrize("wrong", [2, np.nan])
def test_the_first_of_equal_differences_is_named_in_any_layout(order, shape, wrong):
    first = np.full(shape, 2.125, np.float32).transpose(order)
    is_wrong = np.random.default_rng(0).random(first.shape) < 0.1
    is_wrong[0] = False
    found = difference(first, np.where(is_wrong, np.float32(wrong), first))
    assert found.worst == tuple(np.argwhere(is_wrong)[0])
