"""Generated shapes, bounds and axes fit. onnxruntime is the judge."""

import numpy as np
import pytest

import onnx_inspect as oi
from oracle import parse, run_onnxruntime

WEIGHT = "<float[4,1] w = {1, 2, 3, 4}>"
FITTING = [
    "(float[3,1] x, int64[2] s) => (float[3,5] y) { y = Expand(x, s) }",
    "(float[n] x, int64[2] s) => (y, z) { y, z = Split(x, s) }",
    "(float[n] x, int64[?] s) => (y, z, u) { y, z, u = Split(x, s) }",
    "(float[9] x, int64[3] s) => (float[1] y, float[6] z, float[2] u) { y, z, u = Split(x, s) }",
    "(float[n] x, int64[1] a, int64[1] b) => (y,z) { s = Concat<axis=0>(a,b) y, z = Split(x, s) }",
    "(float[2,3,4] x, int64[?] s) => (float[4,2,3] y) { y = Reshape(x, s) }",
    f"(float[n,8] x, int64[2] s) => (y) {WEIGHT} {{ r = Reshape(x, s) y = MatMul(r, w) }}",
    "(float[n,35] x, int64[2] a) => (float[n,7,5] y) <int64[1] keep = {0}>"
    "{ s = Concat<axis=0>(keep, a) y = Reshape(x, s) }",
    "(float[n,3] x, float[n,6] z, int64[] s) => (y) { t = Tile(x, s) y = Add(t, z) }",
    "(float[n,3] x, int64[k] p) => (float[n,8] y) { y = Pad(x, p) }",
    '(float[1,3] x, int64[4] p) => (y) { y = Pad<mode="reflect">(x, p) }',
    "(float[9,8] x, int64[1] a, int64[1] b, int64[1] c) => (float[9,5] y) { y = Slice(x,a,b,c) }",
    "(float[n,9] x, int64[1] b) => (y) <int64[1] a = {4}, int64[1] c = {1}> { y = Slice(x,a,b,c) }",
    '(float[n,3,4,4] x, int64[4] s) => (y) { y = Resize<mode="linear">(x, , , s) }',
    "(float[1,1,10,4] x, float[4] s) => (float[1,1,7,9] y) { y = Resize(x, , s) }",
    "(float[n,9] x, int64[1] k) => (float[n,4] y, i) { y, i = TopK(x, k) }",
    "(int64 a, int64 b, int64 c) => (int64[9] y) { y = Range(a, b, c) }",
    "(float[n,5] x, int64[2] s) => (y) { c = ConstantOfShape(s) y = Concat<axis=0>(x, c) }",
    "(float[3,1,4,1] x, int64[2] axes) => (y) { y = Squeeze(x, axes) }",
    "(float[3,4] x, int64[?] axes) => (float[3,1,4,1] y) { y = Unsqueeze(x, axes) }",
    "(float[n,4] x, int64[1] axes) => (float[n] y) { y = ReduceSum<keepdims=0>(x, axes) }",
]


@pytest.mark.parametrize("text", FITTING)
@pytest.mark.parametrize("seed", [0, 1])
def test_settings_fit(text, seed):
    model = parse(f"g {text}")
    session = oi.open(model, seed=seed)
    assert not oi.diagnose(session).faults
    assert all(output.size for output in run_onnxruntime(model, session.inputs))


def test_a_given_setting_is_kept():
    session = oi.open(parse(f"g {FITTING[1]}"), {"s": [1, 1]})
    np.testing.assert_array_equal(session.inputs["s"], [1, 1])
    assert oi.diagnose(session).faults


def test_a_model_that_no_setting_fits_is_at_fault():
    text = "g (float[3,2] x, int64[2] s) => (float[3,5] y) { y = Expand(x, s) }"
    assert oi.diagnose(oi.open(parse(text))).faults
