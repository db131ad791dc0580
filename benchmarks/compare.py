"""`onnx-inspect compare` against a script that only runs onnxruntime twice, and compares nothing.

The script runs the model as it is, and then unoptimized with every tensor an output. Both are whole
processes, timed from start to exit and taking turns; the medians are shown. Memory is the peak sum
of the resident sizes of a process and its children, sampled in one more run.
"""

import os
import statistics
import subprocess
import sys
import time
from contextlib import suppress

import psutil
from harness import header, measured, model_folders, row

REPEATS = 5
PEER = """
import sys, numpy, onnx, onnxruntime as ort
feed = dict(numpy.load(sys.argv[2]))
ort.InferenceSession(sys.argv[1]).run(None, feed)
model = onnx.load(sys.argv[1])
known = {"", *(output.name for output in model.graph.output)}
for node in model.graph.node:
    model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in node.output if n not in known)
options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
ort.InferenceSession(model.SerializeToString(), options).run(None, feed)
"""
OURS = "import sys; from onnx_inspect.cli import main; sys.exit(main())"


def peak_megabytes(command):
    peak = 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):  # One of them has just ended.
                tree = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in tree))
            time.sleep(0.01)
    return peak / 1e6


if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    folders, ratios = model_folders(__doc__), []
    header("model", "ours, s", "script, s", "ratio", "ours, MB", "script, MB")
    for folder in folders:
        model, inputs = folder / "model.onnx", folder / "inputs.npz"
        ours = [sys.executable, "-c", OURS, "compare", model, "--inputs", inputs]
        commands = ours, [sys.executable, "-c", PEER, model, inputs]
        sizes = [f"{peak_megabytes(command):.0f}" for command in commands]
        rounds = [[measured(command)[0] for command in commands] for _ in range(REPEATS)]
        seconds = [*map(statistics.median, zip(*rounds, strict=True))]
        ratios.append(seconds[0] / seconds[1])
        row(folder.name, *(f"{figure:.2f}" for figure in (*seconds, ratios[-1])), *sizes)
    row("geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}", "", "")
