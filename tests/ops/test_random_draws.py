"""Random operators follow their distributions, and repeat exactly."""

import numpy as np
import pytest
from onnx import TensorProto

from onnx_inspect import backend
from oracle import parse, run_op

MANY = 40_000


def test_normal():
    [y] = run_op("RandomNormalLike", np.zeros(MANY, int), mean=3.0, scale=2.0, dtype=1)
    assert y.dtype == np.float32
    assert (y.mean(), y.std()) == pytest.approx((3, 2), abs=0.05)


def test_uniform_stays_below_its_open_end_after_rounding():
    [y] = run_op("RandomUniform", shape=[MANY], low=1.0, high=2.0, dtype=TensorProto.FLOAT16)
    assert y.dtype == np.float16
    assert 1 <= y.min() < y.max() < 2
    assert y.mean(dtype=float) == pytest.approx(1.5, abs=0.01)


def test_bernoulli():
    [y] = run_op("Bernoulli", np.tile(np.float32([0, 0.2, 1]), (MANY, 1)), dtype=TensorProto.BOOL)
    assert y.dtype == bool
    assert y.mean(axis=0).tolist() == [0, pytest.approx(0.2, abs=0.01), 1]


def test_multinomial():
    logits = np.float32([[-np.inf, 500, 500 + np.log(3)]])
    [y] = run_op("Multinomial", logits, sample_size=MANY)
    assert (y.dtype, y.shape) == (np.int32, (1, MANY))
    assert np.bincount(y[0]) / MANY == pytest.approx([0, 0.25, 0.75], abs=0.01)


def test_dropout_scales_what_it_keeps():
    y, mask = run_op("Dropout", np.ones(MANY, np.float16), np.float32(0.75), True, outputs=2)
    assert mask.mean() == pytest.approx(0.25, abs=0.01)
    np.testing.assert_array_equal(y, np.float16(4) * mask, strict=True)


def test_runs_repeat_and_nodes_draw_apart_unless_seeded_alike():
    model = parse("""g () => (float[4] a, float[4] b, float[4] c, float[4] d) {
        a = RandomNormal<shape = [4]>()
        b = RandomNormal<shape = [4]>()
        c = RandomNormal<shape = [4], seed = 1.0>()
        d = RandomNormal<shape = [4], seed = 1.0>()
    }""")
    a, b, c, d = first = backend.prepare(model).run({})
    assert (a != b).all()
    assert (c == d).all()
    np.testing.assert_array_equal(first, backend.prepare(model).run({}))
