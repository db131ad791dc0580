"""What saves typing and room: marks, forms that remember, and panes that grow."""

import numpy as np
import onnx
import pytest

from onnx_inspect.api.operands import operand_name
from onnx_inspect.model.load import load
from onnx_inspect_tui.completion import Names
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


async def sides(terminal):
    """Theirs, the difference and ours."""
    values = []
    for _ in range(3):
        await terminal.press("D")
        values.append(terminal.state.shown.value.tolist())
    return values


async def test_x_and_d_follow_another_model_through_a_rewrite(tmp_path):
    other = CHAIN.replace("{3}", "{5}").replace("b = ", "twin = ").replace("Abs(b)", "Abs(twin)")
    onnx.save(parse(other), path := tmp_path / "other.onnx")
    async with opened(parse(CHAIN), X) as terminal:
        await terminal.answer("X", "another model", str(path))
        await terminal.answer("/", "/block/Mul")
        await terminal.press("escape")
        assert await sides(terminal) == [[-5, 10], [2, 4], [-3, 6]]
        await terminal.answer("e", "constant k", "4")
        await terminal.press("x")
        assert "Compared with other.onnx" in terminal.text
        await terminal.press("escape")
        assert await sides(terminal) == [[-5, 10], [1, 2], [-4, 8]]


async def test_d_shows_the_inputs_on_which_two_models_differ(tmp_path):
    onnx.save(parse("g (float[2] x) => (float[2] y) { y = Abs(x) }"), path := tmp_path / "abs.onnx")
    model = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    async with opened(model, {"x": np.float32([1, 2])}) as terminal:
        await terminal.answer("X", "another model", str(path))
        await terminal.press("escape")
        theirs, gap, ours = await sides(terminal)
        assert any(gap)
        assert gap == np.abs(np.subtract(theirs, ours, dtype=np.float32)).tolist()


async def test_d_shows_a_saved_array_or_says_that_there_is_none(tmp_path):
    np.savez(path := tmp_path / "saved.npz", b=np.float32([[-3, 7]]))
    async with opened(parse(CHAIN), X) as terminal:
        await terminal.answer("X", "saved", str(path))
        await terminal.press("escape", "D")
        assert "no array of saved.npz stands for 'a'" in terminal.text
        await terminal.answer("/", "/block/Mul")
        assert await sides(terminal) == [[-3, 7], [0, 1], [-3, 6]]


async def test_a_form_completes_a_path_and_remembers_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "folder").mkdir()
    np.savez("folder/saved.npz", a=-X["x"])
    async with opened(parse(CHAIN), X, NARROW) as terminal:
        await terminal.answer("X", "saved")
        await terminal.press("f", "right", "right", "enter")
        assert "Compared with saved.npz" in terminal.text
        await terminal.answer("X", "saved")
        assert "folder/saved.npz" in terminal.text
        await terminal.press(*"lost", "enter", "escape")
        await terminal.answer("X", "saved")
        assert "folder/saved.npz" in terminal.text


async def test_what_tells_the_present_state_is_not_recalled():
    async with opened(parse(CHAIN), X) as terminal:
        await terminal.answer("/", "/block/Mul")
        await terminal.answer("e", "constant k", "4")
        await terminal.press("u")
        await terminal.answer("e", "constant k")
        assert terminal.app.screen.answers == ["3.0"]


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("/b", "/block/"),
        ("/block/", "/block/Abs"),
        ("abs(`/block/M", "abs(`/block/Mul`"),
        ("y hn=h", "y hn=h0"),
        ("z", "z"),
        ("e", "e"),
    ],
)
async def test_the_last_word_is_completed(typed, completed):
    names = Names(["/block/Mul", "/block/Abs", "h0", "e\x1b[2J"])
    assert await names.get_suggestion(typed) == completed


async def test_the_focused_pane_has_the_room():
    async with opened(parse(CHAIN), X, NARROW) as terminal:
        for pane in (terminal.workspace.graph, terminal.workspace.node, terminal.workspace.tensor):
            assert pane.has_focus
            assert pane.size.height >= 13
            assert pane.size.width >= 50
            await terminal.press("tab")


async def test_the_header_and_a_rewrite_count_the_same_nodes():
    model = parse("""g (float[2] x) => (float[2] y) {
        k = Constant<value_float = 2.0>() a = Identity(x) [scale] y = Mul(a, k) }""")
    async with opened(model) as terminal:
        assert "3 nodes" in terminal.status
        await terminal.answer("e", "bypass")
        assert "2 nodes" in terminal.status
        assert "3 to 2 nodes (2 to 1 without Constants)" in terminal.text


@pytest.mark.parametrize(
    ("call", "is_constant", "names"),
    [
        ("Conv(x, x, x)", False, ["", "weight", "bias"]),
        ("MatMul(x, x)", True, ["", "weight"]),
        ("MatMul(x, x)", False, ["", ""]),
        ("BatchNormalization(x, x, x, x, x)", True, ["", "scale", "bias", "mean", "var"]),
        ("Slice(x, x, x, x)", True, ["", "starts", "ends", "axes"]),
        ("Relu(x, x)", True, ["", ""]),
        ("com.microsoft.SkipLayerNormalization(x, x, x)", True, ["", "skip", "gamma"]),
        ("custom.Conv(x, x)", True, ["", ""]),
    ],
)
def test_operands_are_named_by_role(call, is_constant, names):
    revision = load(parse(f"g (float[2] x) => (float[2] y) {{ y = {call} }}"))
    (node,) = revision.graph.nodes
    slots = range(len(node.inputs))
    assert [operand_name(node, slot, revision.opsets, is_constant) for slot in slots] == names


@pytest.mark.parametrize(
    ("channels", "tiles", "legend"),
    [(2, 8, "filters 0-3 of 4 ↓, channels 0-1 →"), (3, 4, "of 4 as RGB"), (1, 4, "0-3 of 4 ·")],
)
async def test_the_heatmap_of_a_conv_weight_has_a_tile_for_each_kernel(channels, tiles, legend):
    model = parse(f"g (float[1,{channels},5,5] x) => (float[1,4,3,3] y) {{ y = Conv(x, w) }}")
    weight = np.arange(36 * channels, dtype=np.float32).reshape(4, channels, 3, 3)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    async with opened(model, size=NARROW) as terminal:
        assert "weight w" in terminal.text
        await terminal.press(",", "2")
        assert legend in terminal.text
        assert terminal.text.count("▀▀▀") == 2 * tiles
        await terminal.press("down")
        assert "filters 1-3" in terminal.text
