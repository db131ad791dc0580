"""Healthy models on which the two sides rightly differ, or that are awkward to hand over."""

import numpy as np
import onnx
import pytest

from onnx_inspect import kernel
from samples import sample

RNG = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return RNG.standard_normal(shape).astype(dtype)


def case(name, text, inputs=None, **options):
    return pytest.param(text, inputs, options, id=name)


THIRDS = """g (float[200] x, float[200] d) => (RESULT) <float one = {1}, float three = {3}> {
    r = Div(one, d)  m = Mul(r, x)  DECISION }"""
COUNT = np.arange(1, 201, dtype=np.float32)

CASES = [
    case(
        "random values decide a shape",
        "g (float[50] x) => (int64[1,?] y) {r = RandomNormalLike(x) k = Less(r, x) y = NonZero(k)}",
    ),
    case(
        "random draws in a loop",
        """g (float[5] x) => (float[5] y) <int64 n = {4}, bool go = {1}> {
        y = Loop(n, go, x) <body = b (int64 i, bool c, float[5] s) => (bool d, float[5] t) {
            d = Identity(c)  r = RandomUniformLike(s)  t = Add(s, r) }> }""",
    ),
    case("Bernoulli", "g (float[50] x) => (float[50] y) { p = Sigmoid(x)  y = Bernoulli(p) }"),
    case(
        "Dropout in training mode",
        """g (float[4,50] x) => (float[4,50] y) <float ratio = {0.5}, bool on = {1}> {
        a = Relu(x)  d = Dropout(a, ratio, on)  y = Neg(d) }""",
    ),
    case(
        "an old Dropout's unread mask",
        "g (float[9] x) => (float[9] y) { y, mask = Dropout(x) }",
        opset=9,
    ),
    case(
        "ties in TopK and ArgMax",
        """g (float[3,400] x) => (int64[3,50] i, int64[3,1] j) <int64[1] k = {50}> {
        r = Round(x)  v, i = TopK<sorted = 0>(r, k)  j = ArgMax<axis = 1>(r) }""",
    ),
    *(
        case(
            f"a fusion tips {decision.split()[2]}",
            THIRDS.replace("RESULT", result).replace("DECISION", decision),
            {"x": 3 * COUNT, "d": COUNT},
        )
        for result, decision in [
            ("float[200] y", "y = Floor(m)"),
            ("int64[200] y", "y = Cast<to=7>(m)"),
            ("int64[1,?] y", "k = Less(m,three)  y = NonZero(k)"),
        ]
    ),
    *(
        case(
            f"a fusion's rounding is magnified {name}",
            THIRDS.replace("RESULT", "float[200] y").replace("DECISION", decision),
            {"x": 3 * COUNT, "d": COUNT},
        )
        for name, decision in [
            ("by cancelling", "y = Sub(m, three)"),
            ("by a remainder", "y = Mod<fmod = 1>(m, one)"),
            (
                "in a branch",
                """go = Less(one, three)  y = If(go) <
                then_branch = yes () => (float[200] p) { p = Floor(m) },
                else_branch = no () => (float[200] q) { q = Neg(x) }>""",
            ),
            (
                "in a loop",
                """y = Scan<num_scan_inputs = 2, body = b (float u, float v) => (float t)
                <float unit = {1}> { i = Div(unit, v)  p = Mul(i, u)  t = Floor(p) }>(x, d)""",
            ),
        ]
    ),
    case(
        "a long convolution",
        "g (float[1,4096,3,3] x) => (float[1,4,1,1] y) { y = Conv(x, w) }",
        {"x": np.full((1, 4096, 3, 3), 0.7, np.float32)},
        weights={"w": np.full((4, 4096, 3, 3), 0.1, np.float32)},
    ),
    case(
        "a chaotic recurrence",
        "g (float[100,1,8] x) => (float[100,1,1,32] y) { y = GRU<hidden_size = 32>(x, w, r) }",
        weights={"w": normal(1, 96, 8), "r": 2 * normal(1, 96, 32)},
    ),
    case(
        "interpolating bytes",
        """g (uint8[1,1,4,4] x) => (uint8[1,1,8,8] y) <float[4] s = {1, 1, 2, 2}> {
        y = Resize<mode = "linear">(x, , s) }""",
        {"x": np.arange(0, 160, 10, np.uint8).reshape(1, 1, 4, 4)},
    ),
    case(
        "quantizing halves",
        "g (float[256] x) => (uint8[256] y) <float s = {0.1}> { y = QuantizeLinear(x, s) }",
        {"x": ((np.arange(256) + 0.5) * 0.1).astype(np.float32)},
    ),
    case(
        "a quantized average between two steps",
        """g (float[1,8,16,16] x) => (float[1,8,8,8] y) <float s = {0.03125}, uint8 z = {127}> {
        q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)
        p = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(d)
        o = QuantizeLinear(p, s, z)  y = DequantizeLinear(o, s, z) }""",
    ),
    case(
        "float16 layers",
        """g (float16[8,256] x) => (float16[8,64] y) {
        a = MatMul(x, w)  b = Tanh(a)  s = Softmax(a)  d = Sub(b, s)
        y = LayerNormalization(d, gain) }""",
        weights={"w": normal(256, 64, dtype=np.float16), "gain": normal(64, dtype=np.float16)},
    ),
    case(
        "float16 on boundaries",
        """g (float16[999] x) => (float16[999] y, int32[999] k) {
        a = Mul(x, x)  b = Add(a, x)  y = Floor(b)  k = Cast<to = 6>(b) }""",
        {"x": 30 * normal(999, dtype=np.float16)},
    ),
    case(
        "a sum that cancels",
        "g (float[512] x) => (float[1] y) { m = ReduceMean(x)  d = Sub(x, m)  y = ReduceSum(d) }",
    ),
    case(
        "a long sum",
        "g (float[n] x) => (float[1] y) { y = ReduceSum(x) }",
        {"x": np.full(500_000, 0.1, np.float32)},
    ),
    case(
        "normalizing a blank image",
        "g (float[1,2,50,50] x) => (float[1,2,50,50] y) { y = InstanceNormalization(x, s, s) }",
        {"x": np.full((1, 2, 50, 50), 0.7, np.float32)},
        weights={"s": normal(2)},
    ),
    case("a long DFT", "g (float[1,1000,1] x) => (float[1,1000,2] y) { y = DFT(x) }", opset=17),
    case(
        "the tail of Sigmoid",
        "g (float[50] x) => (float[50] y) { s = Sigmoid(x)  y = Mul(s, x) }",
        {"x": normal(50) - 14},
    ),
    case(
        "outputs that no node makes",
        "g (float[0,3] x) => (float[0,3] x, float[2] w) <float[2] w = {1, 2}> { unread = Abs(x) }",
    ),
    case(
        "Resize in a body, to sizes from outside",
        """g (float[1,1,2,2] x, int64[4] sizes) => (float[1,1,4,4] y) <bool go = {1}> { y = If(go) <
        then_branch = yes () => (float[1,1,4,4] p) { p = Resize(x, , , sizes) },
        else_branch = no () => (float[1,1,4,4] q) { q = Resize(x, , , sizes) }> }""",
        {"sizes": np.array([1, 1, 4, 4])},
    ),
    case(
        "strings, sequences and narrow types",
        """g (float[4,3] x) => (string[4,3] s, seq(float[1,3]) rows, bfloat16[4,3] b) {
        s = Cast<to = 8>(x)  rows = SplitToSequence(x)  b = Cast<to = 16>(x) }""",
    ),
    case(
        "a narrow type beside a string input",
        """g (float[2] x, string[2] s) => (string[2] t, bfloat16[2] b) {
        t = Identity(s)  b = Cast<to = 16>(x) }""",
    ),
    case(
        "a function and a map",
        """<ir_version: 10, opset_import: ["" : 18, "ai.onnx.ml" : 1, "local" : 1]>
        g (float[2,2] x) => (seq(map(int64, float)) y) {
            a = local.F<k = 0.3>(x)  y = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 5]>(a) }
        <domain: "local", opset_import: ["" : 18]>
        F <k> (a) => (b) { t = Tanh(a)  b = LeakyRelu<alpha: float = @k>(t) }""",
    ),
]


