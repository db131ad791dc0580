"""An operator without a kernel runs alone in onnxruntime."""

import numpy as np

import onnx_inspect
from onnx_inspect.api.comparing import compare
from oracle import assert_same, parse, run_onnxruntime

HEAD = '<ir_version: 10, opset_import: ["" : 18, "com.microsoft" : 1, "private" : 3]>'


def model(node):
    return parse(f"{HEAD} g (float[2,3] x, float[3,n] b) => (float[2,3] y) {{ [odd] y = {node} }}")


def feed(size=3):
    return {"x": np.arange(6, dtype=np.float32).reshape(2, 3), "b": np.ones((3, size), np.float32)}


def test_it_gives_onnxruntimes_result_and_a_warning():
    fused = model("com.microsoft.CDist(x, b)")
    session = onnx_inspect.open(fused, feed())
    assert session.resume().reason == "finished"
    assert_same([session.value("y")], run_onnxruntime(fused, feed()), 0)
    report = compare(session)
    (warning,) = report.findings
    assert (warning.severity, warning.node) == ("warning", "odd")
    assert "ran in onnxruntime" in warning.message
    assert [row.status for row in report.nodes.values()] == ["unchecked"]
    assert report.unchecked == "no node could be compared"


def test_bad_inputs_are_an_error_at_the_node():
    stop = onnx_inspect.open(model("com.microsoft.CDist(x, b)"), feed(5)).resume()
    assert (stop.finding.kind, stop.finding.node) == ("error", "odd")


def test_what_onnxruntime_lacks_too_is_unsupported():
    stop = onnx_inspect.open(model("private.Mystery(x, b)"), feed()).resume()
    assert stop.finding.kind == "unsupported"
    assert "Mystery (domain private, opset 3)" in stop.finding.message
