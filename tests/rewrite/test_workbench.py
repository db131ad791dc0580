"""Listing, single matches and the history."""

import tracemalloc

import numpy as np
import pytest
from onnx import numpy_helper

import onnx_inspect
from onnx_inspect.api import rewriting
from onnx_inspect.errors import InspectError
from onnx_inspect.model.export import to_proto
from onnx_inspect.rewrite.engine import applier
from onnx_inspect.rewrite.engine.rule import rule
from oracle import parse
from samples import sample

NET = """g (float[n,2] x) => (float[n,2] y, float[n,2] same) <float w = {2}, float spare = {1}> {
    [first] a = Identity(x)  [act] r = Elu(a)  b = Identity(r)  [scale] y = Mul(b, w)
    [through] same = Identity(x) }"""


@pytest.fixture
def session():
    return onnx_inspect.open(parse(NET))


def test_passes_are_listed_with_matches_and_near_misses(session):
    passes = rewriting.list_passes(session)
    identity = passes["remove-identity"]
    assert [match.label for match in identity.matches] == ["first", "Identity#2"]
    assert identity.matches[0].before == ("a = Identity(x)",)
    assert identity.matches[0].after == ("r = Elu(x)",)
    assert [miss.label for miss in identity.near_misses] == ["through"]
    assert [passes[name].count for name in ("sort-nodes", "convert-opset")] == [0, None]
    assert passes["simplify"].count == sum(p.count for p in passes.passes if p.in_simplify)
    assert all(info.summary for info in passes.passes)


def test_one_match_is_applied_alone_and_only_once(session):
    match = rewriting.list_passes(session)["remove-identity"].matches[1]
    assert rewriting.apply_match(session, match).check.verdict == "equal"
    assert [n.label for n in session.revision.graph.nodes] == ["first", "act", "scale", "through"]
    with pytest.raises(InspectError, match="is not in the graph"):
        rewriting.apply_match(session, match)


def test_nodes_with_one_name_are_told_apart():
    text = """g (float[2] x, bool c) => (float[2] y) {
        y = If(c) <then_branch = t () => (float[2] r) { [n] a = Identity(x)  r = Neg(a) },
                   else_branch = e () => (float[2] r) { [n] a = Identity(x)  r = Abs(a) }> }"""
    session = onnx_inspect.open(parse(text))
    rewriting.apply_match(session, rewriting.list_passes(session)["remove-identity"].matches[1])
    assert [n.op for n in session.revision.graph.walk()] == ["If", "Identity", "Neg", "Abs"]


def test_undo_redo_and_jump(session, tmp_path):
    rewriting.apply_passes(session, "remove-identity, remove-dead-nodes,sort-nodes")
    titles = ["original", "remove-identity", "remove-dead-nodes"]
    assert [entry.title for entry in session.history.entries] == titles
    last = session.revision
    assert rewriting.has_unexported_changes(session)
    with pytest.raises(InspectError, match="nothing to redo"):
        rewriting.redo(session)
    rewriting.export(session, tmp_path / "out.onnx")
    assert not rewriting.has_unexported_changes(session)
    assert rewriting.undo(session).title == "remove-identity"
    assert rewriting.has_unexported_changes(session)
    assert rewriting.redo(session).revision is last
    rewriting.jump(session, 0)
    assert to_proto(session.revision) == parse(NET)
    rewriting.rename_node(session, "act", "elu")
    assert len(session.history.entries) == 2


def test_a_node_keeps_its_id_where_it_survives(session):
    ids = {name: session.node(name).id for name in ("act", "scale")}
    rewriting.apply_passes(session)
    assert {name: session.node(name).id for name in ids} == ids


def test_a_breakpoint_stays_with_its_node(session):
    session.breakpoints.append(
        onnx_inspect.Breakpoint(node="scale", node_id=session.node("scale").id)
    )
    rewriting.apply_passes(session)
    rewriting.rename_node(session, "scale", "times")
    assert session.resume().node == "times"


def test_a_hundred_revisions_copy_no_untouched_weight():
    model = parse(
        "g (float[1] x) => (float y) { [n0] a = Mul(x, w)  y = ReduceMax<keepdims=0>(a) }"
    )
    weight = np.ones(250_000, "f")
    model.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    session = onnx_inspect.open(model)
    rewriting.rename_node(session, "n0", "n1")
    stored = session.revision.graph.weights["w"]
    tracemalloc.start()
    for number in range(1, 100):
        rewriting.rename_node(session, f"n{number}", f"n{number + 1}")
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(session.history.done) == 100
    assert all(entry.revision.graph.weights["w"] is stored for entry in session.history.entries)
    assert grown < 10 * weight.nbytes


def test_a_pass_of_ones_own_cannot_take_a_built_in_name(session):
    with pytest.raises(InspectError, match="cannot be called 'simplify'"):
        rewriting.add_passes(session, rule("simplify")(lambda node, at: None))
    assert not rewriting.apply_passes(session).faults


def test_the_list_does_not_wait_for_a_slow_repair(monkeypatch):
    session = onnx_inspect.open(sample("baked_length"))
    monkeypatch.setattr(applier, "_MOST_SEARCH_STEPS", 0)
    passes = onnx_inspect.list_passes(session)
    assert (passes["unbake-dims"].count, passes["remove-identity"].count) == (None, 1)
    assert onnx_inspect.list_passes(session, "unbake-dims")["unbake-dims"].count == 1
