import random

import numpy as np
import pytest

import onnx_inspect
from onnx_inspect import Breakpoint, InspectError
from onnx_inspect.progress import Cancelled, watching
from oracle import assert_same, parse, run_onnxruntime
from samples import sample

X = np.float32([[1, 1, 1, 1], [-3, -3, -3, 2], [2, 0, 1, 0]])


@pytest.fixture
def session():
    return onnx_inspect.open(sample("control_flow"), {"x": X})


def place(stop):
    return stop.node, [(level.graph, level.iteration) for level in stop.path]


def opened(body, signature="(float[2] x) => (y)", x=(1, 4), **options):
    return onnx_inspect.open(parse(f"g {signature} {{ {body} }}"), {"x": np.float32(x)}, **options)


def test_into_over_and_out(session):
    assert (session.stop.reason, session.stop.node) == ("start", "shape")
    assert place(session.run_to("recur")) == ("recur", [])
    assert place(session.step()) == ("pick", [("body", 0)])
    session.run_to("choose")
    assert place(session.step()) == ("squash", [("body", 0), ("then_branch", None)])
    assert place(session.step_out()) == ("keep", [("body", 0)])
    assert place(session.back_over()) == ("choose", [("body", 0)])
    assert place(session.step_over()) == ("keep", [("body", 0)])
    assert session.step_out().reason == "finished"
    assert_same(session.outputs().values(), run_onnxruntime(sample("control_flow"), {"x": X}))


def test_back_retraces_every_step_with_its_values(session):
    def state():
        stop = session.stop
        return place(stop), session.value("row").tolist() if stop.path else None

    trail = []
    while session.stop.reason != "finished":
        trail.append(state())
        session.step()
    assert trail[-2] == (("go_on", [("body", 2)]), X[2].tolist())
    for expected in reversed(trail):
        session.back()
        assert state() == expected


@pytest.mark.parametrize(
    ("point", "stops"),
    [
        (Breakpoint(node="shape"), [("shape", None)]),
        (Breakpoint(op="Tanh"), [("squash", 0), ("squash", 2)]),
        (Breakpoint(pattern="cl*"), [("clip", 1)]),
        (Breakpoint(iteration=1), [("pick", 1)]),
        (Breakpoint(node="add", iteration=2), [("add", 2)]),
        (Breakpoint(node="pick", condition="y < 0"), [("pick", 1)]),
        (Breakpoint(node="pick", condition="abs(row).max() == 2"), [("pick", 2)]),
        (Breakpoint(condition="row[0] == 2"), [("pick", 2)]),
        (Breakpoint(node="recur"), [("recur", None)]),
    ],
    ids=str,
)
def test_breakpoints(session, point, stops):
    session.breakpoints.append(point)
    seen = []
    while (stop := session.resume()).reason == "breakpoint":
        seen.append((stop.node, stop.path[0].iteration if stop.path else None))
    assert (seen, stop.reason) == (stops, "finished")


def test_a_failing_node_stops_the_run_with_its_inputs_open():
    session = onnx_inspect.open(sample("index_past_table"))
    for _ in range(2):
        stop = session.resume()
        assert (stop.reason, stop.node, stop.finding.kind) == ("fault", "lookup", "error")
    assert session.value("row") == 7
    with pytest.raises(InspectError, match="since lookup fails"):
        session.value("y")
    assert session.back().node == "shift"


@pytest.mark.parametrize(
    ("name", "kind", "node"),
    [("nan_in_norm", "non-finite", "/norm/Sqrt"), ("integer_overflow", "overflow", "area")],
)
def test_the_run_can_go_on_after_a_nan_or_an_overflow(name, kind, node):
    session = onnx_inspect.open(sample(name))
    stop = session.resume()
    assert (stop.finding.kind, stop.node) == (kind, node)
    assert session.resume().reason == "finished"
    session.restart()
    session.breakpoints.append(Breakpoint(non_finite=True))
    reason = session.resume(through_faults=True).reason
    assert reason == ("breakpoint" if kind == "non-finite" else "finished")


def test_a_value_runs_only_what_it_depends_on():
    ran = []

    @onnx_inspect.kernel("Neg")
    def neg(x):
        ran.append(x.tolist())
        return -x

    session = opened("a = Neg(x) b = Sqrt(x) c = Neg(b) y = Add(a, c)", kernels=[neg])
    assert session.value("c").tolist() == [-1, -2]
    assert session.value("y").tolist() == [-2, -6]
    assert (ran, session.stop.reason) == ([[1, 2], [1, 4]], "start")


def test_a_value_inside_a_body_that_has_not_run(session):
    assert session.value("row").tolist() == X[2].tolist()
    assert session.value("clipped").shape == (4,)
    with pytest.raises(InspectError, match="does not run on these inputs"):
        onnx_inspect.open(sample("control_flow"), {"x": X[:1]}).value("clipped")


@pytest.mark.parametrize(
    ("name", "words"), [("stats", "did you mean 'states'"), ("length", "is called 'count'")]
)
def test_an_unknown_name(session, name, words):
    with pytest.raises(InspectError, match=words):
        session.value(name)


