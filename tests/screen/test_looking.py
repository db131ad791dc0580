"""Finding the way in a graph and in a tensor, by keys and by mouse."""

import numpy as np
import pytest

from oracle import parse
from terminal import NARROW, opened

GRAPH = """g (float[2] x) => (float[2] y, int64[1] size) {
    ["/a/Neg"] p = Neg(x)  ["/a/Abs"] q = Abs(p)  ["/b/Relu"] r = Relu(p)
    [two] c = Constant<value = float {2}>()  ["/b/Mul"] m = Mul(r, c)
    [join] y = Add(q, m)  [measure] size = Shape(x)
}"""
ALL_ROWS = ["x", "/a/Neg", "/a/Abs", "/b/Relu", "/b/Mul", "join", "y", "measure", "size"]
CUBE = np.arange(2 * 30 * 40, dtype=np.int32).reshape(2, 30, 40)


def passing(kind):
    return parse(f"g ({kind} x) => ({kind} y) {{ y = Identity(x) }}")


async def test_producers_consumers_and_the_way_back():
    async with opened(parse(GRAPH)) as terminal:
        await terminal.answer("/", "mul")
        await terminal.press("<")
        assert terminal.selected == "/b/Relu"
        await terminal.press("<")
        await terminal.answer(">", "abs")
        assert terminal.selected == "/a/Abs"
        await terminal.press("[", "[", "[", "]")
        assert terminal.selected == "/b/Relu"
        await terminal.press("y")
        assert terminal.app.clipboard == "/b/Relu"


async def test_filters_and_folds():
    async with opened(parse(GRAPH)) as terminal:
        assert terminal.rows == ALL_ROWS
        await terminal.press("down", "down", "a")
        assert terminal.rows == ["x", "/a/Neg", "/b/Relu"]
        await terminal.press("d")
        assert terminal.rows == ["/b/Relu", "/b/Mul", "join", "y"]
        await terminal.answer("F", "i64")
        assert terminal.rows == ["measure", "size"]
        await terminal.press("escape", "-")
        assert terminal.rows == ["x", "a", "b", "join", "measure", "y", "size"]
        await terminal.press("+", "K")
        assert terminal.rows == [*ALL_ROWS[:4], "two", *ALL_ROWS[4:]]


async def test_the_cursor_in_a_tensor_names_the_right_element():
    async with opened(passing("int32[2,30,40]"), {"x": CUBE}, NARROW) as terminal:
        await terminal.press("enter", "down", "down", "right", "}")
        assert "[1,2,1] = 1281" in terminal.text
        await terminal.press("M")
        assert "[1,29,39] = 2399" in terminal.text
        await terminal.press("A", "ctrl+u", *"2 0", "enter", "up", "left")
        assert "[0,29,38] = 1198" in terminal.text
        await terminal.answer("S", "1, ::-1, 5")
        assert "i32[30]  [0] = 2365" in terminal.text
        await terminal.press("escape")
        assert "i32[2,30,40]" in terminal.text


async def test_odd_values_show_in_every_view():
    odd = {
        "zeros((0, 3))": "no elements",
        "float32(0.1)": "= 0.1 ",
        "full((2, 2), nan)": "NaN 4",
        "array([-inf, 1e308, -1e308])": "inf 1",
        "array([2**63 - 1, -2**63])": "= 9223372036854775807",
        "array([1j, 2])": "c128[2]",
        "array([True, False])": "= True",
        "array(['a', 'b'], object)": "= 'a'",
        "[x, x[:1]]": "sequence of 2",
        "{'cat': 0.25, 'dog': 0.75}": "map of 2 keys",
        "None": "empty optional",
    }
    async with opened(passing("bfloat16[2,3]"), size=NARROW) as terminal:
        for expression, words in odd.items():
            await terminal.answer("=", expression)
            for key in "23451":
                await terminal.press(key)
            assert words in terminal.text


async def test_an_image_is_drawn_in_its_own_colours():
    image = np.zeros((1, 3, 32, 32), np.float32)
    image[0, 0] = 1
    async with opened(passing("float[1,3,32,32]"), {"x": image}) as terminal:
        await terminal.press("2")
        blocks = [part for line in terminal.segments for part in line if "▀" in part.text]
        assert {block.style.color.get_truecolor() for block in blocks} == {(255, 0, 0)}


async def test_each_output_of_a_node_shows_its_real_shape():
    model = parse("g (float[n] x) => (float[a] p, float[b] q) { p, q = Split<num_outputs=2>(x) }")
    async with opened(model, dims={"n": 5}, size=NARROW) as terminal:
        await terminal.press("c")
        assert [line.split()[-2] for line in terminal.lines[4:6]] == ["f32[3]", "f32[2]"]


async def test_the_mouse():
    async with opened(parse(GRAPH), {"x": np.float32([3, -5])}) as terminal:
        await terminal.click("/b/Relu")
        assert terminal.selected == "/b/Relu"
        await terminal.click("/a/Abs", times=2)
        assert terminal.state.shown.value.tolist() == [3, 5]
        await terminal.click(" 5  ")
        assert "[1] = 5.0" in terminal.text
        await terminal.click("Histogram")
        assert terminal.workspace.tensor.mode == "Histogram"
        await terminal.click("commands")
        await terminal.click("Step out")
        assert terminal.app.screen.chosen.label == "Step out"
        await terminal.click("Continue  ", times=2)
        assert terminal.status.endswith("finished")


async def test_the_wheel_scrolls_the_graph_and_the_grid():
    model = parse(GRAPH.replace("float[2]", "float[30,40]"))
    async with opened(model, size=(80, 19)) as terminal:
        assert "input" in terminal.lines[2]
        await terminal.wheel_down(terminal.workspace.graph)
        assert "/a/Neg" in terminal.lines[2]
        await terminal.wheel_down(terminal.workspace.tensor)
        assert "[3,0] =" in terminal.text


@pytest.mark.parametrize("no_color", [False, True])
async def test_no_color_leaves_only_greys_in_both_themes(no_color, monkeypatch):
    def hues():
        styles = [segment.style for line in terminal.segments for segment in line if segment.style]
        colours = {colour for style in styles for colour in (style.color, style.bgcolor) if colour}
        return {colour for colour in colours if len(set(colour.get_truecolor())) > 1}

    monkeypatch.delenv("NO_COLOR", raising=False)
    if no_color:
        monkeypatch.setenv("NO_COLOR", "1")
    async with opened(passing("int32[2,30,40]"), {"x": CUBE}) as terminal:
        await terminal.press("2")
        dark, dark_hues = terminal.segments, hues()
        await terminal.press("T")
        assert terminal.segments != dark
        assert bool(dark_hues) == bool(hues()) != no_color
