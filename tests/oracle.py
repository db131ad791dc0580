"""Small models for tests, and onnxruntime as the independent judge of their results."""

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper

from onnx_inspect import backend


def parse(text, opset=18):
    """A model from the text of its graph, with a header that onnxruntime reads."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}]>\n'
    return onnx.parser.parse_model(text if text.lstrip().startswith("<") else header + text)


def single_node(op, inputs, *, opset=21, outputs=1, domain="", **attributes):
    """A model of one node, and its feed. Inputs are x0, x1, ...; None leaves one out."""
    feed = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs) if x is not None}
    reads = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    writes = [f"y{i}" for i in range(outputs)]
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)
        for name, x in feed.items()
    ]
    node = helper.make_node(op, reads, writes, name="node", domain=domain, **attributes)
    results = [helper.make_empty_tensor_value_info(name) for name in writes]
    opsets = {"": 21} | {domain: opset}
    model = helper.make_model(
        helper.make_graph([node], "single", declared, results),
        opset_imports=[helper.make_opsetid(*pair) for pair in opsets.items()],
        ir_version=10,
    )
    return model, feed


def run_onnxruntime(model, feed):
    """The outputs of a ModelProto or a file, with optimizations off."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return session.run(None, feed)


def run_op(op, *inputs, **options):
    """The outputs of one node on our kernels. A node that fails raises InspectError."""
    model, feed = single_node(op, inputs, **options)
    return list(backend.prepare(model).run(feed))


def assert_same(ours, theirs, tolerance=1e-5):
    """Equal types and shapes, and values within `tolerance` of each tensor's scale."""
    for got, want in zip(ours, theirs, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind == "f":
            scale = float(np.abs(want[np.isfinite(want)]).max(initial=1e-3))
            np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(got, want)


def assert_agrees(op, *inputs, tolerance=1e-5, **options):
    """One node gives the same on our kernels as in onnxruntime."""
    theirs = run_onnxruntime(*single_node(op, inputs, **options))
    assert_same(run_op(op, *inputs, **options), theirs, tolerance)
