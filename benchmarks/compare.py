"""`onnx-inspect compare` against a process that only loads the model in onnxruntime and runs it.

Both are whole processes, timed from start to exit; the medians are shown. Memory is the peak sum of
the resident sizes of a process and its children, sampled every 10 ms.
"""

import os
import statistics
import subprocess
import sys
import time
from contextlib import suppress

import psutil
from harness import header, model_folders, row

REPEATS = 3
PEER = """
import sys, numpy, onnxruntime
onnxruntime.InferenceSession(sys.argv[1]).run(None, dict(numpy.load(sys.argv[2])))
"""
OURS = "import sys; from onnx_inspect.cli import main; sys.exit(main())"


def once(command):
    start, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):  # One of them has just ended.
                tree = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in tree))
            time.sleep(0.01)
    assert process.returncode == 0, command
    return time.perf_counter() - start, peak / 1e6


def medians(*arguments):
    runs = [once([sys.executable, "-c", *arguments]) for _ in range(REPEATS)]
    return map(statistics.median, zip(*runs, strict=True))


if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    folders = model_folders(__doc__)
    header("model", "ours, s", "onnxruntime, s", "ratio", "ours, MB", "onnxruntime, MB", "ratio")
    for folder in folders:
        model, inputs = folder / "model.onnx", folder / "inputs.npz"
        seconds, size = medians(OURS, "compare", model, "--inputs", inputs)
        peer_seconds, peer_size = medians(PEER, model, inputs)
        times = f"{seconds:.1f}", f"{peer_seconds:.1f}", f"{seconds / peer_seconds:.1f}"
        row(folder.name, *times, f"{size:.0f}", f"{peer_size:.0f}", f"{size / peer_size:.1f}")
