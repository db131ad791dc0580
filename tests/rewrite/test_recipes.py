"""Recipes. The fixture is what users have stored: never change it, and add one for a new format."""

import json
from pathlib import Path

import numpy as np
import pytest

import onnx_inspect
from onnx_inspect.api import rewriting
from onnx_inspect.errors import InspectError
from onnx_inspect.model.export import to_proto
from onnx_inspect.rewrite.action import EDITS
from oracle import parse
from rewriting import outline

RECIPE = Path(__file__).with_name("recipe_format_1.json")
NET = """g (float[n,2] x) => (float[n,2] y, float[n,2] same) <float w = {2}, float spare = {1}> {
    a = Sin(x)  [flip] f = Neg(a)  [act] r = Elu(f)  b = Identity(r)  [scale] y = Mul(b, w)
    [through] same = Identity(x) }"""
RESULT = """g (float[batch,2] a) => (float[batch,2] "größe", float[batch,2] r)
    <float[2] w = {-inf, 2.5}> { r = Elu<alpha = 0.5>(a)  "größe" = Mul(a, w) }"""


@pytest.fixture
def session():
    return onnx_inspect.open(parse(NET))


def test_a_recipe_of_format_1_with_every_kind_of_step_replays(session):
    assert {step.get("edit") for step in json.loads(RECIPE.read_bytes())["steps"]} > set(EDITS)
    assert rewriting.replay_recipe(session, RECIPE).findings == ()
    model, expected = to_proto(session.revision), parse(RESULT).graph
    assert outline(model.graph) == outline(expected)
    assert (model.graph.input, model.graph.output) == (expected.input, expected.output)
    assert [node.name for node in model.graph.node] == ["act", "times"]
    assert model.opset_import[0].version == 19


def test_the_history_is_saved_in_that_format(session, tmp_path):
    for name in ("remove-identity", "remove-dead-nodes"):
        rewriting.apply_match(session, rewriting.list_passes(session)[name].matches[0])
    rewriting.set_attribute(session, "act", "alpha", np.float32(0.5))
    rewriting.set_constant(session, "w", np.array([-np.inf, 2.5]))
    rewriting.rename_node(session, session.node("scale"), "times")
    rewriting.rename_value(session, "y", "größe")
    rewriting.bypass_node(session, "flip")
    rewriting.reconnect(session, "times", 0, "a")
    rewriting.delete_node(session, "through")
    rewriting.mark_output(session, "r")
    rewriting.cut(session, "a", ["größe", "r"])
    rewriting.fix_dimension(session, "n", 1)
    rewriting.set_dimension(session, "a", 0, "batch")
    rewriting.apply_passes(session, "convert-opset=19")
    rewriting.bypass_node(session, "act")
    rewriting.undo(session)
    rewriting.save_recipe(session, tmp_path / "recipe.json")
    assert (tmp_path / "recipe.json").read_bytes() == RECIPE.read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_steps_that_no_longer_match_are_reported_and_the_rest_are_taken(tmp_path, encoding):
    (tmp_path / "recipe.json").write_text(RECIPE.read_text("utf-8"), encoding)
    session = onnx_inspect.open(parse(NET.replace("[act]", "[elu]").replace("spare", "extra")))
    report = rewriting.replay_recipe(session, tmp_path / "recipe.json")
    assert [finding.message.split(" (")[0] for finding in report.findings] == ["step 2", "step 3"]
    assert session.revision.graph.output_names == ("größe", "r")


def test_an_empty_node_name_does_not_stand_for_all_nodes(session, tmp_path):
    steps = [{"pass": "remove-identity", "node": ""}]
    (tmp_path / "recipe.json").write_text(json.dumps({"format": 1, "steps": steps}))
    (skipped,) = rewriting.replay_recipe(session, tmp_path / "recipe.json").findings
    assert "no node is called ''" in skipped.message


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


@pytest.mark.parametrize(
    "step",
    [
        {"pass": "convert-opset=99"},
        {"edit": "rename-node", "node": "act", "to": "flip"},
        {"edit": "set-attribute", "node": "act", "name": "alpha", "value": "much"},
    ],
)
def test_a_step_that_cannot_be_done_takes_the_whole_recipe_back(session, tmp_path, step):
    steps = [{"pass": "remove-identity"}, step]
    (tmp_path / "recipe.json").write_text(json.dumps({"format": 1, "steps": steps}))
    with pytest.raises(InspectError, match=r"step 2 .* cannot be done"):
        rewriting.replay_recipe(session, tmp_path / "recipe.json")
    assert not session.history.done
    assert not session.skipped_steps
