"""Nodes left by `onnx-inspect rewrite` and by onnxslim, and the wall time of each whole process.

Our time includes the check of results, and onnxslim's includes none. Nodes are counted inside
subgraphs too, and Constants are not counted. The error is that of our model against the original,
both in unoptimized onnxruntime, on the given inputs and at other sizes, as a share of each output's
largest magnitude (or of 1e-3). Two more tables show how time grows with matches, and memory with
revisions.
"""

import gc
import os
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
from harness import header, measured, model_folders, row

import onnx_inspect
from onnx_inspect.api import rewriting
from onnx_inspect.inputs.feed import make_feed
from onnx_inspect.inputs.variations import variations

ROUNDS = 3
REVISIONS = 100
# onnxruntime's Sigmoid is off by 1e-7, which is much of an output that is all near zero.
LEAST_SCALE = 1e-3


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


def feeds(model, inputs):
    """The given inputs, and then generated ones at other sizes and with flags turned over."""
    session = onnx_inspect.open(model, inputs)
    yield session.inputs
    for variation in variations(session.revision, session.request):
        yield dict(make_feed(session.revision, variation.request).values)


def outputs(model, feeds):
    """For each feed, the outputs, or None where onnxruntime refuses it."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    session = ort.InferenceSession(model, options)
    for feed in feeds:
        try:
            yield session.run(None, feed)
        except Exception:
            yield None


def error(model, inputs):
    tried, errors, compared = list(feeds(model, inputs)), [], 0
    with tempfile.TemporaryDirectory() as scratch:
        measured(ours(model, out := Path(scratch, "out.onnx"), "--no-check"))
        for old, new in zip(outputs(model, tried), outputs(out, tried), strict=True):
            if old is not None:
                assert [a.shape for a in old] == [b.shape for b in new]
                pairs = [(a, b) for a, b in zip(old, new, strict=True) if a.size]
                errors += [abs(a - b).max() / max(abs(a).max(), LEAST_SCALE) for a, b in pairs]
                compared += 1
    return f"{np.max(errors):.0e} on {compared} feeds"


def compare(folder):
    model, inputs = folder / "model.onnx", folder / "inputs.npz"
    (time, left), (peer_time, peer_left) = best(
        lambda out: ours(model, out, "--inputs", inputs), lambda out: ["onnxslim", model, out]
    )
    times = f"{time:.2f} s", f"{peer_time:.2f} s", f"{time / peer_time:.2f}"
    row(folder.name, nodes(model), left, peer_left, *times, error(model, inputs))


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


def remember(folder):
    """The memory that a history of checked edits holds, beside that of the weights."""
    session = onnx_inspect.open(folder / "model.onnx", folder / "inputs.npz")
    weights = set(session.revision.weights())
    rewriting.rename_node(session, session.revision.graph.nodes[-1], "step0")
    tracemalloc.start()
    for step in range(REVISIONS):
        rewriting.rename_node(session, f"step{step}", f"step{step + 1}")
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    copies = {id(w.proto) for e in session.history.entries for w in e.revision.weights()}
    copies -= {id(weight.proto) for weight in weights}
    stored = sum(weight.array.nbytes for weight in weights)
    row(folder.name, f"{stored / 1e6:.0f} MB", f"{held / 1e6:.1f} MB", len(copies))


if __name__ == "__main__":
    folders = model_folders(__doc__)
    header("model", "nodes", "ours", "onnxslim", "our time", "onnxslim's time", "ratio", "error")
    for folder in folders:
        compare(folder)
    print()
    header("nodes", "left", "time", "for each 6 nodes")
    for blocks in (500, 2000, 8000):
        grow(blocks)
    print()
    header("model", "weights", f"held by {REVISIONS} revisions", "copied weights")
    remember(next((folder for folder in folders if folder.name == "minilm"), folders[0]))
