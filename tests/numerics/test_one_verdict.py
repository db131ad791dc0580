"""One error gets one verdict, whichever comparison meets it."""

import numpy as np
import pytest
from onnx import numpy_helper

import onnx_inspect as oi
from oracle import parse

INPUTS = {"x": np.random.default_rng(0).uniform(1, 2, 64).astype(np.float32)}
IS_LARGE = np.arange(64) < 8


def scaled(small, large):
    model = parse("g (float[64] x) => (float[64] y) { [scale] y = Mul(x, w) }")
    weights = np.where(IS_LARGE, large, small).astype(np.float32)
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    return model


@pytest.fixture(params=[1.1e6, 1.1e9, -1.1e12])
def large(request):
    return request.param


def test_between_two_models(large):
    report = oi.compare_models(oi.open(scaled(1.1, large), INPUTS), scaled(2.2, large))
    assert [(fault.node, fault.causes[0]) for fault in report.faults] == [("scale", "w")]
    assert report.outputs[0].small.differing == 56


def test_against_saved_values(large):
    saved = oi.open(scaled(1.1, large), INPUTS).outputs()
    (fault,) = oi.check_expected(oi.open(scaled(2.2, large), INPUTS), saved).faults
    assert fault.node == "scale"
    assert "56 small elements are wrong" in fault.message


def test_in_a_rewrite(large):
    @oi.rule("double", "Mul")
    def double(node, at):
        weights = at.constant("w") * np.float32(np.where(IS_LARGE, 1, 2))
        return at.replace(node, *at.copy(node, "x", weights))

    session = oi.open(scaled(1.1, large), INPUTS)
    oi.add_passes(session, double)
    (fault,) = oi.apply_passes(session, "double").faults
    assert "56 small elements are wrong" in fault.message


def test_against_onnxruntime(large):
    @oi.kernel("Mul")
    def doubling(a, b):
        return a * b * np.float32(np.where(IS_LARGE, 1, 2))

    (fault,) = oi.compare(oi.open(scaled(1.1, large), INPUTS, kernels=[doubling])).faults
    assert (fault.kind, fault.node) == ("mismatch", "scale")
