"""The executor against onnxruntime, one thread each: the error of the outputs, and the time.

Ours is `resume()` on a newly opened model, recording every tensor with all checks on. Theirs is a
warm run with optimizations off and every tensor of the main graph an output. Both are medians.
"""

import os

os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}

import gc
import statistics
import time

import numpy as np
import onnx
import onnxruntime as ort
from harness import header, model_folders, row

import onnx_inspect

REPEATS = 7


def exposing_everything(path):
    model = onnx.load(path, load_external_data=False)
    outputs = {output.name for output in model.graph.output}
    for node in model.graph.node:
        for name in set(node.output) - outputs - {""}:
            model.graph.output.add(name=name)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    folder = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(folder, str(path.parent))
    return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def timed(function, *args):
    start = time.perf_counter()
    result = function(*args)
    return time.perf_counter() - start, result


def measure(folder):
    path, feed = folder / "model.onnx", dict(np.load(folder / "inputs.npz"))
    runtime = exposing_everything(path)
    theirs = [timed(runtime.run, None, feed)[0] for _ in range(2 + REPEATS)][2:]
    ours = []
    for _ in range(REPEATS):
        session = None
        gc.collect()
        session = onnx_inspect.open(path, feed)
        seconds, stop = timed(session.resume)
        assert stop.reason == "finished", stop
        ours.append(seconds)
    outputs = session.outputs()
    pairs = zip(outputs.values(), runtime.run(list(outputs), feed), strict=True)
    errors = [(np.abs(a - b).max(), np.abs(b).max()) for a, b in pairs if b.size]
    gap, scale = max(errors, key=lambda error: error[0] / (error[1] or 1))
    return statistics.median(ours), statistics.median(theirs), gap, gap / (scale or 1)


if __name__ == "__main__":
    folders, ratios = model_folders(__doc__), []
    header("model", "ours, ms", "onnxruntime, ms", "ratio", "worst error", "of the output's scale")
    for folder in folders:
        ours, theirs, gap, relative = measure(folder)
        ratios.append(ours / theirs)
        times = f"{ours * 1e3:.2f}", f"{theirs * 1e3:.2f}", f"{ratios[-1]:.2f}"
        row(folder.name, *times, f"{gap:.1e}", f"{relative:.1e}")
    row("geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}", "", "")
