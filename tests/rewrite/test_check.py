"""The check must catch rules that are wrong, and say no more than it saw."""

import numpy as np
import pytest

import onnx_inspect
from onnx_inspect.api import rewriting
from onnx_inspect.errors import InspectError
from onnx_inspect.model.types import ValueType
from onnx_inspect.rewrite.engine.rule import rule
from oracle import parse


def checked(text, function, *ops, effect="keeps", inputs=None, **options):
    session = onnx_inspect.open(parse(text), inputs, **options)
    rewriting.add_passes(session, rule("mine", *ops, effect=effect)(function))
    report = rewriting.apply_passes(session, "mine")
    return session, report, report.steps[0].check


def skip(node, at):
    return at.replace(node, node.inputs[0])


def test_an_exact_rewrite_is_equal_at_several_sizes():
    text = "g (float[n,m] x) => (float[n,m] y) { a = Relu(x) b = Abs(a) y = Neg(b) }"
    _, report, check = checked(text, skip, "Abs")
    assert (check.verdict, report.findings) == ("equal", ())
    assert len(check.trials) > 1


def test_another_rounding_is_within_rounding():
    def by_reciprocal(node, at):
        return at.replace(node, at.op("Mul", node.inputs[0], 1 / at.constant(node.inputs[1])))

    text = "g (float[99] x) => (float[99] y) <float w = {3}> { y = Div(x, w) }"
    assert checked(text, by_reciprocal, "Div")[2].verdict == "within rounding"


@pytest.mark.parametrize(("error", "verdict"), [(1, "within rounding"), (1.0001, "different")])
def test_the_noise_floor_excuses_amplified_rounding_and_no_more(error, verdict):
    def by_reciprocal(node, at):
        return at.replace(node, at.op("Mul", node.inputs[0], np.float32(error / 0.0003)))

    text = "g (float[99] x) => (float[99] y) <float w = {0.0003}> { a = Div(x, w) y = Sin(a) }"
    assert checked(text, by_reciprocal, "Div")[2].verdict == verdict


@pytest.mark.parametrize(("error", "verdict"), [(1, "within rounding"), (1.01, "different")])
@pytest.mark.parametrize("huge", [3, 50])
def test_huge_elements_hide_no_error_in_small_ones(error, verdict, huge):
    is_huge = np.arange(99) < huge

    def by_reciprocal(node, at):
        factors = np.where(is_huge, 1, error).astype(np.float32) / 3
        return at.replace(node, at.op("Mul", node.inputs[0], factors))

    text = "g (float[99] x) => (float[99] y) <float w = {3}> { y = Div(x, w) }"
    x = np.random.default_rng(0).normal(size=99) * np.where(is_huge, 1e9, 1)
    inputs = {"x": x.astype(np.float32)}
    assert checked(text, by_reciprocal, "Div", inputs=inputs)[2].verdict == verdict


@pytest.mark.parametrize("seed", range(8))
def test_what_is_left_of_a_cancellation_is_still_rounding(seed):
    def by_reciprocal(node, at):
        return at.replace(node, at.op("Mul", node.inputs[0], np.float32(1 / 3)))

    text = """g (float[6] x, float[6] near) => (float[6] y) <float w = {3}> {
        third = Div(x, w)  y = Sub(third, near) }"""
    x = np.random.default_rng(seed).normal(size=6).astype(np.float32)
    near = x / 3 * np.float32([1, 1 + 1e-6, 1 + 1e-5, 0.9, 0, 0])
    check = checked(text, by_reciprocal, "Div", inputs={"x": x, "near": near})[2]
    assert check.verdict in ("equal", "within rounding")


def test_a_lowering_does_not_answer_for_inputs_that_the_original_refuses():
    text = "g (float[a] x, float[b] w) => (float[a] y) { r = Identity(x)  y = Add(r, w) }"
    _, report, _ = checked(text, skip, "Identity", effect="lowers", dims={"a": 2, "b": 3})
    assert [(found.kind, found.severity) for found in report.findings] == [("error", "warning")]


def test_a_rule_that_holds_only_at_the_current_size_is_caught():
    def freeze(node, at):
        return at.replace(node, np.array([4]))

    text = """g (float[n] x) => (float[n] y) {
        [size] s = Shape(x)  f = Cast<to = 1>(s)  y = Div(x, f) }"""
    _, report, check = checked(text, freeze, "Shape", dims={"n": 4})
    assert [trial.verdict for trial in check.trials] == ["equal", "different"]
    assert [(f.kind, f.node) for f in report.faults] == [("mismatch", "size")]


