import numpy as np
import pytest

import onnx_inspect
from onnx_inspect import InspectError, backend
from oracle import assert_same, parse, run_onnxruntime

RNG = np.random.default_rng(0)
LOOP = """g (int64 n, bool go, float[2] x) => (float[2] y, float[t,2] all) <float top = {5}> {
  [repeat] y, all = Loop(TRIPS, CONDITION, x) <body = b (int64 i, bool c, float[2] v)
      => (bool more, float[2] w, float[2] seen) {
    w = Add(v, x)  seen = Neg(w)  peak = ReduceMax<keepdims = 0>(w)  more = Less(peak, top)
  }>
}"""


def agrees(model, **feed):
    assert_same(backend.prepare(model).run(feed), run_onnxruntime(model, feed))


def loop(trips="n", condition="go"):
    return parse(LOOP.replace("TRIPS", trips).replace("CONDITION", condition))


def loop_feed(n, go=True, x=(1, 0.5)):
    return {"n": np.array(n), "go": np.array(go), "x": np.float32(x)}


@pytest.mark.parametrize("trips", ["n", '""'])
@pytest.mark.parametrize(("n", "go"), [(0, True), (2, True), (9, True), (9, False), (-1, True)])
def test_loop(trips, n, go):
    agrees(loop(trips), **loop_feed(n, go))


def test_a_loop_without_a_condition_input_ignores_the_bodys_and_says_so():
    session = onnx_inspect.open(loop(condition='""'), loop_feed(9))
    assert session.resume().reason == "finished"
    assert session.value("y").tolist() == [10, 5]
    assert [(f.kind, f.node) for f in session.debugger.findings] == [("suspicious", "repeat")]


@pytest.mark.parametrize("trips", [2**63 - 1, None])
def test_an_endless_loop_meets_the_limit(trips):
    model = loop("n" if trips else '""')
    stop = onnx_inspect.open(model, loop_feed(trips or 0, x=(0, 0)), max_iterations=20).resume()
    assert (stop.finding.kind, stop.node) == ("error", "repeat")
    assert "after 20 iterations" in stop.finding.message


def test_a_long_loop_that_will_end_is_no_fault_of_the_model():
    with pytest.raises(InspectError, match="--max-iterations"):
        onnx_inspect.open(loop(), loop_feed(21, x=(0, 0)), max_iterations=20).resume()
    session = onnx_inspect.open(loop(), loop_feed(20, x=(0, 0)), max_iterations=20)
    assert session.resume().reason == "finished"


def test_iterations_of_unlike_shapes_do_not_stack():
    model = parse("""g (int64 n, float[1] x) => (y, all) {
      [grow] y, all = Loop(n, "", x) <body = b (int64 i, bool c, v) => (bool c, w, w) {
        w = Concat<axis = 0>(v, x) }> }""")
    finding = onnx_inspect.open(model, {"n": np.array(2), "x": np.float32([1])}).resume().finding
    assert finding.node == "grow"
    assert "float32[2] in the first iteration and float32[3] in iteration 1" in finding.message


@pytest.mark.parametrize("seed", range(12))
def test_scan(seed):
    rng = np.random.default_rng(seed)
    axis, out_axis = rng.integers(-2, 2, 2)
    back, out_back = rng.integers(0, 2, 2)
    model = parse(f"""g (float[3] s, float[a,b] x) => (float[3] y, float[c,d] all) {{
      y, all = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [{axis}],
        scan_input_directions = [{back}], scan_output_axes = [{out_axis}],
        scan_output_directions = [{out_back}],
        body = b (float[3] v, float[3] row) => (float[3] w, float[3] seen) {{
          half = Tanh(v)  w = Add(half, row)  seen = Neg(w) }}> }}""")
    x = np.moveaxis(rng.standard_normal((4, 3), np.float32), 0, axis)
    agrees(model, s=np.float32([1, 2, 3]), x=x)


@pytest.mark.parametrize("direction", [0, 1])
def test_scan_of_opset_8_has_a_batch_and_lengths(direction):
    model = parse(
        f"""g (int64[2] lengths, float[2,3] s, float[2,4,3] x)
      => (float[2,3] y, float[2,4,3] all) {{
      y, all = Scan(lengths, s, x) <num_scan_inputs = 1, directions = [{direction}],
        body = b (float[3] v, float[3] row) => (float[3] w, float[3] seen) {{
          half = Tanh(v)  w = Add(half, row)  seen = Neg(w) }}> }}""",
        opset=8,
    )
    s, x = RNG.standard_normal((2, 3), np.float32), RNG.standard_normal((2, 4, 3), np.float32)
    agrees(model, lengths=np.int64([4, 2]), s=s, x=x)


FUNCTIONS = """<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
g (float[3] x, float low) => (float[3] y, float[3] z) {
  [first] y = local.Outer<slope = 0.5>(x, low)
  [second] z = local.Outer(x)
}
<domain: "local", opset_import: ["" : 18, "local" : 1]>
Outer <slope: float = 0.25> (a, floor) => (b) {
  [call] leaked = local.Inner<alpha: float = @slope>(a)
  [clip] b = Clip(leaked, floor)
}
<domain: "local", opset_import: ["" : 18]>
Inner <alpha> (p) => (q) { [leak] q = LeakyRelu<alpha: float = @alpha>(p) }
"""


def test_functions_with_attributes_defaults_and_omitted_inputs():
    feed = {"x": np.float32([-8, -2, 1]), "low": np.array(-3, np.float32)}
    y, z = backend.prepare(parse(FUNCTIONS)).run(feed)
    assert (y.tolist(), z.tolist()) == ([-3, -1, 1], [-2, -0.5, 1])


def test_a_breakpoint_in_a_function_stops_in_each_call():
    session = onnx_inspect.open(parse(FUNCTIONS))
    session.breakpoints.append(onnx_inspect.Breakpoint(node="leak"))
    paths = [[level.node for level in session.resume().path] for _ in range(3)]
    assert paths == [["first", "call"], ["second", "call"], []]


def test_a_function_that_calls_itself_stops():
    model = parse(FUNCTIONS.replace("LeakyRelu", "local.Inner"))
    assert "calls itself" in onnx_inspect.open(model).resume().finding.message


def test_each_iteration_draws_anew():
    model = parse("""g (int64 n) => (float[t,2] all) {
      all = Loop(n, "") <body = b (int64 i, bool c) => (bool c, float[2] r) {
        r = RandomNormal<shape = [2]>() }> }""")
    assert len(np.unique(backend.prepare(model).run([np.array(4)])[0])) == 8


@pytest.mark.parametrize(
    "node",
    [
        'Loop(n, "", x, x) <body = b (i, c, v, w) => (c, k) { k = Neg(v) }>',
        "Scan(x, x, x) <num_scan_inputs = 1, body = b (v, w, row) => (k) { k = Neg(v) }>",
    ],
)
def test_each_carried_value_needs_an_output(node):
    model = parse(f"g (float[2] x) => (y) <int64 n = {{2}}> {{ y = {node} }}")
    finding = onnx_inspect.open(model).resume().finding
    assert finding.kind == "invalid"
    assert "carries 2 values and has 1 output" in finding.message
