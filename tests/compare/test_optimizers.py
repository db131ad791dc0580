"""The search for the optimizer at fault. Each test first checks that the bug is still there."""

import numpy as np
import onnxruntime as ort
import pytest

from onnx_inspect.analysis.compare.optimizers import smallest_cure
from oracle import parse, run_onnxruntime

# For integers 1/d is 0, so (1/d)*x is not x/d.
RECIPROCAL = "r = Div(one, d)  m = Mul(r, x)"
WHOLE = {"x": np.array([90, 80, 70]), "d": np.array([2, 3, 4])}
# Fused as if the exponent were 2.
FOURTH_POWER = """mean = ReduceMean<axes = [-1]>(f)  c = Sub(f, mean)  p = Pow(c, four)
    v = ReduceMean<axes = [-1]>(p)  e = Add(v, eps)  s = Sqrt(e)  n = Div(c, s)
    scaled = Mul(n, gain)  z = Add(scaled, gain)"""
CONSTANTS = "<int64 one = {1}, float four = {4}, float eps = {0.001}, float[3] gain = {1, 2, 3}>"
FLOATS = {"f": np.array([[1, 5, -3], [2, 0, 9]], np.float32)}


def is_changed(model, feed, disabled=(), output=0):
    optimized = ort.InferenceSession(model.SerializeToString(), disabled_optimizers=disabled)
    pair = optimized.run(None, feed)[output], run_onnxruntime(model, feed)[output]
    return not np.allclose(*pair, atol=1e-4)


def with_bug(text, feed, opset=17):
    model = parse(text, opset)
    if not all(is_changed(model, feed, output=i) for i in range(len(model.graph.output))):
        pytest.skip(f"onnxruntime {ort.__version__} no longer has this fault")
    return model


def test_the_single_rule_is_named_not_its_transformer(compared):
    text = f"g (int64[3] x, int64[3] d) => (int64[3] m) <int64 one = {{1}}> {{ {RECIPROCAL} }}"
    (fault,) = compared(with_bug(text, WHOLE), WHOLE).faults
    assert (fault.kind, fault.optimizers) == ("optimizer", ("DivMulFusion",))
    assert "disabled_optimizers=['DivMulFusion']" in fault.advice


def test_two_faults_need_both_optimizers_off(compared):
    head = "g (int64[3] x, int64[3] d, float[2,3] f) => (int64[3] m, float[2,3] z)"
    feed = WHOLE | FLOATS
    model = with_bug(f"{head} {CONSTANTS} {{ {RECIPROCAL} {FOURTH_POWER} }}", feed)
    (fault,) = compared(model, feed).faults
    assert "DivMulFusion" in fault.optimizers
    assert 2 <= len(fault.optimizers) <= 3
    assert not any(is_changed(model, feed, fault.optimizers, output) for output in (0, 1))
    for spared in fault.optimizers:
        rest = set(fault.optimizers) - {spared}
        assert any(is_changed(model, feed, rest, output) for output in (0, 1))


def test_a_fault_in_a_body(compared):
    text = f"""g (int64[3] x, int64[3] d) => (int64[3] y) <bool go = {{1}}> {{ y = If(go) <
        then_branch = yes () => (int64[3] m) <int64 one = {{1}}> {{ {RECIPROCAL} }},
        else_branch = no () => (int64[3] n) {{ n = Neg(x) }}> }}"""
    assert compared(with_bug(text, WHOLE), WHOLE).faults[0].optimizers == ("DivMulFusion",)


def test_a_floor_after_a_fault_does_not_excuse_it(compared):
    text = f"g (float[2,3] f) => (float[2,3] y) {CONSTANTS} {{ {FOURTH_POWER} y = Floor(z) }}"
    assert [fault.kind for fault in compared(with_bug(text, FLOATS), FLOATS).faults] == [
        "optimizer"
    ]


@pytest.mark.parametrize("fill", [-1e9, 1e5])
def test_large_elements_do_not_hide_a_fault(compared, fill):
    text = f"""g (float[2,3] f, float[2,3] m) => (float[2,3] y) {CONSTANTS} {{
        {FOURTH_POWER} y = Add(z, m) }}"""
    feed = FLOATS | {"m": np.array([[0, 0, fill]] * 2, np.float32)}
    assert [fault.kind for fault in compared(with_bug(text, feed), feed).faults] == ["optimizer"]


def test_float16_elsewhere_does_not_hide_a_small_fault(compared):
    text = f"""g (float[2,3] f, float far) => (float[2,3] y, float16[2,3] h) {CONSTANTS} {{
        {FOURTH_POWER} y = Add(z, far)  h = Cast<to = 10>(y) }}"""
    feed = FLOATS | {"far": np.array(300, np.float32)}
    (fault,) = compared(with_bug(text, feed), feed).faults
    assert "change 'y'" in fault.message


