"""How quickly the screen opens and answers, measured on the real program in a pseudo-terminal.

python benchmarks/screen.py MODELS, where MODELS holds NAME/model.onnx and NAME/inputs.npz.
"""

import argparse
import os
import select
import statistics
import subprocess
import sys
import tempfile
import termios
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import psutil
from onnx import TensorProto, helper

PROGRAM = "import sys; from onnx_inspect.cli import main; sys.exit(main())"
BARE = "import sys, onnx, textual.app, networkx; onnx.load(sys.argv[1])"
DOWN = b"\x1b[B"
QUIET = 0.15  # Seconds without output that end a frame.
KEYS = 30


class Terminal:
    def __init__(self, descriptor, process, started):
        self.descriptor, self.process = descriptor, psutil.Process(process.pid)
        seen = b""
        while b"ready" not in seen:
            seen += self.read(300) or sys.exit("the screen did not open")
        self.opened = time.perf_counter() - started

    def read(self, timeout):
        ready, _, _ = select.select([self.descriptor], [], [], timeout)
        return os.read(self.descriptor, 1 << 16) if ready else b""

    def press(self, key):
        """Seconds from the key to the last byte of the frames that it causes."""
        started = time.perf_counter()
        os.write(self.descriptor, key)
        self.read(60)
        last = time.perf_counter()
        while self.read(QUIET):
            last = time.perf_counter()
        return last - started

    def latency(self, key):
        times = [self.press(key) * 1000 for _ in range(KEYS)]
        return f"median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms"

    def rest(self):
        """Wait for the work in the background to end."""
        while self.read(0) or self.process.cpu_percent(0.5) > 5:
            pass


@contextmanager
def screen(model, *options):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(ours, (45, 160))
    started = time.perf_counter()
    command = [sys.executable, "-c", PROGRAM, model, *options]
    environment = os.environ | {"TERM": "xterm-256color"}
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
    try:
        yield Terminal(ours, process, started)
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def opening(model, *options):
    with screen(model, *options) as terminal:
        return terminal.opened


def bare(model):
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", BARE, model], check=True)
    return time.perf_counter() - started


def save(path, nodes, shape, initializers=()):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in ("v0", "y"))
    graph = helper.make_graph(nodes, "graph", [x], [y], initializers)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)
    return path


def chain(folder, length):
    names = [*(f"v{i}" for i in range(length)), "y"]
    nodes = [
        helper.make_node("Neg", [names[i]], [names[i + 1]], f"/block.{i // 50}/Neg_{i}")
        for i in range(length)
    ]
    return save(folder / f"chain{length}.onnx", nodes, [4, 4])


def with_weight(folder, side):
    """One external weight of zeros, in a file that takes no room on disk."""
    data = folder / f"weight{side}.data"
    with data.open("wb") as file:
        file.truncate(side * side * np.float32().itemsize)
    weight = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[side, side])
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=data.name)
    nodes = [helper.make_node("MatMul", ["v0", "w"], ["y"], "multiply")]
    return save(folder / f"weight{side}.onnx", nodes, [1, side], [weight])


def real_models(models, repeats):
    for model in sorted(models.glob("*/model.onnx")):
        inputs = ("--inputs", model.with_name("inputs.npz"))
        pairs = [(opening(model, *inputs), bare(model)) for _ in range(repeats)]
        ours, peer = map(min, zip(*pairs, strict=True))
        print(f"{model.parent.name}: opens in {ours:.2f} s, {ours / peer:.2f} of a bare load")


def chains(folder, repeats):
    opened = {}
    for length in (100, 10_000, 100_000):
        model = chain(folder, length)
        opened[length] = min(opening(model) for _ in range(repeats))
        print(f"{length:,} nodes: opens in {opened[length]:.2f} s")
        with screen(model) as terminal:
            print(f"  cursor, while types are inferred: {terminal.latency(DOWN)}")
            terminal.rest()
            print(f"  cursor: {terminal.latency(DOWN)}")
            print(f"  step: {terminal.latency(b'n')}")
    print(f"100,000 nodes open in {opened[100_000] / opened[10_000]:.1f} times the time of 10,000")


def tensors(folder):
    for side in (100, 10_000):
        with screen(with_weight(folder, side)) as terminal:
            for key in (b",", b"\r"):  # Open the weight.
                terminal.press(key)
            terminal.rest()
            print(f"scrolling {side * side:,} elements: {terminal.latency(DOWN)}")
    with screen(with_weight(folder, 25_000)) as terminal:
        terminal.rest()
        resident = terminal.process.memory_info().rss / 1e6
        print(f"2.5 GB of external weights: opens in {terminal.opened:.2f} s, {resident:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("--repeats", type=int, default=3, help="the best of these counts")
    arguments = parser.parse_args()
    real_models(arguments.models, arguments.repeats)
    with tempfile.TemporaryDirectory() as folder:
        chains(Path(folder), arguments.repeats)
        tensors(Path(folder))


if __name__ == "__main__":
    main()
