"""Models with fused attention: their faults, their generated inputs, and their unfused twins."""

import numpy as np
import onnx
import pytest

import onnx_inspect as oi
from dice import Dice
from fused_nodes import fused_model
from oracle import parse

dice = Dice(0)
X, WEIGHTS, BIAS = dice.floats(2, 3, 6), dice.floats(6, 24), dice.floats(24)
HEADER = '<ir_version: 10, opset_import: ["" : 18, "com.microsoft" : 1]>\n'


def with_weights(text, **weights):
    model = parse(HEADER + text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in weights.items())
    return model


def encoder(layers, mask):
    signature = "g (float[2,3,8] x0, int64[2,3] mask) => (float[2,3,8] x2)"
    weights = {f"w{i}": Dice(i).floats(8, 24) / 2 for i in (1, 2)}
    return with_weights(f"{signature} {{ {mask} {' '.join(layers)} }}", bias=BIAS, **weights)


def plain_encoder():
    mask = """
        axes = Constant<value_ints=[1, 2]>()  wide = Unsqueeze(mask, axes)
        [cast] ones = Cast<to=1>(wide)  one = Constant<value_float=1.0>()
        far = Constant<value_float=10000.0>()  gaps = Sub(ones, one)  penalty = Mul(gaps, far)
        heads = Constant<value_ints=[0, 0, 6, 4]>()  flat = Constant<value_ints=[0, 0, 8]>()
        half = Constant<value_float=0.5>()
    """
    layer = """
        m# = MatMul(x@, w#)  p# = Add(m#, bias)  r# = Reshape(p#, heads)
        t# = Transpose<perm=[0, 2, 1, 3]>(r#)  q#, k#, v# = Split<axis=1, num_outputs=3>(t#)
        u# = Transpose<perm=[0, 1, 3, 2]>(k#)  d# = MatMul(q#, u#)  s# = Mul(d#, half)
        a# = Add(s#, penalty)  e# = Softmax(a#)  c# = MatMul(e#, v#)
        j# = Transpose<perm=[0, 2, 1, 3]>(c#)  x# = Reshape(j#, flat)
    """
    return encoder((layer.replace("#", f"{i + 1}").replace("@", f"{i}") for i in (0, 1)), mask)


def fused_encoder(heads):
    layers = (
        f"[layer{i}] x{i} = com.microsoft.Attention<num_heads={n}>(x{i - 1}, w{i}, bias, narrow)"
        for i, n in enumerate(heads, 1)
    )
    return encoder(layers, "[cast] narrow = Cast<to=6>(mask)")


@pytest.mark.parametrize(
    ("heads", "cause"), [((2, 2), None), ((4, 2), "layer1"), ((2, 4), "layer2")]
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_wrong_number_of_heads_is_named_as_the_cause(heads, cause, order):
    first, second = (plain_encoder(), fused_encoder(heads))[::order]
    feed = {"x0": dice.floats(2, 3, 8), "mask": np.int64([[1, 1, 1], [1, 1, 0]])}
    faults = oi.compare_models(oi.open(first, feed), second).faults
    assert [fault.causes for fault in faults] == ([(cause,)] if cause else [])
    assert all("num_heads = 4" in fault.explanation for fault in faults)


def in_float16(model):
    for weight in model.graph.initializer:
        array = onnx.numpy_helper.to_array(weight).astype(np.float16)
        weight.CopyFrom(onnx.numpy_helper.from_array(array, weight.name))
    for info in (model.graph.input[0], model.graph.output[0]):
        info.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    return model


@pytest.mark.parametrize(
    ("reference", "words"),
    [(plain_encoder(), "num_heads = 4"), (fused_encoder((2, 2)), "num_heads was 2, is 4")],
    ids=["plain", "fused"],
)
def test_float16_does_not_take_the_blame_for_a_wrong_number_of_heads(reference, words):
    feed = {"x0": dice.floats(2, 3, 8), "mask": np.int64([[1, 1, 1], [1, 1, 0]])}
    other = in_float16(fused_encoder((2, 4)))
    [fault] = oi.compare_models(oi.open(reference, feed), other).faults
    assert fault.causes[0] == "layer2"
    assert words in fault.explanation


def fault_of(op, *inputs, **options):
    fault = oi.diagnose(oi.open(*fused_model(op, inputs, **options))).faults[0]
    assert (fault.op, fault.node, fault.path) == (op, "node", ())
    return fault


@pytest.mark.parametrize(
    ("inputs", "heads", "words"),
    [
        ([X, WEIGHTS], 3, "num_heads is 3, which does not divide the hidden size 8 of 'x1'"),
        ([X[..., :5], WEIGHTS], 2, "its axis 2 is the hidden size, which must be 6"),
        ([X, WEIGHTS, BIAS, np.ones((2, 4), np.int32)], 2, "sequence length, which must be 3"),
    ],
)
def test_a_misfit_is_told_in_the_terms_of_the_node(inputs, heads, words):
    assert words in fault_of("Attention", *inputs, num_heads=heads).message


def test_a_nan_in_the_body_is_reported_at_the_node():
    weights = WEIGHTS.copy()
    weights[3, 5] = np.nan
    fault = fault_of("Attention", X, weights, num_heads=2, stored=(1,))
    assert "'x1' holding NaN at [3,5]" in fault.message
    assert fault.causes == ("x1",)
    assert fault_of("Attention", X * 1e20, WEIGHTS, num_heads=2).causes == ("node",)


@pytest.mark.parametrize("position", [-1, 5])
def test_a_position_without_an_angle_is_a_fault(position):
    table = dice.floats(5, 3)
    fault = fault_of("RotaryEmbedding", X[:1], np.int64([[0, position, 1]]), table, table)
    assert f"'x1' gives position {position}, but 'x2' has angles only for 0 to 4" in fault.message


def test_a_row_that_is_longer_than_the_cache_is_a_fault():
    new, past = dice.floats(1, 1, 24), dice.floats(1, 1, 2, 8)
    inputs = new, None, None, past, past, np.int32([5]), np.int32(6)
    fault = fault_of("GroupQueryAttention", *inputs, num_heads=1, kv_num_heads=1, outputs=3)
    assert "'x5' gives row 0 a length of 6" in fault.message


def test_a_value_that_is_not_honoured_runs_in_onnxruntime_and_says_so():
    table = dice.floats(5, 3)
    model, feed = fused_model("RotaryEmbedding", [X, np.int64([0]), table, table], scale=2.0)
    messages = [finding.message for finding in oi.diagnose(oi.open(model, feed)).findings]
    assert any("ran in onnxruntime" in m and "scale=2.0" in m for m in messages)


def test_a_decoder_compares_clean_on_generated_inputs():
    text = """
    g (int64[batch, sequence] input_ids, int64[batch, total] attention_mask,
       float[batch, 1, past_sequence, kv_cache_dim] past_key,
       float[batch, 1, past_sequence, kv_cache_dim] past_value) => (float[batch, sequence, 32] y) {
        one = Constant<value_ints=[1]>()  counts = ReduceSum<keepdims=0>(attention_mask, one)
        last = Sub(counts, one)  lengths = Cast<to=6>(last)
        width = Shape<start=1>(attention_mask)  total = Cast<to=6>(width)
        qkv = Gather(table, input_ids)
        y, k, v = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>(
            qkv, "", "", past_key, past_value, lengths, total)
    }"""
    report = oi.compare(oi.open(with_weights(text, table=dice.floats(9, 64))))
    assert not report.faults
    assert not report.unchecked
