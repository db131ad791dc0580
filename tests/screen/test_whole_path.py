"""Whole jobs, from opening a model to a file that onnxruntime runs."""

import shutil

import numpy as np
import onnx
import pytest

from oracle import assert_same, parse, run_onnxruntime
from samples import sample
from terminal import NARROW, opened


def copy_of(name, folder):
    return shutil.copyfile(sample(name), folder / "model.onnx")


async def test_step_compare_rewrite_and_export(tmp_path):
    source, target = copy_of("conv_net", tmp_path), tmp_path / "out.onnx"
    async with opened(source, size=NARROW) as terminal:
        press, session, first = terminal.press, terminal.session, terminal.selected
        assert terminal.status.endswith("ready")
        await press("n")
        second = terminal.selected
        await press("n")
        assert len({first, second, terminal.selected}) == 3
        await press("p")
        assert terminal.selected == second
        await press("c")
        assert terminal.status.endswith("finished")

        await press("x")
        assert "OK: onnxruntime" in terminal.text
        await press("r", "enter")
        simplified = session.revision
        assert "revision 1*" in terminal.status
        await press("u")
        assert session.revision is session.history.original
        await press("U")
        assert session.revision is simplified
        await terminal.answer("E", str(target))
        assert "Exported" in terminal.text
        await press("q")
        assert terminal.has_quit

    assert source.read_bytes() == sample("conv_net").read_bytes()
    assert len(onnx.load(target).graph.node) < len(onnx.load(source).graph.node)
    assert_same(run_onnxruntime(target, session.inputs), run_onnxruntime(source, session.inputs))


async def test_a_fault_leads_to_its_cause_and_one_key_mends_it(tmp_path):
    async with opened(copy_of("baked_length", tmp_path)) as terminal:
        await terminal.press("c")
        assert terminal.status.endswith("stopped: error")
        assert terminal.selected == "/attention/Reshape"
        assert terminal.state.shown.value.shape == (2, 7, 48)
        assert "the key i" in " ".join(terminal.text.split())
        assert "--" not in terminal.text
        for cause in ("/attention/Constant_2", "input_ids", "/attention/Constant_2"):
            await terminal.press("g")
            assert terminal.selected == cause
        await terminal.press("f")
        assert terminal.status.endswith("finished")
        assert not terminal.state.findings.merged
        await terminal.answer("E", "")
    feed = {"input_ids": np.zeros((3, 5), np.int64)}
    assert run_onnxruntime(tmp_path / "model.rewritten.onnx", feed)[0].shape == (3, 5, 16)


async def test_a_mismatch_on_the_chosen_provider_leads_to_its_node():
    async with opened(sample("runtime_mismatch")) as terminal:
        await terminal.press("X", *"cpu", "enter")
        fault, state = terminal.state.findings.merged[0], terminal.state
        assert fault.kind == "mismatch"
        await terminal.press("enter", "D")
        assert (terminal.selected, state.shown.note) == (fault.node, "theirs")
        assert "✗" in next(line for line in terminal.lines if "▌" in line[:3])


async def test_the_difference_of_an_input_is_that_of_its_producer():
    model = parse("g (float[3] x) => (float[3] y) { [a] h = Neg(x) [b] y = Abs(h) }")
    async with opened(model, {"x": np.float32([1, 2, 3])}) as terminal:
        await terminal.press("c", "x", "escape", "up", ",")
        seen = []
        for _ in range(3):
            await terminal.press("D")
            shown = terminal.state.shown
            seen.append((shown.name, shown.note, shown.value.tolist()))
    ours = [-1, -2, -3]
    assert seen == [("h", "theirs", ours), ("h", "difference", [0, 0, 0]), ("h", "ours", ours)]


@pytest.mark.parametrize("key", ["q", "ctrl+c", "L"])
async def test_rewrites_are_not_lost_unasked(key, tmp_path):
    async with opened(copy_of("unsorted", tmp_path)) as terminal:
        history = terminal.session.history
        await terminal.press("f", key)
        assert "not exported" in terminal.text
        await terminal.press("enter")
        assert not terminal.has_quit
        assert terminal.session.history is history
        assert history.position == 1
        await terminal.answer(key, "yes")
        outcome = terminal.has_quit, terminal.session.history.position
        assert outcome == ((False, 0) if key == "L" else (True, 1))


async def test_export_asks_before_it_replaces_a_file(tmp_path):
    source = copy_of("unsorted", tmp_path)
    async with opened(source) as terminal:
        await terminal.press("f")
        await terminal.answer("E", str(source), "")
        assert source.read_bytes() == sample("unsorted").read_bytes()
        await terminal.answer("E", str(source), "yes")
    onnx.checker.check_model(source)


