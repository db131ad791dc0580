"""A provider that compiles. OPENVINO_PYTHON names a Python that has onnxruntime-openvino."""

import os

import numpy as np
import onnx
import pytest

from onnx_inspect import kernel
from onnx_inspect.runtime.client import Runtime
from samples import sample

OPENVINO = "OpenVINOExecutionProvider"


@pytest.fixture(scope="module")
def openvino():
    if not (python := os.environ.get("OPENVINO_PYTHON")):
        is_required = os.environ.get("REQUIRE_OPENVINO") == "1"
        (pytest.fail if is_required else pytest.skip)("OPENVINO_PYTHON is not set")
    with Runtime("openvino", python=python) as runtime:
        yield runtime


@pytest.mark.parametrize("name", ["conv_net", "transformer_block"])
def test_each_compiled_node_is_counted_and_checked(compared, openvino, name):
    model = onnx.load(sample(name))
    report = compared(model, on=openvino)
    assert report.faults == ()
    assert report.placement == {OPENVINO: sum(n.op_type != "Constant" for n in model.graph.node)}
    assert all(row.introduced for row in report.nodes.values())


def test_the_cpu_device_is_held_to_float32(compared, openvino):
    text = "g (float[8,8] x) => (float[8,8] y) { a = Abs(x)  [off] y = Neg(a) }"
    report = compared(text, on=openvino, kernels=[kernel("Neg")(lambda x: x * -1.001)])
    assert [(fault.kind, fault.node) for fault in report.faults] == [("mismatch", "off")]


def test_arithmetic_that_it_reorders_is_rounding(compared, openvino):
    text = """g (float[64,384] x) => (float[64,384] y) <float two = {2}, float eps = {1e-12}> {
        m = ReduceMean<axes = [-1]>(x)  c = Sub(x, m)  p = Pow(c, two)
        v = ReduceMean<axes = [-1]>(p)  e = Add(v, eps)  s = Sqrt(e)  y = Div(c, s) }"""
    x = np.random.default_rng(0).normal(1, 1, (64, 384)).astype(np.float32)
    assert compared(text, {"x": x}, on=openvino, opset=17).faults == ()


def test_the_node_that_it_refuses_is_named(compared, openvino):
    report = compared(onnx.load(sample("gathers")), on=openvino)
    assert [(fault.kind, fault.op) for fault in report.faults] == [("runtime", "GatherElements")]
