import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnx_inspect
from dice import Dice
from onnx_inspect.api.matching import compare_models
from onnx_inspect.cli import main
from onnx_inspect.errors import InspectError
from onnx_inspect.present.two_models import describe_models
from oracle import parse
from rewriting import rewritten
from samples import sample

HEALTHY = ["conv_net", "transformer_block", "control_flow", "training_dropout"]
CHAIN = """g (float[N,4] x) => (float[N,4] y) <float[4] b = {1.5, -2.25, 0.3, 0.7}> {
    [shift] s = Add(x, b)  [bend] t = LeakyRelu<alpha = 0.1>(s)  [squash] y = Tanh(t) }"""
LOOP = """g (float[3] x) => (float[3] y) <int64 n = {4}, int64 late = {2}> {
    [repeat] y = Loop(n, , x) <body = body (int64 i, bool c, float[3] v) => (bool d, float[3] w) {
        d = Identity(c)  [limit] m = Min(i, late)  f = Cast<to = 1>(m)  [grow] w = Add(v, f) }> }"""


def versus(first, second, inputs=None, **tolerances):
    first, second = (parse(m) if isinstance(m, str) else m for m in (first, second))
    return compare_models(onnx_inspect.open(first, inputs), second, **tolerances)


def changes(report):
    return [(change.change, change.node or change.other) for change in report.nodes]


def renamed(model):
    """No node, value or weight keeps its name, and the weights lose their order."""
    copy, names = onnx.ModelProto.FromString(model.SerializeToString()), {"": ""}

    def fresh(name):
        return names.setdefault(name, f"v{len(names)}")

    def rename(graph):
        for node in graph.node:
            node.name = ""
            node.input[:], node.output[:] = map(fresh, node.input), map(fresh, node.output)
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    rename(attribute.g)
        for named in (*graph.input, *graph.output, *graph.value_info, *graph.initializer):
            named.name = fresh(named.name)
        graph.initializer.reverse()

    rename(copy.graph)
    return copy


def with_weight(model, name, change):
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    (weight,) = (w for w in copy.graph.initializer if w.name == name)
    weight.CopyFrom(numpy_helper.from_array(change(numpy_helper.to_array(weight)), name))
    return copy


def layered(depth=6):
    """Layers that only their weights tell apart."""
    text = " ".join(
        f"[dense{i}] m{i} = MatMul(h{i}, w{i})  a{i} = Tanh(m{i})  h{i + 1} = Add(a{i}, h{i})"
        for i in range(depth)
    )
    model, dice = parse(f"g (float[3,8] h0) => (float[3,8] h{depth}) {{ {text} }}"), Dice(0)
    weights = (numpy_helper.from_array(dice.floats(8, 8) / 3, f"w{i}") for i in range(depth))
    model.graph.initializer.extend(weights)
    return model


@pytest.mark.parametrize("name", HEALTHY)
def test_a_renamed_copy_is_the_same(name):
    model = onnx.load(sample(name))
    report = versus(model, renamed(model))
    assert (report.findings, report.nodes, report.weights) == ((), (), ())
    assert {output.status for output in report.outputs} == {"equal"}


@pytest.mark.parametrize("name", HEALTHY[:3])
def test_a_simplified_model_has_the_same_values(name):
    model = onnx.load(sample(name))
    simple = rewritten("simplify", model)
    assert versus(model, simple).findings == versus(renamed(simple), model).findings == ()


@pytest.mark.parametrize("disguise", [lambda model: model, renamed])
@pytest.mark.parametrize("layer", [0, 3, 5])
def test_a_transposed_weight_names_its_matmul(layer, disguise):
    report = versus(layered(), disguise(with_weight(layered(), f"w{layer}", np.transpose)))
    (fault,) = report.findings
    assert (fault.kind, fault.node, fault.causes[0]) == ("mismatch", f"dense{layer}", f"w{layer}")
    assert [(w.name, w.message) for w in report.weights] == [(f"w{layer}", "is transposed")]
    assert changes(report) == [("changed", f"dense{layer}")]


