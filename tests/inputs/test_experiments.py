"""Replacing values, carrying state, float16 and saving."""

import json
import tracemalloc

import numpy as np
import onnx
import pytest

from onnx_inspect.api import experiments, saving
from onnx_inspect.cli import main
from onnx_inspect.errors import InspectError
from onnx_inspect.session import open as open_model
from oracle import parse, run_onnxruntime

CHAIN = "g (float[n] x, float k) => (float[n] y) { [twice] h = Add(x, x) [gain] y = Mul(h, k) }"
SUMS = """g (float[batch,time] x, float[batch,1] state)
=> (float[batch,time] y, float[batch,1] stateN)
<int64 one = {1}, int64[1] axes = {1}> {
  c = CumSum(x, one)  [total] y = Add(c, state)  s = ReduceSum(x, axes)  stateN = Add(s, state) }"""
# Each position sums the unmasked keys up to itself, and a key is a token times its position.
DECODER = """g (int64[batch,seq] input_ids, float[batch,past] "past_key_values.0.key",
  int64[batch,"past + seq"] attention_mask, int64[batch,seq] position_ids)
=> (float[batch,seq] logits, float[batch,"past + seq"] "present.0.key")
<int64 one = {1}, int64[1] axes = {1}, int64[1] end = {1000}> {
  p = Mul(input_ids, position_ids)  k = Cast<to=1>(p)
  "present.0.key" = Concat<axis=1>("past_key_values.0.key", k)
  m = Cast<to=1>(attention_mask)  seen = Mul("present.0.key", m)  c = CumSum(seen, one)
  start = Shape<start=1>("past_key_values.0.key")  logits = Slice(c, start, end, axes) }"""
LOOP = """g (int64 n, float[1] x) => (float[1] y) { [loop] y = Loop(n, , x) <body =
  b (int64 i, bool c, float[1] a) => (bool d, float[1] z)
  { d = Identity(c) [square] z = Mul(a, a) }> }"""


@pytest.fixture
def chain():
    return open_model(parse(CHAIN), {"x": [1, 2], "k": 10})


def test_set_inputs_changes_only_what_it_names(chain):
    experiments.set_inputs(chain, {"x": [1, 2, 3]})
    assert chain.value("y").tolist() == [20, 40, 60]
    with pytest.raises(InspectError, match="rank"):
        experiments.set_inputs(chain, {"x": [[1]]})
    assert chain.value("y").tolist() == [20, 40, 60]
    experiments.set_inputs(chain, shapes={"x": (4,)})
    assert (chain.value("x").shape, chain.value("k")) == ((4,), 10)
    experiments.set_inputs(chain, dims={"n": 5})
    assert (chain.value("x").shape, chain.value("k")) == ((5,), 10)
    experiments.set_inputs(chain, {"x": [1]})
    assert chain.value("y").tolist() == [20]
    experiments.set_inputs(chain, keep=False)
    assert chain.feed.generated == ("x", "k")


def test_set_inputs_refuses_a_negative_seed(chain):
    with pytest.raises(InspectError, match="cannot be negative"):
        experiments.set_inputs(chain, seed=-1)
    assert chain.request.seed == 0


def test_replace_and_undo(chain, tmp_path):
    np.save(tmp_path / "h.npy", np.float64([5, 6, 7]))
    chain.resume()
    steps = [("_ + x", [30, 60]), (0, [0, 0]), (str(tmp_path / "h.npy"), [50, 60, 70])]
    for new, want in steps:
        assert experiments.replace_value(chain, "h", new).node == "gain"
        assert chain.resume().reason == "finished"
        np.testing.assert_array_equal(chain.value("y"), np.float32(want), strict=True)
    for want in ([0, 0], [30, 60], [20, 40]):
        experiments.undo_replacement(chain)
        assert chain.value("y").tolist() == want
    assert experiments.evaluate(chain, "max(`y` - h)") == 36
    with pytest.raises(InspectError, match="no value has been replaced"):
        experiments.undo_replacement(chain)
    with pytest.raises(InspectError, match="no value is called 'q'"):
        experiments.replace_value(chain, "q", 0)


def test_a_replacement_gets_past_a_node_that_fails():
    text = "g (float[2] t, int64[1] i) => (float[1] y) { h = Gather(t, i) y = Neg(h) }"
    session = open_model(parse(text), {"t": [1, 2], "i": [5]})
    assert session.resume().reason == "fault"
    with pytest.raises(InspectError, match=r"new value of 'i' holds 0\.5"):
        experiments.replace_value(session, "i", "_ / 10")
    experiments.replace_value(session, "h", new := np.float64([3]))
    new[0] = 0
    assert session.resume().reason == "finished"
    np.testing.assert_array_equal(session.value("y"), np.float32([-3]), strict=True)


