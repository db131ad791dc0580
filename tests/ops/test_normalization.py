"""Normalizations, losses and optimizers."""

import numpy as np
import pytest

from kernel_calls import assert_fails, draw
from onnx_inspect.ops.call import Dim, Element
from oracle import assert_agrees, run_op

X = draw((2, 6, 3, 5))


def parameters(shape, count):
    return [abs(draw(shape, seed=seed)) for seed in range(1, count + 1)]


@pytest.mark.parametrize("opset", [7, 9, 12, 14, 15])
@pytest.mark.parametrize("shape", [(2, 6), (2, 6, 5), (1, 6, 3, 5), (0, 6, 2)])
def test_batch_normalization_uses_the_stored_statistics(opset, shape):
    assert_agrees("BatchNormalization", draw(shape), *parameters(6, 4), opset=opset, momentum=0.5)


def test_batch_normalization_per_activation():
    assert_agrees("BatchNormalization", X, *parameters((6, 3, 5), 4), opset=7, spatial=0)


def test_batch_normalization_in_training():
    inputs = X, *parameters(6, 4)
    assert_agrees("BatchNormalization", *inputs, training_mode=1, outputs=3)
    old = run_op("BatchNormalization", *inputs, opset=9, outputs=5)
    new = run_op("BatchNormalization", *inputs, training_mode=1, outputs=3)
    for got, want in zip(old, [*new, X.mean((0, 2, 3)), X.var((0, 2, 3))], strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5)


@pytest.mark.parametrize("axis", [0, 1, -2, -1])
def test_normalizations_from_an_axis_agree(axis):
    scale, bias = parameters(X.shape[axis:], 2)
    assert_agrees("LayerNormalization", X, scale, bias, axis=axis, outputs=3)
    assert_agrees("LayerNormalization", X, scale, axis=axis, epsilon=0.5)
    assert_agrees("RMSNormalization", X, scale, axis=axis, opset=23)
    assert_agrees("LpNormalization", X * (X > 1), axis=axis, p=1 + axis % 2)


def test_channel_normalizations_agree():
    assert_agrees("InstanceNormalization", X, *parameters(6, 2))
    assert_agrees("GroupNormalization", X, *parameters(6, 2), num_groups=3)
    assert_agrees("MeanVarianceNormalization", X, axes=[1, 2], opset=13)
    for size in (1, 3, 15):
        assert_agrees("LRN", X, size=size, alpha=0.3)


def test_group_normalization_had_one_scale_for_each_group():
    grouped = parameters(3, 2)
    (old,) = run_op("GroupNormalization", X, *grouped, num_groups=3, opset=18)
    (new,) = run_op("GroupNormalization", X, *np.repeat(grouped, 2, 1), num_groups=3)
    np.testing.assert_array_equal(old, new)


def test_an_even_lrn_window_reaches_further_up_than_down():
    x = np.float32([[1, 2, 3]])
    (y,) = run_op("LRN", x, size=2, alpha=2.0, beta=1.0, bias=0.0)
    np.testing.assert_allclose(x / y, [[1 + 4, 4 + 9, 9]], rtol=1e-6)


def test_layer_normalization_survives_a_large_mean_and_float16_squares():
    for x in (np.float32([[1e6 - 1, 1e6 + 1]]), np.float16([[-300, 300]])):
        (y,) = run_op("LayerNormalization", x, np.ones(2, x.dtype))
        np.testing.assert_allclose(y, [[-1, 1]], rtol=1e-4)


@pytest.mark.parametrize("op", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_losses_agree(op, reduction):
    labels = np.random.default_rng(0).integers(0, 6, (2, 3, 5))
    assert_agrees(op, X, labels, reduction=reduction)
    labels[0, 1] = -100
    assert_agrees(op, X, labels, *parameters(6, 1), reduction=reduction, ignore_index=-100)


SIX, THREE = parameters(6, 4), parameters(3, 4)
TRAINING = {"domain": "ai.onnx.preview.training", "opset": 1}


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message", "suspect"),
    [
        ("BatchNormalization", [X, *THREE], {}, "must be [6] to match {0} [2,6,3,5]", Dim(0, 1)),
        ("BatchNormalization", [X, *SIX], {"outputs": 3}, "there is only one output", None),
        ("InstanceNormalization", SIX[:3], {}, "a batch axis and a channel axis", Dim(0)),
        ("GroupNormalization", [X, *SIX[:2]], {"num_groups": 4}, "4 equal groups", Dim(0, 1)),
        ("LayerNormalization", [X, SIX[0]], {}, "axis -1 has sizes 6 and 5", Dim(1, 0)),
        ("LayerNormalization", SIX[:2], {"stash_type": 7}, "stash_type is int64", None),
        ("LRN", [X], {"size": 0}, "must be at least 1", None),
        ("SoftmaxCrossEntropyLoss", [draw((2, 3)), [0, 3]], {}, "valid: 0 to 2", Element(1, 1)),
        ("NegativeLogLikelihoodLoss", [draw((2, 3)), [0]], {}, "must be [2]", Dim(1, 0)),
        ("Adagrad", [np.float32(1), 0, *SIX], TRAINING, "each optimized tensor needs 3", None),
        ("Adam", [np.float32(1), 0, *SIX[:3], THREE[0]], TRAINING, "to {2} [6]", Dim(5, 0)),
    ],
)
def test_failures(op, inputs, options, message, suspect):
    assert_fails(op, inputs, options, message, suspect)