def test_a_fault_is_found_past_the_weights_that_folding_changed():
    model = onnx.load(sample("conv_net"))
    broken = rewritten("simplify", with_weight(model, "block_weight", lambda w: w * 1.01))
    assert [fault.node for fault in versus(model, renamed(broken)).faults] == ["/block/Conv"]


def test_the_last_digits_of_the_weights_are_no_fault():
    model = layered()
    report = versus(model, with_weight(model, "w0", lambda w: np.nextafter(w, np.float32(9))))
    assert (report.findings, len(report.weights)) == ((), 1)
    assert [output.status for output in report.outputs] == ["rounding"]


@pytest.mark.parametrize(
    ("old", "new", "node", "change", "words"),
    [
        ("0.1>", "0.2>", "bend", ("changed", "bend"), "alpha was 0.1, is 0.2"),
        ("Add(", "Sub(", "shift", ("changed", "shift"), "became Sub"),
        ("0.7}", "0.8}", "shift", ("changed", "shift"), "0.7 against 0.8"),
        ("[squash] y = Tanh(t)", "[flip] u = Neg(t) [squash] y = Tanh(u)", "squash",
         ("added", "flip"), "Neg flip was added"),
        ("[bend] t = LeakyRelu<alpha = 0.1>(s)  [squash] y = Tanh(t)", "[squash] y = Tanh(s)",
         "squash", ("removed", "bend"), "LeakyRelu bend was removed"),
    ],
)  # fmt: skip
def test_the_change_is_the_cause(old, new, node, change, words):
    report = versus(CHAIN, CHAIN.replace(old, new))
    (fault,) = report.findings
    assert (fault.node, changes(report)) == (node, [change])
    assert words in fault.explanation


def test_swapped_operands_are_a_change():
    text = "g (float[4] x) => (float[4] y) { a = Exp(x)  b = Abs(x)  [gap] y = Sub(%s) }"
    report = versus(text % "a, b", text % "b, a")
    assert (report.faults[0].node, changes(report)) == ("gap", [("changed", "gap")])


def test_a_difference_that_reaches_no_output_is_passed_over():
    text = """g (float[4] x) => (float[4] y) {
        [harmless] a = %s(x)  b = Abs(a)  [harmful] y = %s(b) }"""
    assert versus(text % ("Neg", "Exp"), text % ("Abs", "Exp")).findings == ()
    assert versus(text % ("Neg", "Exp"), text % ("Abs", "Sin")).faults[0].node == "harmful"


def test_a_difference_in_a_loop_has_its_iteration():
    (fault,) = versus(LOOP, renamed(parse(LOOP.replace("late = {2}", "late = {1}")))).findings
    assert (fault.node, fault.path[0].node, fault.path[0].iteration) == ("limit", "repeat", 2)


def test_a_folded_input_is_said_to_be_a_constant():
    computed = "g (float[2] x) => (float[2] y) <float a = {2}> { k = Neg(a) [use] y = Mul(x, k) }"
    folded = "g (float[2] x) => (float[2] y) <float k = {-2}> { [use] y = Mul(x, k) }"
    assert versus(computed, folded).nodes[0].details == ("'k' is now a constant",)


def test_draws_are_the_same_whatever_the_nodes_are_called():
    text = """g (float[64] x) => (float[64] y) <float k = {%s}> {
        r = RandomNormalLike(x)  [scale] s = Mul(r, k)  y = Add(x, s) }"""
    assert versus(text % 2, renamed(parse(text % 2))).outputs[0].status == "equal"
    assert versus(text % 2, renamed(parse(text % 3))).faults[0].node == "scale"


def test_outputs_that_are_all_nan_prove_nothing():
    text = "g (float[2] x) => (float[2] y) { a = Sqrt(x)  y = %s(a) }"
    assert versus(text % "Exp", text % "Sin", {"x": [-1, -2]}).faults
    always = text.replace("a = Sqrt(x)", "e = Exp(x)  n = Neg(e)  a = Sqrt(n)")
    report = versus(always % "Exp", always % "Exp")
    assert (report.faults, report.unchecked) == ((), "no output could be compared")


def test_a_model_that_alone_fails_differs():
    text = "g (float[4] x) => (float y) <int64 i = {%s}> { [pick] y = Gather(x, i) }"
    (fault,) = versus(text % 1, text % 7).findings
    assert (fault.kind, fault.node) == ("mismatch", "pick")
    assert fault.message.startswith("only the second model fails")


