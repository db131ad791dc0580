"""The screen shows the same reports as the command line, and their rows lead into the graph."""

import numpy as np
import onnx
import pytest

import onnx_inspect
from onnx_inspect.present.two_models import describe_models
from onnx_inspect_tui.formatting import squeezed
from onnx_inspect_tui.style import DARK
from oracle import parse
from terminal import NARROW, opened


async def test_models_that_cannot_be_compared_get_the_verdict_of_the_report(tmp_path):
    model = parse("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    other = parse("g (float[2] x) => (float[2] y) { y = custom.Unknown(x) }")
    other.opset_import.append(onnx.helper.make_opsetid("custom", 1))
    onnx.save(other, path := tmp_path / "other.onnx")
    verdict, *_ = describe_models(onnx_inspect.compare_models(onnx_inspect.open(model), path))
    async with opened(model, size=(100, 30)) as terminal:
        await terminal.answer("X", "another model", str(path))
        assert verdict.text in terminal.text
        assert "no value" in verdict.text
        assert verdict.style == "warning"
        assert "cannot be compared" in terminal.text


async def test_a_comparison_that_an_operator_prevents_is_unchecked():
    model = parse("g (float[2] x) => (float[2] y) { y = custom.Unknown(x) }")
    model.opset_import.append(onnx.helper.make_opsetid("custom", 1))
    async with opened(model, size=(100, 30)) as terminal:
        await terminal.press("x")
        assert "UNCHECKED: no output was compared" in terminal.text


async def test_the_form_takes_the_library_of_a_provider():
    model = parse("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    async with opened(model, size=NARROW) as terminal:
        await terminal.answer("X", "with options")
        await terminal.press(*["tab"] * 5, *"lost", "enter")
        assert "library lost is no file" in terminal.text


async def test_a_step_that_changes_results_is_not_green(tmp_path):
    model = parse("g (float[1] x) => (float[1] y) { [a] y = LeakyRelu<alpha=0.5>(x) }")
    async with opened(model, {"x": np.float32([-8])}) as terminal:
        await terminal.answer("e", "alpha", "0.25")
        await terminal.answer(":", "as a recipe", recipe := str(tmp_path / "recipe.json"))
        await terminal.press("u")
        await terminal.answer(":", "replay", recipe)
        (verdict,) = (s for line in terminal.segments for s in line if "different" in s.text)
        assert verdict.style.color.name != DARK.success


@pytest.mark.parametrize("size", [(45, 24), NARROW])
async def test_a_row_keeps_its_words_in_any_width_and_opens_its_value(size):
    name = "a_long_name_" * 4
    model = parse(f"""g (float[1] x) => (float[1] y) <float k = {{1e3}}> {{
        [scale] {name} = Mul(x, k) [back] y = Div({name}, k) }}""")
    async with opened(model, {"x": np.float32([1e3])}, size) as terminal:
        await terminal.answer(":", "float16")
        assert all(word in terminal.text for word in ("Mul", "overflows", "1e+06"))
        await terminal.press("enter")
        assert (terminal.selected, terminal.state.shown.name) == ("scale", name)


async def test_a_constant_shows_its_value_whichever_attribute_holds_it():
    model = parse("""g (float[6] x) => (float[2,3] y) {
        target = Constant<value_ints = [2, 3]>() [reshape] y = Reshape(x, target) }""")
    async with opened(model) as terminal:
        assert "i64 = [2,3]" in terminal.text
        await terminal.press(",")
        assert terminal.state.shown.value.tolist() == [2, 3]
        await terminal.answer("e", "constant target")
        assert "[2, 3]" in terminal.text


@pytest.mark.parametrize(
    ("width", "text"),
    [
        (40, "f32[(height + 1)//2,min(length, 512),64]"),
        (38, "f32[(height+1)//2,min(length, 512),64]"),
        (32, "f32[(he…+1)//2,min(le…, 512),64]"),
        (19, "f32[(h…+…,min(…,64]"),
    ],
)
def test_a_formula_keeps_its_form_while_there_is_room(width, text):
    assert squeezed("f32[(height + 1)//2,min(length, 512),64]", width) == text


async def test_names_stay_apart_and_a_new_comparison_starts_at_its_verdict():
    names = [f"layer{i}_{'same_' * 12}" for i in range(30)]
    nodes = " ".join(f"{name} = Mul(x, k)" for name in names)
    outputs = ", ".join(f"float[1] {name}" for name in names)
    model = parse(f"g (float[1] x) => ({outputs}) <float k = {{1e6}}> {{ {nodes} }}")
    async with opened(model, {"x": np.float32([1])}, NARROW) as terminal:
        await terminal.answer(":", "float16")
        assert names[1] in terminal.text
        await terminal.press("x", "end")
        assert "OK: onnxruntime" not in terminal.text
        await terminal.answer("X", "cpu")
        assert "OK: onnxruntime" in terminal.text