def test_a_decoder_run_token_by_token_equals_the_whole():
    ids, mask, cache = (
        np.int64([[4, 5, 6, 7, 8]]),
        np.int64([[1, 0, 1, 1, 1]]),
        np.zeros((1, 0), "f4"),
    )
    given = {"input_ids": ids, "attention_mask": mask, "past_key_values.0.key": cache}
    whole, _ = run_onnxruntime(parse(DECODER), given | {"position_ids": np.arange(5)[None]})
    session = open_model(
        parse(DECODER), given | {"input_ids": ids[:, :3], "attention_mask": mask[:, :3]}
    )
    logits = [session.value("logits")]
    for token in ids[0, 3:]:
        pairs = experiments.carry(session, inputs={"input_ids": [[token]]})
        logits.append(session.value("logits"))
    assert pairs == {"present.0.key": "past_key_values.0.key"}
    np.testing.assert_array_equal(np.hstack(logits), whole)
    assert not session.feed.findings


@pytest.mark.parametrize("text", [SUMS, DECODER])
def test_chunks_equal_the_whole(text):
    report = experiments.check_chunks(open_model(parse(text)), 3)
    assert (report.findings, report.lengths, len(report.differences)) == ((), (3, 3, 1), 2)


def test_chunks_show_a_state_that_forgets():
    session = open_model(parse(SUMS.replace("Add(s, state)", "Identity(s)")))
    first = experiments.check_chunks(session, 2).faults[0]
    assert (first.kind, first.node) == ("mismatch", "total")
    with pytest.raises(InspectError, match="do not cut up time = 7"):
        experiments.check_chunks(session, 7)


def test_chunks_name_the_first_node_that_leaves_the_whole():
    later = "[ahead] c = CumSum<reverse=1>(r, one) t = Tanh(c) [total] y = Add(t, t)"
    text = SUMS.replace("c = CumSum(x, one)  [total] y = Add(c, state)", f"r = Neg(x) {later}")
    [fault] = experiments.check_chunks(open_model(parse(text)), 2).faults
    assert (fault.node, fault.message[:3]) == ("ahead", "'y'")


def test_chunks_name_a_layer_without_a_cache_before_one_with_a_state():
    text = SUMS.replace("c = CumSum(x, one)", "[bare] b = CumSum(x, one) c = Neg(b)")
    text = text.replace("Add(s, state)", "Identity(state)")
    [fault] = experiments.check_chunks(open_model(parse(text)), 2).faults
    assert fault.node == "bare"


FRAMES = """g (float[batch,time] x, float[batch,1] state) => (score, stateN{more})
    <int64[1] one = {{1}}, int64[1] k = {{{least}}}> {{
    top, at = TopK(x, k) mean = ReduceMean(top, one) stateN = Add(state, mean) score = Neg(stateN)
    each = Relu(x) }}"""


@pytest.mark.parametrize("least", [1, 4])  # At 4, a chunk is too short to run.
def test_chunks_do_not_apply_without_a_time_axis(least):
    session = open_model(parse(FRAMES.format(more="", least=least)), dims={"time": 6})
    report = experiments.check_chunks(session, 3)
    assert (report.findings, report.differences) == ((), {})
    assert "does not apply to 'score'" in report.unchecked


def test_chunks_still_judge_what_has_a_time_axis():
    report = experiments.check_chunks(open_model(parse(FRAMES.format(more=", each", least=1))), 3)
    assert set(report.differences) == {"each", "stateN"}
    assert [fault.kind for fault in report.faults] == ["mismatch"]


def test_a_guess_stays_one_in_the_next_run():
    session = open_model(parse(SUMS), dims={"time": 4})
    x, state = session.value("x"), session.value("stateN")
    experiments.carry(session)
    assert session.feed.generated == ("x",)
    np.testing.assert_array_equal(session.value("x"), x)
    np.testing.assert_array_equal(session.value("state"), state)


def test_chosen_pairs(chain):
    with pytest.raises(InspectError, match="say which to carry"):
        experiments.carry(chain)
    with pytest.raises(InspectError, match="'h' is no output"):
        experiments.carry(chain, {"h": "x"})
    experiments.carry(chain, {"y": "x"})
    assert chain.value("y").tolist() == [400, 800]