@pytest.mark.parametrize(
    ("first", "second", "kind"),
    [
        ("Gather(x, i)", "Gather(x, i)", "error"),
        ("odd.Op(x, i)", "odd.Op(x, i)", "unsupported"),
        ("Pow(x, i)", "odd.Op(x, i)", "unsupported"),
    ],
)
def test_models_that_cannot_run_still_get_their_differences(first, second, kind):
    text = """<ir_version: 10, opset_import: ["" : 18, "odd" : 1]>
        g (float[4] x) => (float[?] y) <int64[1] i = {%s}> { [pick] y = %s }"""
    report = versus(text % (7, first), text % (8, second))
    assert [(f.kind, f.severity) for f in report.findings] == [(kind, "warning")]
    assert ({name for _, name in changes(report)}, report.outputs) == ({"pick"}, ())
    assert "UNCHECKED: no value" in str(next(iter(describe_models(report))))


def test_a_mask_hides_no_difference():
    text = """g (float[4] x) => (float[4] y) <float[4] m = {0, 0, -1e9, -1e9}> {
        [bend] a = %s(x)  y = Add(a, m) }"""
    assert [fault.node for fault in versus(text % "Sin", text % "Cos").faults] == ["bend"]


def test_attributes_are_compared_with_their_defaults():
    text = "g (float[2,3,4] x) => (float[2,3,4] y) { [soften] y = Softmax%s(x) }"
    assert changes(versus(text % "", text % "<axis = -1>")) == []
    (change,) = versus(parse(text % "", 11), parse(text % "", 13)).nodes
    assert change.details == ("axis was 1, is -1",)


def test_generated_inputs_fit_both_models():
    fixed = CHAIN.replace("N,", "7,")
    for pair in [(CHAIN, fixed), (fixed, CHAIN), (CHAIN, renamed(parse(fixed)))]:
        (output,) = versus(*pair).outputs
        assert (output.status, output.difference.size) == ("equal", 28)
    with pytest.raises(InspectError, match=r"float32\[2,4\] as 'x', which does not fit"):
        versus(CHAIN, fixed, {"x": Dice(0).floats(2, 4)})
    with pytest.raises(InspectError, match="different inputs"):
        versus(CHAIN.replace("N,", "3,"), fixed)


def test_an_output_that_one_model_lacks_is_a_warning():
    report = versus(CHAIN, CHAIN.replace("(float[N,4] y)", "(float[N,4] y, float[N,4] s)"))
    assert [(f.severity, f.causes) for f in report.findings] == [("warning", ("s",))]


def test_tolerances_replace_the_judgement():
    other = CHAIN.replace("0.7}", "0.701}")
    assert versus(CHAIN, other).faults
    assert versus(CHAIN, other, rtol=0.01).outputs[0].status == "tolerated"
    assert versus(CHAIN, other, atol=1e-6).faults
    with pytest.raises(InspectError, match="rtol"):
        versus(CHAIN, other, rtol=float("nan"))


def test_a_small_memory_budget_changes_nothing():
    model = onnx.load(sample("transformer_block"))
    name = next(w.name for w in model.graph.initializer[::-1] if len(w.dims) == 2)
    other = with_weight(model, name, np.negative)
    tight = compare_models(onnx_inspect.open(model, memory=1), other)
    assert tight.faults
    assert tight == versus(model, other)


def test_the_exit_status_is_1_only_when_values_differ(tmp_path, capsys):
    models = {
        "first": CHAIN,
        "longer": CHAIN.replace("y = Tanh(t)", "u = Identity(t)  y = Tanh(u)"),
        "wrong": CHAIN.replace("Add(", "Sub("),
    }
    for name, text in models.items():
        onnx.save(parse(text), tmp_path / f"{name}.onnx")

    def compare(other, *flags):
        status = main(["compare", str(tmp_path / "first.onnx"), str(tmp_path / other), *flags])
        return status, capsys.readouterr().out

    status, text = compare("longer.onnx")
    assert (status, text[:3], "1 added" in text) == (0, "OK:", True)
    status, text = compare("wrong.onnx", "--json")
    report = json.loads(text)
    assert (status, report["findings"][0]["node"], report["same_nodes"]) == (1, "shift", 2)
    assert (report["nodes"][0]["details"], report["outputs"][0]["status"]) == (
        ["became Sub"],
        "differs",
    )
    assert compare("missing.onnx")[0] == 2


