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
        ("float[n,d] x", "y = Sub(x, mean)", {"mean": (12,)}, (2, 12)),
        ("float[n,c,h,w] x", "y = Div(x, std)", {"std": (1, 3, 1, 1)}, (2, 3, 5, 7)),
        ("float[n,d] x", "y = Mul(x, scale)", {"scale": np.float32([2, 3, 4])}, (2, 3)),
        ("float[n,d] x", "y = LayerNormalization(x, g)", {"g": (12,)}, (2, 12)),
        ("float[n,c,t] x", "y = Mul(x, scale)", {"scale": (12, 1)}, (2, 12, 7)),
        ("float[n,feature_length] x", "y = Sub(x, m)", {"m": (12,)}, (2, 12)),
        ("float[n,k] x, float[n,d] z", "e = MatMul(z, w) y = Add(e, x)", {"w": (9, 4)}, (2, 4)),
        (
            "float[n,k] x, float[n,d] z",
            "c = Concat<axis=1>(x, z) y = Sub(c, m)",
            {"m": (21,)},
            (2, 11),
        ),
        (
            "int64[n,k] x",
            "e = Gather(w, x) f = Flatten(e) y = MatMul(f, v)",
            {"w": (9, 4), "v": (48, 2)},
            (2, 12),
        ),
        (
            "float[?,?,3] z, float[?,?,?] x",
            "y = GRU<hidden_size=4>(z, w, r, , , x)",
            {"w": (1, 12, 3), "r": (1, 12, 4)},
            (1, 2, 4),
        ),
        ("float[d,n] x", "y = MatMul(w, x)", {"w": (2, 12)}, (12, 7)),
        ("float[n,d] x", 'y = Einsum<equation="...d,ed->...e">(x, w)', {"w": (3, 12)}, (2, 12)),
        (
            "float[a,4] x",  # Time comes first.
            "t = Transpose(x) u = Unsqueeze(t, zero) y = Conv(u, k)",
            {"zero": [0], "k": (2, 4, 9)},
            (15, 4),
        ),
        (
            "float[?,1,3] x, int32[?] n, float[1,?,2] h0",
            "y = GRU<hidden_size=2>(x, w, r, , n, h0)",
            {"w": (1, 6, 3), "r": (1, 6, 2)},
            (7, 1, 3),
        ),
        (
            "float[n,1,h,w] x",  # A text recogniser.
            """a = Conv<strides=[16,1]>(x, k) b = AveragePool<kernel_shape=[3,1], strides=[3,1]>(a)
               y = Squeeze(b, two)""",
            {"k": (2, 1, 1, 1), "two": [2]},
            (2, 1, 48, 7),
        ),
        (
            "float[n,1,h,w] x",  # No square has 10 patches.
            "a = Conv<strides=[4,4]>(x, k) b = Reshape(a, s) c = Transpose<perm=[0,2,1]>(b)"
            "y = Add(c, table)",
            {"k": (3, 1, 4, 4), "s": [0, 3, -1], "table": (1, 10, 3)},
            (2, 1, 8, 20),
        ),
    ],
)
def test_sizes_fit(inputs, body, weights, shape):
    model, session = opened(inputs, body, **weights)
    assert run_onnxruntime(model, session.inputs)[0].size
    assert session.inputs["x"].shape == shape
    assert not oi.diagnose(session).faults


def test_positions_behind_a_slice_may_be_frozen():
    body = "a = Slice(x, start, end, axis) y = Add(a, table)"
    _, session = opened("float[n,t,4] x", body, start=[0], end=[512], axis=[1], table=(1, 9, 4))
    assert oi.diagnose(session).faults


@pytest.mark.parametrize(
    ("inputs", "body", "weights"),
    [
        ("float[n,k] x", "y = Mul(x, kept)", {"kept": np.float32([1, 1, 1, 0])}),
        ("float[n,k] x", "y = Add(x, steps)", {"steps": np.arange(4, dtype=np.float32)}),
        ("float[n,k] x", "y = Add(x, pos_embed)", {"pos_embed": np.float32([3, 1, 4, 1])}),
        ("float[n,seq] x", "y = Sub(x, m)", {"m": (4,)}),
        ("float[n,k,3] x", "y = Add(x, table)", {"table": np.full((4, 3), 0.5, np.float32)}),
        ("float[n,k] x", "y = Sub(x, m)", {"m": (4, 1)}),
        ("float[n,k] x", "y = Squeeze(x, zero)", {"zero": [0]}),
        ("float[n,k] x", "y, z = Split<axis=1>(x, parts)", {"parts": [2, 2]}),
    ],
)
def test_a_size_that_may_be_frozen_is_not_adopted(inputs, body, weights):
    assert oi.diagnose(opened(inputs, body, **weights)[1]).faults


def test_no_advice_to_change_a_size_that_a_weight_fixes():
    body = "a = MatMul(x, w) y = MatMul(x, v)"
    (fault,) = oi.diagnose(opened("float[n,d] x", body, w=(12, 2), v=(11, 2))[1]).faults
    assert fault.advice is None


def test_an_odd_scale_asks_for_no_multiple():
    body = "s = Constant<value_floats = [1.0, 1.0, 0.709, 0.709]>() y = Resize(x, , s)"
    model, session = opened("float[n,3,h,w] x", body)
    assert max(session.inputs["x"].shape) < 20
    assert run_onnxruntime(model, session.inputs)[0].size


def test_two_caches_that_grow_alike_are_as_long():
    body = """k = Concat<axis = 1>(past_keys, x)  v = Concat<axis = 1>(past_values, x)
        y = Add(k, v)"""
    inputs = "float[s1,s2,4] x, float[s3,s4,4] past_keys, float[s5,s6,4] past_values"
    model, session = opened(inputs, body)
    run_onnxruntime(model, dict(session.feed.values))


def test_a_traced_size_in_a_declaration_is_a_fault_only_on_given_inputs():
    model = parse("g (float[n,t] x) => (float[n,9] y) { y = Relu(x) }")
    assert [f.severity for f in oi.diagnose(oi.open(model)).findings if f.kind == "shape"] == [
        "warning"
    ]
    assert oi.diagnose(oi.open(model, {"x": [[1.0, 2.0]]})).faults