@pytest.mark.parametrize(("text", "inputs", "options"), CASES)
def test_no_fault(compared, text, inputs, options):
    report = compared(text, inputs, **options)
    assert report.faults == ()
    assert report.nodes
    assert all(row.status != "unchecked" for row in report.nodes.values())


HALVES = (
    "x = Cast<to = 10>(n)  h = Constant<value = float16 {11878}>()  a = Mul(x, h)  b = Add(a, x)"
)
AROUND = {
    "If": """g (int32[999] n) => (TYPE y) <bool go = {1}> { y = If(go) <
        then_branch = yes () => (TYPE p) { BODY }, else_branch = no () => (TYPE p) { BODY }> }""",
    "function": """<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        g (int32[999] n) => (TYPE y) { y = local.F(n) }
        <domain: "local", opset_import: ["" : 18]> F (n) => (p) { BODY }""",
    "Loop": """g (int32[999] n) => (TYPE y) <int64 two = {2}, bool yes = {1}> {
        all = Loop(two, yes) <
        body = b (int64 i, bool go) => (bool on, TYPE p) { on = Identity(go)  BODY }>
        first = Constant<value = int64 {0}>()  y = Gather(all, first) }""",
}


@pytest.mark.parametrize("around", AROUND)
@pytest.mark.parametrize(
    ("kind", "decision"),
    [
        ("int32[999]", "p = Cast<to = 6>(b)"),
        ("float[999]", "c = Cast<to = 1>(b)  p = Floor(c)"),
        ("int64[1,?]", "r = Round(b)  k = Less(b, r)  p = NonZero(k)"),
    ],
)
def test_a_boundary_inside_a_body(compared, around, kind, decision):
    """In place, onnxruntime keeps `b` in float32. Cut out and watched, it rounds it to float16."""
    text = AROUND[around].replace("TYPE", kind).replace("BODY", f"{HALVES}  {decision}")
    assert compared(text, {"n": np.arange(999, dtype=np.int32)}).faults == ()


