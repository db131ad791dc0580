"""Contradicted declarations, suspicious runs, and the sweep."""

import numpy as np
import pytest

import onnx_inspect
from onnx_inspect.api.diagnosing import diagnose
from oracle import parse
from samples import sample

DELAY = """g (float[seq,2] x) => (float[2,seq] y)
    <float first = {0.5}, int64[2] fill = {3, 2}, int64[1] start = {0}, int64[1] end = {-3}> {
    kept = Slice(x, start, end) initial = Expand(first, fill)
    [join] late = Concat<axis=0>(initial, kept) r = Relu(late) y = Transpose(r) }"""


def report_of(text, sweep=False, **shapes):
    rng = np.random.default_rng(0)
    inputs = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    return diagnose(onnx_inspect.open(parse(text), inputs), sweep=sweep)


def test_delay_is_blamed_on_its_concat():
    assert not report_of(DELAY, x=(5, 2)).findings
    [fault] = report_of(DELAY, x=(2, 2)).findings
    assert (fault.kind, fault.node, fault.fix) == ("shape", "join", "repair-delay")
    assert "'y' is [2,3], but is declared [2,seq], where seq = 2" in fault.message


@pytest.mark.parametrize(
    "text",
    [
        "g (float[b,4] x) => (float[b,?] y) <int64[2] to = {1, -1}> "
        "{ [wrong] f = Reshape(x, to) y = Relu(f) }",
        "g (float[b,4] x) => (float[b,4] y) { [wrong] t = Transpose(x) y = Relu(t) }",
        "g (float[b,4] x) => (float[b,4] y) <int64[1] s = {0}, int64[1] e = {2}> "
        "{ [wrong] t = Slice(x, s, e) y = Relu(t) }",
        "g (float[b,4] x) => (float[b,1] y) <int64[1] axes = {1}> "
        "{ [wrong] m = ReduceMax<keepdims=0>(x, axes) y = Relu(m) }",
        "g (float[b,4] x) => (float[b,2] y) <float[4,1] w = {1, 2, 3, 4}> "
        "{ [wrong] p = MatMul(x, w) y = Relu(p) }",
        "g (float[b,4] x) => (float[b,4] y) <float[1,4] r, float[1,4] n> "
        "{ [wrong] r = Relu(x) n = Neg(r) y = Abs(n) }",
        """g (float[b,4] x) => (float[b,4] y) <bool c = {1}> { y = If(c) <
            then_branch = t () => (a) { [wrong] a = Concat<axis=0>(x, x) },
            else_branch = e () => (z) { z = Identity(x) }> }""",
    ],
)
def test_node_where_the_shape_went_wrong(text):
    [fault] = report_of(text, x=(3, 4)).faults
    assert (fault.kind, fault.node) == ("shape", "wrong")


@pytest.mark.parametrize(("label", "warns"), [("n + 1", True), ("2*n", False), ("m + 1", False)])
def test_formula_is_at_most_a_warning(label, warns):
    text = f'g (float[n] x) => (float["{label}"] y) {{ y = Concat<axis=0>(x, x) }}'
    found = [(f.kind, f.severity) for f in report_of(text, x=(3,)).findings]
    assert found == [("shape", "warning")] * warns


def test_empty_placeholder_is_one_warning():
    text = """g (float[n] x) => (float[n] y, float[n] a, float[n] b) { y = Relu(x)
        a = Constant<value = float[0] {}>() b = Constant<value = float[0] {}>() }"""
    assert [(f.kind, f.severity) for f in report_of(text, x=(3,)).findings] == [
        ("shape", "warning")
    ]


def test_wrong_shape_comes_before_the_error_that_it_causes():
    text = DELAY.replace("{3, 2},", "{3, 2}, float[seq,2] late,").replace(
        "Relu(late", "Add(x, late"
    )
    assert [fault.kind for fault in report_of(text, x=(2, 2)).faults] == ["shape", "error"]


def test_stale_declaration_comes_after_an_error():
    text = """g (float[b,4] x) => (y) <float[1,4] r, int64[1] to = {4}> {
        r = Relu(x) y = Reshape(r, to) }"""
    assert [fault.kind for fault in report_of(text, x=(2, 4)).faults] == ["error", "shape"]


