"""Convert models to float16, beside onnxruntime's converter and NVIDIA's AutoCast.

All keep the types of inputs and outputs, and have their defaults otherwise. We and AutoCast get
inputs.npz to measure on. The error is taken on other inputs: the same shapes, with the tokens and
floats drawn anew and the last position of a mask hidden. It is the largest difference from the
float32 model in plain onnxruntime, as a share of that output's largest magnitude. onnxruntime's CPU
provider computes float16 in float32, so each copy also runs in our executor, which rounds at every
node.

AutoCast runs if AUTOCAST_PYTHON names a Python that has nvidia-modelopt.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from harness import header, model_folders, row
from zoo import oracle

import onnx_inspect

OURS = """
from onnx_inspect.cli import main
sys.exit(main(["rewrite", source, "--inputs", inputs, "--passes", "to-float16", "-o", target]))
"""
ONNXRUNTIME = """
from onnxruntime.transformers.float16 import convert_float_to_float16
onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), target)
"""
AUTOCAST = """
from modelopt.onnx.autocast import convert_to_mixed_precision as convert
onnx.save(convert(source, keep_io_types=True, calibration_data=inputs, providers=["cpu"]), target)
"""
TOOLS = {
    "ours": (sys.executable, OURS),
    "onnxruntime": (sys.executable, ONNXRUNTIME),
    "AutoCast": (os.environ.get("AUTOCAST_PYTHON"), AUTOCAST),
}


def other_inputs(inputs):
    random, others = np.random.default_rng(1), {}
    for name, value in inputs.items():
        others[name] = value.copy()
        if value.dtype.kind == "f":
            others[name][...] = random.normal(value.mean(), value.std(), value.shape)
        elif name == "input_ids":
            others[name][...] = random.integers(0, value.max() + 1, value.shape)
        elif name == "attention_mask":
            others[name][..., -1] = 0
    return others


def error(got, expected):
    shares = [np.abs(a - b).max() / np.abs(b).max() for a, b in zip(got, expected, strict=True)]
    return f"{np.max(shares):.2%}" if np.isfinite(shares).all() else "NaN"


def halved_products(session):
    products = [n for n in session.revision.graph.nodes if n.op in ("MatMul", "Gemm", "Conv")]
    halved = sum(session.value(node.outputs[0]).dtype == np.float16 for node in products)
    return f"{halved}/{len(products)}"


def measure(folder, python, code, inputs, expected):
    source = folder / "model.onnx"
    with tempfile.TemporaryDirectory() as scratch:
        target = Path(scratch, "half.onnx")
        script = f"import sys, onnx\nsource, inputs, target = sys.argv[1:]{code}"
        command = [python, "-c", script, source, folder / "inputs.npz", target]
        start = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start
        if done.returncode:
            return [f"fails: {done.stderr.strip().splitlines()[-1][:150]}"]
        size = sum(file.stat().st_size for file in target.parent.iterdir()) / source.stat().st_size
        try:
            theirs = error(oracle.outputs(onnx.load(target), inputs), expected)
        except Exception as refusal:
            return [f"{size:.2f}", f"onnxruntime refuses it: {str(refusal)[:150]}"]
        session = onnx_inspect.open(target, inputs)
        session.resume(through_faults=True)
        ours = error(session.outputs().values(), expected)
        return f"{size:.2f}", halved_products(session), ours, theirs, f"{seconds:.0f}"


def main():
    folders = model_folders(__doc__)
    header("model", "tool", "size", "products in float16", "NumPy", "onnxruntime", "seconds")
    for folder in folders:
        inputs = other_inputs(dict(np.load(folder / "inputs.npz")))
        expected = oracle.outputs(onnx.load(folder / "model.onnx"), inputs)
        for tool, (python, code) in TOOLS.items():
            if python:
                row(folder.name, tool, *measure(folder, python, code, inputs, expected))


if __name__ == "__main__":
    main()
