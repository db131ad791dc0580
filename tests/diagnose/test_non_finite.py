"""Where a NaN or an infinity is born, and which of them are no fault."""

import numpy as np
import pytest

import onnx_inspect
from onnx_inspect.api.diagnosing import diagnose
from onnx_inspect.run.breakpoints import Breakpoint
from oracle import parse

INF, NAN = np.inf, np.nan
LOWEST = "-3.4028234e38"


def session_of(body, x, stored=""):
    shape = ",".join(map(str, np.shape(x)))
    stored = stored and f"<{stored}>"
    model = parse(f"g (float[{shape}] x) => (y) {stored} {{ {body} }}")
    return onnx_inspect.open(model, {"x": np.array(x, np.float32)})


# The nodes, the input, the initializers, the first cause, and words of the message.
FAULTS = {
    "negative epsilon": (
        "s = Mul(x, x) m = ReduceMean(s) v = Add(m, eps) [born] r = Sqrt(v) y = Div(x, r)",
        [0.5, 0.5], "float eps = {-1}", "eps", "from Sqrt of 'v' = -0.75",
    ),
    "epsilon vanishes in float16": (
        "h = Cast<to=10>(x) [narrow] e = Cast<to=10>(eps) v = Add(h, e) r = Sqrt(v)"
        "[born] y = Div(h, r)",
        [0, 1], "float eps = {1e-12}", "narrow", "'h' = 0 and 'r' = 0",
    ),
    "variance by subtraction": (
        "[less] v = Sub(x, m) [born] y = Sqrt(v)",
        [3, 1], "float m = {2}", "less", "NaN at [1] (1 of 2 values)",
    ),
    "a later node hides it": (
        "[born] e = Exp(x) y = Reciprocal(e)", [1, 100], "", "x", "float32 ends at 3.40282e+38",
    ),
    "a comparison hides it": (
        "[born] r = Log(x) y = Greater(r, x)", [1, -1], "", "x", "Log of 'x' = -1",
    ),
    "a Where takes it": (
        "[born] r = Log(x) c = Less(x, one) w = Where(c, r, one) y = Tanh(w)",
        [1, 0], "float one = {1}", "x", "-inf at [1]",
    ),
    "an ArgMax hides it": ("[born] r = Sqrt(x) y = ArgMax(r)", [4, -1], "", "x", "'x' = -1"),
    "a Cast hides it": (
        "[born] r = Reciprocal(x) y = Cast<to=7>(r)", [1, 0], "", "x", "inf at [1]",
    ),
    "overflow beside a stored mask": (
        "m = Add(x, mask) [born] s = Mul(m, large) y = Softmax(s)",
        [1, 1, 1e20], "float[3] mask = {-inf, 0, 0}, float large = {1e30}", "large", "inf at [2]",
    ),
    "negative overflow beside a stored mask": (
        "m = Add(x, mask) [born] s = Mul(m, m2) y = Identity(s)",
        [1, -1e20], "float[2] mask = {-inf, 0}, float m2 = {1e30}", "m2", "-inf at [1]",
    ),
    "zero times a stored mask": (
        "[born] m = Mul(x, never) y = Softmax(m)",
        [1, 0], "float never = {-inf}", "never", "'x' = 0 and 'never' = -inf",
    ),
    "a whole row is masked": (
        "c = Cast<to=9>(x) m = Where(c, x, never) [born] y = Softmax(m)",
        [[1, 0], [0, 0]], "float never = {-inf}", "x", "the whole row is masked",
    ),
    "a whole row is masked at run time": (
        "[mask] m = Log(x) [born] y = Softmax(m)", [[1, 0], [0, 0]], "", "mask", "NaN at [1,0]",
    ),
    "a NaN in a weight": (
        "[born] p = MatMul(x, w) y = Relu(p)",
        [[1, 2]], "float[2,2] w = {1, 2, 3, nan}", "w", "'w' holding NaN at [1,1]",
    ),
    "a NaN in a row of a table": (
        "i = Cast<to=7>(x) [born] e = Gather(table, i) y = Relu(e)",
        [0, 2], "float[3] table = {1, 2, nan}", "table", "NaN at [1]",
    ),
    "a NaN in a Constant": (
        "[stored] c = Constant<value_float=nan>() [born] y = Add(x, c)", [1], "", "stored", "NaN",
    ),
    "an infinity in a weight": (
        "t = Transpose(w) [born] p = MatMul(x, t) y = Tanh(p)",
        [[1, 2]], "float[2,2] w = {1, -inf, 3, 4}", "w", "-inf at [0,0]",
    ),
    "a scale that overflowed when it was stored": (
        "[born] y = Mul(x, scale)", [1, 2], "float scale = {inf}", "scale", "'scale' = inf",
    ),
    "a NaN is fed": ("[born] t = Transpose(x) y = Relu(t)", [1, NAN], "", "x", "NaN at [1]"),
    "an infinity is fed": ("[born] t = Add(x, x) y = Tanh(t)", [1, INF], "", "x", "inf at [1]"),
    "log(0) is the result": ("[born] y = Log(x)", [0, 1], "", "x", "-inf at [0]"),
    "a Cast overflows": (
        "[born] h = Cast<to=10>(x) y = Softmax(h)", [1, 7e4], "", "x", "float16 ends at 65504",
    ),
    "a product overflows": (
        "h = Cast<to=10>(x) t = Transpose(h) [born] y = MatMul(h, t)",
        [[1, 2], [300, 4]], "", "x", "'h' holding 300 at [1,0]",
    ),
    "a negative variance": (
        "[born] y = BatchNormalization(x, one, one, one, var)",
        [[7, 7]], "float[2] one = {1, 1}, float[2] var = {1, -0.5}", "var", "holding -0.5 at [1]",
    ),
    "a negative epsilon as an attribute": (
        "[born] y = LayerNormalization<epsilon=-1.0>(x, one)",
        [[1, 2]], "float[2] one = {1, 1}", "born", "its epsilon is -1",
    ),
    "the mean of nothing": (
        "[cut] c = Slice(x, s, e) [born] y = ReduceMean(c)",
        [1, 2], "int64[1] s = {5}, int64[1] e = {9}", "cut", "of the empty 'c' [0]",
    ),
}  # fmt: skip

