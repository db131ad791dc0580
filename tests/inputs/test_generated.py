"""Generated inputs are valid. Where it can, onnxruntime is the judge."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from onnx_inspect.inputs.feed import make_feed
from onnx_inspect.inputs.request import InputRequest
from onnx_inspect.inputs.variations import variations
from onnx_inspect.model.revision import Revision
from onnx_inspect.shapes.parse import parse_size
from onnx_inspect.tensors.values import DTYPES
from oracle import parse, run_onnxruntime

FUNCTION = """<ir_version: 10, opset_import: ["" : 18, "f" : 1]>
g (int64[b,n] x) => (y) { y = f.Embed(w, x) }
<domain: "f", opset_import: ["" : 18]> Embed (t, i) => (o) { o = Gather(t, i) }"""


def model(text, **weights):
    """Each weight is given by its shape."""
    proto = parse(text)
    for name, shape in weights.items():
        proto.graph.initializer.append(numpy_helper.from_array(np.ones(shape, "f4"), name))
    return proto


def fed(proto, **request):
    return make_feed(Revision.of(proto), InputRequest(**request))


def declaring(inputs):
    return parse(f"g ({inputs}) => (float y) {{ y = Constant<value_float=1.0>() }}")


def shapes(feed):
    return [value.shape for value in feed.values.values()]


def valid_feeds(proto):
    revision = Revision.of(proto)
    requests = [InputRequest(seed=seed) for seed in range(3)]
    requests += [variation.request for variation in variations(revision, InputRequest())]
    return [make_feed(revision, request) for request in requests]


VALID = {
    "an offset for each column": model(
        "g (int64[b,3] x) => (y) <int64[3] k = {0, 2, 5}> { i = Add(x, k) y = Gather(w, i) }",
        w=(6, 2),
    ),
    "a mask with names of its own": model(
        "g (float[batch,seq] x, float[rows,mask_length] mask) => (y) { y = Mul(x, mask) }"
    ),
    "table": model("g (int64[b,n] x) => (y) { f = Flatten(x) y = Gather<axis=1>(w, f) }", w=(9, 1)),
    "offset": model(
        "g (int64[n] x) => (y) <int64 k = {2}> { i = Add(x, k) y = Gather(w, i) }", w=(4, 2)
    ),
    "float ids": model("g (float[b,n] x) => (y) { i = Cast<to=7>(x) y = Gather(w, i) }", w=(2, 2)),
    "computed table": model(
        "g (int64[n] x) => (y) { t = Transpose(w) y = Gather(t, x) }", w=(9, 2)
    ),
    "table input": model("g (float[r,2] t, int64[n] x) => (y) { y = Gather(t, x) }"),
    "points": model("g (int64[n,2] x) => (y) { y = GatherND(w, x) }", w=(9, 2)),
    "function": model(FUNCTION, w=(1, 2)),
    "branch": model(
        """g (int64[n] x, bool[1] c) => (y) { y = If(c) <
            then_branch = a () => (float[n,2] p) { p = Gather(w, x) },
            else_branch = b () => (float[n,2] q) { q = Gather(v, x) }> }""",
        w=(9, 2),
        v=(1, 2),
    ),
    "lengths": model(
        "g (float[?,?,k] x, int32[?] n, float[1,?,2] h0) => (y)"
        "{ y = GRU<hidden_size=2>(x, w, r, , n, h0) }",
        w=(1, 6, 3),
        r=(1, 6, 2),
    ),
    "unpadded strides": model(
        """g (float[b,c,h,v] x) => (y) { a = Conv<strides=[4,4]>(x, w)
            p = MaxPool<kernel_shape=[3,3], strides=[2,2]>(a) y = Conv<dilations=[2,2]>(p, u) }""",
        w=(2, 3, 11, 11),
        u=(1, 2, 3, 3),
    ),
    "words before a window": model(
        "g (int64[b,n] x) => (y){ e = Gather(w, x) t = Transpose<perm=[0,2,1]>(e) y = Conv(t, k) }",
        w=(9, 2),
        k=(1, 2, 10),
    ),
    "features": model("g (float[b,n,d] x) => (y) { y = MatMul(x, w) }", w=(11, 2)),
    "numbered dimensions": model(
        "g (float[unk__1,unk__2] a, float[unk__3,unk__4] b) => (y) { y = Add(a, b) }"
    ),
    "root and divisor": model("g (float[n] a, int64[n] b) => (y, z) { y = Sqrt(a) z = Div(b, b) }"),
    "operands": model(
        "g (float[b,n] x, int64[1] k, int64[3] s) => (y, i, z)"
        "{ y, i = TopK(x, k) z = Reshape(x, s) }"
    ),
    "hiding mask": model(
        """g (float[n,n] x, bool[n,n] mask) => (y) <float low = {-inf}>
            { m = Where(mask, low, x) y = Softmax(m) }"""
    ),
    "names that meet in a node": model(
        "g (float[rows,3] a, int64[items] i) => (y) { e = Gather(w, i) y = Concat<axis=1>(a, e) }",
        w=(9, 2),
    ),
    "names that meet past strides": model(
        """g (float[a,1,h,v] x, float[b,1,i,u] z) => (y)
            { p = Conv<strides=[2,2]>(x, w) q = Conv<strides=[2,2]>(z, w)
              y = Concat<axis=1>(p, q) }""",
        w=(2, 1, 1, 1),
    ),
    "enough for a TopK": model(
        "g (float[b,n] x) => (y, i) <int64[1] k={20}> { y, i = TopK(x, k) }"
    ),
    "root of degrees": model("g (float[n,n] a) => (y) { d = ReduceSum(a) y = Sqrt(d) }"),
    "unknown rank": model("g (float[] x) => (y) { y = Conv(x, w) }", w=(1, 3, 5, 5)),
}


@pytest.mark.parametrize("name", VALID)
def test_onnxruntime_runs_them_at_every_size(name):
    for feed in valid_feeds(VALID[name]):
        for output in run_onnxruntime(VALID[name], dict(feed.values)):
            assert output.size
            assert np.isfinite(output).all()


def test_indices_span_their_table():
    assert set(fed(VALID["offset"], dims={"n": 50}).values["x"].tolist()) == {0, 1}
    assert set(fed(VALID["computed table"], dims={"n": 50}).values["x"].tolist()) == {0, 1}
    assert sorted(fed(VALID["table input"], dims={"n": 6, "r": 6}).values["x"]) == list(range(6))


@pytest.mark.parametrize(
    ("tail", "weight", "side"),
    [
        ("f = Flatten(a) y = Gemm<transB=1>(f, u)", (10, 4 * 5 * 5), 40),
        ("f = Reshape(a, s) t = Transpose<perm=[0,2,1]>(f) y = Add(t, u)", (1, 9, 4), 24),
    ],
)
def test_an_image_has_the_size_that_a_later_weight_needs(tail, weight, side):
    head = "g (float[b,c,h,v] x) => (y) <int64[3] s = {0,4,-1}> { a = Conv<strides=[8,8]>(x, w) "
    proto = model(head + tail + "}", w=(4, 3, 8, 8), u=weight)
    feed = fed(proto)
    assert shapes(feed) == [(2, 3, side, side)]
    run_onnxruntime(proto, dict(feed.values))


@pytest.mark.parametrize(
    ("nodes", "length"),
    [
        ("a = Slice(x, one, end, one, k) c = Slice(x, zero, end, one, k) y = Add(a, c)", 16),
        ("m = Div(n, k) s = Concat<axis=0>(zero, m, w) y = Reshape(x, s)", 16),
        ("s = Concat<axis=0>(b, rest, w) y = Reshape(x, s)", 16),
        ("s = Concat<axis=0>(b, k, rest) y = Reshape(x, s)", 7),  # The 4 may be a baked length.
    ],
)
def test_a_length_is_a_multiple_of_what_divides_it(nodes, length):
    stored = {"zero": 0, "one": 1, "k": 4, "w": 12, "rest": -1, "end": 2**62}
    stored = ", ".join(f"int64[1] {name} = {{{value}}}" for name, value in stored.items())
    sizes = "b = Shape<end=1>(x) n = Shape<start=1,end=2>(x)"
    proto = model(f"g (float[batch,t,3] x) => (y) <{stored}> {{ {sizes} {nodes} }}")
    assert fed(proto).dims["t"] == length


def test_a_weight_fixes_one_side_of_an_image():
    proto = model(
        """g (float[b,1,h,v] x) => (y) { a = Conv<strides=[2,2]>(x, w)
            t = Transpose<perm=[0,1,3,2]>(a) y = MatMul(t, u) }""",
        w=(2, 1, 1, 1),
        u=(11, 2),
    )
    assert fed(proto).dims["h"] == 22


def test_a_dense_layer_on_merged_patches_fixes_no_size():
    proto = model(
        """g (float[b,3,h,v] x) => (y) <int64[1] at={0}, int64[1] end={9999999999}, int64[1] k={2}>
        { a = Conv<strides=[8,8]>(x, w) t = Transpose<perm=[0,2,3,1]>(a) s = Slice(t, at, end, k, k)
          c = Concat<axis=3>(s, s, s, s) y = MatMul(c, u) }""",
        w=(2, 3, 8, 8),
        u=(8, 2),
    )
    assert shapes(fed(proto)) == [(2, 3, 24, 32)]


def test_an_image_fits_the_rows_taken_from_a_table():
    proto = model(
        """g (float[b,3,h,v] x) => (y) <int64[3] s = {0,4,-1}, int64[1,4] i = {0,1,2,3}>
        { a = Conv<strides=[8,8]>(x, w) f = Reshape(a, s) t = Transpose<perm=[0,2,1]>(f)
          p = Gather(u, i) y = Add(t, p) }""",
        w=(4, 3, 8, 8),
        u=(4, 4),
    )
    assert shapes(fed(proto)) == [(2, 3, 16, 16)]


def test_offsets_leave_no_bag_empty():
    assert fed(declaring("int64[n] text, int64[batch] offsets")).values["offsets"].tolist() == [
        0,
        1,
    ]


def test_sizes_are_distinct_above_one_and_bound_by_what_was_given():
    proto = declaring("float[batch,n,m] a, float[batch,k,n] b")
    assert len(set(fed(proto).dims.values()) - {0, 1}) == 4
    feed = fed(proto, values={"a": np.zeros((9, 1, 4), "f4")}, dims={"k": 11})
    assert shapes(feed) == [(9, 1, 4), (9, 11, 1)]
    assert [(f.severity, f.causes) for f in feed.findings] == [("warning", ("b",))]
    assert feed.caveat(["a"]) is None
    assert "--input b=" in feed.caveat(["a", "b"])


def decoder(total, past="past"):
    return declaring(
        f"""int64[batch,seq] input_ids, float[batch,2,{past},4] "past_key_values.0.key",
        int64[batch,{total}] attention_mask, int64[batch,seq] position_ids,
        bool[1] use_cache_branch"""
    )


@pytest.mark.parametrize(
    ("total", "past"),
    [
        ('"past + seq"', "past"),
        ('"past + 1"', "past"),
        ("total", "past"),
        ("?", "?"),
        ("seq", "past"),
    ],
)
def test_a_decoders_inputs_fit_each_other(total, past):
    for feed in valid_feeds(decoder(total, past)):
        ids, cache, mask, positions, _ = feed.values.values()
        old, new = cache.shape[2], ids.shape[1]
        np.testing.assert_array_equal(mask, np.ones((len(ids), old + new), "i8"), strict=True)
        np.testing.assert_array_equal(positions, [range(old, old + new)] * len(ids))


@pytest.mark.parametrize("total", ['"past + seq"', "total"])
@pytest.mark.parametrize(("length", "past"), [(8, 5), (3, 0)])
def test_a_given_mask_decides_the_cache(total, length, past):
    feed = fed(decoder(total), values={"input_ids": [[1, 2, 3]], "attention_mask": [[1] * length]})
    assert feed.values["past_key_values.0.key"].shape == (1, 2, past, 4)
    assert feed.values["use_cache_branch"].item() is bool(past)


def test_names_with_a_meaning():
    inputs = "float[b,t] audio, int64[b] audio_lengths, int64 sampleRate, bool training,"
    inputs += "int64[b,t] token_type_ids"
    audio, lengths, rate, training, types = fed(declaring(inputs)).values.values()
    assert lengths.tolist() == [audio.shape[1]] * 2
    assert (rate, training, types.any()) == (16000, False, False)


def test_formulas():
    assert shapes(
        fed(declaring('float["2*n + 1"] a, float["floor(n/2)"] b'), shapes={"a": (19,)})
    ) == [(19,), (4,)]
    for name in ("batch-size", "p2o.DynamicDimension.0", "exit(1) + n", "n ** 9 ** 9 ** 9", "a b"):
        assert parse_size(name, {"n"}) is None


def test_every_declared_type_can_be_generated():
    proto = declaring(
        "seq(int32[n]) s, optional(seq(float[2])) o,map(string, double) m, seq(map(int64, float)) z"
    )
    proto.graph.input.append(helper.make_empty_tensor_value_info("untyped"))
    proto.graph.input.append(helper.make_sparse_tensor_value_info("sparse", TensorProto.FLOAT, [2]))
    for code in DTYPES:
        for shape in ([], [3], [0, "n"], None):
            proto.graph.input.append(helper.make_tensor_value_info(f"{code} {shape}", code, shape))
    values = fed(proto).values
    assert [item.dtype for item in values["s"]] == [np.int32] * 2
    assert values["o"][0].shape == (2,)
    assert {(type(k), type(v)) for k, v in values["m"].items()} == {(str, np.float64)}
    assert {(type(k), type(v)) for k, v in values["z"][0].items()} == {(int, float)}
    for code, dtype in DTYPES.items():
        assert (values[f"{code} []"].shape, values[f"{code} []"].dtype) == ((), dtype)
        assert dtype.kind == "O" or np.isfinite(values[f"{code} [3]"].astype(complex)).all()


def test_a_cycle_through_branches_ends():
    branches = "<then_branch = p () => ({0}) {{}}, else_branch = q () => ({0}) {{}}>"
    nodes = f"y = If(c) {branches.format('x')} x = If(c) {branches.format('y')}"
    assert shapes(fed(parse(f"g (int64[2] x, bool c) => (y) {{ {nodes} }}"))) == [(2,), ()]


def test_a_value_depends_on_the_seed_and_not_on_other_inputs():
    x = fed(declaring("float[9] x")).values["x"]
    np.testing.assert_array_equal(fed(declaring("float[3] a, float[9] x")).values["x"], x)
    assert (fed(declaring("float[9] x"), seed=1).values["x"] != x).all()


def test_variations_keep_given_values_that_suit_any_size():
    revision = Revision.of(declaring("float[batch,n] x, int64[1] x_len, float gain, bool fast"))
    request = InputRequest(values={"x": np.zeros((1, 20), "f4"), "x_len": [20], "gain": 4.0})
    found = {v.label: make_feed(revision, v.request).values for v in variations(revision, request)}
    assert {"n=1", "n=2", "n=3", "batch=2", "batch=3", "fast=false"} <= found.keys()
    assert "batch=1" not in found
    assert (found["n=3"]["x"].shape, found["batch=3"]["x"].shape) == ((1, 3), (3, 20))
    for values in found.values():
        assert (values["gain"], values["x_len"]) == (4, values["x"].shape[1])


def test_input_of_a_guarded_log_is_positive():
    proto = model("g (float[n,9] p) => (y) <float eps = {1e-6}> { q = Add(p, eps) y = Log(q) }")
    assert all((feed.values["p"] > 0).all() for feed in valid_feeds(proto))


@pytest.mark.parametrize("cache", ["1,2,5,4", "1,2,past,4", "rows,2,past,width"])
def test_a_cache_whose_batch_has_no_telling_name(cache):
    feed = fed(declaring(f'int64[1,3] input_ids, float[{cache}] "past_key_values.0.key"'))
    assert feed.values["past_key_values.0.key"].ndim == 4


def test_joined_inputs_keep_within_their_table_and_keep_their_own_limits():
    text = """g (int64[n,1] a, int32[n,1] b, int64[n,1] c) => (float[n,3] y, float[n,1] z) {
        wide = Cast<to = 7>(b)  ids = Concat<axis = 1>(a, wide, c)
        y = Gather(large, ids)  z = Gather(small, c) }"""
    proto = model(text, large=(50,), small=(5,))
    values = make_feed(Revision.of(proto), InputRequest(dims={"n": 50})).values
    assert [values[name].max() for name in "abc"] == [49, 49, 4]
