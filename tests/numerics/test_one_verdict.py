"""One error gets one verdict, whichever comparison meets it."""

import numpy as np
import pytest
from onnx import numpy_helper

import onnx_inspect as oi
from oracle import parse, run_onnxruntime, single_node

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


def test_an_interpolation_after_it_hides_nothing():
    def resized(small):
        model = parse("""g (float[64] x) => (y) <float[1] s = {2}> {
            a = Mul(x, w)  y = Resize<mode = "linear">(a, , s) }""")
        model.graph.initializer.extend(scaled(small, 1.1e6).graph.initializer)
        return model

    assert oi.compare_models(oi.open(resized(1.1), INPUTS), resized(2.2)).faults
    assert oi.check_expected(
        oi.open(resized(1.1), INPUTS), oi.open(resized(2.2), INPUTS).outputs()
    ).faults


def test_the_tail_of_a_classifier_is_no_fault():
    margins = np.float32([[-9], [-7], [-5], [3]])
    model, feed = single_node(
        "LinearClassifier",
        [margins],
        domain="ai.onnx.ml",
        opset=1,
        outputs=2,
        coefficients=[1.0, -1.0],
        intercepts=[0.0, 0.0],
        classlabels_ints=[0, 1],
        post_transform="LOGISTIC",
    )
    saved = dict(zip(["y0", "y1"], run_onnxruntime(model, feed), strict=True))
    assert not oi.compare(oi.open(model, feed), expected=saved).faults


def test_a_difference_that_cancels_is_no_fault():
    model = parse("g (float[64] x) => (y) <float one = {1}> { e = Exp(x)  y = Sub(e, one) }")
    x = np.logspace(-6, 0, 64, dtype=np.float32)
    assert not oi.check_expected(oi.open(model, {"x": x}), {"y": np.expm1(x)}).faults


@pytest.mark.parametrize("types", [(1, 10), (10, 10), (1, 1)])
def test_scores_beside_coordinates(types):
    def detector(to, factor):
        return parse(f"""g (float[50,4] x, float[50,2] l) => (y) <float k = {{640}},
            float t = {{{factor}}}> {{
            a = Cast<to={to}>(x)  s = Sigmoid(a)  c = Cast<to={to}>(k)  boxes = Mul(s, c)
            m = Mul(l, t)  h = Cast<to={to}>(m)  scores = Sigmoid(h)
            y = Concat<axis = 1>(boxes, scores) }}""")

    session = oi.open(detector(types[0], 1))
    assert not oi.compare_models(session, detector(types[1], 1)).faults
    assert oi.compare_models(session, detector(types[1], 0.7)).faults
