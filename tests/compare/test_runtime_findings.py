"""Models that onnxruntime refuses, fails on or dies on."""

import numpy as np
import pytest

from onnx_inspect import kernel
from onnx_inspect.findings import Nesting
from oracle import parse, run_onnxruntime

HEAD = (
    "g (double[1,1,4] x) => (double[1,1,4] y) <double[1,1,1] w = {2}, int64 n = {2}, bool no = {0}>"
)
PLAIN = HEAD + "{ a = Neg(x)  [conv] b = Conv(a, w)  [last] y = Abs(b) }"
LOOP = """{ [loop] y = Loop(n, , x) <
    body = b (int64 i, bool c, double[1,1,4] s) => (bool d, double[1,1,4] t) {
        d = Identity(c)  [conv] t = Conv(s, w) }> }"""
UNTAKEN = """{ y = If(no) <
    then_branch = yes () => (double[1,1,4] p) { [conv] p = Conv(x, w) },
    else_branch = other () => (double[1,1,4] q) { q = Neg(x) }> }"""


@pytest.fixture
def no_float64_conv():
    try:
        run_onnxruntime(parse(PLAIN), {"x": np.ones((1, 1, 4))})
    except Exception:
        return
    pytest.skip("this onnxruntime has a float64 Conv")


@pytest.mark.usefixtures("no_float64_conv")
@pytest.mark.parametrize(
    ("text", "path"),
    [(PLAIN, ()), (HEAD + LOOP, (Nesting("loop", "body", 0),)), (HEAD + UNTAKEN, ())],
    ids=["main graph", "body", "branch not taken"],
)
def test_a_refusal_names_its_node(compared, text, path):
    (fault,) = compared(text).faults
    assert (fault.kind, fault.node, fault.path) == ("runtime", "conv", path)


@pytest.mark.usefixtures("no_float64_conv")
def test_the_other_nodes_are_still_compared(compared):
    report = compared(PLAIN, kernels=[kernel("Abs")(lambda x: x + 1)])
    assert [(f.kind, f.node) for f in report.faults] == [("runtime", "conv"), ("mismatch", "last")]


def test_a_version_that_is_too_new_blames_no_node(compared):
    model = parse("g (float[3] x) => (float[3] y) { y = Relu(x) }")
    model.ir_version = 99
    fault = next(fault for fault in compared(model).faults if fault.kind == "runtime")
    assert fault.node is None
    assert "ir_version" in fault.advice


def test_what_run_would_find_comes_first(compared):
    text = "g (float[2] x) => (float[2] y) { [early] a = Neg(x)  [root] y = Sqrt(a) }"
    wrong = kernel("Neg")(lambda x: -2 * x)
    report = compared(text, {"x": np.ones(2, np.float32)}, kernels=[wrong])
    assert [(f.kind, f.node) for f in report.faults] == [
        ("non-finite", "root"),
        ("mismatch", "early"),
    ]