def test_renamed_inputs_are_paired_by_their_sizes():
    text = "g (%s) => (float[5] y) { y = Concat<axis = 0>(%s) }"
    first, second = (
        text % ("float[2] a, float[3] b", "a, b"),
        text % ("float[3] q, float[2] p", "p, q"),
    )
    assert versus(first, second).outputs[0].status == "equal"


def test_swapped_outputs_are_pointed_out():
    text = "g (float[4] x) => (float[4] y, float[4] z) { %s = Exp(x)  %s = Sin(x) }"
    report = versus(text % ("y", "z"), text % ("z", "y"))
    assert report.faults
    assert "its 'y' is computed as the first's 'z' is" in report.notes[0]


BRANCHES = """g (float[2,4] x, %s) => (float[2,4] y) <int64 rate = {8000}, float far = {1e9}> {
    %s  y = If(c) <then_branch = t () => (float[2,4] a) { [rare] a = OP(x) },
                   else_branch = e () => (float[2,4] b) { b = Relu(x) }> }"""


@pytest.mark.parametrize(
    ("declared", "condition", "words"),
    [
        ("bool on", "c = Not(on)", "on=false"),
        ("bool on, bool too", "o = Or(on, too)  c = Not(o)", "on=false too=false"),
        ("int64 sr", "c = Equal(sr, rate)", "sr=8000"),
    ],
)
def test_a_branch_that_is_not_taken_is_reached(declared, condition, words):
    text = BRANCHES % (declared, condition)
    (fault,) = versus(text.replace("OP", "Sin"), text.replace("OP", "Cos")).faults
    assert fault.node == "rare"
    assert fault.message.startswith(f"with {words},")


def test_a_change_that_never_runs_is_unchecked(tmp_path, capsys):
    text = BRANCHES % ("bool on", "m = ReduceMax<keepdims = 0>(x)  c = Greater(m, far)")
    for op in ("Sin", "Cos"):
        onnx.save(parse(text.replace("OP", op)), tmp_path / f"{op}.onnx")
    assert main(["compare", str(tmp_path / "Sin.onnx"), str(tmp_path / "Cos.onnx")]) == 3
    assert capsys.readouterr().out.startswith("UNCHECKED: what differs never ran: Sin rare")


def test_a_channel_that_one_draw_leaves_at_zero():
    text = "g (float[2] x) => (y) <float[2] w = {1, %s}> { r = Relu(x)  [scale] y = Mul(r, w) }"
    (fault,) = versus(text % 2, text % 3, {"x": [1, -1]}).faults
    assert (fault.node, fault.causes[0]) == ("scale", "w")


def test_a_weight_without_effect_is_unchecked_but_two_that_cancel_are_not():
    text = """g (float[2] x) => (y) <float[2] v = {1, %s}, float[2] w = {1, %s}> {
        a = Mul(x, v)  y = Mul(a, w) }"""
    assert "no effect on an output: 'v'" in versus(text % (2, 0), text % (3, 0)).unchecked
    report = versus(text % (2, 4), text % (4, 2))
    assert (report.faults, report.unchecked) == ((), None)


def test_a_change_in_a_function_counts_as_run():
    text = """<ir_version: 10, opset_import: ["" : 18, "f" : 1]>
        g (float[2] x) => (float[2] y) { y = f.Twice(x) }
        <domain: "f", opset_import: ["" : 18]> Twice (a) => (b) { b = %s(a, a) }"""
    report = versus(text % "Add", text % "Sum")
    assert (len(report.nodes), report.faults, report.unchecked) == (1, (), None)