HARMLESS = {
    "stored mask": ("m = Add(x, mask) y = Softmax(m)", [1, 2], "float[2] mask = {0, -inf}"),
    "scaled mask": (
        "m = Add(x, mask) s = Div(m, two) h = Cast<to=10>(s) y = Softmax(h)",
        [1, 2], "float[2] mask = {0, -inf}, float two = {2}",
    ),
    "masked logits as the result": ("y = Add(x, mask)", [1, 2], "float[2] mask = {0, -inf}"),
    "masked log-probabilities": (
        "m = Add(x, mask) y = LogSoftmax(m)", [1, 2], "float[2] mask = {0, -inf}",
    ),
    "fed mask": ("m = Add(x, s) y = Softmax(m)", [0, -INF], "float[2] s = {1, 2}"),
    "distance mask": ("m = Add(x, far) y = ArgMin(m)", [1, 2], "float[2] far = {0, inf}"),
    "negated mask": ("m = Sub(x, far) y = Softmax(m)", [1, 2], "float[2] far = {0, inf}"),
    "mask negated first": (
        "n = Neg(far) m = Add(x, n) y = Softmax(m)", [1, 2], "float[2] far = {0, inf}",
    ),
    "open bound": ("y = Clip(x, zero, top)", [1, 2], "float zero = {0}, float top = {inf}"),
    "log(0)": ("l = Log(x) m = Add(l, s) y = Softmax(m)", [1, 0], "float[2] s = {1, 2}"),
    "min + min": (
        "a = Add(x, low) b = Add(a, low) y = Softmax(b)", [1, 2], f"float[2] low = {{0, {LOWEST}}}",
    ),
    "min + min, clamped": (
        "a = Add(low, low) b = Add(a, x) c = Max(b, floor) y = Softmax(c)",
        [1, 2], f"float[2] low = {{0, {LOWEST}}}, float floor = {{{LOWEST}}}",
    ),
    "a large mask cast to float16": (
        "m = Mul(x, low) h = Cast<to=10>(m) y = Softmax(h)", [0, 1], "float low = {-1e9}",
    ),
    "mask made for a branch": (
        """l = Log(x) y = If(c) <then_branch = t () => (a) { a = Softmax(l) },
                                 else_branch = e () => (b) { b = Sigmoid(l) }>""",
        [1, 0], "bool c = {1}",
    ),
    "mask made in a branch": (
        """l = If(c) <then_branch = t () => (a) { a = Log(x) },
                      else_branch = e () => (b) { b = Identity(x) }> y = Softmax(l)""",
        [1, 0], "bool c = {1}",
    ),
    "the buckets of relative positions": (
        """l = Log(x) i = Cast<to=7>(l) s = Shape(i) last = Expand(first, s) far = Min(i, last)
           near = Less(x, one) y = Where(near, first, far)""",
        [0, 9], "float one = {1}, int64 first = {0}",
    ),
    "missing values are filled": (
        "t = Transpose(x) gap = IsNaN(t) y = Where(gap, zero, t)", [1, NAN], "float zero = {0}",
    ),
    "missing values are filled after a product": (
        "t = MatMul(x, w) gap = IsNaN(t) y = Where(gap, zero, t)",
        [1, NAN], "float zero = {0}, float[2] w = {1, 2}",
    ),
    "a NaN in a row that is not read": (
        "i = Cast<to=7>(x) y = Gather(table, i)", [0, 1], "float[3] table = {1, 2, nan}",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", FAULTS)
def test_birth(name):
    body, x, stored, cause, words = FAULTS[name]
    [fault] = diagnose(session_of(body, x, stored)).faults
    assert (fault.kind, fault.node, fault.causes[0]) == ("non-finite", "born", cause)
    assert words in fault.message
    assert session_of(body, x, stored).resume().node == "born"


@pytest.mark.parametrize("name", HARMLESS)
def test_no_false_alarm(name):
    assert session_of(*HARMLESS[name]).resume().reason == "finished"
    found = diagnose(session_of(*HARMLESS[name])).findings
    assert not [
        finding for finding in found if finding.kind == "non-finite" or finding.op == "Cast"
    ]


THROWN_AWAY = {
    "a Where": ("r = Log(x) c = Greater(x, zero) y = Where(c, r, zero)", [1, 0, -1]),
    "later work": ("r = Sqrt(x) t = Tanh(r) c = Less(x, zero) y = Where(c, zero, t)", [1, -1]),
    "a test of its own": ("r = Div(x, x) same = Equal(r, r) y = Where(same, r, zero)", [2, 0]),
    "atan2": ("q = Div(x, zero) t = Atan(q) n = IsNaN(t) y = Where(n, zero, t)", [1, 0, -1]),
    "an index": ("r = Sqrt(x) i = ArgMax(x) y = Gather(r, i)", [4, -1]),
    "two of them": (
        "r = Log(x) s = Sqrt(x) a = Add(r, s) c = Greater(x, zero) y = Where(c, a, zero)", [1, -1],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", THROWN_AWAY)
def test_what_is_thrown_away_is_a_warning(name):
    arguments = *THROWN_AWAY[name], "float zero = {0}"
    assert session_of(*arguments).resume().reason == "finished"
    report = diagnose(session_of(*arguments))
    assert not report.faults
    assert {f.code for f in report.findings if f.kind == "non-finite"} == {"thrown away"}


def test_one_that_is_thrown_away_hides_no_other():
    body = "r = Log(x) c = Greater(x, zero) w = Where(c, r, zero) [real] y = Div(w, w)"
    report = diagnose(session_of(body, [2, -1], "float zero = {0}"))
    assert [fault.node for fault in report.faults] == ["real"]


def test_breakpoint_stops_where_a_mask_is_made():
    session = session_of(*HARMLESS["log(0)"])
    session.breakpoints.append(Breakpoint(non_finite=True))
    stop = session.resume()
    assert (stop.reason, stop.node) == ("breakpoint", "Log#0")


def test_guarded_softmax_is_a_warning():
    body = "m = Add(x, mask) p = Softmax(m) gap = IsNaN(p) y = Where(gap, zero, p)"
    report = diagnose(session_of(body, [1, 2], "float mask = {-inf}, float zero = {0}"))
    assert not report.faults
    assert [f.op for f in report.findings if f.kind == "non-finite"] == ["Softmax"]


GUARD = "gap = IsNaN(p) z = CastLike(zero, p) y = Where(gap, z, p)"
DAMAGED = "float[2,2] w = {1, 2, nan, 4}"
# The nodes before the guard, and their initializers.
SWALLOWED = {
    "a weight before a Softmax": ("[born] s = MatMul(x, w) p = Softmax(s)", DAMAGED),
    "a bias before a Softmax": ("[born] s = Add(x, b) p = Softmax(s)", "float[2] b = {0, nan}"),
    "a mask times infinity": (
        "[born] m = Mul(x, low) s = Add(x, m) p = Softmax(s)", "float low = {-inf}",
    ),
    "scores past float16": (
        "b = Mul(x, big) h = Cast<to=10>(b) [born] s = Mul(h, h) p = Softmax(s)",
        "float big = {300}",
    ),
    "a Cast before the guard": (
        "n = Neg(x) [born] s = Sqrt(n) q = Softmax(s) p = Cast<to=10>(q)", "float unused = {0}",
    ),
    "a mask of the wrong sign": (
        "n = Neg(m) s = Add(x, n) [born] p = Softmax(s)", "float[2] m = {0, -inf}",
    ),
    "beside a masked row": (
        "[born] s = MatMul(x, w) m = Add(s, rows) p = Softmax(m)",
        DAMAGED + ", float[2,1] rows = {0, -inf}",
    ),
    "a weight": ("[born] p = MatMul(x, w)", DAMAGED),
    "a weight, and later work": ("[born] s = Gemm(x, w) p = Tanh(s)", DAMAGED),
    "a transposed weight": ("[born] t = Transpose(w) p = MatMul(x, t)", DAMAGED),
    "an infinite weight": ("[born] p = MatMul(x, w)", "float[2,2] w = {inf, 2, 3, 4}"),
}  # fmt: skip


@pytest.mark.parametrize("name", SWALLOWED)
def test_a_guard_excuses_no_damage(name):
    body, stored = SWALLOWED[name]
    session = session_of(f"{body} {GUARD}", [[0, 1]], f"{stored}, float zero = {{0}}")
    assert [fault.node for fault in diagnose(session).faults] == ["born"]
    assert np.isfinite(session.value("y")).all()


@pytest.mark.parametrize(
    "body",
    [
        "d = Div(x, x) p = MatMul(d, healthy)",
        "n = Neg(x) r = Sqrt(n) c = Greater(x, zero) s = Where(c, zero, r) p = Softmax(s)",
        "s = MatMul(x, w) last = Gather<axis=1>(s, one) p = Softmax(last)",
    ],
)
def test_a_guard_still_excuses_what_does_no_damage(body):
    stored = (
        f"{DAMAGED}, float[2,2] healthy = {{1, 2, 3, 4}}, float zero = {{0}}, int64 one = {{1}}"
    )
    report = diagnose(session_of(f"{body} {GUARD}", [[0, 1]], stored))
    assert [f.code for f in report.findings if f.kind == "non-finite"] == ["thrown away"]


def test_only_separate_births_are_reported():
    body = "[one] a = Exp(x) b = Sub(a, a) n = Neg(x) [two] c = Sqrt(n) y = Add(b, c)"
    assert [fault.node for fault in diagnose(session_of(body, [100])).faults] == ["one", "two"]


def test_birth_is_found_again_after_a_value_is_replaced():
    session = session_of(
        "a = Neg(x) [root] b = Sqrt(a) [late] y = Add(b, w)", [1], "float w = {nan}"
    )
    assert [fault.node for fault in diagnose(session).faults] == ["root"]
    session.debugger.override("a", np.ones(1, np.float32))
    assert [fault.node for fault in diagnose(session).faults] == ["late"]


def test_masked_scores_of_an_attention_are_no_fault():
    text = "g (float[1,1,3,2] q) => (y, s) { y, , , s = Attention<%s>(q, q, q) }"
    session = onnx_inspect.open(parse(text % "is_causal=1, qk_matmul_output_mode=2", 23))
    assert not diagnose(session).faults
    assert np.isneginf(session.value("s")).sum() == 3


@pytest.mark.parametrize(
    ("body", "x", "causes", "words"),
    [
        ("y = Acos(x)", [[1.0000001]], ("x",), "the 1.0000001 is"),
        (
            "a = Constant<value_ints=[1]>() [count] n = ReduceSum(x, a) y = Div(x, n)",
            [[1] * 20, [0] * 20],
            ("count", "x"),
            "gets only zeros",
        ),
        (
            "[eps] e = Constant<value_float=1e-12>() [half] h = Cast<to=10>(e) v = Cast<to=10>(x) "
            "m = Max(v, h) y = Div(v, m)",
            [[0]],
            ("half", "eps", "x"),
            "turns 1e-12 into 0",
        ),
    ],
)
def test_operand_is_traced_to_what_made_it(body, x, causes, words):
    model = parse(f"g (float[b,n] x) => (y) {{ {body} }}")
    [fault] = diagnose(onnx_inspect.open(model, {"x": x})).faults
    assert fault.causes == causes
    assert words in fault.explanation


@pytest.mark.parametrize(("last", "faults"), [("Neg(i)", []), ("Add(i, l)", ["log"])])
def test_nan_that_only_an_imputer_reads_is_no_fault(last, faults):
    model = parse(f"""<ir_version: 10, opset_import: ["" : 18, "ai.onnx.ml" : 1]>
        g (float[1,2] x) => (y) {{ [log] l = Log(x) n = Neg(l)
        i = ai.onnx.ml.Imputer<imputed_value_floats=[0.0], replaced_value_float=nan>(n)
        y = {last} }}""")
    assert [f.node for f in diagnose(onnx_inspect.open(model, {"x": [[1, -1]]})).faults] == faults


@pytest.mark.parametrize("reader", ["Greater(r, far)", "Less(r, below)", "Cast<to = 9>(r)"])
def test_a_nan_that_decides_an_output_is_not_thrown_away(reader):
    body = f"[root] r = Sqrt(x) c = {reader} y = Cast<to = 1>(c)"
    report = diagnose(session_of(body, [4, -1], "float far = {500}, float below = {-500}"))
    assert [fault.node for fault in report.faults] == ["root"]
