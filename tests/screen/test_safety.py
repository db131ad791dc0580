"""Neither a hostile model nor a bug of ours takes the terminal or the user's work."""

import numpy as np
import onnx
import pytest

from onnx_inspect.api import overview
from onnx_inspect.session import Session
from onnx_inspect_tui.panes.graph import GraphPane
from onnx_inspect_tui.panes.node import NodePane
from onnx_inspect_tui.tensor import pictures
from oracle import parse
from samples import sample
from terminal import opened

MARKUP = "[/red]a[batch]"
ESCAPES = "\x1b[2J\x07\x9b\n\u202e"
SPELLED = r"\x1b[2J\x07\x9b\n\u202e"


def hostile_model(name):
    model = parse(
        """g (float[n] x, string[1] s) => (float[n] y, string[1] t) {
        t = Identity(s)  h = Identity(x)  y = Sqrt(h) }"""
    )
    graph = model.graph
    for index, node in enumerate(graph.node):
        node.name = node.doc_string = f"{name}{index}"
    graph.input[0].name = graph.node[1].input[0] = f"{name}x"
    graph.node[1].output[0] = graph.node[2].input[0] = f"{name}h"
    for port in (graph.input[0], graph.output[0]):
        port.type.tensor_type.shape.dim[0].dim_param = name
    model.producer_name = name
    model.metadata_props.add(key=name, value=name)
    return model, {f"{name}x": np.float32([-1, 1]), "s": np.array([name], object)}


@pytest.mark.parametrize(("name", "spelled"), [(MARKUP, MARKUP), (ESCAPES, SPELLED)])
async def test_names_are_shown_as_they_are_and_never_drive_the_terminal(name, spelled, tmp_path):
    model, inputs = hostile_model(name)
    onnx.save(model, path := tmp_path / "[bold]m.onnx")
    views = [[], ["c"], ["b", "w", "y"], ["!"], ["m"], ["r", "right"], ["/"], ["escape", "i"]]
    views += [["escape", "e"], [*"rename the node", "enter"], ["escape", "v"], ["escape", "B"]]
    async with opened(path, inputs, (160, 40)) as terminal:
        assert "[bold]m.onnx" in terminal.status
        for keys in views:
            await terminal.press(*keys)
            assert spelled in terminal.text
            assert all(line.isprintable() for line in terminal.lines)


def broken(*arguments, **options):
    raise ZeroDivisionError("planted")


@pytest.mark.parametrize(
    ("owner", "name", "keys"),
    [
        (Session, "reload", ["L", *"yes", "enter"]),
        (NodePane, "write", ["down"]),
        (GraphPane, "line", ["z"]),
        (pictures, "heatmap", ["c", "2"]),
        (overview, "check_validity", ["u"]),
    ],
)
async def test_a_bug_leaves_the_debugger_open_and_its_history_whole(owner, name, keys, monkeypatch):
    async with opened(sample("unsorted")) as terminal:
        await terminal.press("f")
        entries = terminal.session.history.entries
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, broken)
            await terminal.press(*keys)
            assert "A bug in onnx-inspect stopped this: ZeroDivisionError" in terminal.text
        await terminal.press("u", "U", "c")
        assert {str(bug) for bug in terminal.bugs} == {"planted"}
        terminal.bugs.clear()
        assert terminal.session.history.entries == entries
        assert "revision 1*" in terminal.status
        assert terminal.status.endswith("finished")


async def test_an_empty_graph_opens():
    async with opened(parse("g () => () {}")) as terminal:
        assert "The graph is empty" in terminal.text
        for key in "npcb<>,aw2SMyvm!":
            await terminal.press(key)