@pytest.mark.parametrize("name", ["x", "recurrence", "states"])
def test_values_are_read_only(session, name):
    with pytest.raises(ValueError, match="read-only"):
        session.value(name)[0] = 0


def test_an_override_cuts_off_the_future_and_can_be_undone(session):
    session.resume()
    before = session.outputs()
    session.restart()
    session.breakpoints.append(Breakpoint(node="test", iteration=1))
    session.resume()
    session.breakpoints.clear()
    session.debugger.override("row", np.float32([5, 6, 7, 8]))
    assert place(session.stop) == ("mix", [("body", 1)])
    session.resume()
    changed = np.float32([X[0], [5, 6, 7, 8], X[2]])
    assert_same(session.outputs().values(), run_onnxruntime(sample("control_flow"), {"x": changed}))
    session.debugger.undo_override()
    session.resume()
    assert_same(session.outputs().values(), before.values(), tolerance=0)


def test_an_override_gets_past_a_failing_node():
    session = onnx_inspect.open(sample("index_past_table"), {"x": X})
    session.resume()
    session.debugger.override("embedded", np.ones(4, np.float32))
    assert session.resume().reason == "finished"
    np.testing.assert_array_equal(session.value("y"), X + 1)


def test_a_cancelled_run_goes_on_where_it_stopped(session):
    ticks = iter(range(100))

    def cancel(task, done, total):
        if next(ticks) == 12:
            raise Cancelled

    with watching(cancel), pytest.raises(Cancelled):
        session.resume()
    assert session.stop.path
    session.resume()
    assert_same(session.outputs().values(), run_onnxruntime(sample("control_flow"), {"x": X}))


@pytest.mark.parametrize("seed", range(10))
def test_no_sequence_of_moves_changes_the_result(seed):
    rng, x = random.Random(seed), np.tile(X, (2, 1))
    session = onnx_inspect.open(sample("control_flow"), {"x": x}, memory=0)
    moves = ["step"] * 4 + ["step_over", "step_out", "back", "back_over", "restart"]
    for _ in range(60):
        getattr(session, rng.choice(moves))()
        name = rng.choice(["total", "before", "state", "count", "mixed", "recurrence"])
        value = session.value(name)
        if rng.random() < 0.2:
            session.debugger.override(name, value + 1)
            session.step()
            session.debugger.undo_override()
    session.resume()
    assert_same(session.outputs().values(), run_onnxruntime(sample("control_flow"), {"x": x}))


@pytest.mark.parametrize(
    ("body", "node", "words"),
    [
        ("[use] y = Add(x, ghost)", "use", "nothing defines 'ghost'"),
        ("[p] a = Add(x, y) [q] y = Neg(a)", "p", "cycle"),
        ("y = Neg(x) [again] y = Abs(x)", "again", "'y' is already defined"),
    ],
)
def test_a_broken_graph_opens_and_stops_at_the_break(body, node, words):
    finding = opened(body).resume().finding
    assert (finding.kind, finding.node) == ("invalid", node)
    assert words in finding.message


def test_an_unsorted_graph_runs():
    assert opened("y = Neg(a) a = Sqrt(x)").value("y").tolist() == [-1, -2]


def test_a_kernel_from_a_users_file(tmp_path):
    (file := tmp_path / "mine.py").write_text(
        "from onnx_inspect import kernel\n"
        "@kernel('Scale', domain='com.example')\n"
        "def scale(x, *, factor):\n"
        "    return x * factor\n"
    )
    x = np.float32([[-1, 2, 3]])
    session = onnx_inspect.open(sample("unknown_operator"), {"x": x}, kernels=[file])
    assert session.value("y").tolist() == [[0, 4, 6]]
    file.write_text("raise RuntimeError('typo')")
    with pytest.raises(InspectError, match=r"mine\.py: RuntimeError: typo"):
        onnx_inspect.open(sample("unknown_operator"), kernels=[file])


def test_an_attribute_is_never_ignored():
    scale = onnx_inspect.kernel("Scale", domain="com.example")(lambda x: x)
    finding = onnx_inspect.open(sample("unknown_operator"), kernels=[scale]).resume().finding
    assert finding.kind == "unsupported"
    assert "factor" in finding.message


ODD_OUTPUTS = """e = Slice(x, zero, zero)  s = Cast<to = 8>(x)  q = SequenceConstruct(x, x)
    n = Size(x)  b = IsNaN(x)  [last] y = Exp(x)"""


@pytest.mark.parametrize("condition", ["abs(y).max() > 50", "y[1] > 50", "-y < -50"])
def test_a_condition_passes_over_outputs_that_it_does_not_fit(condition):
    session = opened(ODD_OUTPUTS, "(float[2] x) => (y) <int64[1] zero = {0}>")
    session.breakpoints.append(Breakpoint(condition=condition))
    assert session.resume().node == "last"


@pytest.mark.parametrize("condition", ["y.maxx() > 1", "abss(y) > 1", "`nothing` > y"])
def test_a_typo_in_a_condition_is_reported(condition):
    session = opened(ODD_OUTPUTS, "(float[2] x) => (y) <int64[1] zero = {0}>")
    session.breakpoints.append(Breakpoint(condition=condition))
    with pytest.raises(InspectError, match=r"maxx|abss|nothing"):
        session.resume()
