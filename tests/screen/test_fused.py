"""Inside a fused operator."""

import numpy as np
import pytest

from oracle import parse
from terminal import opened

LAYERS = """<ir_version: 10, opset_import: ["" : 11, "com.microsoft" : 1]>
g (float[1,3,4] x, float[4,12] w) => (float[1,3,4] y) <int32[1] ends = {2}> {
    [first] h = com.microsoft.Attention<num_heads=2>(x, w, "", ends)
    [second] y = com.microsoft.Attention<num_heads=2>(h, w, "", ends)
}"""
FEED = {"x": np.ones((1, 3, 4), np.float32), "w": np.full((4, 12), 0.5, np.float32)}


async def test_a_body_shows_its_shapes_ahead_and_the_values_of_the_node_that_the_run_is_in():
    async with opened(parse(LAYERS), FEED) as terminal:
        await terminal.press("s", "n")
        assert "f32[1,2,3,3]" in next(line for line in terminal.lines if "Softmax" in line)
        assert terminal.state.shown.value.max() == 2
        await terminal.press("o", "s", "n")
        assert terminal.state.shown.value.max() == pytest.approx(4)
        await terminal.press("R", "s")
        index = terminal.state.graph_index
        assert [node.label for node in index.callers(terminal.state.location.node)] == ["first"]
