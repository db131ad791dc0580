"""What saves typing and room: marks, forms that remember, and panes that grow."""

import numpy as np
import pytest

from oracle import parse
from terminal import NARROW, opened

CHAIN = """g (float[2] x) => (float[2] y) <float k = {3}> {
    [first] a = Neg(x) ["/block/Mul"] b = Mul(a, k) ["/block/Abs"] c = Abs(b)
    [side] d = Relu(a) [last] y = Add(c, d) }"""
X = {"x": np.float32([1, -2])}


@pytest.mark.parametrize(
    ("marks", "inputs", "outputs"),
    [
        (["/block/Abs"], ["x"], ["c"]),
        (["/block/Abs", "/block/Mul"], ["a"], ["c"]),
        (["/block/Mul", "last"], ["a"], ["y"]),
        (["/block/Abs", "side"], ["x"], ["c", "d"]),
        (["first", "side", "first"], ["x"], ["d"]),
    ],
)
async def test_a_cut_keeps_the_part_between_the_marks(marks, inputs, outputs):
    async with opened(parse(CHAIN), X, NARROW) as terminal:
        for name in marks:
            await terminal.answer("/", name)
            await terminal.press("space")
        assert "*" in terminal.text
        await terminal.press("ctrl+x", "enter")
        graph = terminal.session.revision.graph
        assert (list(graph.input_names), list(graph.output_names)) == (inputs, outputs)
        assert not terminal.state.marked


async def test_a_folded_module_is_marked_whole():
    async with opened(parse(CHAIN), X) as terminal:
        await terminal.answer("/", "/block/Mul")
        await terminal.press("left", "space", "ctrl+x", "enter")
        assert [node.op for node in terminal.session.revision.graph.nodes] == ["Mul", "Abs"]
