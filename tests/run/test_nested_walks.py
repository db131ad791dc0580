"""Odd orders of moves through a Loop that holds a Scan, a function and an If."""

import random
from dataclasses import replace

import numpy as np
import pytest

import onnx_inspect
from onnx_inspect import Breakpoint, InspectError
from onnx_inspect.run import store
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.job import Options
from oracle import assert_same, parse, run_onnxruntime

NESTED = """<ir_version: 10, opset_import: ["" : 18, "my" : 1]>
g (float[2,80] x) => (float[80] y, float[3,2,80] all) <int64 n = {3}, int64 one = {1}> {
    [start] first = ReduceSum <keepdims = 0> (x, axis0)
    [early] seed = my.Halve (first)
    [outer] last, all = Loop (n, "", seed) <body = b (int64 i, bool c, float[80] h)
            => (bool go, float[80] next, float[2,80] rows) {
        [keep] go = Identity (c)
        [inner] total, rows = Scan (h, x) <num_scan_inputs = 1, body = s (float[80] a, float[80] r)
                => (float[80] sum, float[80] row) {
            [add] sum = Add (a, r)
            [call] row = my.Halve (sum)
        }>
        [test] second = Equal (i, one)
        [choose] next = If (second) <
            then_branch = t () => (float[80] flipped) { [flip] flipped = Neg (total) },
            else_branch = e () => (float[80] bent) { [bend] bent = Sin (total) }>
    }>
    [pause] kept = Identity (last)
    [late] y = my.Halve (kept)
    axis0 = Constant <value_ints = [0]> ()
}
<domain: "my", opset_import: ["" : 18]>
Halve (p) => (q) { half = Constant <value_float = 0.5> ()  [scale] q = Mul (p, half) }
"""
X = np.random.default_rng(0).standard_normal((2, 80), np.float32)
NAMES = "first seed last all h next rows total a r sum row flipped bent kept y p q".split()  # noqa: SIM905
# Replacing the only output of a node with a body skips the body, so the steps would not line up.
SKIPPING = {"seed", "next", "row", "y"}
NODES = "start early outer keep inner add call choose flip bend pause late scale".split()  # noqa: SIM905


def opened(**options):
    return onnx_inspect.open(parse(NESTED), {"x": X}, **options)


def seen(debugger, name):
    try:
        return debugger.value(name).tolist()
    except InspectError as error:
        return str(error)


def stopped_in(iteration):
    session = opened()
    session.breakpoints.append(Breakpoint(node="keep", iteration=iteration))
    session.resume()
    session.breakpoints.clear()
    return session


def test_a_straight_run():
    model = parse(NESTED)
    model.graph.node.insert(0, model.graph.node.pop())
    assert_same(opened().outputs().values(), run_onnxruntime(model, {"x": X}))


@pytest.mark.parametrize("iteration", range(3))
def test_a_name_in_a_nested_body_means_this_iteration(iteration):
    session = stopped_in(iteration)
    assert_same([session.value("sum")], [session.value("h") + X[0] + X[1]])
    taken, other = ("flipped", "bent") if iteration == 1 else ("bent", "flipped")
    assert_same([session.value(taken)], [session.value("next")])
    with pytest.raises(InspectError, match="does not run"):
        session.value(other)


def test_an_override_in_a_nested_body_leaves_earlier_iterations_alone():
    session = stopped_in(1)
    session.debugger.override("sum", np.zeros(80, np.float32))
    session.resume()
    rows, untouched = session.value("all"), opened().value("all")
    assert_same([rows[0], rows[1, 1]], [untouched[0], np.zeros(80, np.float32)])


def test_run_to_goes_forward_while_the_node_can_still_run():
    session = opened()
    session.run_to("pause")
    assert [level.node for level in session.run_to("scale").path] == ["late"]


def test_run_to_goes_back_from_a_later_body():
    session = opened()
    session.run_to("late")
    session.step()
    stop = session.run_to("flip")
    assert (stop.node, stop.path[0].iteration) == ("flip", 1)


@pytest.mark.parametrize("seed", range(6))
def test_a_random_walk_sees_what_a_straight_run_sees(seed, monkeypatch):
    monkeypatch.setattr(store, "_WORKING_SET", 0)
    rng, session = random.Random(seed), opened(memory=0)
    walker, replaced = session.debugger, 0
    unbounded = replace(walker.job, options=Options())
    moves = ["step"] * 6 + ["step_over", "step_out", "back", "back", "back_over", "restart"]
    for _ in range(40):
        name, chance = rng.choice(NAMES), rng.random()
        if chance < 0.2 and name not in SKIPPING and not isinstance(seen(walker, name), str):
            walker.override(name, walker.value(name) + 1)
            replaced += 1
        elif chance < 0.25 and replaced:
            walker.undo_override()
            replaced -= 1
        elif chance < 0.45:
            session.run_to(rng.choice(NODES))
        else:
            getattr(session, rng.choice(moves))()
        straight = Debugger(unbounded)
        straight.overrides.update(walker.overrides)
        straight._reset()
        while straight.cursor < walker.cursor:
            straight.step()
        for name in rng.sample(NAMES, 3):
            assert seen(walker, name) == seen(straight, name), name
    walker.resume(), straight.resume()
    assert_same(walker.outputs().values(), straight.outputs().values(), 0)
