"""Attention, QAttention and MultiHeadAttention, against onnxruntime."""

import numpy as np
import pytest

import onnx_inspect as oi
from dice import Dice
from fused_nodes import assert_defined, fused_model
from oracle import assert_same, run_onnxruntime

dice = Dice(0)
X, WEIGHTS, BIAS = dice.floats(2, 3, 6), dice.floats(6, 24) / 2, dice.floats(24)
PAST = dice.floats(2, 2, 2, 2, 4)
Q, K, V = dice.floats(2, 3, 8), dice.floats(2, 5, 8), dice.floats(2, 5, 12)
OPSETS = (11, 21)


def masks(keys):
    return {
        "none": None,
        "ends": np.int32([keys, 2]),
        "ends and starts": np.int32([keys, 3, 1, 0]),
        "packed": np.int32([keys, 2, 0, 3, 6, 0, keys, 2 * keys]),
        "keys": np.int32([[1, 0, 1, 1, 0], [0, 1, 1, 0, 1]])[:, :keys],
        "pairs": np.int32(np.arange(6 * keys).reshape(2, 3, keys) % 4 != 1),
    }


def theirs(op, *inputs, **options):
    return run_onnxruntime(*fused_model(op, inputs, **options))


def ours(op, *inputs, **options):
    session = oi.open(*fused_model(op, inputs, **options))
    assert not [f for f in oi.diagnose(session).findings if f.node]
    return list(session.outputs().values())


def in_heads(x):
    return x.reshape(*x.shape[:2], 2, -1)


@pytest.mark.parametrize("mask", masks(5))
@pytest.mark.parametrize("is_decoder", [False, True])
def test_masks(mask, is_decoder):
    inputs = X, WEIGHTS, BIAS, masks(5 if is_decoder else 3)[mask], PAST if is_decoder else None
    options = {"unidirectional": int(is_decoder), "outputs": 2, "mask_filter_value": -2.0}
    assert_defined("Attention", *inputs, num_heads=2, stored=(1, 2), opsets=OPSETS, **options)


@pytest.mark.parametrize(
    ("rest", "attributes"),
    [
        ([masks(3)["keys"]], {"scale": 0.3}),
        ([np.int32([[1]])], {"stored": (3,)}),
        ([], {"qkv_hidden_sizes": [6, 6, 12]}),
        ([None, None, dice.floats(1, 2, 3, 3)], {"unidirectional": 1}),
        ([masks(3)["ends"], None, dice.floats(2, 1, 3, 3)], {}),
    ],
)
def test_attention(rest, attributes):
    assert_defined("Attention", X, WEIGHTS, BIAS, *rest, num_heads=2, opsets=OPSETS, **attributes)


@pytest.mark.parametrize("width", [2, 4])
def test_rotary_attention_is_its_parts(width):
    """The CPU provider has no rotary Attention."""
    angles = np.arange(5)[:, None] / 10000 ** (np.arange(0, width, 2) / width)
    tables = np.int64([2]), np.float32(np.cos(angles)), np.float32(np.sin(angles))
    options = {"num_heads": 2, "rotary_embedding_dim": width}
    q, k, v = np.split(X @ WEIGHTS + BIAS, 3, axis=2)
    q, k = (theirs("RotaryEmbedding", x, *tables, **options)[0] for x in (q, k))
    y, *present = theirs("MultiHeadAttention", q, k, v, *[None] * 3, *PAST, num_heads=2, outputs=3)
    found = ours("Attention", X, WEIGHTS, BIAS, None, PAST, do_rotary=1, outputs=2, **options)
    assert_same(found, [y, np.stack(present)])


@pytest.mark.parametrize("columns", [(), (24,)])
def test_quantized_attention(columns):
    x, weights = np.uint8(np.abs(X) * 40), np.uint8(np.abs(WEIGHTS) * 40)
    scales = np.float32(0.02), np.asarray(np.abs(dice.floats(*columns)) / 50, np.float32)
    zeros = np.uint8(30), np.full(columns, 12, np.uint8)
    inputs = x, weights, BIAS, *scales, masks(5)["keys"], *zeros, PAST
    assert_defined("QAttention", *inputs, num_heads=2, unidirectional=1, outputs=2, opsets=OPSETS)


@pytest.mark.parametrize("mask", ["none", "ends", "packed", "keys", "pairs"])
def test_cross_attention(mask):
    inputs = Q, K, V, dice.floats(28), masks(5)[mask], dice.floats(1, 2, 3, 5)
    assert_defined("MultiHeadAttention", *inputs, num_heads=2, scale=0.4, opsets=OPSETS)


@pytest.mark.parametrize("length", [1, 3])
def test_multi_head_attention_with_a_past(length):
    q, k, v = (x[:, :length] for x in (Q, K, -K))
    inputs = q, k, v, BIAS, masks(2 + length)["keys"], None, *PAST
    assert_defined("MultiHeadAttention", *inputs, num_heads=2, unidirectional=1, outputs=3)


def test_a_causal_mask_on_more_keys_than_queries():
    assert_defined("MultiHeadAttention", Q, K, V, num_heads=2, unidirectional=1, opsets=(21,))


@pytest.mark.parametrize("bias", [None, BIAS])
def test_keys_that_are_in_heads_already(bias):
    assert_defined("MultiHeadAttention", Q, *PAST, bias, num_heads=2, opsets=OPSETS)


def test_the_scores_as_an_output():
    inputs = Q, K[:, :3], -K[:, :3], None, masks(5)["keys"], None, *PAST
    options = {"num_heads": 2, "outputs": 4, "mask_filter_value": -3.0}
    model, feed = fused_model("MultiHeadAttention", inputs, **options)
    model.graph.output[3].type.tensor_type.elem_type = 1  # onnxruntime does not infer it.
    assert_same(ours("MultiHeadAttention", *inputs, **options), run_onnxruntime(model, feed))


def test_packed_forms_are_the_unpacked_one():
    """The CPU provider takes neither."""
    k, v = K[:, :3], -K[:, 2:]
    qkv = np.stack([in_heads(x) for x in (Q, k, v)], 3)
    packed = ours("MultiHeadAttention", qkv, None, None, BIAS, num_heads=2)
    assert_same(packed, theirs("MultiHeadAttention", Q, k, v, BIAS, num_heads=2))
    packed = ours("MultiHeadAttention", Q, qkv[:, :, :, 1:], num_heads=2)
    assert_same(packed, theirs("MultiHeadAttention", Q, k, v, num_heads=2))
