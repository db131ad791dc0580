"""Sizes that tracing froze, where the model runs all the same."""

import numpy as np
import pytest

import onnx_inspect
from onnx_inspect.api.diagnosing import diagnose
from onnx_inspect.api.matching import check_expected
from onnx_inspect.api.rewriting import apply_passes
from oracle import parse

NUMBERS = """<int64 i0 = {0}, int64 i1 = {1}, int64 i4 = {4}, int64 last = {-1},
    int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] four = {4},
    int64[1] twelve = {12}, int64[1] back = {-1}, int64[1] open = {9223372036854775807},
    int64[1] twenty = {20}, int64[2] rows = {2, -1}, float fifth = {0.2},
    int64[3] twice = {1, 1, 2}, float[2,2,1] w = {1, 2, 3, 4}>"""
RESIZE = "s = Shape<end=2>(r) to = Concat<axis=0>(s, twenty) [up] u = Resize(r, , , to)"
SORT = "n = Shape<start=2>(x) sorted, order = TopK(x, n)"
POOL = "[pool] p = AveragePool<kernel_shape=[8], strides=[8]>(x)"


def model(body, output="y", shape="batch,2,time"):
    return parse(f"g (float[{shape}] x) => ({output}) {NUMBERS} {{ {body} }}")


def data(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def findings(proto, *shape, sweep=False):
    inputs = {"x": data(*shape)} if shape else {}
    found = diagnose(onnx_inspect.open(proto, inputs), sweep=sweep).findings
    return [f for f in found if "checker objects" not in f.message]  # To outputs without a type.


FROZEN = [
    ("a = Gather(x, i0) b = Gather(x, i1) y = Add(a, b)", "y", "i1"),
    ("a = Gather(x, i0) y = Relu(a)", "y", "i0"),
    ("s = SplitToSequence(x) a = SequenceAt(s, i0) b = SequenceAt(s, i1) y = Add(a, b)", "y", "i1"),
    ("r = Relu(x) y = Slice(r, zero, twelve, two)", "y", "twelve"),
    ("r = CumSum(x, last) y = Gather<axis=2>(r, i4)", "y", "i4"),
    (f"{POOL} y = Flatten(p)", "y", "pool"),
    (f"r = Conv(x, w) {RESIZE} y = Relu(u)", "y", "twenty"),
    (f"r = Relu(x) {RESIZE} y = Conv(u, w)", "float[batch,2,longer] y", "twenty"),
    ("r = Reshape(x, rows) y = ReduceMax(r, one)", "y", "rows"),
]


@pytest.mark.parametrize(("body", "output", "cause"), FROZEN)
def test_run_warns_of_a_frozen_size(body, output, cause):
    [warning] = findings(model(body, output), 3, 2, 14)
    assert (warning.kind, warning.severity) == ("suspicious", "warning")
    assert warning.causes[0] == cause


@pytest.mark.parametrize(("body", "output"), [case[:2] for case in FROZEN])
def test_a_repair_that_is_named_ends_the_warning(body, output):
    session = onnx_inspect.open(model(body, output), {"x": data(3, 2, 14)})
    [warning] = [f for f in diagnose(session).findings if f.code == "frozen size"]
    if warning.fix:
        apply_passes(session, warning.fix)
    remains = any(f.code == "frozen size" for f in diagnose(session).findings)
    assert remains == (warning.fix is None)


@pytest.mark.parametrize(("body", "output", "cause"), FROZEN)
def test_sweep_finds_what_the_traced_size_hides(body, output, cause):
    found = findings(model(body, output), 2, 2, 8, sweep=True)
    assert cause in [finding.causes[0] for finding in found if finding.code == "frozen size"]


@pytest.mark.parametrize(
    "body",
    [
        "y = Gather<axis=2>(x, i0)",
        "y = Slice(x, zero, one, two)",
        "y = Gather<axis=2>(x, last)",
        "y = Slice(x, two, twelve, two)",
        "y = Slice(x, zero, open, two, two)",
        "y = Slice(x, zero, back, two)",
        "r = Conv(x, w) s = Shape(r) to = Mul(s, twice) y = Resize(r, , , to)",
        "b = Shape<end=1>(x) n = Mul(two, b) to = Concat<axis=0>(n, back) y = Reshape(x, to)",
        "limit = Constant<value_ints=[128]>() s = Slice(x, zero, limit, two) y = Conv(s, w)",
        "y = Slice(x, zero, one, one)",
        "a = Slice(x, zero, four, two) b = Slice(x, four, open, two) y = Concat<axis=2>(b, a)",
        "a = Gather(x, i0) r = Relu(x) y = Sub(r, a)",
        "s = Softmax(x) y = Slice(s, zero, two, two)",
        "y = MaxPool<kernel_shape=[2], strides=[2]>(x)",
        f"{POOL} y = GlobalMaxPool(p)",
        f"r = Relu(x) {RESIZE} y = Conv(u, w)",
        f"r = Conv(x, w) {RESIZE} y = GlobalAveragePool(u)",
        "m = ReduceMax(x, two) y = Squeeze(m, two)",
        f"{SORT} y = Slice(order, zero, four, two)",
        f"{SORT} best = GatherElements<axis=2>(x, order) y = Slice(best, zero, four, two)",
    ],
)
def test_reading_a_part_or_giving_one_size_on_purpose_is_no_finding(body):
    assert not findings(model(body), 3, 2, 14)
    assert not [f for f in findings(model(body), sweep=True) if f.code == "frozen size"]


@pytest.mark.parametrize(("rows", "warns"), [(64, False), (66, False), (128, True)])
def test_a_cut_to_the_length_of_the_positions_is_on_purpose(rows, warns):
    proto = model(f"""limit = Constant<value_ints=[64]>() cut = Slice(x, zero, limit, two)
        table = Constant<value=float[{rows},1] {{{", ".join(["1"] * rows)}}}>()
        s = Shape(cut) n = Gather(s, last) at = Range(i0, n, i1) picked = Gather(table, at)
        y = MatMul(cut, picked)""")
    assert bool(findings(proto, 3, 2, 80)) == warns


def test_a_squeeze_without_axes_warns_only_where_it_drops_a_free_dimension():
    proto = model("m = Slice(x, back, open, two) [drop] y = Squeeze(m)")
    assert not findings(proto, 3, 2, 1)
    [warning] = findings(proto, 3, 2, 5, sweep=True)
    assert warning.causes == ("drop",)
    assert warning.message.startswith("with batch=1")


def test_a_squeeze_is_the_cause_of_the_broadcast_after_it():
    body = "u = Unsqueeze(x, one) [drop] s = Squeeze(u) y = Add(x, s)"
    [fault] = findings(model(body, "float[batch,time,4] y", "batch,time,4"), 2, 1, 4)
    assert (fault.kind, fault.causes[0]) == ("shape", "drop")


def decoder(start, looks_ahead=False, present="present_key"):
    table = ", ".join(str(n / 10) for n in range(40))
    mixing = "ReduceSum(new, one)" if looks_ahead else "Identity(new)"
    return parse(f"""g (float[batch,seq] x, float[batch,past] past_key) => (y, {present})
        <int64 traced = {{5}}, int64 i1 = {{1}}, int64 i0 = {{0}}, int64[1] one = {{1}},
        float[40] table = {{{table}}}> {{
        xs = Shape(x) n = Gather(xs, i1) ps = Shape(past_key) length = Gather(ps, i1)
        count = Range(i0, n, i1) at = Add(count, {start}) p = Gather(table, at) new = Add(x, p)
        {present} = Concat<axis=1>(past_key, new) mixed = {mixing} y = Add(new, mixed) }}""")


def test_sweep_finds_a_frozen_length_of_the_cache():
    [fault] = findings(decoder("traced"), sweep=True)
    assert (fault.kind, fault.severity, fault.causes[0]) == ("mismatch", "fault", "traced")
    assert not findings(decoder("length"), sweep=True)
    assert findings(decoder("traced", present="longer"), sweep=True)[0].causes[0] == "traced"
    assert not findings(decoder("length", looks_ahead=True), sweep=True)


def test_an_odd_size_at_a_skip_connection_is_a_fault_only_if_it_was_given():
    text = """g (float[1,2,time] x) => (y) <float[3] by = {1, 1, 4}> {
        p = MaxPool<kernel_shape=[4], strides=[4]>(x) u = Resize(p, , by) [skip] y = Add(u, x) }"""
    [warning] = findings(parse(text), sweep=True)
    assert (warning.severity, warning.node) == ("warning", "skip")
    assert "time must be a multiple of 4" in warning.message
    assert findings(parse(text), 1, 2, 9, sweep=True)[0].is_fault


def test_a_skip_connection_to_a_frozen_size_stays_a_fault():
    body = f"r = MaxPool<kernel_shape=[4], strides=[4]>(x) {RESIZE} y = Add(u, x)"
    assert {f.kind for f in findings(model(body), 1, 2, 20, sweep=True)} == {"error"}


@pytest.mark.parametrize(
    ("body", "right", "cause"),
    [
        (f"{POOL} y = Mul(x, p)", lambda x: x * x.mean(2, keepdims=True), "pool"),
        (f"r = Relu(x) {RESIZE} y = Neg(u)", lambda x: -x.clip(0).repeat(2, 2), "twenty"),
        ("s = ReduceSum(x, two) y = Mul(s, fifth)", lambda x: x.mean(2, keepdims=True), "fifth"),
        ("r = Neg(x) y = Gather<axis=2>(r, i4)", lambda x: -x[..., -1], "i4"),
        ("r = Slice(x, zero, four, two) y = ReduceMax(r)", lambda x: x.max(keepdims=True), "four"),
    ],
)
def test_a_constant_is_the_cause_only_if_another_size_explains_the_saved_values(body, right, cause):
    x = data(3, 2, 14)
    x[0, 0, -1] = 9
    session = onnx_inspect.open(model(body), {"x": x})
    [fault] = check_expected(session, {"y": right(x)}).faults
    assert (fault.code, fault.causes) == ("frozen size", (cause,))
    [other] = check_expected(session, {"y": right(x) + 1}).faults
    assert other.code != "frozen size"


def test_saved_values_name_the_loop_that_loses_a_row():
    body = "a = Gather(x, zero) b = Gather(x, one) c = Concat<axis=0>(a, b) y = Neg(c)"
    x = data(3, 2, 4)
    [fault] = check_expected(onnx_inspect.open(model(body), {"x": x}), {"y": -x}).faults
    assert fault.causes == ("one",)
    assert "loop that was traced" in fault.explanation


def test_saved_values_find_a_frozen_length_of_the_cache():
    inputs = {"x": data(1, 2), "past_key": data(1, 9)}
    right = 2 * (inputs["x"] + np.float32([0.9, 1.0]))
    [fault] = check_expected(onnx_inspect.open(decoder("traced"), inputs), {"y": right}).faults
    assert fault.causes == ("traced",)
    assert "9 (past) in place of the 5" in fault.explanation