@pytest.mark.parametrize(
    ("stored", "body", "words"),
    [
        ("float p = {0.5}, bool on = {1}", "[here] y = Dropout(x, p, on)", "training mode"),
        (
            "float[2] s = {1, 1}",
            "[here] y, m, v = BatchNormalization<training_mode=1>(x, s, s, s, s)",
            "training mode",
        ),
        ("int64[1] s = {5}, int64[1] e = {9}", "[here] c = Slice(x, s, e) y = Relu(c)", "is empty"),
        (
            "float top = {99}, float[2] w = {1, 2}, int64[1] flat = {-1}",
            "k = Greater(x, top) f = Reshape(k, flat) [here] c = Compress(x, f) y = Neg(c)",
            "is empty",
        ),
        ("float zero = {0}", "r = Relu(x) [here] z = Mul(r, zero) y = Exp(z)", "all 0"),
        ("float[2,1] w = {1, 2}", "p = MatMul(x, w) [here] s = Softmax(p) y = Neg(s)", "size 1"),
        ("float[2] w = {1, 2}", "[here] s = Shape(x) y = Expand(w, s)", "only the shape"),
        ("float[2] w = {1, 2}", "[here] e = Exp(w) y = Neg(e)", "constants alone"),
        ("bool c = {0}, float w = {1}", "[here] y = Where(c, x, w)", "always chooses"),
        ("float p = {0.5}, bool on = {0}", "y = Dropout(x, p, on)", None),
        ("float p = {0}, bool on = {1}", "y = Dropout(x, p, on)", None),
        ("float[2] w = {0, 1}", "y = Mul(x, w)", None),
        ("float w = {0}", "y = Shape(x)", None),
        (
            "float zero = {0}",
            """m = ReduceMax<keepdims=0>(x) c = Greater(m, zero) y = If(c) <
                then_branch = t () => (a) { a = Constant<value_float=1.0>() },
                else_branch = e () => (b) { b = Constant<value_float=2.0>() }>""",
            None,
        ),
    ],
)
def test_suspicious(stored, body, words):
    report = report_of(f"g (float[3,2] x) => (y) <{stored}> {{ {body} }}", x=(3, 2))
    found = [finding for finding in report.findings if finding.kind == "suspicious"]
    assert not report.faults
    assert [(f.node, words in f.message) for f in found] == [("here", True)] * bool(words)


def test_an_empty_output_owns_up_to_generated_inputs():
    model = parse("""g (float[4] x) => (int64[1,n] y) <float top = {99}> {
        k = Greater(x, top) y = NonZero(k) }""")
    [warning] = diagnose(onnx_inspect.open(model)).findings
    assert "is empty" in warning.message
    assert "generated 'x'" in warning.advice


def test_a_size_that_only_happens_to_match_is_no_cause():
    text = "g (float[1,4,h,3] x) => (float[1,1,h,6] y) { [up] y = DepthToSpace<blocksize=2>(x) }"
    [fault] = report_of(text, x=(1, 4, 2, 3)).faults
    assert fault.explanation.startswith("the 4 comes from DepthToSpace up")


def outcomes(report, name):
    return {t.changes[name]: t.works for t in report.trials if list(t.changes) == [name]}


def test_sweep_finds_the_short_sequences():
    report = report_of(DELAY, sweep=True, x=(6, 2))
    [fault] = report.faults
    assert (fault.kind, fault.node) == ("shape", "join")
    assert fault.causes
    assert "with seq=1" in fault.message
    assert all(works == (size >= 3) for size, works in outcomes(report, "seq").items())


def test_sweep_finds_the_one_size_that_works():
    text = "g (float[b,n] x) => (y) <int64[2] to = {-1, 23}> { r = Reshape(x, to) y = Add(r, x) }"
    report = report_of(text, sweep=True)
    assert [size for size, works in outcomes(report, "n").items() if works] == [23]
    assert any(trial.works and trial.changes == {"n": 23, "b": 1} for trial in report.trials)


def test_sweep_tells_of_one_baked_tensor_once_and_tries_its_size():
    text = f"""g (float[n] x) => (y) <float[10] w = {{{", ".join("1" * 10)}}}> {{
        a = Add(x, w) y = MatMul(a, x) }}"""
    report = report_of(text, sweep=True)
    assert [fault.causes[0] for fault in report.faults] == ["w"]
    assert [size for size, works in outcomes(report, "n").items() if works] == [10]


def test_sweep_puts_an_error_before_a_shape():
    text = """g (float[n] x) => (float[n] y, z) <int64[1] s = {0}, int64[1] e = {4}, int64 i = {1}>
        { [cut] y = Slice(x, s, e) [second] z = Gather(x, i) }"""
    faults = report_of(text, sweep=True, x=(6,)).faults
    assert [(f.kind, f.node) for f in faults] == [("error", "second"), ("shape", "cut")]
    assert all(fault.causes for fault in faults)


def test_sweep_tries_both_values_of_a_flag():
    model = parse("""g (float[4] x, bool fast) => (y) <int64[1] to = {3}> { y = If(fast) <
        then_branch = t () => (a) { a = Relu(x) },
        else_branch = e () => (b) { [slow] b = Reshape(x, to) }> }""")
    report = diagnose(onnx_inspect.open(model, {"fast": True}), sweep=True)
    assert [fault.node for fault in report.faults] == ["slow"]
    assert outcomes(report, "fast") == {False: False}