async def test_reload_picks_up_a_new_export_and_keeps_the_breakpoints(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(parse("g (float[1] x) => (float[1] y) { [a] h = Neg(x) [b] y = Abs(h) }"), path)
    async with opened(path, {"x": np.float32([2])}) as terminal:
        await terminal.press("down", "b")
        path.write_bytes(b"")
        await terminal.press("L")
        assert "empty" in terminal.text
        assert terminal.rows == ["x", "a", "b", "y"]

        text = "g (float[1] x) => (float[1] y) { [c] k = Add(x, x) [a] h = Neg(k) [b] y = Abs(h) }"
        onnx.save(parse(text), path)
        await terminal.press("L", "c")
        assert terminal.status.endswith("stopped: breakpoint")
        assert (terminal.selected, terminal.state.shown.value.tolist()) == ("b", [-4])


async def test_an_edit_by_hand_goes_into_the_history_and_a_recipe(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(parse("g (float[1] x) => (float[1] y) { [a] y = LeakyRelu<alpha=0.5>(x) }"), path)
    async with opened(path, {"x": np.float32([-8])}) as terminal:
        await terminal.answer("e", "alpha", "0.25")
        await terminal.answer(":", "as a recipe", "")
        await terminal.press("u", "c")
        assert terminal.state.shown.value.tolist() == [-4]
        await terminal.answer(":", "replay", "")
        await terminal.press("escape", "c")
        assert terminal.state.shown.value.tolist() == [-2]


async def test_one_match_is_applied_alone_and_the_history_leads_back():
    model = parse("""g (float[2] x) => (float[2] y) {
        [first] a = Identity(x) [neg] b = Neg(a) [second] c = Identity(b) [abs] y = Abs(c) }""")
    async with opened(model) as terminal:
        await terminal.press("r", "right")
        assert "- c = Identity(b)" in terminal.text
        await terminal.click("second  remove-identity", times=2)
        assert "1 match; equal" in terminal.text
        assert "4 to 3 nodes" in terminal.text
        assert terminal.rows == ["x", "first", "neg", "abs", "y"]
        await terminal.click("0 original", times=2)
        assert "second" in terminal.rows


async def test_another_model_is_compared_and_its_changed_node_marked(tmp_path):
    text = "g (float[2] x) => (float[2] y) { [a] h = Neg(x) [b] y = LeakyRelu<alpha=0.5>(h) }"
    onnx.save(parse(text.replace("0.5", "0.25")), other := tmp_path / "other.onnx")
    async with opened(parse(text), {"x": np.float32([1, 2])}) as terminal:
        await terminal.answer("X", "another model", str(other))
        assert "1 fault found" in terminal.text
        await terminal.press("enter")
        assert terminal.selected == "b"


async def test_a_sweep_offers_the_size_that_fails_and_it_is_reduced(tmp_path):
    model = parse("""g (float[n] x) => (float y) <int64 at = {1}> {
        [negate] h = Neg(x) [pick] y = Gather(h, at) }""")
    async with opened(model, dims={"n": 4}) as terminal:
        await terminal.answer(":", "sweep")
        await terminal.click("fails  n=1", times=2)
        assert terminal.status.endswith("stopped: error")
        await terminal.answer(":", "reduce", str(tmp_path / "small"))
    assert [node.name for node in onnx.load(tmp_path / "small/model.onnx").graph.node] == ["pick"]


async def test_a_number_in_doubt_is_the_users_choice(tmp_path):
    model = parse("""g (float[1,seq,4] x) => (float[1,1,4] y) <int64[3] to = {1, 12, 4},
        int64[1] axis = {1}, float n = {12}>
        { r = Reshape(x, to)  s = ReduceSum(r, axis)  [mean] y = Div(s, n) }""")
    onnx.save(model, tmp_path / "model.onnx")
    async with opened(tmp_path / "model.onnx") as terminal:
        await terminal.press("c", "f")
        assert "At mean, the number 12 may be meant as it is" in " ".join(terminal.text.split())
        await terminal.press("escape")
        assert terminal.state.snapshot.position == 0
        await terminal.press("f", "down", "enter")
        assert terminal.status.endswith("finished")
        await terminal.answer("E", "")
    x = np.arange(20, dtype=np.float32).reshape(1, 5, 4)
    assert_same(run_onnxruntime(tmp_path / "model.rewritten.onnx", {"x": x}), [x.mean(1)[None]])
