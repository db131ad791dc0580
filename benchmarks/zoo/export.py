"""Write the exports, a folder each. Only this step needs the frameworks.

A folder has model.onnx, fused.onnx, int8.onnx, inputs.npz, expected.npz and, written last,
left_out.json, which gives the reason for each part that the oracle does not find healthy.
"""

import json
import re
import sys
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from skl2onnx import to_onnx

from zoo import oracle
from zoo.architectures import ARCHITECTURES
from zoo.pipelines import PIPELINES

# A healthy form is this near the framework, as a share of each output's scale.
HEALTHY, HEALTHY_INT8 = 1e-4, 3e-2
COMPARING = Path(__file__).parents[2] / "docs" / "comparing.md"


def save_expected(*arguments):
    """The hook that the docs give to users, read from there."""
    [code] = re.findall(r"```python\n(import collections.*?)```", COMPARING.read_text(), re.S)
    exec(code, page := {})
    page["save_expected"](*arguments)


def export_torch(architecture, dynamo, folder):
    """Gives the inputs and the framework's outputs, at the traced sizes and at others."""
    model = architecture.model()
    samples = [architecture.inputs(), architecture.inputs(growth=2)]
    answers = [model(*inputs.values()) for inputs in samples]
    answers = [answer if isinstance(answer, tuple) else (answer,) for answer in answers]
    save_expected(model, samples[0], folder / "expected.npz")
    arguments, axes = tuple(samples[0].values()), architecture.free_axes()
    if dynamo:
        shapes = torch.export.ShapesCollection()
        for name, tensor in samples[0].items():
            shapes[tensor] = dict.fromkeys(axes[name], torch.export.Dim.AUTO)
        free = {"dynamic_shapes": shapes.dynamic_shapes(model, arguments), "external_data": False}
    else:
        free = {"dynamic_axes": axes}
    path = folder / "model.onnx"
    torch.onnx.export(
        model, arguments, path, input_names=list(axes), dynamo=dynamo, verbose=False, **free
    )
    return [
        ({name: x.numpy() for name, x in inputs.items()}, [y.numpy() for y in answer])
        for inputs, answer in zip(samples, answers, strict=True)
    ]


def export_sklearn(recipe, folder):
    np.random.seed(0)  # The estimators draw from this.
    random = np.random.default_rng(0)
    pipeline, rows = recipe.fitted(random), recipe.draw(random)
    methods = [m for m in ("predict", "predict_proba", "transform") if hasattr(pipeline, m)]
    onnx.save(to_onnx(pipeline, rows[:1]), folder / "model.onnx")
    samples = [(x, {m: getattr(pipeline, m)(x) for m in methods}) for x in (rows[:40], rows[40:47])]
    np.savez(folder / "expected.npz", **samples[0][1])
    return [({"X": x}, list(answers.values())) for x, answers in samples]


def quantize(path, int8_path):
    # With signed weights, onnxruntime's sums saturate on processors without VNNI.
    quantize_dynamic(path, int8_path, weight_type=QuantType.QUInt8)
    operators = {node.op_type for node in onnx.load(int8_path).graph.node}
    if not any("Quantize" in operator for operator in operators):
        raise ValueError("there is nothing to quantize")


def ailment(path, sample, limit, make=None):
    """Why a form is not healthy, or None."""
    inputs, answers = sample
    try:
        if make:
            make(path.with_name("model.onnx"), path)
        error = oracle.worst_error(oracle.outputs(onnx.load(path), inputs), answers)
    except Exception as exception:
        return oracle.in_brief(exception)
    return f"{error:.1e} of the scale away from the framework" if error > limit else None


def left_out(export, folder):
    try:
        sample, resized = export(folder)
    except Exception as exception:
        return {"model": oracle.in_brief(exception)}
    np.savez(folder / "inputs.npz", **sample[0])
    if reason := ailment(folder / "model.onnx", sample, HEALTHY):
        return {"model": reason}
    frozen = ailment(folder / "model.onnx", resized, HEALTHY)
    reasons = {
        "run": frozen and f"at other sizes, {frozen}",
        "fused": ailment(folder / "fused.onnx", sample, HEALTHY, oracle.fuse),
        "int8": ailment(folder / "int8.onnx", sample, HEALTHY_INT8, quantize),
    }
    return {part: reason for part, reason in reasons.items() if reason}


def export_missing(cache, patterns):
    torch.set_num_threads(1)
    exports = {f"{name}-sklearn": partial(export_sklearn, r) for name, r in PIPELINES.items()}
    for exporter in "torchscript", "dynamo":
        for name, architecture in ARCHITECTURES.items():
            exports[f"{name}-{exporter}"] = partial(
                export_torch, architecture, exporter == "dynamo"
            )
    for name, export in exports.items():
        record = cache / name / "left_out.json"
        if any(fnmatch(name, pattern) for pattern in patterns) and not record.exists():
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text(json.dumps(left_out(export, record.parent)))
            print("exported", name, record.read_text(), flush=True)


if __name__ == "__main__":
    export_missing(Path(sys.argv[1]), sys.argv[2:])
