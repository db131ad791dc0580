"""A wrong rule is caught where one run of the whole model does not show it."""

import numpy as np
import pytest
from onnx import numpy_helper, parser

import onnx_inspect
from onnx_inspect.api import rewriting
from onnx_inspect.rewrite.engine.rule import rule
from oracle import parse


def check_of(text, function, op="Relu", **options):
    model = parse(text)
    model.opset_import.add(domain="my", version=1)
    session = onnx_inspect.open(model, **options)
    rewriting.add_passes(session, rule("mine", op)(function))
    report = rewriting.apply_passes(session, "mine")
    assert bool(report.unchecked) == bool(report.end.check.unchecked)
    return report.end.check


def negate(node, at):
    return at.replace(node, at.op("Neg" if node.name == "it" else "Relu", node.inputs[0]))


def by_max(node, at):
    return at.replace(node, at.op("Max", node.inputs[0], np.float32(0)))


def skip(node, at):
    return at.replace(node, node.inputs[0])


HEAD = "g (float[2,3] x) => (float[2,3] y)"
NEVER = "s = ReduceSum<keepdims = 0>(x)  c = Greater(s, big)"
BRANCHES = """<then_branch = t () => (float[2,3] r) { [it] r = Relu(a) },
               else_branch = e () => (float[2,3] q) { q = Relu(a) }>"""
HIDDEN = {
    "before": HEAD + "{ [it] a = Relu(x)  y = my.Op(a) }",
    "behind": HEAD + "{ a = my.Op(x)  [it] b = Relu(a)  y = Sin(b) }",
    "between": HEAD + "{ f = Relu(x)  a = my.Op(f)  [it] b = Relu(a)  y = my.Op(b) }",
    "beside": "g (float[9] x) => (float[9] y, float[9] z) { y = my.Op(x)  [it] z = Relu(x) }",
    "another width": """g (float[2,3] x) => (float[2,1] y) <float[4,1] w = {1, 2, -3, 4}> {
        a = my.Op(x)  b = MatMul(a, w)  [it] y = Relu(b) }""",
    "behind an error": """g (float[2,3] x) => (float[3] y) <int64 i = {7}> {
        a = Gather(x, i)  [it] y = Relu(a) }""",
    "untaken": HEAD + f"<float big = {{1e9}}> {{ {NEVER} a = Sin(x)  y = If(c) {BRANCHES} }}",
    "untaken and behind": HEAD
    + f"<float big = {{1e9}}> {{ {NEVER} a = my.Op(x)  y = If(c) {BRANCHES} }}",
    "stuck in a branch": HEAD
    + """<bool c = {1}> { y = If(c) <
        then_branch = t () => (float[2,3] r) { a = my.Op(x)  [it] r = Relu(a) },
        else_branch = e () => (float[2,3] q) { q = Sin(x) }> }""",
    "no iteration": HEAD
    + """<int64 n = {0}> { zero = Sub(x, x)  y = Loop(n, , zero) <
        body = b (int64 i, bool c, float[2,3] v) => (bool d, float[2,3] w) {
            d = Identity(c)  [it] w = Relu(v) }> }""",
    "empty scan": """g (float[0,3] x) => (float[0,3] y) { y = Scan(x) <num_scan_inputs = 1,
        body = b (float[3] v) => (float[3] w) { [it] w = Relu(v) }> }""",
    "two flags": """g (float[2,3] x, bool p, bool q) => (float[2,3] y) {
        c = Xor(p, q)  d = And(p, q)  [it] a = Relu(x)  y = Where(d, a, x) }""",
}


@pytest.mark.parametrize("text", HIDDEN.values(), ids=HIDDEN)
def test_a_hidden_match_is_judged(text):
    assert check_of(text, negate).guilty.label == "it"
    sound = check_of(text, by_max)
    assert (sound.verdict, sound.unchecked) == ("equal", ())


def test_a_part_keeps_what_the_rule_relies_on():
    text = HEAD + "{ a = my.Op(x)  b = Abs(a)  c = Relu(b)  y = my.Op(c) }"
    assert check_of(text, skip).verdict == "equal"


def test_a_change_of_the_node_that_cannot_run_stays_unchecked():
    text = HEAD + "{ a = Sin(x)  b = my.Op(a)  y = Cos(b) }"
    assert check_of(text, skip, "my::Op").verdict == "unchecked"


