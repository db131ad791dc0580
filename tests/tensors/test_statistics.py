"""Summaries against NumPy on the whole tensor, with chunks small enough to have seams."""

import ml_dtypes
import numpy as np
import pytest

from dice import Dice
from onnx_inspect.tensors import statistics as module
from onnx_inspect.tensors.statistics import Statistics, histogram, peak, shrink, statistics


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(module, "_CHUNK", 7)


def first(mask):
    return tuple(np.argwhere(mask)[0]) if mask.any() else None


@pytest.mark.parametrize("seed", range(40))
def test_statistics_agree_with_numpy(seed):
    dice = Dice(seed)
    dtype = dice.pick(np.float32, np.float64, np.float16, ml_dtypes.bfloat16)
    tensor = (dice.floats(*dice.ints(2, 9, dice.pick(2, 3))) * 10).astype(dtype)
    tensor.flat[dice.ints(0, tensor.size - 1, 3)] = [dice.pick(0, np.nan, -np.inf) for _ in "abc"]
    tensor = dice.pick(tensor, tensor.T, tensor[::-1])
    whole = tensor.astype(np.float64)
    finite, nans, infinities = whole[np.isfinite(whole)], np.isnan(whole), np.isinf(whole)

    found = statistics(tensor)
    assert (found.count, found.zeros) == (whole.size, (whole == 0).sum())
    assert (found.nans, found.first_nan) == (nans.sum(), first(nans))
    assert (found.infinities, found.first_infinity) == (infinities.sum(), first(infinities))
    assert (found.minimum, found.maximum) == (finite.min(), finite.max())
    assert (found.mean, found.deviation) == pytest.approx((finite.mean(), finite.std()))
    assert abs(whole[found.largest]) == abs(finite).max()
    np.testing.assert_equal(peak(tensor), abs(whole).max())
    assert histogram(tensor, -64, 64, 8).tolist() == np.histogram(finite, 8, (-64, 64))[0].tolist()


def test_what_has_no_finite_number_has_no_range():
    assert statistics(np.zeros((0, 3))) == Statistics(0)
    assert statistics(np.array(["a", "b"], object)) == Statistics(2)
    assert statistics(np.array(np.nan)) == Statistics(1, nans=1, first_nan=())
    assert peak(np.zeros(0)) == 0


def test_the_ends_of_a_type_neither_round_nor_overflow():
    integers = statistics(np.int64([2**63 - 1, -(2**63), 0]))
    assert (integers.minimum, integers.maximum, integers.largest) == (-(2**63), 2**63 - 1, (1,))
    huge = np.float64([1.5e308, -1.5e308] * 5)
    assert statistics(huge).deviation == pytest.approx(1.5e308)
    assert histogram(huge, -1.5e308, 1.5e308, 3).tolist() == [5, 0, 5]


@pytest.mark.parametrize(
    ("tensor", "low", "high"),
    [
        (np.array([True, False]), 0, 1),
        (np.array([3 + 4j, 1j]), 1, 5),
        (np.array([-8, 7], ml_dtypes.int4), -8, 7),
        (np.array([-448, 0.5], ml_dtypes.float8_e4m3fn), -448, 0.5),
        (np.uint64([2**64 - 1, 1]), 1, 2**64 - 1),
    ],
)
def test_every_type_has_a_range(tensor, low, high):
    found = statistics(tensor)
    assert (found.minimum, found.maximum) == (low, high)


def test_shrinking_loses_no_outlier():
    plane = np.ones((10, 10), np.float32)
    plane[4, 9], plane[5, 0], plane[9, 9] = -7, np.nan, np.inf
    np.testing.assert_equal(shrink(plane, 2, 2), [[1, -7], [np.nan, np.inf]])
    np.testing.assert_equal(shrink(plane, 50, 50), plane)