def test_a_lost_output_is_a_fault_and_a_new_one_is_not():
    text = "g (float[2] x) => (float[2] y%s) { y = Sin(x)  z = Cos(x) }"
    assert [f.causes for f in versus(text % ", float[2] z", text % "").faults] == [("z",)]
    assert not versus(text % "", text % ", float[2] z").faults


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("(float[4] a) { a = Sub(x, z) }", "(float[4] a) { a = Sub(z, x) }"),
        ("(float[4] a) { a = Sin(x)  p = Cos(x) }", "(float[4] p) { a = Sin(x)  p = Cos(x) }"),
        (
            "(float[4] a) { a = Constant<value_floats = [1.0, 2.0, 3.0, 4.0]>() }",
            "(float[4] a) { a = Constant<value_floats = [1.0, 2.0, 3.0, 5.0]>() }",
        ),
    ],
)
def test_a_branch_that_reads_or_returns_another_value(first, second):
    text = """g (float[4] x, float[4] z, bool on) => (float[4] y) <float far = {1e9}> {
        %s  y = If(c) <then_branch = t () => %s,
                       else_branch = e () => (float[4] b) { b = Neg(x) }> }"""
    flag, never = "c = Not(on)", "m = ReduceMax<keepdims = 0>(x)  c = Greater(m, far)"
    assert versus(text % (flag, first), text % (flag, second)).faults
    assert "never ran" in versus(text % (never, first), text % (never, second)).unchecked
    assert not versus(text % (never, first), text % (never, first)).nodes


@pytest.mark.parametrize(
    "hiding", ["c = Greater(x, far)  y = Where(c, a, x)", "s = Sub(a, far)  y = Relu(s)"]
)
def test_a_changed_node_whose_result_is_hidden_is_unchecked(hiding):
    text = "g (float[2,4] x) => (y) <float far = {1e9}> { [hidden] a = %s(x)  %s }"
    report = versus(text % ("Sin", hiding), text % ("Cos", hiding))
    assert report.unchecked == "what differs had no effect on an output: Sin hidden"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("m = ReduceMax<keepdims = 0>(x)  s = Sub(x, m)  y = Softmax(s)", "y = Softmax(x)"),
        ("s = Softmax(x)  y = ArgMax<axis = 1>(s)", "y = ArgMax<axis = 1>(x)"),
        ("s = Sin(x)  y = Shape(s)", "y = Shape(x)"),
        ("u = Sin(x)  y = Neg(x)", "y = Neg(x)"),
    ],
)
def test_a_needless_node_may_go(first, second):
    text = "g (float[2,4] x) => (y) { %s }"
    report = versus(text % first, text % second)
    assert (report.faults, report.unchecked) == ((), None)


@pytest.mark.parametrize(
    "body",
    [
        "<int64[10] t = {0, 1, 2, 3, 4, 5, 6, 7, 8, %s}, int64 two = {2}> "
        "{ i = Mod(x, two)  y = Gather(t, i) }",
        "<int64 bound = {%s}> { y = Greater(x, bound) }",
        "<int64 two = {2}> { i = Mod(x, two)  "
        "y = ai.onnx.ml.LabelEncoder<keys_int64s = [0, 1, 7], values_int64s = [1, 2, %s]>(i) }",
    ],
)
def test_an_entry_that_no_draw_reads_is_unchecked(body):
    text = '<ir_version: 10, opset_import: ["" : 18, "ai.onnx.ml" : 3]> g (int64[4] x) => (y) '
    report = versus(text + body % 50000, text + body % 60000)
    assert "no effect on an output" in report.unchecked


def test_a_mask_that_one_model_ignores():
    text = "g (float[2,4] x, int64[2,4] attention_mask) => (y) { %s }"
    masked = "m = Cast<to = 1>(attention_mask)  w = Mul(x, m)"
    (fault,) = versus(text % f"{masked}  y = Softmax(w)", text % "y = Softmax(x)").faults
    assert fault.message.startswith("with the last position masked,")
    # These differ only at the padded position.
    assert not versus(text % f"{masked}  y = Sin(w)", text % "y = Sin(x)").faults


def test_a_changed_node_that_only_gets_zeros_is_unchecked():
    text = """g (float[4] x) => (y) <float far = {1e9}> {
        s = Sub(x, far)  r = Relu(s)  a = %s(r)  y = Add(a, x) }"""
    assert "no effect on an output: Tanh" in versus(text % "Tanh", text % "Sin").unchecked
