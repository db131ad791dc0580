"""Listing, single matches, the history and recipes."""

import json
import tracemalloc

import numpy as np
import pytest
from onnx import numpy_helper

import onnx_inspect
from onnx_inspect.api import rewriting
from onnx_inspect.errors import InspectError
from onnx_inspect.model.export import to_proto
from onnx_inspect.rewrite.rule import rule
from oracle import parse

NET = """g (float[n,2] x) => (float[n,2] y, float[n,2] same) <float w = {2}, float spare = {1}> {
    [first] a = Identity(x)  [act] r = Elu(a)  b = Identity(r)  [scale] y = Mul(b, w)
    [through] same = Identity(x) }"""
RECIPE = """{
  "format": 1,
  "steps": [
    {"pass": "remove-identity", "node": "-> b"},
    {"pass": "remove-dead-nodes", "initializer": "spare"},
    {"edit": "set-attribute", "node": "act", "name": "alpha", "value": 0.5},
    {"edit": "set-constant", "name": "w", "value": ["-inf", 2.5]},
    {"edit": "rename-value", "name": "y", "to": "größe"},
    {"edit": "cut", "inputs": [], "outputs": ["größe"]},
    {"edit": "fix-dimension", "name": "n", "size": 1},
    {"pass": "convert-opset=19"}
  ]
}
"""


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


def test_a_recipe_is_written_as_documented_and_replays_to_the_same_model(session, tmp_path):
    rewriting.apply_match(session, rewriting.list_passes(session)["remove-identity"].matches[1])
    rewriting.apply_match(session, rewriting.list_passes(session)["remove-dead-nodes"].matches[0])
    rewriting.set_attribute(session, "act", "alpha", np.float32(0.5))
    rewriting.set_constant(session, "w", np.array([-np.inf, 2.5]))
    rewriting.rename_value(session, "y", "größe")
    rewriting.cut(session, outputs=["größe"])
    rewriting.fix_dimension(session, "n", 1)
    rewriting.apply_passes(session, "convert-opset=19")
    rewriting.bypass_node(session, "act")
    rewriting.undo(session)
    rewriting.save_recipe(session, tmp_path / "recipe.json")
    assert (tmp_path / "recipe.json").read_text("utf-8") == RECIPE
    again = onnx_inspect.open(parse(NET))
    assert rewriting.replay_recipe(again, tmp_path / "recipe.json").findings == ()
    assert to_proto(again.revision) == to_proto(session.revision)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_steps_that_no_longer_match_are_reported_and_the_rest_are_taken(tmp_path, encoding):
    (tmp_path / "recipe.json").write_text(RECIPE, encoding)
    session = onnx_inspect.open(parse(NET.replace("[act]", "[elu]").replace("spare", "extra")))
    report = rewriting.replay_recipe(session, tmp_path / "recipe.json")
    assert [finding.message.split(" (")[0] for finding in report.findings] == ["step 2", "step 3"]
    assert session.revision.graph.output_names == ("größe",)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("{", "not a recipe in JSON"),
        ('{"format": 1, "steps": [], "steps": []}', "given twice"),
        ([], "needs .format. and a list"),
        ({"format": 2, "steps": []}, "this release reads 1"),
        ({"format": 1, "steps": ["simplify"]}, "step 1 .* needs the name"),
        ({"format": 1, "steps": [{"edit": "paint"}]}, "no edit 'paint'"),
        ({"format": 1, "steps": [{"edit": "bypass"}]}, 'needs "node"'),
        ({"format": 1, "steps": [{"edit": "bypass", "node": 3}]}, '"node" cannot be 3'),
        ({"format": 1, "steps": [{"pass": "simplify", "at": "x"}]}, 'cannot have "at"'),
        ({"format": 1, "steps": [{"pass": "simplify"}, {"pass": "mine"}]}, "no pass 'mine'"),
    ],
)
def test_a_bad_recipe_is_refused_before_any_step(session, tmp_path, recipe, message):
    (tmp_path / "recipe.json").write_text(recipe if isinstance(recipe, str) else json.dumps(recipe))
    with pytest.raises(InspectError, match=message):
        rewriting.replay_recipe(session, tmp_path / "recipe.json")
    assert not session.history.done
