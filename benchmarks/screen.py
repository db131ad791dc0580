"""How quickly the screen opens and answers, measured on the real program in a pseudo-terminal."""

import compileall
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

import onnx
import psutil
from harness import chain, header, measured, model_folders, row
from onnx import TensorProto

import onnx_inspect
import onnx_inspect_tui

PROGRAM = "import sys; from onnx_inspect.cli import main; sys.exit(main())"
BARE = "import sys, onnx, textual.app, networkx; onnx.load(sys.argv[1])"
DOWN = b"\x1b[B"
QUIET = 0.15  # Seconds without output that end a frame.
KEYS = 30
REPEATS = 3  # The quickest counts.


class Terminal:
    def __init__(self, descriptor, process, started):
        self.descriptor, self.process = descriptor, psutil.Process(process.pid)
        seen = b""
        while b"ready" not in seen or "▶".encode() not in seen:  # The status line and the graph.
            seen += self.read(300) or sys.exit("the screen did not open")
        self.opened = time.perf_counter() - started

    def read(self, timeout):
        ready, _, _ = select.select([self.descriptor], [], [], timeout)
        return os.read(self.descriptor, 1 << 16) if ready else b""

    def press(self, key):
        """Seconds from the key to the last byte of the frames that it causes."""
        started = time.perf_counter()
        os.write(self.descriptor, key)
        self.read(60) or sys.exit("the key changed nothing")
        last = time.perf_counter()
        while self.read(QUIET):
            last = time.perf_counter()
        return last - started

    def report(self, action, key):
        before = sum(self.process.cpu_times()[:2])
        times = [self.press(key) for _ in range(KEYS)]
        each = (sum(self.process.cpu_times()[:2]) - before) / KEYS
        row(action, *(f"{1000 * t:.0f}" for t in (statistics.median(times), max(times), each)))

    def rest(self):
        """Wait for the work in the background to end."""
        while self.read(0) or self.process.cpu_percent(2) > 2:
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


def with_weight(folder, side):
    """One external weight of zeros, in a file that takes no room on disk."""
    with (folder / f"weight{side}.data").open("wb") as file:
        file.truncate(side * side * 4)
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 18]>
        product (float[1,{side}] x) => (float[1,{side}] y) {{ y = MatMul(x, w) }}""")
    weight = model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[side, side])
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=Path(file.name).name)
    onnx.save(model, path := folder / f"weight{side}.onnx")
    return path


def in_modules(chain_file):
    """The same nodes, in stages of 100 layers of 20."""
    model = onnx.load(chain_file)
    for i, node in enumerate(model.graph.node):
        node.name = f"/stage.{i // 2000}/layer.{i // 20 % 100}/{node.op_type}_{i % 20}"
    onnx.save(model, path := chain_file.with_name("modules.onnx"))
    return path


def real_models(folders):
    header("model", "on screen, s", "bare load, s", "ratio")
    for folder in folders:
        model, inputs = folder / "model.onnx", ("--inputs", folder / "inputs.npz")
        bare = [sys.executable, "-c", BARE, model]
        pairs = [(opening(model, *inputs), measured(bare)[0]) for _ in range(REPEATS)]
        ours, peer = map(min, zip(*pairs, strict=True))
        row(folder.name, f"{ours:.2f}", f"{peer:.2f}", f"{ours / peer:.2f}")


def sizes(chains, folder):
    header("model", "on screen, s", "against 10,000 nodes")
    opened = {n: min(opening(model) for _ in range(REPEATS)) for n, model in chains.items()}
    for nodes, seconds in opened.items():
        row(f"{nodes:,} nodes", f"{seconds:.2f}", f"{seconds / opened[10_000]:.2f}")
    with screen(with_weight(folder, 25_000)) as terminal:
        terminal.rest()
        resident = terminal.process.memory_info().rss / 1e6
        row(f"2.5 GB of external weights, {resident:.0f} MB resident", f"{terminal.opened:.2f}", "")


def keys(chains, folder):
    header("from key to frame", "median, ms", "worst, ms", "CPU, ms")
    for nodes, model in chains.items():
        with screen(model) as terminal:
            terminal.report(f"cursor, {nodes:,} nodes, just opened", DOWN)
            terminal.rest()
            terminal.report(f"cursor, {nodes:,} nodes", DOWN)
            terminal.report(f"step, {nodes:,} nodes", b"n")
    with screen(in_modules(chains[100_000])) as terminal:
        terminal.rest()
        terminal.report("step that unfolds modules, 100,000 nodes", b"n")
    for side in (100, 10_000):
        with screen(with_weight(folder, side)) as terminal:
            for key in (b",", b"\r"):  # Open the weight.
                terminal.press(key)
            terminal.rest()
            terminal.report(f"scrolling {side * side:,} elements", DOWN)


def main():
    folders = model_folders(__doc__)
    for package in (onnx_inspect, onnx_inspect_tui):  # As pip does, and has for the peer.
        compileall.compile_dir(package.__path__[0], quiet=1)
    real_models(folders)
    with tempfile.TemporaryDirectory() as name:
        chains = {nodes: chain(Path(name), nodes) for nodes in (100, 10_000, 100_000)}
        for table in (sizes, keys):
            print()
            table(chains, Path(name))


if __name__ == "__main__":
    main()
