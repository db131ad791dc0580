"""Generated sizes fit what weights require, and never what a constant only states."""

import numpy as np
import pytest
from onnx import numpy_helper

import onnx_inspect as oi
from oracle import parse, run_onnxruntime

POOL = "MaxPool<kernel_shape = [2,2], strides = [2,2]>"


def opened(inputs, body, **weights):
    """A tuple is the shape of a weight, and a list its integers."""
    model = parse(f"g ({inputs}) => (y) {{ {body} }}")
    for name, given in weights.items():
        array = np.ones(given, np.float32) if isinstance(given, tuple) else np.array(given)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model, oi.open(model)


@pytest.mark.parametrize(
    ("inputs", "body", "weights", "shape"),
    [
        ("float[n,d] x", "a = Mish(x) y = Gemm(a, w)", {"w": (12, 2)}, (2, 12)),
        ("float[n,d] x", "a = Sub(x, m) y = Gemm(a, w)", {"m": (12,), "w": (12, 2)}, (2, 12)),
        ("float[n,d] x", "v = Mul(w, w) y = Gemm(x, v)", {"w": (12, 2)}, (2, 12)),
        (
            "float[n,1,h,w] x",
            f"a = Conv(x, k) b = {POOL}(a) c = Reshape(b, s) y = Gemm(c, v)",
            {"k": (2, 1, 5, 5), "s": [-1, 288], "v": (288, 2)},
            (2, 1, 28, 28),
        ),
        (
            "float[n,d] x",
            """y = If(c) <then_branch = t () => (a) { a = Gemm(x, v) },
                          else_branch = e () => (b) { b = Identity(x) }>""",
            {"c": False, "v": (12, 2)},
            (2, 7),
        ),
    ],
)
def test_sizes_fit(inputs, body, weights, shape):
    _, session = opened(inputs, body, **weights)
    assert session.inputs["x"].shape == shape
    assert not oi.diagnose(session).faults


def test_positions_behind_a_slice_may_be_frozen():
    body = "a = Slice(x, start, end, axis) y = Add(a, table)"
    _, session = opened("float[n,t,4] x", body, start=[0], end=[512], axis=[1], table=(1, 9, 4))
    assert oi.diagnose(session).faults


def test_an_odd_scale_asks_for_no_multiple():
    body = "s = Constant<value_floats = [1.0, 1.0, 0.709, 0.709]>() y = Resize(x, , s)"
    model, session = opened("float[n,3,h,w] x", body)
    assert max(session.inputs["x"].shape) < 20
    assert run_onnxruntime(model, session.inputs)[0].size
