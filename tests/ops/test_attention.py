"""Attention, its rotary embedding, and the layers that carry a state."""

import numpy as np
import pytest

from dice import Dice
from kernel_calls import assert_fails, draw
from onnx_inspect.ops.call import Dim, Element
from oracle import assert_agrees, assert_same, run_op


@pytest.mark.parametrize("seed", range(20))
def test_attention(seed):
    dice = Dice(seed)
    heads, past, (queries, keys) = dice.pick(1, 2, 4), dice.pick(0, 3), dice.ints(2, 4, 2)
    mask = dice.pick(dice.floats(queries, past + keys), dice.floats(2, 1, queries, past + keys) > 0)
    q, k, v = dice.floats(2, 4, queries, 8), *dice.floats(2, 2, heads, keys, 8)
    cache = list(dice.floats(2, 2, heads, past, 8)) if past else []
    options = {"is_causal": dice.pick(0, 1), "softcap": dice.pick(0.0, 2.0), "opset": 24}
    assert_agrees("Attention", q, k, v, dice.maybe(mask), *cache, outputs=past or 1, **options)


def test_a_hidden_row_is_zero_and_a_nan_query_stays_in_its_row():
    q, k = draw((1, 1, 3, 2)), draw((1, 1, 2, 2))
    q[0, 0, :2] = np.nan
    mask = np.array([[False], [True], [True]])
    (y,) = run_op("Attention", q, k, np.ones_like(k), mask, opset=23)
    np.testing.assert_allclose(y[0, 0, :, 0], [0, np.nan, 1], rtol=1e-6)


def test_a_state_makes_chunks_equal_the_whole():
    x, w, options = draw((2, 3, 7)), draw((3, 1, 3)), {"dilation": 2, "opset": 29, "outputs": 2}
    state, parts = None, []
    for chunk in np.split(x, [1, 1, 5], axis=2):
        part, state = run_op("CausalConvWithState", chunk, w, None, state, **options)
        parts.append(part)
    assert_same([np.concatenate(parts, 2), state], run_op("CausalConvWithState", x, w, **options))


QKV = [draw((1, 2, 3, 4))] * 3
PACKED = [draw((1, 3, 4))] * 3
ROTARY = [draw((1, 1, 2, 4)), draw((5, 2)), draw((5, 2))]
HEADS = {"q_num_heads": 2, "kv_num_heads": 2}


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message", "suspect"),
    [
        ("Attention", [*QKV, draw((2, 3))], {}, "broadcast to the scores [1,2,3,3]", Dim(3, 0)),
        ("Attention", [*QKV[:2], draw((1, 2, 5, 4))], {}, "must be [1,2,3,4]", Dim(2, 2)),
        ("Attention", [draw((1, 3, 3, 4)), *QKV[1:]], {}, "3 heads, which is no multiple", Dim(0)),
        ("Attention", [*QKV, None, QKV[0]], {}, "must be given together", None),
        ("Attention", [*QKV, None, None, None, [4]], {}, "(valid: 0 to 3)", Element(6, 0)),
        ("Attention", PACKED, {}, "q_num_heads must be 1 or more", None),
        ("Attention", PACKED, HEADS | {"q_num_heads": 3}, "split into 3 heads", Dim(0, 2)),
        ("RotaryEmbedding", [*ROTARY, [[4, 5]]], {}, "position 5 at [0,1]", Element(3, 1)),
        ("LinearAttention", PACKED, HEADS, "gated_delta needs the input decay", None),
        ("LinearAttention", [*PACKED, None, *PACKED[1:]], HEADS, "[1,3,2] or [1,3,1]", Dim(5)),
    ],
)
def test_failures(op, inputs, options, message, suspect):
    assert_fails(
        op,
        inputs,
        options | {"opset": 29, "outputs": 1 + (op == "LinearAttention")},
        message,
        suspect,
    )
