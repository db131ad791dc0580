"""Each pane as plain text. `pytest tests/screen --snapshot-update` takes up an intended change."""

import numpy as np
import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from onnx_inspect.run.tape import Step
from oracle import parse
from terminal import NARROW, opened

# Small whole numbers, so that every CPU computes the same.
INPUTS = {"x": (np.arange(2 * 6 * 8, dtype=np.float32).reshape(2, 6, 8) * 7) % 23 - 9}
MODEL = """g (float[batch,6,8] x) => (float[batch,6,8] y, float[5,8] flat)
    <int64 turns = {3}, bool go = {1}> {
    ["/block/Relu"] positive = Relu(x)
    ["/block/Identity"] same = Identity(positive)
    ["/block/Mul"] square = Mul(same, x)
    ["/block/Add"] mixed = Add(square, x)
    [repeat] y = Loop(turns, go, mixed) <body = turn (int64 i, bool on, float[batch,6,8] s)
        => (bool more, float[batch,6,8] t) { [double] t = Add(s, s) [keep] more = Identity(on) }>
    ["/head/Constant"] target = Constant<value = int64[2] {5, 8}>()
    ["/head/Reshape"] flat = Reshape(y, target)
}"""
HEALTHY = MODEL.replace("{5, 8}", "{-1, 8}").replace("[5,8]", "[rows,8]")
SIZES = pytest.mark.parametrize("size", [NARROW, (140, 32)], ids=["narrow", "wide"])


class PlainText(SingleFileSnapshotExtension):
    _write_mode = WriteMode.TEXT
    file_extension = "txt"


@pytest.fixture
def check(snapshot, monkeypatch):
    """Takes a picture after each set of keys. Every node takes a millisecond."""
    monkeypatch.setattr(Step, "seconds", property(lambda step: 1e-3, lambda step, seconds: None))

    async def check(model, size, scenes):
        pictures = []
        async with opened(parse(model), INPUTS, size) as terminal:
            for title, keys in scenes.items():
                await terminal.press(*keys)
                pictures.append(f"# {title}\n{terminal.text}\n")
        assert "\n".join(pictures) == snapshot.use_extension(PlainText)

    return check


@SIZES
async def test_graph_node_and_run(check, size):
    scenes = {
        "before anything has run": [],
        "in a loop, with a breakpoint and a watch": "nnnnsnnnbw",
        "stopped at a fault": "bc",
        "findings": "!",
        "find": ["escape", "/", *"block"],
    }
    await check(MODEL, size, scenes)


@SIZES
async def test_tensor(check, size):
    scenes = {"values": ["enter", "down", "z"], "heatmap": "2", "histogram": "3", "line": "4"}
    await check(HEALTHY, size, scenes | {"channels": "5"})


@SIZES
async def test_reports(check, size, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    positive = np.maximum(INPUTS["x"], 0)
    np.savez("saved.npz", positive=positive, square=positive**2 + 13, mixed=positive**2)
    scenes = {
        "overview": "cm",
        "overview, further down": ["end"],
        "compare": ["X", *"saved", "enter", *"saved.npz", "enter"],
        "results": [":", *"float16", "enter"],
        "rewrites": ["r", "right"],
        "help": "?",
    }
    await check(HEALTHY, size, scenes)
