"""The passes of order, names, functions and versions."""

import numpy as np
import onnx
import pytest

import onnx_inspect
from onnx_inspect.api import rewriting
from onnx_inspect.errors import InspectError
from onnx_inspect.model.export import to_proto
from onnx_inspect.rewrite.fitting import spelling
from oracle import parse, run_onnxruntime
from rewriting import assert_declines, assert_same_results, outline


def after(passes, model):
    session = onnx_inspect.open(parse(model) if isinstance(model, str) else model)
    assert rewriting.apply_passes(session, passes).faults == ()
    result = to_proto(session.revision)
    onnx.checker.check_model(result, full_check=True)
    return result


def test_nodes_are_sorted_at_every_depth():
    text = """g (float[2] x, bool c) => (float[2] y) {
        y = If(c) <then_branch = t () => (float[2] r) { r = Neg(q)  q = Abs(a) },
                   else_branch = e () => (float[2] s) { s = Exp(a) }>
        a = Relu(x) }"""
    result = after("sort-nodes", text)
    assert [node.op_type for node in result.graph.node] == ["Relu", "If"]
    assert outline(result.graph) == outline(parse(text).graph)


def test_a_cycle_cannot_be_sorted_and_stays_a_fault():
    text = "g (float[2] x) => (float[2] y) { a = Add(x, y)  y = Neg(a) }"
    report = rewriting.apply_passes(onnx_inspect.open(parse(text)), "sort-nodes")
    assert not report.steps[0].applied
    assert "cycle" in report.faults[0].message


def test_repeated_node_names_become_unique():
    text = "g (float[2] x) => (float[2] y) { [n] a = Relu(x)  [n] b = Neg(a)  [n_1] y = Exp(b) }"
    assert [node.name for node in after("unique-names", text).graph.node] == ["n", "n_2", "n_1"]


def test_a_reader_gets_the_latest_value_of_a_repeated_name():
    text = """g (float[2] x, bool c) => (float[2] y, float[2] z) {
        y = Neg(x)  a = Abs(y)  y = Add(y, a)  y = Add(y, y)
        z = If(c) <then_branch = t () => (float[2] a) { a = Mul(a, y) },
                   else_branch = e () => (float[2] s) { s = Exp(a) }> }"""
    feed = {"x": np.float32([-1, 2]), "c": np.array(True)}
    y, z = run_onnxruntime(after("unique-names", text), feed)
    assert (y.tolist(), z.tolist()) == ([4, 0], [4, 0])


FUNCTIONS = """<ir_version: 10, opset_import: ["" : 18, "my" : 1]>
g (float[n] x, bool c) => (float[n] y) {
    [one] t = my.Twice<slope = 0.5>(x, c)  [two] y = my.Twice<slope = 0.1>(t, c) }
<domain: "my", opset_import: ["" : 18, "my" : 1]>
Twice <slope> (v, flag) => (out) {
    t = my.Leak<a = @slope>(v)
    out = If(flag) <then_branch = p () => (float[n] x) { x = Add(t, t) },
                    else_branch = q () => (float[n] y) { y = my.Leak(t) }> }
<domain: "my", opset_import: ["" : 18]>
Leak <a: float = 0.25> (v) => (x) { x = LeakyRelu<alpha: float = @a>(v) }
<domain: "my", opset_import: ["" : 18]>
Spare (v) => (x) { x = Neg(v) }"""


@pytest.mark.parametrize("flag", [True, False])
def test_functions_are_inlined_with_their_attributes(flag):
    result = after("inline-functions", FUNCTIONS)
    assert [node.op_type for node in result.graph.node] == ["LeakyRelu", "If"] * 2
    assert [function.name for function in result.functions] == ["Spare"]
    (y,) = run_onnxruntime(result, {"x": np.float32([-8, 1]), "c": np.array(flag)})
    np.testing.assert_allclose(y, [-1.6, 4] if flag else [-0.025, 1], rtol=1e-6)


@pytest.mark.parametrize(
    ("opset", "body", "reason"),
    [(18, "x = my.F(v)", "F calls itself"), (11, "x = Softmax(v)", "that of opset 11")],
)
def test_a_function_that_cannot_be_inlined_is_declined(opset, body, reason):
    text = f"""<ir_version: 10, opset_import: ["" : 18, "my" : 1]>
        g (float[2] x) => (float[2] y) {{ y = my.F(x) }}
        <domain: "my", opset_import: ["" : {opset}, "my" : 1]> F (v) => (x) {{ {body} }}"""
    assert_declines("inline-functions", text, reason)


