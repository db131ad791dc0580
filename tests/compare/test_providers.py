"""Providers that need a device which is not at hand. The CPU stands in, under their names."""

import json
import os
import shlex
import sys

import numpy as np
import pytest

import onnx_inspect
from onnx_inspect import InspectError
from onnx_inspect.api.comparing import compare
from onnx_inspect.runtime.precision import stated_narrowing
from oracle import parse

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses shell scripts")

CHAIN = """g (float[8,8] x) => (float[8,8] y) {
    [first] a = Neg(x)  [wave] b = Sin(a)  [size] c = Abs(b)  [last] y = Exp(c) }"""
DISGUISE = """
import json, os, sys
import numpy as np, onnx, onnxruntime as ort

Real = ort.InferenceSession
ort.get_available_providers = lambda: [NAME]
ort.preload_dlls = lambda: None
broken = []

def loading(graph, providers): pass
def result(graph, op, value): return value
def takes(graph, op): return True

class Session(Real):
    def __init__(self, path, options, providers, **rest):
        self.graph = onnx.load(path).graph
        self.started = loading(self.graph, providers) is not False
        Real.__init__(self, path, options, ["CPUExecutionProvider"], **rest)

    def get_providers(self):
        return [NAME] * self.started

    def run(self, names, feed):
        ops = {node.output[0]: node.op_type for node in self.graph.node}
        return [result(self.graph, ops[n], v) for n, v in zip(names, Real.run(self, names, feed))]

    def end_profiling(self):
        path = Real.end_profiling(self)
        events = json.load(open(path))
        for event in events:
            if event["cat"] == "Node" and takes(self.graph, event["args"]["op_name"]):
                event["args"]["provider"] = NAME
        json.dump(events, open(path, "w"))
        return path

ort.InferenceSession = Session
"""


@pytest.fixture
def on(tmp_path):
    """Compares on a provider whose `loading`, `result` or `takes` is in the given code."""

    def run(name, code="", **options):
        head = f"NAME = '{name}ExecutionProvider'"
        (tmp_path / "sitecustomize.py").write_text(head + DISGUISE + code)
        script = tmp_path / "python"
        folder, python = shlex.quote(str(tmp_path)), shlex.quote(sys.executable)
        script.write_text(f'#!/bin/sh\nPYTHONPATH={folder} exec {python} "$@"\n')
        script.chmod(0o755)
        session = onnx_inspect.open(parse(CHAIN))
        return compare(session, provider=name, runtime_python=script, **options)

    return run


def places(report):
    return [(finding.kind, finding.node) for finding in report.faults]


def test_a_device_fault_is_not_blamed_on_the_nodes_after_it(on):
    code = """
def result(graph, op, value):
    if broken or any(node.op_type == "Sin" for node in graph.node):
        broken.append(op)
        raise RuntimeError("CUDA failure 700: an illegal memory access was encountered")
    return value"""
    report = on("CUDA", code)
    assert places(report) == [("runtime", "wave")]
    assert [row.status == "unchecked" for row in report.nodes.values()] == [0, 1, 0, 0]


def test_the_reason_that_cuda_does_not_start_is_onnxruntimes(on):
    code = r"""
def loading(graph, providers):
    head = "\x1b[1;31m2026-01-02 03:04:05.6 [%s:onnxruntime:Default, bridge.cc:1 Try] "
    print(head % "E" + "libcudnn.so.9: cannot open shared object file", file=sys.stderr)
    print(head % "W" + "Failed to create CUDAExecutionProvider.", file=sys.stderr)
    return False"""
    with pytest.raises(InspectError, match=r"cannot start: libcudnn\.so\.9: cannot open shared"):
        on("CUDA", code)


def test_cuda_stands_behind_tensorrt(on, tmp_path):
    asked = tmp_path / "asked"
    code = f"def loading(graph, providers): json.dump(providers, open({str(asked)!r}, 'w'))"
    on("Tensorrt", code, provider_options={"device_id": 1, "trt_max_workspace_size": 9})
    assert json.loads(asked.read_text())[1] == ["CUDAExecutionProvider", {"device_id": "1"}]


def test_an_unknown_provider_is_held_to_float32(on):
    code = "def result(graph, op, value): return value * np.float32(1.001 if op == 'Exp' else 1)"
    assert places(on("Abacus", code)) == [("mismatch", "last")]
    assert not on("Abacus", code, provider_options={"precision": "FP16"}).faults


@pytest.mark.parametrize("which", ["True", "op == 'Exp'"])
def test_results_that_show_float16_are_allowed_for(on, which):
    code = f"""
def result(graph, op, value):
    return value.astype(np.float16).astype(np.float32) if {which} else value"""
    report = on("Abacus", code)
    assert report.faults == ()
    assert "float16" in str([report.notes, *(row.remark for row in report.nodes.values())])


@pytest.mark.parametrize(
    ("provider", "options", "dtype"),
    [
        ("openvino", {}, None),
        ("openvino", {"device_type": "GPU"}, "float16"),
        ("openvino", {"device_type": "GPU", "precision": "FP32"}, None),
        ("openvino", {"load_config": '{"CPU": {"INFERENCE_PRECISION_HINT": "bf16"}}'}, "bfloat16"),
        ("openvino", {"cache_dir": "models/fp16"}, None),
        ("tensorrt", {"trt_fp16_enable": "1"}, "float16"),
        ("tensorrt", {"trt_fp16_enable": "False"}, None),
        ("qnn", {"backend_path": "libQnnHtp.so"}, "float16"),
        ("qnn", {"backend_type": "cpu"}, None),
        ("coreml", {"MLComputeUnits": "CPUOnly"}, None),
    ],
)
def test_what_a_device_or_an_option_says(provider, options, dtype):
    narrowing = stated_narrowing(provider, options)
    assert (narrowing and np.dtype(narrowing.dtype).name) == dtype


def test_a_fault_of_the_fused_run_is_found_with_the_fusions_kept(on):
    code = """
def result(graph, op, value):
    inner = {node.output[0] for node in graph.node} - {output.name for output in graph.output}
    return value + np.float32("b" in inner and op == "Exp")"""
    (fault,) = on("Abacus", code).faults
    assert "only the fused run" in fault.message
    assert fault.node == "wave"
    assert "Abs size" in fault.explanation


def test_only_the_node_that_the_provider_refused_is_blamed(on):
    code = """
def loading(graph, providers):
    for node in graph.node:
        if node.op_type == "Abs" or (node.op_type == "Neg" and len(graph.node) == 1):
            raise RuntimeError(f"cannot compile {node.name}")"""
    report = on("Abacus", code)
    assert [(f.node, f.severity) for f in report.findings] == [
        ("size", "fault"),
        ("first", "warning"),
    ]


def test_a_node_that_falls_back_when_cut_out_is_unchecked(on):
    code = """
def loading(graph, providers):
    if len(graph.output) > 1:
        raise RuntimeError("too many outputs")
def takes(graph, op): return op != "Sin" or len(graph.node) > 1"""
    report = on("Abacus", code)
    assert [row.node for row in report.nodes.values() if row.status == "unchecked"] == ["wave"]
    assert any("fell back to the CPU" in note for note in report.notes)
