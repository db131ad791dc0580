"""What the screen says stays true when the model, its inputs or its values change."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import onnx_inspect
from onnx_inspect.api import overview
from onnx_inspect.api.diagnosing import diagnose
from onnx_inspect_tui import plots
from onnx_inspect_tui.formatting import number
from onnx_inspect_tui.key_advice import with_keys
from oracle import parse
from samples import sample
from terminal import opened

ROOT = "g (float[n] x) => (float[n] y) { [negate] h = Neg(x) [root] y = Sqrt(h) }"


async def test_a_row_a_watch_and_the_open_value_follow_each_change(tmp_path):
    text = "g (float[1] x) => (float[1] y) <float k = {3}> { [scale] y = Mul(x, k) }"
    onnx.save(parse(text), path := tmp_path / "model.onnx")
    async with opened(path, {"x": np.float32([2])}) as terminal:

        async def goes_from(old, *, to):
            assert f"[{old}]" not in terminal.text
            await terminal.press("c")
            assert terminal.state.shown.value.tolist() == [to]
            assert f"watch y  f32 = [{to}]" in terminal.text
            assert f"[{to}]" in next(line for line in terminal.lines if "scale" in line[:60])

        await terminal.press("c", "w", "p")
        await goes_from(6, to=6)
        await terminal.press("up")
        await terminal.answer("e", "constant k", "5.0")
        await goes_from(6, to=10)
        await terminal.press("u")
        await goes_from(10, to=6)
        await terminal.answer("i", "x", "[7]")
        await goes_from(6, to=21)
        onnx.save(parse(text.replace("{3}", "{4}")), path)
        await terminal.press("L")
        await goes_from(21, to=28)


async def test_a_replaced_value_is_not_set_against_a_run_without_it():
    async with opened(parse(ROOT), {"x": np.float32([4])}) as terminal:
        await terminal.press("c", "x", "escape")
        await terminal.answer("/", "negate")
        await terminal.answer("v", "abs(_)")
        await terminal.press("c")
        assert terminal.state.shown.value.tolist() == [2]
        assert "✗" not in terminal.text
        await terminal.press("x")
        assert "cannot use the replaced h" in terminal.text
        await terminal.press("V", "x")
        assert "1 fault found" in terminal.text


async def test_the_results_of_an_experiment_go_with_their_model():
    model = parse("g (float[1] x) => (float[1] y) <float k = {1e6}> { [scale] y = Mul(x, k) }")
    async with opened(model, {"x": np.float32([1])}) as terminal:
        await terminal.answer(":", "float16")
        assert "overflows" in terminal.text
        await terminal.answer("e", "", "2.0")
        assert "overflows" not in terminal.text
        await terminal.press("c")
        assert terminal.state.shown.value.tolist() == [2]


async def test_a_sequence_of_maps_has_a_difference():
    model = parse("""g (float[1,2] x) => (seq(map(string, float)) y) {
        [zip] y = ai.onnx.ml.ZipMap<classlabels_strings = ["cat", "dog"]>(x) }""")
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 1))
    async with opened(model, {"x": np.float32([[0.25, 0.75]])}) as terminal:
        await terminal.press("c", "x", "escape", "D", "enter", "down")
        assert "['dog'] = 0.75" in terminal.text
        await terminal.press("D")
        assert terminal.state.shown.value == [{"cat": 0, "dog": 0}]


async def test_saved_values_take_a_tolerance(tmp_path):
    np.savez(saved := tmp_path / "saved.npz", y=np.float32([2.02]))
    async with opened(parse(ROOT), {"x": np.float32([-4])}) as terminal:
        await terminal.answer("X", "saved", str(saved))
        assert "1 fault found" in terminal.text
        await terminal.press("X", *"saved", "enter", *str(saved), "tab", *"0.1", "enter")
        assert "OK: the saved values" in terminal.text


async def test_a_finding_is_copied_whole():
    async with opened(sample("nan_in_norm")) as terminal:
        await terminal.press("c", "!", "y")
        assert terminal.app.clipboard.startswith("non-finite at Sqrt /norm/Sqrt\n")
        assert "epsilon, which is -10" in terminal.app.clipboard


async def test_a_long_op_is_not_cut_for_the_sake_of_long_names():
    model = parse(f"""g (float[2] x) => (float[2] y) {{
        [{"long_" * 12}] y = LayerNormalization(x, x) }}""")
    async with opened(model, size=(120, 30)) as terminal:
        assert "● LayerNormalization …" in terminal.text


async def test_a_huge_graph_still_gets_its_types(monkeypatch):
    monkeypatch.setattr(overview, "MOST_SYMBOLIC", 1)
    async with opened(parse(ROOT)) as terminal:
        assert "f32[7]" in next(line for line in terminal.lines if "▶" in line)
        await terminal.press("#")
        assert "f32[n]" in next(line for line in terminal.lines if "▶" in line)


@pytest.mark.parametrize("name", ["baked_length", "nan_in_norm"])
def test_advice_on_inputs_names_the_key(name):
    advice = diagnose(onnx_inspect.open(sample(name))).findings[0].advice
    assert "--inputs" in advice
    assert with_keys(advice) == advice.partition("--")[0] + "the key i"


def test_the_axis_of_a_long_line_has_its_whole_range():
    wave = np.tile(np.float32([3, -2]), 5000)
    lines = plots.line(wave, ("", ""), 60, 8)
    assert [line.plain.partition("┤")[0].strip() for line in (lines[0], lines[-2])] == ["3", "-2"]


@pytest.mark.parametrize(
    ("value", "text"), [(65504.0, "65504"), (-9999.9, "-10000"), (1e6, "1e+06"), (np.inf, "inf")]
)
def test_an_exponent_is_used_only_where_it_is_shorter(value, text):
    assert number(value) == text


def test_the_screenshot_fetches_nothing():
    picture = (Path(__file__).parents[2] / "docs/screenshot.svg").read_text(encoding="utf-8")
    assert 'url("http' not in picture
    assert "@font-face" not in picture
