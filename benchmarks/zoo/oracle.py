"""What plain onnxruntime computes. Nothing here may use the product."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime as ort


def options(level=ort.GraphOptimizationLevel.ORT_DISABLE_ALL):
    chosen = ort.SessionOptions()
    chosen.graph_optimization_level, chosen.log_severity_level = level, 4
    chosen.intra_op_num_threads = 1
    return chosen


def fuse(path, fused_path):
    chosen = options(ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED)
    chosen.optimized_model_filepath = str(fused_path)
    ort.InferenceSession(path, chosen)


def outputs(model, inputs):
    session = ort.InferenceSession(model.SerializeToString(), options())
    return [as_array(value) for value in session.run(None, dict(inputs))]


def values(model, inputs):
    """Every tensor that a node of the main graph gives, by name."""
    opened = onnx.ModelProto()
    opened.CopyFrom(model)
    known = {output.name for output in model.graph.output}
    names = [name for node in model.graph.node for name in node.output if name]
    opened.graph.output.extend(onnx.ValueInfoProto(name=n) for n in names if n not in known)
    pairs = zip(opened.graph.output, outputs(opened, inputs), strict=True)
    return {output.name: value for output, value in pairs if isinstance(value, np.ndarray)}


def as_array(value):
    """ZipMap's rows become predict_proba's array. Other sequences stay lists."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return np.array([[row[key] for key in sorted(row)] for row in value])
    return value


def error(value, reference):
    """The largest difference, as a share of the reference's largest finite magnitude."""
    if value.shape != reference.shape:
        return np.inf
    if reference.dtype.kind != "f":
        return float(np.any(value != reference))
    differs = (value != reference) & ~(np.isnan(value) & np.isnan(reference))
    if not differs.any():
        return 0.0
    scale = np.abs(reference[np.isfinite(reference)]).max(initial=1e-30)
    with np.errstate(all="ignore"):
        worst = np.abs(value[differs] - reference[differs]).max() / scale
    return np.inf if np.isnan(worst) else float(worst)


def worst_error(results, references):
    """skl2onnx gives a regressor's answers as a column, so axes of size 1 do not count."""
    pairs = zip(results, references, strict=True)
    return max(error(np.squeeze(result), np.squeeze(reference)) for result, reference in pairs)


def in_brief(exception):
    return f"{type(exception).__name__}: {' '.join(str(exception).split())[:150]}"
