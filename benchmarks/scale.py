"""How the executor scales: chains of 10,000 and 100,000 nodes, and 4 GB under a memory budget.

Each figure comes from a process of its own. Time and memory are those of `open` and `resume`,
beyond what a chain of one node takes; the peak under the budget is the whole `run` command's.
The sizes take turns, so that a slow spell of the machine meets them all, and medians are shown.
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import chain, header, measured, row

REPEATS = 9


def child(path):
    import onnx_inspect

    opener = onnx_inspect.open
    start = time.perf_counter()
    assert opener(path).resume().reason == "finished"
    seconds = time.perf_counter() - start
    # getrusage would start from the size of the parent.
    kilobytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    print(seconds, int(kilobytes) * 1024)


def cost(path):
    return [*map(float, subprocess.check_output([sys.executable, __file__, path]).split())]


def main(folder):
    chains = [chain(folder, nodes) for nodes in (1, 10_000, 100_000)]
    base, small, large = np.median([[*map(cost, chains)] for _ in range(REPEATS)], axis=0)
    header("", "10,000 nodes", "100,000 nodes", "ratio")
    for i, (title, unit) in enumerate([("seconds", 1), ("MiB", 2**20)]):
        few, many = ((costs[i] - base[i]) / unit for costs in (small, large))
        row(title, f"{few:.2f}", f"{many:.2f}", f"{many / few:.1f}")
    wide = chain(folder, 1000, size=1_000_000)
    _, peak = measured(["onnx-inspect", "run", wide, "--memory", "300MB"])
    print(f"\n4 GB of intermediates under --memory 300MB: a peak of {peak / 2**20:.0f} MiB")


if __name__ == "__main__":
    if sys.argv[1:]:
        child(sys.argv[1])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