@pytest.mark.parametrize(
    "body",
    [
        "r = Tanh(x) [mix] s = Softmax<axis=0>(r) y = Neg(s)",
        "r = Tanh(x) [mix] m = ReduceMean(r) y = Sub(r, m)",
        "t = Transpose(x) s = Shape(x) [mix] r = Reshape(t, s) y = Neg(r)",
    ],
)
@pytest.mark.parametrize("batch", [1, 3])
def test_sweep_finds_where_rows_mix(body, batch):
    text = f"g (float[batch,4] x) => (float[batch,4] y) {{ {body} }}"
    [warning] = [f for f in report_of(text, True, x=(batch, 4)).findings if "row" in f.message]
    assert (warning.kind, warning.severity, warning.node) == ("suspicious", "warning", "mix")


@pytest.mark.parametrize("name", ["transformer_block", "conv_net"])
def test_sweep_of_a_healthy_model_finds_nothing(name):
    report = diagnose(onnx_inspect.open(sample(name)), sweep=True)
    assert not report.findings
    assert not any(trial.fault for trial in report.trials)
    assert all(trial.works or "has rows for" in trial.skipped for trial in report.trials)


@pytest.mark.parametrize(
    ("lookup", "limit"),
    [("e = Squeeze(n) i = Range(zero, e, one) p = Gather(w, i)", 10), ("p = Slice(w, at, n)", 10)],
)
def test_sweep_tells_the_length_that_a_table_allows(lookup, limit):
    text = f"""g (float[seq] x) => (float[seq] y)
        <float[10] w = {{0,1,2,3,4,5,6,7,8,9}}, int64 zero = {{0}}, int64 one = {{1}},
        int64[1] at = {{0}}> {{ n = Shape(x) {lookup} y = Add(x, p) }}"""
    report = report_of(text, sweep=True)
    assert not report.findings
    assert [t.changes for t in report.trials if not t.works] == [{"seq": limit + 1}]
    assert not report_of(text, x=(limit,)).faults
    assert report_of(text, x=(limit + 1,)).faults


@pytest.mark.parametrize(
    ("inputs", "last"),
    [("float[?,4] x", "Relu(s)"), ("float[unk__1,4] x, float[unk__2,4] z", "Add(s, z)")],
)
def test_sweep_finds_mixed_rows_where_the_batch_has_no_name(inputs, last):
    text = f"g ({inputs}) => (y) {{ [mix] s = Softmax<axis=0>(x) y = {last} }}"
    assert [f.node for f in report_of(text, True).findings if "row" in f.message] == ["mix"]


@pytest.mark.parametrize(
    ("steps", "kinds"),
    [
        (
            " ".join(f"i{n} = Constant<value_ints=[{n}]>() {p} = Gather(x, i{n})"
                     for n, p in enumerate("abcde")),
            ["error", "shape"],
        ),
        ("k = Constant<value_ints=[1,1,1,1,1]>() a, b, c, d, e = Split(x, k)", ["error"]),
    ],
)  # fmt: skip
def test_sweep_tells_of_an_unrolled_loop_once_and_finds_its_length(steps, kinds):
    text = f"g (float[t] x) => (float[t] y) {{ {steps} y = Concat<axis=0>(a, b, c, d, e) }}"
    report = report_of(text, sweep=True)
    assert [fault.kind for fault in report.faults] == kinds
    assert [size for size, works in outcomes(report, "t").items() if works] == [5]


def test_sweep_keeps_the_faults_of_two_dimensions_apart():
    text = """g (float[batch,seq] x) => (y, z) <int64 row = {1}, int64 column = {1}> {
        y = Gather(x, row) z = Gather<axis=1>(x, column) }"""
    assert {fault.causes[0] for fault in report_of(text, sweep=True).faults} == {"row", "column"}


def test_baked_batch_is_the_cause_at_one_token_too():
    text = """g (float[batch,seq,4] x) => (float[batch,seq,4] y) <int64[3] to = {1, -1, 4}> {
        r = Reshape(x, to) y = Add(r, x) }"""
    [alone] = report_of(text, x=(2, 1, 4)).faults
    assert (alone.kind, alone.causes[0], alone.advice) == ("shape", "to", None)
    assert [(f.kind, f.causes[0]) for f in report_of(text, sweep=True).faults] == [("error", "to")]


def test_none_is_no_symbol():
    text = 'g (float["None",3] x) => (float["None",3] y) { y = Concat<axis=0>(x, x) }'
    assert not report_of(text, x=(2, 3)).findings


def test_sweep_tries_the_size_that_an_output_declares():
    report = report_of("g (float[b,t] x) => (float[b,11] y) { y = Relu(x) }", sweep=True)
    assert outcomes(report, "t")[11]
    assert [f.severity for f in report.findings if f.kind == "shape"] == ["warning"]


def test_position_past_a_sequence_is_set_against_the_axis_that_was_split():
    text = """g (float[b,t] x) => (y) <int64 second = {1}, int64 third = {2}> {
        s = SplitToSequence<axis=1>(x) p = SequenceAt(s, second) q = SequenceAt(s, third)
        y = Add(p, q) }"""
    [fault] = report_of(text, sweep=True).faults
    assert fault.explanation == "the 1 is the initializer second, where the data has t = 1"
