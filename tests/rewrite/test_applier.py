"""What the one applier guards, whatever the rule."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from onnx_inspect.errors import InspectError
from onnx_inspect.model.export import to_proto
from onnx_inspect.model.load import load
from onnx_inspect.rewrite.engine.applier import apply_all, find_matches
from onnx_inspect.rewrite.engine.rule import rule
from oracle import parse
from rewriting import (
    assert_declines,
    assert_rewrites,
    assert_same_results,
    assert_untouched,
    outline,
    rewritten,
    rules_of,
)


@rule("double-weight", "Mul")
def double_weight(node, at):
    x, w = node.inputs
    return at.replace(node, at.op("Div", at.op("Mul", x, at.constant(w) * 2), np.float32(2)))


def applied(text, *rules):
    model = parse(text) if isinstance(text, str) else text
    result = to_proto(apply_all(load(model), rules).revision)
    onnx.checker.check_model(result, full_check=True)
    assert_same_results(model, result)
    return result


def test_twin_outputs_both_keep_their_names():
    assert_rewrites(
        "remove-identity",
        """g (float[3] x) => (float[3] p, float[3] q) {
            a = Relu(x)  p = Identity(a)  q = Identity(a) }""",
        "g (float[3] x) => (float[3] p, float[3] q) { p = Relu(x) q = Identity(p) }",
    )


def test_one_node_takes_over_the_outputs_of_two_that_stay():
    seen = []

    @rule("share-halves", "Sum")
    def share_halves(node, at):
        return at.patch({"p": "a", "q": "b"}) if at.producer("a") else None

    @rule("look", "Add")
    def look(node, at):
        seen.append([getattr(at.producer(name), "name", None) for name in "pq"])

    text = """g (float[4] x) => (float[2] p, float[2] q, float[2] y) {
        [one] a, b = Split<num_outputs = 2>(x)
        [two] p, c = Split<num_outputs = 2>(x)
        [three] d, q = Split<num_outputs = 2>(x)
        s = Sum(c, d)  y = Add(s, q) }"""
    applied(text, share_halves, look)
    assert seen[0] == ["one", "one"]


@pytest.mark.parametrize("flag", [True, False])
def test_captured_values_are_rewired_and_kept(flag):
    branches = """y = If(c) <then_branch = t () => (float[3] r) {{ r = Identity({0}) }},
        else_branch = e () => (float[3] s) {{ s = Add({0}, w) }}> }}"""
    head = "g (float[3] x, bool c) => (float[3] y) <float w = {2}> { a = Relu(x) "
    assert_rewrites(
        "remove-identity,remove-dead-nodes",
        head + "b = Identity(a) " + branches.format("b"),
        head + branches.format("a"),
        feed={"c": np.array(flag)},
    )


def test_a_value_is_not_redirected_to_a_name_that_a_subgraph_hides():
    model = """g (float[2] x, int64 n) => (float[2] y) { b = Identity(x)
        y = Loop(n, "", x) <body = step (int64 i, bool go, float[2] x) => (bool on, float[2] z) {
            on = Not(go)  z = Add(x, b) }> }"""
    assert_declines("remove-identity", model, "has a 'x' of its own")


def test_a_producer_does_not_take_a_name_that_a_later_subgraph_defines():
    model = """g (float[2] x, bool c) => (float[2] z, float[2] y) { a = Relu(x)
        z = If(c) <then_branch = t () => (float[2] y) { y = Neg(a) },
                   else_branch = e () => (float[2] s) { s = Abs(a) }>
        y = Identity(a) }"""
    assert_untouched("remove-identity", model)


def test_a_shared_weight_stays_for_its_other_reader():
    result = applied(
        """g (float[2] x) => (float[2] y, float[2] z) <float w = {3}> {
            y = Mul(x, w)  z = Add(x, w) }""",
        double_weight,
    )
    assert "w" in [tensor.name for tensor in result.graph.initializer]


def test_new_names_clash_with_none_in_a_subgraph():
    text = """g (float[2] x, bool c) => (float[2] z) <float w = {3}> { y = Mul(x, w)
        z = If(c) <then_branch = t () => (float[2] "y/Mul") { "y/Mul" = Neg(y) },
                   else_branch = e () => (float[2] "y/constant") { "y/constant" = Abs(y) }> }"""
    applied(text, double_weight)


def test_an_old_model_lists_its_new_initializers_as_inputs():
    text = """<ir_version: 3, opset_import: ["" : 9]>
        g (float[2] x, float[1] w) => (float[2] y) <float[1] w = {3}> { y = Mul(x, w) }"""
    graph = applied(text, double_weight).graph
    assert [i.name for i in graph.input] == ["x", *(tensor.name for tensor in graph.initializer)]
    assert "w" not in [i.name for i in graph.input]


def test_an_old_model_gets_constant_nodes_in_its_subgraphs():
    text = """<ir_version: 3, opset_import: ["" : 9]>
        g (float[2] x, bool c, float[1] w) => (float[2] y) <float[1] w = {3}> {
        y = If(c) <then_branch = t () => (float[2] r) { r = Mul(x, w) },
                   else_branch = e () => (float[2] s) { s = Mul(x, w) }> }"""
    assert not applied(text, double_weight).graph.initializer


def test_value_info_goes_with_its_value():
    text = """g (float[2] x) => (float[2] y) <float[2] a, float[2] b> {
        a = Relu(x)  b = Identity(a)  y = Neg(b) }"""
    assert [info.name for info in rewritten("remove-identity", text).graph.value_info] == ["a"]


def test_a_repair_drops_the_value_info_after_it():
    @rule("untranspose", "Transpose", effect="repairs")
    def untranspose(node, at):
        return at.replace(node, node.inputs[0])

    text = """g (float[2,3] x) => (float y) <float[2,3] a, float[3,2] b, float[3,2] c> {
        a = Relu(x)  b = Transpose(a)  c = Neg(b)  y = ReduceMax<keepdims = 0>(c) }"""
    assert [info.name for info in applied(text, untranspose).graph.value_info] == ["a"]


def test_new_nodes_can_read_the_value_that_they_replace():
    @rule("negate-twice", "Relu")
    def negate_twice(node, at):
        if at.is_output(node.outputs[0]):
            return at.replace(node, at.op("Neg", at.op("Neg", node.outputs[0])))
        return None

    result = applied("g (float[2] x) => (float[2] y) { y = Relu(x) }", negate_twice)
    expected = parse("g (float[2] x) => (float[2] y) { a = Relu(x) b = Neg(a) y = Neg(b) }")
    assert outline(result.graph) == outline(expected.graph)


def test_a_trained_initializer_is_no_constant():
    model = parse("g (float[2] x) => (float[2] y) <float w = {3}> { v = Neg(w) y = Add(x, v) }")
    model.training_info.add().update_binding.add(key="w", value="new_w")
    assert_untouched("fold-constants", model)


@pytest.mark.parametrize(
    "nodes",
    ["a = Identity(b) b = Identity(a) y = Neg(a)", "a = Relu(x) a = Identity(x) y = Neg(a)"],
)
def test_cycles_and_repeated_names_are_left_alone(nodes):
    model = f"g (float[2] x) => (float[2] y) {{ {nodes} }}"
    assert_declines("remove-identity", model, "defined twice, or through a cycle")


def test_a_rule_that_never_settles_is_stopped():
    @rule("again", "Relu", simplify=True)
    def again(node, at):
        return at.replace(node, at.op("Relu", *node.inputs))

    with pytest.raises(InspectError, match="again would match for ever"):
        applied("g (float[2] x) => (float[2] y) { y = Relu(x) }", again)


def test_a_rule_that_crashes_is_named_with_its_node():
    @rule("clumsy", "Relu")
    def clumsy(node, at):
        return node.inputs[5]

    with pytest.raises(InspectError, match="the pass clumsy failed at act: IndexError"):
        applied("g (float[2] x) => (float[2] y) { [act] y = Relu(x) }", clumsy)


def test_a_match_shows_all_that_goes_and_comes():
    model = parse("g (float[2] x) => (float[2] y) <float w = {3}> { v = Neg(w) y = Add(x, v) }")
    (match,) = find_matches(load(model), rules_of("fold-constants"))
    assert match.before == ("w = float32[] {3.0}", "v = Neg(w)")
    assert match.after == ("v = float32[] {-3.0}",)


@pytest.mark.parametrize(
    ("name", "op"), [("remove-identity", "Identity"), ("fold-constants", "Neg")]
)
def test_a_long_chain_is_shown_to_its_rule_once_for_each_node(name, op):
    length, asked = 2000, []
    nodes = [helper.make_node(op, [f"v{i}"], [f"v{i + 1}"]) for i in range(length)]
    nodes.append(helper.make_node("Add", ["x", f"v{length}"], ["y"]))
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [1]) for n in "xy")
    start = helper.make_tensor("v0", TensorProto.FLOAT, [1], [1.0])
    model = helper.make_model(helper.make_graph(nodes, "chain", [x], [y], [start]))
    counter = rule("count", op)(lambda node, at: asked.append(node))
    done = apply_all(load(model), [counter, *rules_of(name)])
    assert [node.op for node in done.revision.graph.nodes] == ["Add"]
    assert len(asked) == len(done.applied) == length
