"""The executor against onnxruntime, one thread each: the error of the outputs, and the time.

Ours is `resume()` on a newly opened model, recording every tensor with all checks on. Theirs is a
warm run with optimizations off and every tensor of the main graph an output. Both are medians.
"Kernels alone" leaves out all that the executor does between them. The mean is of the models
that take onnxruntime over 5 ms.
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

REPEATS, WARM_UPS = 15, 4
SHORTEST = 0.005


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
    ours, kernels, theirs = [], [], []
    for _ in range(REPEATS):  # In turns, so that a slow spell of the machine meets both.
        for _ in range(WARM_UPS):
            runtime.run(None, feed)
        theirs.append(timed(runtime.run, None, feed)[0])
        session = None
        gc.collect()
        session = onnx_inspect.open(path, feed)
        seconds, stop = timed(session.debugger.resume)
        assert stop.reason == "finished", stop
        ours.append(seconds)
        kernels.append(sum(step.seconds for step in session.debugger.tape))
    outputs = session.outputs()
    pairs = zip(outputs.values(), runtime.run(list(outputs), feed), strict=True)
    errors = [(np.abs(a - b).max(), np.abs(b).max()) for a, b in pairs if b.size]
    gap, scale = max(errors, key=lambda error: error[0] / (error[1] or 1))
    return *map(statistics.median, (ours, kernels, theirs)), gap, gap / (scale or 1)


if __name__ == "__main__":
    folders, ratios = model_folders(__doc__), []
    titles = "ours, ms", "onnxruntime, ms", "ratio", "kernels alone", "worst error", "of the scale"
    header("model", *titles)
    for folder in folders:
        ours, kernels, theirs, gap, relative = measure(folder)
        pair = ours / theirs, kernels / theirs
        ratios += [pair] if theirs > SHORTEST else []
        figures = (f"{figure:.2f}" for figure in (ours * 1e3, theirs * 1e3, *pair))
        row(folder.name, *figures, f"{gap:.1e}", f"{relative:.1e}")
    means = (f"{statistics.geometric_mean(column):.2f}" for column in zip(*ratios, strict=True))
    row("geometric mean", "", "", *means, "", "")
