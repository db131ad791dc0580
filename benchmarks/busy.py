"""A recorded run while other processes fill every core, against the same with one BLAS thread.

Each time is that of `resume()` in a new process. The two take turns. Means are shown, since a
short run has a core either to itself or not, and a median would jump between the two times.
"""

import os
import statistics
import subprocess
import sys

from harness import header, model_folders, row

REPEATS = 15
RUN = """
import sys, time, onnx_inspect
session = onnx_inspect.open(sys.argv[1] + "/model.onnx", sys.argv[1] + "/inputs.npz")
start = time.perf_counter()
assert session.resume().reason == "finished"
print(time.perf_counter() - start)
"""
FREE = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
ONE = FREE | {"OPENBLAS_NUM_THREADS": "1"}


def seconds(folder, environment):
    return float(subprocess.check_output([sys.executable, "-c", RUN, folder], env=environment))


def main(folders):
    header("model", "as it is, ms", "one thread, ms", "ratio")
    for folder in folders:
        seconds(folder, ONE)  # The first process finds the files and the memory cold.
        rounds = [[seconds(folder, each) for each in (FREE, ONE)] for _ in range(REPEATS)]
        free, one = map(statistics.mean, zip(*rounds, strict=True))
        row(folder.name, f"{free * 1e3:.0f}", f"{one * 1e3:.0f}", f"{free / one:.2f}")


if __name__ == "__main__":
    folders = model_folders(__doc__)
    others = [subprocess.Popen([sys.executable, "-c", "while 1: 0"]) for _ in range(os.cpu_count())]
    try:
        main(folders)
    finally:
        for process in others:
            process.kill()