@pytest.mark.parametrize("guilty", [0, 5, 11])
def test_the_guilty_match_is_named_and_the_export_refused(guilty, tmp_path):
    terms = ["tiny" if i == guilty else "zero" for i in range(12)]
    adds = " ".join(f"[add{i}] v{i + 1} = Add(v{i}, {term})" for i, term in enumerate(terms))
    text = f"""g (float[2] v0) => (float[2] y) <float zero = {{0}}, float tiny = {{1e-12}}> {{
        {adds} y = Log(v12) }}"""
    session, report, check = checked(text, skip, "Add", inputs={"v0": np.float32([0, 1])})
    assert (check.verdict, check.guilty.label) == ("different", f"add{guilty}")
    assert report.faults[0].node == f"add{guilty}"
    with pytest.raises(InspectError, match="undo that step, or force"):
        rewriting.export(session, tmp_path / "out.onnx")
    assert not list(tmp_path.iterdir())
    assert rewriting.export(session, tmp_path / "out.onnx", force=True)[0].exists()
    rewriting.undo(session)
    rewriting.export(session, tmp_path / "original.onnx")


def test_a_match_that_makes_the_graph_invalid_is_named():
    def mix(node, at):
        one = np.float64(1) if node.name == "second" else np.float32(1)
        return at.replace(node, at.op("Mul", at.op("Relu", *node.inputs), one))

    text = """g (float[2] x) => (float[2] y) {
        [first] a = Relu(x)  [second] b = Relu(a)  [third] y = Relu(b) }"""
    check = checked(text, mix, "Relu")[2]
    assert check.guilty.label == "second"
    assert "becomes invalid" in check.failure.message


def test_only_a_repair_may_change_the_interface():
    def expose(node, at):
        at.add_output("extra", "x", at.type("x"))
        return at.replace(node, at.op("Abs", "x"))

    text = "g (float[2] x) => (float[2] y) { y = Abs(x) }"
    assert "inputs or outputs change" in checked(text, expose, "Abs")[2].failure.message
    assert checked(text, expose, "Abs", effect="repairs")[2].verdict == "equal"


def test_a_match_in_a_branch_that_never_runs_is_caught():
    text = """g (float[2] x) => (float[2] y) <bool c = {1}> {
        y = If(c) <then_branch = t () => (float[2] r) { r = Relu(x) },
                   else_branch = e () => (float[2] s) { [hidden] a = Abs(x)  s = Neg(a) }> }"""
    check = checked(text, skip, "Abs")[2]
    assert (check.verdict, check.guilty.label) == ("different", "hidden")


def test_the_other_value_of_a_flag_is_tried():
    text = """g (float[9] x, bool c) => (float[9] y) {
        y = If(c) <then_branch = t () => (float[9] r) { r = Relu(x) },
                   else_branch = e () => (float[9] s) { a = Abs(x)  s = Neg(a) }> }"""
    assert checked(text, skip, "Abs", inputs={"c": True})[2].verdict == "different"


def test_a_match_that_sees_only_empty_values_is_unchecked():
    text = """g (float[0] e, float[2] x) => (float[2] y) {
        [void] a = Abs(e)  b = Abs(x)  [full] c = Abs(b)  y = Concat<axis = 0>(a, c) }"""
    check = checked(text, lambda node, at: skip(node, at) if node.name else None, "Abs")[2]
    assert (check.verdict, [match.label for match in check.unchecked]) == ("equal", ["void"])


def test_outputs_that_are_all_nan_prove_nothing():
    text = """g (float[2] x) => (float[2] y) <float zero = {0}> {
        a = Abs(x)  nan = Div(zero, zero)  y = Add(a, nan) }"""
    assert checked(text, skip, "Abs")[2].verdict == "unchecked"


def test_merged_random_draws_are_caught():
    text = """g (float[9] x) => (float[9] y) {
        a = RandomUniformLike(x)  [again] b = RandomUniformLike(x)  y = Sub(a, b) }"""

    def merge(node, at):
        return at.replace(node, "a") if node.name else None

    assert checked(text, merge, "RandomUniformLike")[2].verdict == "different"


def test_a_renamed_random_draw_is_no_false_alarm():
    text = "g (float[9] x) => (float[9] y) { a = RandomUniformLike(x)  y = Identity(a) }"
    _, report, check = checked(text, skip, "Identity")
    assert check.verdict != "different"
    assert not report.faults


