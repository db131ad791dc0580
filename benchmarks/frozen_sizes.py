"""Trace modules that freeze a size, and count those that are found, repaired and declined.

A repair is right if onnxruntime, with its optimizations on, gives PyTorch's results at three sizes
that the tool never saw. Exits with 1 if a model was repaired wrongly.
"""

import io
import sys
import warnings
from collections import Counter

import numpy as np
import onnx
import onnxruntime
import torch
from frozen_modules import FROZEN, Net
from harness import header, row

import onnx_inspect
from onnx_inspect.model.export import to_proto


def traced(net, axes, shape):
    file = io.BytesIO()
    options = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {"x": axes}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(net, torch.randn(shape), file, opset_version=17, dynamo=False, **options)
    return onnx.load_from_string(file.getvalue())


def sample(net, shape):
    x = torch.randn(shape)
    with torch.no_grad():
        return {"x": x.numpy()}, net(x).numpy()


def is_right(model, samples):
    try:
        runtime = onnxruntime.InferenceSession(model.SerializeToString())
        pairs = [(runtime.run(None, inputs)[0], answer) for inputs, answer in samples]
    except Exception:
        return False
    return all(a.shape == b.shape and np.allclose(a, b, rtol=1e-4, atol=1e-5) for a, b in pairs)


def is_found(model, inputs):
    """By a sweep that starts from the traced sizes, with no saved results."""
    return bool(onnx_inspect.diagnose(onnx_inspect.open(model, inputs), sweep=True).findings)


def outcome(model, samples, inputs=None, expected=None):
    session = onnx_inspect.open(model, inputs)
    try:
        report = onnx_inspect.apply_passes(session, "unbake-dims", expected=expected)
    except onnx_inspect.InspectError:
        return "declined"
    if report.failures:
        return "declined"
    if not report.end.applied:
        return "no match"
    return "repaired" if is_right(to_proto(session.revision), samples) else "WRONG"


def main(names):
    torch.set_num_threads(1)
    onnxruntime.set_default_logger_severity(4)
    header("module", "found", "unbake-dims", "with --expected")
    columns = Counter(), Counter(), Counter()
    for name in names or FROZEN:
        function, axes, shape, saved_at, checked_at = FROZEN[name]
        torch.manual_seed(0)
        net = Net(function).eval()
        model, samples = traced(net, axes, shape), [sample(net, other) for other in checked_at]
        own, (inputs, answer) = sample(net, shape), sample(net, saved_at)
        assert is_right(model, [own]), f"{name} is wrong at its traced size"
        assert not is_right(model, samples), f"{name} froze no size"
        results = (
            "found" if is_found(model, own[0]) else "missed",
            outcome(model, samples),
            outcome(model, samples, inputs, {"y": answer}),
        )
        row(name, *results)
        for column, result in zip(columns, results, strict=True):
            column[result] += 1
    row("all", *(", ".join(f"{n} {word}" for word, n in c.most_common()) for c in columns))
    return int(any(column["WRONG"] for column in columns))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