def test_a_boundary_that_noise_does_not_reach_is_named(compared):
    """The fusion takes 1.41421 for the root of 2, which moves results by some units."""
    text = """g (float[200] x, float[200] edge) => (%s[200] %s)
        <float root = {1.41420996}, float one = {1}, float half = {0.5}> {
        d = Div(x, root)  e = Erf(d)  a = Add(e, one)  m = Mul(x, a)  g = Mul(m, half)
        [decide] y = Greater(g, edge) }"""
    x = np.linspace(-1.5, -1, 200, dtype=np.float32)
    feed, gelu = {"x": x, "edge": x}, parse(text % ("float", "g"), 17)
    fused = ort.InferenceSession(gelu.SerializeToString()).run(None, feed)[0]
    feed["edge"] = fused + (run_onnxruntime(gelu, feed)[0] - fused) / 8
    report = compared(with_bug(text % ("bool", "y"), feed), feed)
    assert report.faults == ()
    assert "boundary at decide" in report.notes[0]


def test_a_boundary_does_not_hide_a_fault_behind_it(compared):
    text = f"""g (float[200,1,1] x, float[200,1,1] d, float[2,3] f) => (float[200,2,3] y)
        {CONSTANTS.replace("int64 one", "float one")} {{ {FOURTH_POWER} {RECIPROCAL}
        whole = Floor(m)  y = Add(whole, z) }}"""
    count = np.arange(1, 201, dtype=np.float32).reshape(200, 1, 1)
    feed = FLOATS | {"x": 3 * count, "d": count}
    report = compared(with_bug(text, feed), feed)
    (fault,) = report.faults
    assert "DivMulFusion" not in fault.optimizers
    assert "boundary" in report.notes[0]


@pytest.mark.parametrize(("kind", "far"), [("float", 10_000), ("float16", 50)])
def test_a_fault_just_past_rounding_is_found(compared, kind, far):
    text = f"""g (float[2,3] f, {kind} far) => (float[2,3] y) {CONSTANTS} {{
        {FOURTH_POWER} away = Cast<to = 1>(far)  twice = Add(far, far)  wide = Cast<to = 1>(twice)
        sum = Add(away, wide)  y = Add(z, sum) }}"""
    feed = FLOATS | {"far": np.array(far, "float32" if kind == "float" else kind)}
    assert [fault.kind for fault in compared(parse(text, 17), feed).faults] == ["optimizer"]


@pytest.mark.parametrize(("largest", "severity"), [(0.5, "warning"), (40, "fault")])
def test_quantizing_float_weights_is_a_fault_only_if_much_is_lost(compared, largest, severity):
    text = """g (float[1,4,8,8] x) => (float[1,4,6,6] y) <float s = {0.05}, uint8 z = {128}> {
        q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  c = Conv(d, w)
        o = QuantizeLinear(c, s, z)  y = DequantizeLinear(o, s, z) }"""
    rng = np.random.default_rng(0)
    w = rng.standard_normal((4, 4, 3, 3), np.float32) / 5
    w[0, 0, 0, 0] = largest
    feed = {"x": rng.standard_normal((1, 4, 8, 8), np.float32)}
    (finding,) = compared(text, feed, weights={"w": w}).findings
    assert (finding.severity, finding.optimizers) == (severity, ("WeightBiasQuantization",))


def test_an_optimizer_that_breaks_the_run(compared):
    model = parse(
        """g (float[2,1] x) => (float[2,3] y)
        <float two = {2}, float eps = {0.001}, float[3] gain = {1, 2, 3}> {
        p = Pow(x, two)  v = ReduceMean<axes = [-1]>(p)  e = Add(v, eps)  s = Sqrt(e)
        n = Div(x, s)  y = Mul(n, gain) }""",
        17,
    )
    feed = {"x": np.ones((2, 1), np.float32)}
    try:
        is_changed(model, feed)
    except Exception:
        (fault,) = compared(model, feed).faults
        assert fault.optimizers == ("SimplifiedLayerNormFusion",)
        assert "onnxruntime fails" in fault.message
    else:
        pytest.skip(f"onnxruntime {ort.__version__} no longer has this fault")


def test_quantizing_for_speed_is_a_warning_with_its_option(compared):
    rng = np.random.default_rng(0)
    weights = ", ".join(map(str, rng.integers(-120, 120, 64 * 32)))
    text = f"""g (float[4,64] x) => (float[4,32] y) <float s = {{0.02}},
        int8[64,32] w = {{{weights}}}> {{ d = DequantizeLinear(w, s)  y = MatMul(x, d) }}"""
    feed = {"x": rng.standard_normal((4, 64), np.float32)}
    (finding,) = compared(with_bug(text, feed, 21), feed).findings
    assert (finding.kind, finding.severity) == ("optimizer", "warning")
    assert "qdq_matmulnbits_accuracy_level" in finding.advice


@pytest.mark.parametrize(
    ("cures", "smallest"),
    [
        (["k"], "k"),
        (["cq"], "cq"),
        (["amz"], "amz"),
        (["bc", "x"], "x"),
        (["d", "t"], "d"),
        ([], ""),
    ],
)
def test_the_smallest_cure_is_found_by_bisection(cures, smallest):
    trials = []

    def is_cured(off):
        trials.append(off)
        return any(set(cure) <= set(off) for cure in cures)

    assert sorted(smallest_cure("abcdefghijklmnopqrstuvwxyz", is_cured)) == list(smallest)
    assert len(trials) < 26