def test_a_loop_whose_sizes_change_keeps_those_that_an_operator_needs(compared):
    text = """<ir_version: 9, opset_import: ["" : 17, "com.microsoft" : 1]>
    g (int32[1,1] first, float[8] gain) => (int32[1,?] y, float[3] sums) <int64 n = {3}> {
        y, sums = Loop(n, , first) <body = b (int64 i, bool c, int32[1,?] ids)
            => (bool d, int32[1,?] more, float sum) {
            d = Identity(c)  more = Concat<axis = 1>(ids, first)
            e, m = com.microsoft.EmbedLayerNormalization(ids, , words, places, , gain, gain)
            sum = ReduceMax<keepdims = 0>(e) }> }"""
    weights = {"words": normal(10, 8), "places": normal(16, 8)}
    report = compared(text, {"first": [[3]]}, weights=weights)
    assert report.faults == ()
    assert "gave no result" not in str(report.notes)


@pytest.mark.parametrize("name", ["conv_net", "transformer_block", "control_flow", "gathers"])
def test_a_healthy_sample(compared, name):
    report = compared(onnx.load(sample(name)))
    assert report.faults == ()
    assert all(output.unoptimized.relative < 1e-5 for output in report.outputs)


@pytest.mark.parametrize(("kind", "severity"), [("float", "warning"), ("float16", "fault")])
def test_a_nan_that_hangs_on_the_last_digit(compared, kind, severity):
    """Our Neg is off by one unit in one place, as another right kernel could be."""

    def negate(x):
        return np.where(x == 1, np.nextafter(-x, -2 * x), -x)

    text = f"""g ({kind}[2] x, {kind}[2] b) => ({kind}[2] y) {{
        n = Neg(x)  d = Add(n, b)  [root] y = Sqrt(d) }}"""
    kernels = [kernel("Neg")(negate)]
    (found,) = compared(text, {"x": [1, 3], "b": [1, 7]}, kernels=kernels).findings
    assert (found.kind, found.node, found.severity) == ("non-finite", "root", severity)
    (found,) = compared(text, {"x": [1, 3], "b": [0, 7]}, kernels=kernels).findings
    assert found.is_fault
