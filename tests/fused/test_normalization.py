"""Activations and normalizations, against onnxruntime."""

import numpy as np
import pytest

import onnx_inspect as oi
from dice import Dice
from fused_nodes import assert_defined, fused_model

dice = Dice(0)
X, SKIP = dice.floats(2, 3, 8), dice.floats(2, 3, 8)
GAMMA, BETA, BIAS = (dice.floats(8) for _ in range(3))


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Gelu", [X], {}),
        ("BiasGelu", [X, BIAS], {}),
        ("FastGelu", [X], {}),
        ("FastGelu", [X, BIAS], {}),
        ("QuickGelu", [X], {}),
        ("QuickGelu", [X], {"alpha": 1.0}),
    ],
)
def test_activations(op, inputs, attributes):
    assert_defined(op, *inputs, **attributes)


@pytest.mark.parametrize("axis", [-1, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_layer_normalization(axis, dtype):
    x, scale = (X * 300).astype(dtype), dice.floats(*X.shape[axis:]).astype(dtype)
    options = {"domain": "", "axis": axis, "tolerance": 1e-5 if dtype == np.float32 else 2e-3}
    assert_defined("LayerNormalization", x, scale, scale, outputs=3, opsets=(11, 16), **options)
    assert_defined("LayerNormalization", x, scale, epsilon=0.5, opsets=(13,), **options)
    assert_defined("SimplifiedLayerNormalization", x, scale, outputs=2, **options)


@pytest.mark.parametrize("skip", [SKIP, SKIP[:1], SKIP[0]])
@pytest.mark.parametrize("bias", [None, BIAS])
@pytest.mark.parametrize("outputs", [1, [True, False, False, True]])
def test_skip_forms(skip, bias, outputs):
    for beta in (None, BETA):
        assert_defined("SkipLayerNormalization", X, skip, GAMMA, beta, bias, outputs=outputs)
    options = {"outputs": outputs, "epsilon": 0.1}
    assert_defined("SkipSimplifiedLayerNormalization", X, skip, GAMMA, bias, **options)


@pytest.mark.parametrize("has_segments", [False, True])
@pytest.mark.parametrize("mask", [None, np.int32([[1, 1, 1], [1, 0, 0]])])
@pytest.mark.parametrize("positions", [None, np.int32([[4, 2, 0]])])
def test_embedding(has_segments, mask, positions):
    ids, words, places = np.int32([[1, 5, 2], [0, 3, 3]]), dice.floats(6, 8), dice.floats(5, 8)
    segments, table = (ids % 2, dice.floats(2, 8)) if has_segments else (None, None)
    inputs = ids, segments, words, places, table, GAMMA, BETA, mask, positions
    assert_defined("EmbedLayerNormalization", *inputs, stored=(2, 3, 4, 5, 6), outputs=3)


def test_a_form_that_the_body_does_not_honour_runs_in_onnxruntime_and_says_so():
    session = oi.open(*fused_model("SkipLayerNormalization", [X, SKIP, GAMMA], outputs=2))
    messages = [finding.message for finding in oi.diagnose(session).findings]
    assert any("ran in onnxruntime" in m and "does not give output 1" in m for m in messages)


def test_a_step_goes_into_the_body():
    session = oi.open(*fused_model("BiasGelu", [X, BIAS]))
    stop = session.step()
    assert (stop.node, stop.path[0].node) == ("Add_0", "node")


def test_it_is_compared_with_onnxruntime():
    report = oi.compare(oi.open(*fused_model("SkipLayerNormalization", [X, SKIP, GAMMA])))
    assert not report.faults
    assert [row.status for row in report.nodes.values()] in (["rounding"], ["equal"])