def test_an_opset_is_converted_and_all_else_is_kept():
    model = parse(
        """<ir_version: 6, opset_import: ["" : 11]>
        g (float[n,2,300] x, bool c) => (float[n,300] y) {
        [soft] s = Softmax<axis = 1>(x)  [shift] t = Add(s, w)  u = Mul(t, k)
        y = If(c) <then_branch=p () => (float[n,300] a) { a = ReduceSum<axes=[1], keepdims=0>(u) },
                   else_branch=q () => (float[n,300] b) { b = ReduceMax<axes=[1], keepdims=0>(u) }>
        }"""
    )
    weight = onnx.numpy_helper.from_array(np.arange(300, dtype="f"), "w")
    model.graph.initializer.append(weight)
    model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["k"], value=weight))
    model.graph.node[2].doc_string = "kept"
    model.metadata_props.add(key="author", value="kept")
    result = after("convert-opset=18", model)
    assert (result.opset_import[0].version, result.ir_version) == (18, 8)
    assert result.metadata_props == model.metadata_props
    assert model.graph.node[2] in result.graph.node
    for flag in (True, False):
        assert_same_results(model, result, {"c": np.array(flag)})


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("convert-opset", "as in convert-opset=17"),
        ("convert-opset=new", "takes a whole number"),
        ("convert-opset=13", "cannot convert opset 18 to 13"),
        ("set-ir-version=99", "and not 99"),
        ("sort-nodes=1", "takes no argument"),
        ("sort-node", "did you mean sort-nodes"),
    ],
)
def test_a_step_that_cannot_be_taken_says_why(step, message):
    with pytest.raises(InspectError, match=message):
        after(step, "g (int32[2] x) => (int32[2] y) { y = BitwiseNot(x) }")


def test_the_ir_version_is_set_or_lowered_to_what_the_opsets_need():
    text = "g (float[2] x) => (float[2] y) { y = Relu(x) }"
    assert after("set-ir-version=9", text).ir_version == 9
    assert after("set-ir-version", text).ir_version == 8


def test_initializers_stay_constant_across_ir_version_4():
    old = parse(
        """<ir_version: 3, opset_import: ["" : 8]>
        g (float[2] x, float[1] w) => (float[2] y) <float[1] w = {3}> { y = Mul(x, w) }"""
    )
    new = after("set-ir-version=4", old)
    assert [info.name for info in new.graph.input] == ["x"]
    assert after("set-ir-version=3", new) == old


def test_a_default_becomes_a_constant_only_when_asked():
    text = """g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> {
        a = Neg(w)  y = Add(x, a) }"""
    session = onnx_inspect.open(parse(text, 8))
    with pytest.raises(InspectError, match="'w' could no longer be fed"):
        rewriting.apply_passes(session, "set-ir-version=3")
    assert not rewriting.apply_passes(session).end.applied
    assert rewriting.apply_passes(session, "freeze-defaults,simplify").findings == ()
    graph = session.revision.graph
    assert (graph.input_names, [node.op for node in graph.nodes]) == (("x",), ["Add"])


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("axis", [0, 1, 2, -1, -2])
def test_a_softmax_keeps_its_meaning_below_opset_13(op, axis):
    text = f"g (float[n,3,4] x) => (float[n,3,4] y) {{ y = {op}<axis = {axis}>(x) }}"
    session = onnx_inspect.open(model := parse(text, 13))
    assert rewriting.apply_passes(session, "convert-opset=12").findings == ()
    assert_same_results(model, to_proto(session.revision))


def test_a_conversion_that_changes_a_meaning_is_caught(monkeypatch):
    monkeypatch.setattr(spelling, "_CHANGES", [])
    model = parse("g (float[2,3,4] x) => (float[2,3,4] y) { y = Softmax<axis = 1>(x) }", 13)
    check = rewriting.apply_passes(onnx_inspect.open(model), "convert-opset=12").end.check
    assert check.failure
    assert check.guilty.label == "the whole model"


def test_a_converted_node_that_never_ran_is_checked_in_its_branch():
    text = """g (float[2,3] x) => (float[2,3] y) <bool c = {0}> {
        y = If(c) <then_branch = t () => (float[2,3] p) { [soft] p = Softmax(x) },
                   else_branch = e () => (float[2,3] q) { q = Neg(x) }> }"""
    report = rewriting.apply_passes(onnx_inspect.open(parse(text, 12)), "convert-opset=13")
    assert not report.end.check.unchecked
    assert "_branch of" in report.end.check.trials[-1].inputs
