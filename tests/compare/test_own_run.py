"""A comparison replays our recorded run, and runs again only what a draw has changed."""

from collections import Counter

import numpy as np
import pytest

import onnx_inspect

MODEL = """g (float[1000] x) => (float[1000] y) {
    a = Sin(x)  r = %s(a)  b = Add(a, r)  [last] y = Cos(b) }"""


@pytest.mark.parametrize(
    ("op", "memory", "runs"),
    [
        ("Neg", None, {"Sin": 2, "Cos": 2}),
        ("RandomNormalLike", None, {"Sin": 2, "Cos": 3}),
        ("Neg", 30_000, {"Sin": 3, "Cos": 3}),
    ],
    ids=["plain", "random", "no room for the record"],
)
def test_how_often_a_kernel_runs(compared, op, memory, runs):
    counts = Counter()

    def counting(name, function):
        return onnx_inspect.kernel(name)(lambda x: counts.update([name]) or function(x))

    kernels = [counting("Sin", np.sin), counting("Cos", np.cos)]
    report = compared(MODEL % op, kernels=kernels, memory=memory)
    assert (counts, report.findings) == (runs, ())
    assert report.outputs[0].unoptimized.absolute < 1e-6
    assert [
        row.inherited.absolute < 1e-6 for row in report.nodes.values() if row.node == "last"
    ] == [True]


def test_a_draw_inside_a_loop_is_taken_over_in_every_iteration(compared):
    report = compared("""g (float[50] x) => (float[50] y) <int64 n = {3}, bool go = {1}> {
        y = Loop(n, go, x) <body = b (int64 i, bool c, float[50] v) => (bool d, float[50] w) {
            d = Identity(c)  r = RandomNormalLike(v)  w = Add(v, r) }> }""")
    assert (report.findings, report.outputs[0].unoptimized.absolute) == ((), 0)
