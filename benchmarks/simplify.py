"""Nodes left by `onnx-inspect rewrite` and by onnxslim, and the wall time of each whole process.

Our time includes the check of results, and onnxslim's includes none. Nodes are counted inside
subgraphs too, and Constants are not counted. A second table shows how time grows with matches.
"""

import tempfile
from pathlib import Path

import onnx
from harness import header, measured, model_folders, row

ROUNDS = 3


def count(graph):
    bodies = (a.g for node in graph.node for a in node.attribute if a.HasField("g"))
    return sum(node.op_type != "Constant" for node in graph.node) + sum(map(count, bodies))


def nodes(path):
    return count(onnx.load(path, load_external_data=False).graph)


def ours(model, out, *options):
    return ["onnx-inspect", "rewrite", model, "-o", out, *options]


def best(*commands):
    """For each command, its least time and the nodes that it leaves. The commands take turns."""
    results = [[] for _ in commands]
    for _ in range(ROUNDS):
        for command, runs in zip(commands, results, strict=True):
            with tempfile.TemporaryDirectory() as scratch:
                out = Path(scratch, "out.onnx")
                runs.append((measured(command(out))[0], nodes(out)))
    return [min(runs) for runs in results]


def compare(folder):
    model, inputs = folder / "model.onnx", folder / "inputs.npz"
    (time, left), (peer_time, peer_left) = best(
        lambda out: ours(model, out, "--inputs", inputs), lambda out: ["onnxslim", model, out]
    )
    times = f"{time:.2f} s", f"{peer_time:.2f} s", f"{time / peer_time:.2f}"
    row(folder.name, nodes(model), left, peer_left, *times)


def grow(blocks):
    """Each block is a Reshape to a computed target, undone by a second, and an activation."""
    body = " ".join(
        f"""s{i} = Shape(v{i})  n{i} = Gather(s{i}, first)  t{i} = Concat<axis = 0>(n{i}, rest)
        a{i} = Reshape(v{i}, t{i})  b{i} = Reshape(a{i}, s{i})  v{i + 1} = Tanh(b{i})"""
        for i in range(blocks)
    )
    text = f"""<ir_version: 10, opset_import: ["" : 18]> g (float[n,6] v0) => (float[n,6] v{blocks})
        <int64[1] first = {{0}}, int64[2] rest = {{2, 3}}> {{ {body} }}"""
    with tempfile.TemporaryDirectory() as scratch:
        onnx.save(onnx.parser.parse_model(text), model := Path(scratch, "blocks.onnx"))
        ((time, left),) = best(lambda out: ours(model, out))
        row(nodes(model), left, f"{time:.2f} s", f"{time / blocks * 1000:.2f} ms")


if __name__ == "__main__":
    folders = model_folders(__doc__)
    header("model", "nodes", "ours", "onnxslim", "our time", "onnxslim's time", "ratio")
    for folder in folders:
        compare(folder)
    print()
    header("nodes", "left", "time", "for each 6 nodes")
    for blocks in (500, 2000, 8000):
        grow(blocks)
