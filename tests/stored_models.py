"""A model with a data file, and looking at what is on disk."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from oracle import parse, run_onnxruntime

W = np.arange(40_000, dtype="f")
X = {"x": np.ones_like(W)}


def save_with_data(path="m.onnx", scale=1, location="m.onnx.data"):
    """It computes x * W * scale, through an Identity and a Neg that can be rewritten away."""
    model = parse(
        f"""g (float[{W.size}] x) => (float[{W.size}] y) {{
        a = Identity(x)  v = Neg(w)  y = Mul(a, v) }}"""
    )
    model.graph.initializer.append(numpy_helper.from_array(-W * scale, "w"))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location)
    Path(path).with_name(location).write_bytes(model.graph.initializer[0].raw_data)
    model.graph.initializer[0].ClearField("raw_data")
    Path(path).write_bytes(model.SerializeToString())
    return Path(path)


def assert_computes(model, scale=1):
    np.testing.assert_array_equal(run_onnxruntime(model, X)[0], W * scale)


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
