"""GroupQueryAttention and RotaryEmbedding, against onnxruntime."""

import numpy as np
import onnxruntime as ort
import pytest

import onnx_inspect as oi
from dice import Dice
from fused_nodes import assert_defined, fused_model

dice = Dice(0)
ANGLES = dice.floats(12, 8)
TABLES = np.cos(ANGLES), np.sin(ANGLES)
HEADS = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
VERSION = tuple(map(int, ort.__version__.split(".")[:2]))
WINDOW = pytest.param(
    {"local_window_size": 2},
    marks=pytest.mark.skipif(VERSION < (1, 24), reason="onnxruntime's window is one key wider"),
)

# The number of new tokens, the room in the past, and each row's length.
STEPS = {
    "prompt": (3, None, [3, 3]),
    "prompt after an empty past": (3, 0, [3]),
    "prompt into a buffer": (3, 7, [3, 3]),
    "token": (1, 4, [5, 5]),
    "token in rows that differ": (1, 4, [3, 5]),
    "token into a buffer": (1, 8, [6, 2]),
    "later prompt": (3, 4, [7]),
}


def step(length, room, lengths, *, packed=False, size=16, dtype=np.float32):
    batch = len(lengths)
    new = [dice.floats(batch, length, heads * size).astype(dtype) for heads in (4, 2, 2)]
    if packed:
        new = [np.concatenate(new, 2), None, None]
    past = [None] * 2 if room is None else dice.floats(2, batch, 2, room, size).astype(dtype)
    return *new, *past, np.int32(lengths) - 1, np.int32(max(lengths))


def assert_grouped(*inputs, opsets=(11, 21), **attributes):
    assert_defined("GroupQueryAttention", *inputs, opsets=opsets, **HEADS, **attributes)


@pytest.mark.parametrize("name", STEPS)
def test_caches(name):
    assert_grouped(*step(*STEPS[name]), opsets=(11,))
    assert_grouped(*step(*STEPS[name], packed=True), *TABLES, do_rotary=1, opsets=(21,))


@pytest.mark.parametrize(
    "attributes",
    [
        {"scale": 0.1, "softcap": 0.7},
        WINDOW,
        {"smooth_softmax": 1},
        {"do_rotary": 1, "rotary_interleaved": 1},
    ],
)
def test_attributes(attributes):
    tables = TABLES if "do_rotary" in attributes else ()
    assert_grouped(*step(3, 4, [7], size=32), *tables, **attributes)


@pytest.mark.skipif(VERSION < (1, 32), reason="onnxruntime lacks it")
def test_it_can_see_both_ways():
    assert_grouped(*step(3, 4, [7]), causal=0)


@pytest.mark.parametrize("name", ["prompt", "token in rows that differ", "later prompt"])
def test_positions_bias_and_sinks(name):
    length, _, lengths = STEPS[name]
    positions = np.int64([[4, 9, 2], [7, 0, 1]])[: len(lengths), :length]
    bias = dice.floats(1, 4, length, max(lengths))
    inputs = *step(*STEPS[name]), *TABLES, positions, bias, dice.floats(4)
    assert_grouped(*inputs, do_rotary=1, softcap=2.0)


def test_float16():
    assert_grouped(*step(1, 4, [3, 5], dtype=np.float16), tolerance=3e-3)


@pytest.mark.parametrize("attributes", [{}, WINDOW])
def test_a_padded_prompt_compares_clean(attributes):
    model, feed = fused_model("GroupQueryAttention", step(6, 8, [6, 3]), **HEADS, **attributes)
    report = oi.compare(oi.open(model, feed))
    assert not report.faults
    assert [row.status for row in report.nodes.values()] in (["rounding"], ["equal"])


@pytest.mark.parametrize("shape", [(2, 3, 32), (2, 2, 3, 16)])
@pytest.mark.parametrize("positions", [np.int64([4]), np.int64([[4, 9, 2], [7, 0, 1]])])
@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(shape, positions, interleaved):
    x, options = dice.floats(*shape), {"interleaved": interleaved}
    assert_defined("RotaryEmbedding", x, positions, *TABLES, opsets=(11,), **options)
    options |= {"num_heads": 2, "rotary_embedding_dim": 6, "opsets": (21,)}
    assert_defined("RotaryEmbedding", x, positions, *(t[:, :3] for t in TABLES), **options)
