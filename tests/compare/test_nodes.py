"""Differences are laid at the node that introduces them."""

import numpy as np
import onnx
import pytest

from onnx_inspect import InspectError, kernel
from onnx_inspect.findings import Nesting
from oracle import parse, run_onnxruntime
from samples import sample

CHAIN = """g (float[8] x) => (float[8] y) {
    [before] a = Exp(x)  [first] b = Tanh(a)  [after] c = Neg(b)  [second] y = Tanh(c) }"""
X = {"x": np.linspace(-1, 1, 8, dtype=np.float32)}


def tanh_times(factor):
    return kernel("Tanh")(lambda x: np.tanh(x) * factor)


@kernel("Abs")
def abs_wrong_from_three(x):
    return np.abs(x) + (x > 2.5).astype(x.dtype)


def test_a_wrong_kernel_names_the_first_node_of_its_op(compared):
    report = compared(CHAIN, X, kernels=[tanh_times(1.001)])
    (fault,) = report.faults
    assert (fault.kind, fault.node) == ("mismatch", "first")
    assert "1 more Tanh node" in fault.message
    assert {row.node for row in report.ranked[:2]} == {"first", "second"}


def test_a_wrong_kernel_in_a_whole_model(compared):
    model = onnx.load(sample("transformer_block"))
    wrong = kernel("MatMul")(lambda a, b: a @ b[..., ::-1, :])
    first = next(node.name for node in model.graph.node if node.op_type == "MatMul")
    assert [fault.node for fault in compared(model, kernels=[wrong]).faults] == [first]


def test_the_next_node_inherits_the_error_and_introduces_none(compared):
    report = compared(CHAIN, X, kernels=[tanh_times(1.001)])
    rows = {row.node: row for row in report.nodes.values()}
    introduced, largest = rows["first"].introduced, np.tanh(np.e)
    assert introduced.absolute == pytest.approx(1e-3 * largest, rel=1e-2)
    assert introduced.relative == pytest.approx(1e-3, rel=1e-2)
    assert introduced.cosine == pytest.approx(1)
    assert introduced.worst == (7,)
    assert rows["after"].status == "equal"
    assert rows["after"].inherited.relative == pytest.approx(1e-3, rel=1e-2)
    np.testing.assert_allclose(report.runtime_value("b"), np.tanh(np.exp(X["x"])), rtol=1e-5)


def test_a_mask_does_not_hide_a_wrong_element(compared):
    text = "g (float[3] x) => (float[3] y) <float[3] m = {0, 1, -1e9}> { [mask] y = Add(x, m) }"
    wrong = kernel("Add")(lambda a, b: b - a)
    assert [fault.node for fault in compared(text, kernels=[wrong]).faults] == ["mask"]


def test_float64_shows_that_our_side_lost_precision(compared):
    @kernel("Exp")
    def coarse_exp(x):
        return np.exp(x).astype(np.float16 if x.dtype == np.float32 else x.dtype).astype(x.dtype)

    report = compared(CHAIN, X, kernels=[coarse_exp])
    assert report.ranked[0].closer == "onnxruntime"
    assert "onnxruntime is closer" in report.faults[0].message


def test_float64_shows_that_their_side_lost_precision(compared):
    text = "g (float[1,1000,1] x) => (float[1,1000,2] y) { y = DFT(x) }"
    x = np.random.default_rng(0).standard_normal((1, 1000, 1), np.float32)
    (theirs,) = run_onnxruntime(parse(text, 17), {"x": x})
    if np.abs(theirs[0, :, 0] - np.fft.fft(x.ravel().astype(float)).real).max() < 1e-3:
        pytest.skip("this onnxruntime's DFT is precise")
    assert compared(text, {"x": x}, opset=17, rtol=1e-6).ranked[0].closer == "numpy"


def test_a_wrong_kernel_is_not_its_own_judge(compared):
    report = compared(CHAIN, X, kernels=[kernel("Neg")(lambda x: x * 2)])
    assert report.ranked[0].closer is None
    assert "precision is not the cause" in report.faults[0].message


@pytest.mark.parametrize(
    ("factor", "tolerance", "is_fault"),
    [
        (1.001, {"rtol": 2e-3}, False),
        (1.001, {"atol": 2e-3}, False),
        (1.001, {"rtol": 5e-4}, True),
        (1.000005, {}, False),
        (1.000005, {"rtol": 1e-6}, True),
    ],
)
def test_the_users_tolerance_replaces_ours(compared, factor, tolerance, is_fault):
    report = compared(CHAIN, X, kernels=[tanh_times(factor)], **tolerance)
    assert bool(report.faults) == is_fault


@pytest.mark.parametrize("rtol", [-1, float("nan"), float("inf")])
def test_a_senseless_tolerance_is_refused(compared, rtol):
    with pytest.raises(InspectError, match="rtol"):
        compared(CHAIN, rtol=rtol)


LOOP = """g (float[1] x) => (float[1] y) <int64 n = {5}, bool go = {1}, float one = {1}> {
    [loop] y = Loop(n, go, x) <body = b (int64 i, bool c, float[1] s) => (bool d, float[1] t) {
        d = Identity(c)  u = Add(s, one)  INNER }> }"""
BRANCH = """[choose] t = If(c) <
    then_branch = yes () => (float[1] p) { [bad] p = Abs(u) },
    else_branch = no () => (float[1] q) { q = Neg(u) }>"""
SCAN = """g (float[1] x) => (float[1] y) <float[5,1] ones = {1, 1, 1, 1, 1}> {
    [scan] y = Scan(x, ones) <num_scan_inputs = 1,
        body = b (float[1] s, float[1] v) => (float[1] t) { u = Add(s, v)  [bad] t = Abs(u) }> }"""


@pytest.mark.parametrize("memory", [None, 1])
@pytest.mark.parametrize(
    ("text", "path"),
    [
        (LOOP.replace("INNER", "[bad] t = Abs(u)"), [Nesting("loop", "body", 2)]),
        (SCAN, [Nesting("scan", "body", 2)]),
        (
            LOOP.replace("INNER", BRANCH),
            [Nesting("loop", "body", 2), Nesting("choose", "then_branch")],
        ),
    ],
    ids=["Loop", "Scan", "If in Loop"],
)
def test_a_difference_is_followed_to_its_node_and_iteration(compared, text, path, memory):
    inputs = {"x": np.zeros(1, np.float32)}
    (fault,) = compared(text, inputs, kernels=[abs_wrong_from_three], memory=memory).faults
    assert (fault.kind, fault.node, list(fault.path)) == ("mismatch", "bad", path)
