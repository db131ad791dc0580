"""What the benchmarks share: the models, processes of their own, and the table of results."""

import argparse
import os
import subprocess
import time
from pathlib import Path


def model_folders(description):
    """The folders named on the command line, each with model.onnx and inputs.npz."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="holds NAME/model.onnx and NAME/inputs.npz")
    parser.add_argument("names", nargs="*", help="default: all")
    args = parser.parse_args()
    folders = sorted(file.parent for file in args.folder.glob("*/model.onnx"))
    return [folder for folder in folders if not args.names or folder.name in args.names]


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*titles):
    row(*titles)
    row(*["---"] * len(titles))


def chain(folder, nodes, size=4):
    """Write a model that is one long line of cheap nodes, and give its path."""
    import onnx

    links = " ".join(f"[n{i}] v{i + 1} = {'Neg' if i % 2 else 'Abs'}(v{i})" for i in range(nodes))
    text = f"""<ir_version: 10, opset_import: ["" : 18]>
        chain (float[{size}] v0) => (float[{size}] v{nodes}) {{ {links} }}"""
    onnx.save(onnx.parser.parse_model(text), path := folder / f"chain_{nodes}.onnx")
    return path


def measured(command, statuses=(0,)):
    """The wall time of a command, and the peak resident bytes of its largest process."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in statuses, command
    return time.perf_counter() - start, usage.ru_maxrss * 1024
