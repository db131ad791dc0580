"""Stepping, breakpoints and experiments. Each value is worked out by hand."""

import numpy as np
import onnx

from oracle import parse
from terminal import opened

X = {"x": np.float32([1, 2])}
# Each turn doubles x.
LOOP = """g (float[2] x) => (float[2] y) <int64 turns = {3}, bool go = {1}> {
    [loop] last = Loop(turns, go, x) <body = turn (int64 i, bool on, float[2] s)
        => (bool more, float[2] t) { [double] t = Add(s, s) [keep] more = Identity(on) }>
    [negate] y = Neg(last)
}"""
ROOT = """g (float[n] x) => (float[n] y) {
    [negate] h = Neg(x) [root] r = Sqrt(h) [twice] y = Add(r, r)
}"""


def shown(terminal):
    return terminal.state.shown.name, terminal.state.shown.value.tolist()


async def test_steps_go_into_a_loop_back_across_iterations_and_out():
    async with opened(parse(LOOP), X) as terminal:
        await terminal.press("s", "n", "n", "n")  # Between two turns, the run is at the Loop.
        assert "body, iteration 1" in terminal.text
        assert (terminal.selected, shown(terminal)) == ("double", ("s", [2, 4]))
        await terminal.press("p", "p", "p")
        assert (terminal.selected, shown(terminal)) == ("double", ("s", [1, 2]))
        await terminal.press("o")
        assert (terminal.selected, shown(terminal)) == ("negate", ("last", [8, 16]))
        await terminal.press("R")
        assert terminal.status.endswith("ready")


async def test_a_breakpoint_on_an_iteration_and_a_watch():
    async with opened(parse(LOOP), X) as terminal:
        await terminal.press("B", "enter", *"double", "tab", "tab", "2", "enter", "c")
        assert terminal.status.endswith("stopped: breakpoint")
        assert shown(terminal) == ("s", [4, 8])
        await terminal.press("w", "p", "p")
        assert "watch s  f32[2]  2 to 4" in terminal.text


async def test_an_endless_loop_can_be_cancelled():
    endless = parse(LOOP.replace("Loop(turns,", 'Loop("",').replace("Add(s, s)", "Neg(s)"))
    async with opened(endless, X, max_iterations=1 << 60) as terminal:
        terminal.send("c")
        await terminal.until(lambda: "esc cancels" in terminal.status)
        await terminal.until(lambda: terminal.session.debugger.cursor > 5)
        await terminal.press("escape")
        assert "Cancelled" in terminal.text
        assert terminal.status.endswith("paused")
        cursor = terminal.state.snapshot.cursor
        await terminal.press("s")
        assert terminal.state.snapshot.cursor == cursor + 1


async def test_a_nan_stops_the_run_and_a_replaced_value_lets_it_go_on():
    async with opened(parse(ROOT), {"x": np.float32([-4, 9])}) as terminal:
        await terminal.press("c", "I")
        assert terminal.status.endswith("stopped: non-finite")
        assert (terminal.selected, terminal.workspace.tensor.view.index) == ("root", (1,))
        await terminal.press("c", "N")
        assert terminal.status.endswith("finished")
        assert terminal.rows == ["root", "twice"]

        await terminal.answer("/", "negate")
        await terminal.answer("v", "abs(_)")
        await terminal.press("c")
        assert shown(terminal) == ("y", [4, 6])
        assert not terminal.state.findings.merged
        await terminal.press("V", "c")
        assert terminal.status.endswith("stopped: non-finite")


async def test_inputs_change_in_a_dialog_that_stays_open_on_a_complaint():
    async with opened(parse(ROOT)) as terminal:
        await terminal.answer("i", "x", "[[1]]")
        assert terminal.app.screen.complaint.display
        await terminal.press("ctrl+u", *"[-1,-9,-16]", "enter", "c")
        assert shown(terminal) == ("y", [2, 6, 8])
        await terminal.answer("i", "generate all", "n=5")
        assert terminal.session.inputs["x"].shape == (5,)


async def test_a_value_is_computed_on_demand_evaluated_and_saved(tmp_path):
    async with opened(parse(LOOP), X) as terminal:
        await terminal.press("end")
        assert "Not computed yet" in terminal.text
        await terminal.press("enter")
        assert shown(terminal) == ("y", [-8, -16])
        assert terminal.status.endswith("ready")
        await terminal.answer("=", "_ + x")
        await terminal.answer("W", str(tmp_path / "sum.npy"))
    assert np.load(tmp_path / "sum.npy").tolist() == [-7, -14]


async def test_a_node_that_ran_in_onnxruntime_is_marked():
    model = parse("g (float[2,2] x) => (float[2,2] y) { y = com.microsoft.Inverse(x) }")
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    async with opened(model) as terminal:
        await terminal.press("c")
        assert "≈!" in next(line for line in terminal.lines if "Inverse" in line[:40])


async def test_an_output_is_carried_into_the_next_run():
    async with opened(parse(LOOP), X) as terminal:
        await terminal.answer(":", "carry", "y=x")
        await terminal.press("c")
        assert shown(terminal) == ("y", [64, 128])