def test_a_moved_random_draw_excuses_only_what_depends_on_it():
    text = """g (float[9] x) => (float[9] y, float[9] z) {
        a = RandomUniformLike(x)  y = Identity(a)  [size] b = Abs(x)  z = Neg(b) }"""
    assert checked(text, skip, "Identity", "Abs")[2].guilty.label == "size"


def test_a_mask_does_not_make_an_error_look_like_rounding():
    text = """g (float[3] x) => (float[3] y) <float[3] mask = {0, 0, -1e9}> {
        a = Abs(x)  y = Add(a, mask) }"""
    assert checked(text, skip, "Abs", inputs={"x": [-1, 2, 3]})[2].verdict == "different"


def test_a_folded_default_is_caught():
    def fold(node, at):
        return at.replace(node, at.op("Add", "x", np.float32([1, 2])))

    text = "g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }"
    assert [trial.verdict for trial in checked(text, fold, "Add")[2].trials] == [
        "equal",
        "different",
    ]


def test_a_weight_that_only_an_untaken_branch_reads_is_checked_there():
    text = """g (float[2] x) => (float[2] y) <bool c = {1}, float p = {2}, float q = {2}> {
        y = If(c) <then_branch = t () => (float[2] r) { r = Add(x, p) },
                   else_branch = e () => (float[2] s) { s = Mul(x, q) }> }"""
    report = rewriting.apply_passes(onnx_inspect.open(parse(text)), "merge-equal-constants")
    assert report.end.check.verdict == "equal"
    assert "in else_branch" in report.end.check.trials[-1].inputs


BAKED = """g (float[n,4] x) => (float[n,4] y) <int64[2] s = {5, 4}> { y = Reshape(x, s) }"""


def repair_by(op):
    def repair(node, at):
        at.was_right_at("n", 5)
        return at.replace(node, at.op(op, node.inputs[0]))

    return repair


def test_a_repair_is_compared_where_the_original_is_right():
    _, report, check = checked(BAKED, repair_by("Identity"), "Reshape", effect="repairs")
    assert (check.verdict, report.findings) == ("equal", ())
    assert "mended for current inputs" in check.summary
    assert checked(BAKED, repair_by("Neg"), "Reshape", effect="repairs")[2].verdict == "different"


def test_a_repair_that_leaves_a_wrong_shape_is_a_fault():
    def first_rows(node, at):
        return at.replace(node, at.op("Slice", "x", np.array([0]), np.array([5])))

    _, report, _ = checked(BAKED, first_rows, "Reshape", effect="repairs", dims={"n": 7})
    assert [fault.kind for fault in report.faults] == ["shape"]


def test_a_new_input_is_fed_the_value_that_it_stands_for():
    def expose(node, at):
        fed = at.add_input("offset", ValueType(np.dtype("f"), ()), was="w")
        return at.replace(node, at.op("Add", "x", fed))

    text = "g (float[2] x) => (float[2] y) <float w = {3}> { y = Add(x, w) }"
    assert checked(text, expose, "Add", effect="repairs")[2].verdict == "equal"


def test_a_model_that_does_not_run_is_no_fault_of_the_pass():
    text = """g (float[2] x) => (float y) <int64 i = {7}> { a = Identity(x)  y = Gather(a, i) }"""
    _, report, check = checked(text, skip, "Identity")
    assert (check.verdict, report.faults) == ("equal", ())
    assert "index 7" in report.findings[0].message


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("op", "pole"), [("Reciprocal", 0), ("Tan", np.pi / 2)])
def test_a_pole_behind_a_sound_fusion_is_no_false_alarm(op, pole, seed):
    rng = np.random.default_rng(seed)
    x, w, b, scale = rng.uniform(0.1, 1, 4).astype(np.float32)
    shift = pole - (x * w + b) * scale + 1e-4
    text = f"""g (float[1,1] x) => (float[1,1] y)
        <float[1,1] w = {{{w}}}, float[1] b = {{{b}}}, float s = {{{scale}}}, float o = {{{shift}}}>
        {{ c = Gemm(x, w, b)  d = Mul(c, s)  a = Add(d, o)  y = {op}(a) }}"""
    report = rewriting.apply_passes(onnx_inspect.open(parse(text), {"x": [[x]]}))
    assert report.end.check.verdict in ("equal", "within rounding")