def test_float16_risks_say_where_they_begin():
    text = """g (float[2] x) => (float[2] y) <float eps = {1e-12}, float[3] w = {1e-9, 1, 1}> {
        [square] s = Mul(x, x)  [shift] t = Add(s, eps)  [back] y = Div(x, t) }"""
    found = experiments.float16_risks(open_model(parse(text), {"x": [300, 1e-4]}))
    assert [(r.name, r.fate, r.node, r.inherited, r.count) for r in found.risks] == [
        ("s", "overflows", "square", False, 1),
        ("t", "overflows", "shift", True, 1),
        ("eps", "vanishes", None, False, 1),
        ("s", "vanishes", "square", False, 1),
        ("t", "vanishes", "shift", True, 1),
    ]
    assert (found.risks[0].magnitude, found.checked) == (90_000, 6)


@pytest.mark.parametrize("edge", [65520.0, 2.0**-25])
def test_float16_limits_are_those_of_a_cast(edge):
    for x in np.nextafter(np.float32(edge), np.float32([0, edge, np.inf])):
        session = open_model(parse("g (float x) => (float y) { y = Neg(x) }"), {"x": x})
        with np.errstate(all="ignore"):
            is_lost = np.float16(x) in (0, np.inf)
        assert len(experiments.float16_risks(session).risks) == 2 * is_lost


def test_bodies_count_once_and_are_saved_by_iteration(tmp_path):
    session = open_model(parse(LOOP), {"n": 3, "x": [20]})
    risks = experiments.float16_risks(session).risks
    assert [(risk.name, risk.magnitude) for risk in risks] == [("z", 20.0**8), ("y", 20.0**8)]
    assert saving.save_values(session, tmp_path / "all.npz") == 9
    saved = np.load(tmp_path / "all.npz")
    assert [saved[name].item() for name in ("x", "loop/body#1/z", "y")] == [20, 20**4, 20**8]


def test_saving_all_holds_few_at_once(tmp_path):
    nodes = " ".join(f"v{i + 1} = Neg(v{i})" for i in range(60))
    session = open_model(parse(f"g (float[25000] v0) => (float[25000] v60) {{ {nodes} }}"))
    tracemalloc.start()
    try:
        assert saving.save_values(session, tmp_path / "all.npz") == 61
        assert tracemalloc.get_traced_memory()[1] < (tmp_path / "all.npz").stat().st_size / 3
    finally:
        tracemalloc.stop()


def test_saving_loses_nothing(tmp_path):
    np.savez(inputs := tmp_path / "in.npz", x=np.float32([1]), k=np.float32(2))
    session = open_model(parse(CHAIN), inputs)
    saving.save_values(session, tmp_path / "h.npz", ["h"])
    for path, names in [
        (inputs, None),
        (tmp_path / "h.npz", ["y", "q"]),
        (tmp_path / "a.npy", None),
    ]:
        with pytest.raises(InspectError):
            saving.save_values(session, path, names)
    assert {path.name: list(np.load(path)) for path in tmp_path.iterdir()} == {
        "in.npz": ["x", "k"],
        "h.npz": ["h"],
    }


def test_the_options_of_run(tmp_path, capsys):
    onnx.save(parse(SUMS), tmp_path / "m.onnx")
    run = ["run", str(tmp_path / "m.onnx"), "--input", "x=[[1,2,3]]", "--input", "state=[[0]]"]
    run += ["--runs", "2", "--chunks", "2", "--float16", "--replace", "c=_ * 20000"]
    run += ["--save", f"y={tmp_path / 'y.npy'}", "--save-all", str(tmp_path / "all.npz")]
    assert main([*run, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert np.load(tmp_path / "y.npy").tolist() == [[20006, 60006, 120006]]
    assert np.load(tmp_path / "all.npz")["stateN"].item() == 12
    assert [risk["name"] for risk in report["float16"]["risks"]] == ["c", "y"]
    assert (report["runs"]["count"], report["chunks"]["lengths"]) == (2, [2, 1])
    assert main(run) == 0
    assert "2 chunks along time equal the whole" in capsys.readouterr().out


@pytest.mark.parametrize(("given", "warnings"), [({}, 0), ({"state": [[1.0]]}, 1)])
def test_carried_state_does_not_count_as_given(given, warnings):
    session = open_model(parse(SUMS), given)
    for _ in range(2):
        experiments.carry(session)
        assert len(session.feed.findings) == warnings