def test_a_change_that_never_reaches_an_output_is_unchecked():
    text = HEAD + f"<float big = {{1e9}}> {{ {NEVER} [it] a = Relu(x)  y = Where(c, a, x) }}"
    assert check_of(text, negate).verdict == "unchecked"
    assert check_of(text, by_max).verdict == "equal"


@pytest.mark.parametrize("seed", range(6))
def test_a_change_without_effect_on_one_draw_is_caught_on_another(seed):
    assert check_of("g (float x) => (float y) { y = Relu(x) }", skip, seed=seed).failure
    text = HEAD + "<float six = {6}> { y = Min(x, six) }"
    assert check_of(text, skip, "Min", seed=seed).failure


ROWS = np.linspace(0.5, 2, 24, dtype=np.float32).reshape(4, 6)
LARGE = {
    "mask": np.where(np.arange(6) < 3, 0, -1e6) * np.ones((4, 1)),
    "pixels": np.where(np.arange(6) < 4, 640, 0) * ROWS,
    "huge row": np.where(np.arange(4)[:, None] < 1, 1e7, 0) * ROWS,
}


@pytest.mark.parametrize("factor", [-1, 1.001])
@pytest.mark.parametrize("large", LARGE.values(), ids=LARGE)
def test_large_elements_hide_no_wrong_small_ones(large, factor):
    model = parse("g (float[4,6] x) => (float[4,6] y) { a = Sigmoid(x)  y = Add(a, large) }")
    model.graph.initializer.append(numpy_helper.from_array(large.astype(np.float32), "large"))

    @rule("mine", "Sigmoid")
    def scale(node, at):
        return at.replace(node, at.op("Mul", *at.copy(node, "x"), np.float32(factor)))

    session = onnx_inspect.open(model)
    rewriting.add_passes(session, scale)
    assert rewriting.apply_passes(session, "mine").end.check.trials[0].verdict == "different"


@pytest.mark.parametrize("joined", ["x, z", "z, x"])
def test_a_stand_in_has_the_sizes_that_were_proved(joined):
    text = f"""g (float[1,n] x, float[1,m] z) => (float[2,?] y) <int64 last = {{1}}> {{
        a = Concat<axis = 0>({joined})  s = Shape(a)  k = Gather(s, last)
        f = Cast<to = 1>(k)  y = Mul(a, f) }}"""
    session = onnx_inspect.open(parse(text), dims={"n": 2, "m": 3})
    assert not rewriting.apply_passes(session).faults


def test_a_match_at_an_if_is_checked_in_the_branch_that_is_not_taken():
    def same(node, at):
        return at.replace(node, *at.copy(node, "c"))

    assert "in then_branch" in str(check_of(HIDDEN["untaken"], same, "If").trials)
    session = onnx_inspect.open(parse(HIDDEN["untaken"]))
    assert not rewriting.apply_passes(session, "convert-opset=21").unchecked


@pytest.mark.parametrize(("condition", "is_checked"), [("Not(on)", True), ("And(on, off)", False)])
def test_an_inlined_call_is_checked_only_if_its_branches_ran(condition, is_checked):
    text = f"""<ir_version: 10, opset_import: ["" : 18, "f" : 1]>
        g (float[2] x, bool on) => (float[2] y) {{
            off = Not(on)  c = {condition}  y = f.Either(x, c) }}
        <domain: "f", opset_import: ["" : 18]> Either (a, c) => (b) {{
            b = If(c) <then_branch = t () => (float[2] r) {{ r = Sin(a) }},
                       else_branch = e () => (float[2] q) {{ q = Cos(a) }}> }}"""
    report = rewriting.apply_passes(onnx_inspect.open(parse(text)), "inline-functions")
    assert (report.faults, not report.unchecked) == ((), is_checked)


@pytest.mark.parametrize(("op", "verdict"), [("Relu", "equal"), ("Neg", "different")])
def test_a_rule_may_build_branches(op, verdict):
    def branch(node, at):
        if at.in_subgraph:
            return None
        body = "b () => (float[2,3] {0}) {{ {0} = {1}(x) }}"
        then, other = (parser.parse_graph(body.format(name, op)) for name in "rq")
        return at.replace(node, at.op("If", np.array(True), then_branch=then, else_branch=other))

    assert check_of(HEAD + "{ y = Relu(x) }", branch).verdict == verdict


def test_a_rule_that_drops_a_mask_is_caught():
    text = """g (float[2,3] x, int64[2,3] attention_mask) => (float[2,3] y) {
        m = Cast<to = 1>(attention_mask)  y = Mul(x, m) }"""
    assert check_of(text, skip, "Mul").verdict == "different"
