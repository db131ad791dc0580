"""Numbers that shapes cannot settle: declined alone, and read as results or the user say."""

import json

import numpy as np
import onnx
import pytest

import onnx_inspect
from onnx_inspect import InspectError
from onnx_inspect.cli import main
from onnx_inspect.model.export import to_proto
from oracle import assert_same, parse, run_onnxruntime

PASS = "unbake-dims"
TRACED = 6


def traced(nodes, rank=3, tied=True):
    """`r` is the input, behind a Reshape that tells the traced length if it is `tied`."""
    first = "r = Reshape(x, to)" if tied else "r = Identity(x)"
    return parse(f"""g (float[2,seq,4] x) => (float[{",".join("?" * rank)}] y)
        <int64[3] to = {{2, {TRACED}, 4}}, int64[1] a0 = {{0}}, int64[1] a1 = {{1}},
        int64[1] a2 = {{2}}, int64[1] n = {{6}}, int64[1] last = {{5}}, int64[1] half = {{3}},
        float six = {{6}}, float five = {{5}}, float sixth = {{0.16666667}},
        float root = {{2.4494898}}> {{ {first}  {nodes} }}""")


def sample(length, seed=0):
    return np.random.default_rng(seed).normal(size=(2, length, 4)).astype(np.float32)


def repaired(model, meant, length=9):
    x = sample(length)
    session = onnx_inspect.open(model, {"x": x})
    report = onnx_inspect.apply_passes(session, PASS, expected={"y": meant(x).astype(np.float32)})
    assert not report.faults
    return session


def assert_computes(session, meant):
    model = to_proto(session.revision)
    onnx.checker.check_model(model, full_check=True)
    for x in sample(7, 1), sample(14, 2):
        assert_same(run_onnxruntime(model, {"x": x}), [meant(x).astype(np.float32)], 1e-5)


SUM = "s = ReduceSum(r, a1) "
# The nodes, the words that name the number, what it may stand for, and what it is if it stays.
DOUBTS = {
    "a divisor": (
        SUM + "y = Div(s, six)",
        "the number 6",
        lambda x: x.mean(1, keepdims=True),
        lambda x: x.sum(1, keepdims=True) / 6,
    ),
    "a factor before the sum": (
        "s = Mul(sixth, r)  y = ReduceSum(s, a1)",
        "the factor 0.166667",
        lambda x: x.mean(1, keepdims=True),
        lambda x: x.sum(1, keepdims=True) / 6,
    ),
    "the divisor of a variance": (
        "s = ReduceSumSquare(r, a1)  y = Div(s, five)",
        "the number 5",
        lambda x: (x**2).sum(1, keepdims=True) / (x.shape[1] - 1),
        lambda x: (x**2).sum(1, keepdims=True) / 5,
    ),
    "a root": (
        "y = Div(r, root)",
        "the number 2.44949",
        lambda x: x / np.sqrt(x.shape[1]),
        lambda x: x / np.sqrt(6),
    ),
    "an offset": ("y = Sub(six, r)", "the number 6", lambda x: x.shape[1] - x, lambda x: 6 - x),
    "a stored fill": (
        f"w = Constant<value = float[6,1] {{{', '.join(['0.16666667'] * 6)}}}>()  y = Mul(r, w)",
        "the factor 0.166667",
        lambda x: x / x.shape[1],
        lambda x: x / 6,
    ),
    "a computed fill": (
        "d = Shape(r)  w = ConstantOfShape<value = float[1] {6}>(d)  y = Add(r, w)",
        "the number 6",
        lambda x: x + x.shape[1],
        lambda x: x + 6,
    ),
    "the last index": (
        "y = Gather<axis = 1>(r, last)",
        "the index 5",
        lambda x: x[:, -1:],
        lambda x: x[:, 5:6],
    ),
    "a list of indices": (
        "all = Constant<value_ints = [0, 1, 2, 3, 4, 5]>()  y = Gather<axis = 1>(r, all)",
        "indices up to 5",
        lambda x: x,
        lambda x: x[:, :6],
    ),
    "the end of a Slice": (
        "y = Slice(r, a1, n, a1)",
        "the end 6",
        lambda x: x[:, 1:],
        lambda x: x[:, 1:6],
    ),
    "the middle": (
        "y = Slice(r, a0, half, a1)",
        "the end 3",
        lambda x: x[:, : x.shape[1] // 2],
        lambda x: x[:, :3],
    ),
    "a Slice that a frozen Reshape follows": (
        "s = Slice(r, a0, n, a1)  y = Reshape(s, to)",
        "the end 6",
        lambda x: x,
        lambda x: x[:, :6],
    ),
    "the size of a Resize": (
        "big = Constant<value_ints = [2, 12, 4]>()  y = Resize(r, , , big)",
        "the size 12",
        lambda x: x.repeat(2, 1),
        None,
    ),
    "the window of a pool": (
        "t = Transpose<perm = [0, 2, 1]>(r)  y = AveragePool<kernel_shape = [6], strides = [6]>(t)",
        "the window 6",
        lambda x: x.mean(1)[..., None],
        None,
    ),
    "a start that is counted from the end": (
        "back = Constant<value_ints = [-6]>()  end = Constant<value_ints = [9223372036854775807]>()"
        "  y = Slice(r, back, end, a1)",
        "the start -6",
        lambda x: x,
        lambda x: x[:, -6:],
    ),
    "an index that is counted from the end": (
        "back = Constant<value_ints = [-6]>()  y = Gather<axis = 1>(r, back)",
        "the index -6",
        lambda x: x[:, :1],
        lambda x: x[:, -6:-5],
    ),
    "the step of a Slice": (
        "end = Constant<value_ints = [9223372036854775807]>()  y = Slice(r, a0, end, a1, last)",
        "the step 5",
        lambda x: x[:, [0, -1]],
        lambda x: x[:, ::5],
    ),
    "an exponent": (
        "s = Sigmoid(r)  y = Pow(s, six)",
        "the number 6",
        lambda x: (1 + np.exp(-x)) ** -x.shape[1],
        lambda x: (1 + np.exp(-x)) ** -6,
    ),
    "the value of a Pad": (
        "pads = Constant<value_ints = [0, 0, 0, 0, 0, 1]>()  y = Pad(r, pads, six)",
        "the number 6",
        lambda x: np.pad(x, [(0, 0), (0, 0), (0, 1)], constant_values=x.shape[1]),
        lambda x: np.pad(x, [(0, 0), (0, 0), (0, 1)], constant_values=6),
    ),
    "a smoothed mean": (
        SUM + "seven = Constant<value_float = 7.0>()  y = Div(s, seven)",
        "the number 7",
        lambda x: x.sum(1, keepdims=True) / (x.shape[1] + 1),
        lambda x: x.sum(1, keepdims=True) / 7,
    ),
    "the count of a sample's elements": (
        "count = Constant<value_float = 24.0>()  y = Div(r, count)",
        "the number 24",
        lambda x: x / x[0].size,
        lambda x: x / 24,
    ),
    "a logarithm": (
        "log = Constant<value_float = 1.7917595>()  y = Mul(r, log)",
        "the factor 1.79176",
        None,
        lambda x: x * np.log(6),
    ),
    "a square": (
        SUM + "square = Constant<value_float = 36.0>()  y = Div(s, square)",
        "the number 36",
        None,
        lambda x: x.sum(1, keepdims=True) / 36,
    ),
    "a slope": (
        "y = LeakyRelu<alpha = 0.16666667>(r)",
        "the alpha 0.166667,",
        None,
        lambda x: np.maximum(x, x / 6),
    ),
    "half of the largest": (
        "y, places = TopK<axis = 1>(r, half)",
        "the 3 in entry 0",
        lambda x: -np.sort(-x, 1)[:, : x.shape[1] // 2],
        lambda x: -np.sort(-x, 1)[:, :3],
    ),
    "padding up to a length": (
        "pads = Constant<value_ints = [0, 0, 0, 0, 26, 0]>()  y = Pad(r, pads)",
        "the padding 26 of axis 1, up to 32,",
        None,
        lambda x: np.pad(x, [(0, 0), (0, 26), (0, 0)]),
    ),
    "a diagonal": (
        "k = Constant<value_int = -2>()  y = Trilu(r, k)",
        "the diagonal -2",
        None,
        lambda x: np.triu(x, -2),
    ),
    "a scale that gives a whole length": (
        "by = Constant<value_floats = [1.0, 1.5, 1.0]>()  y = Resize(r, , by)",
        "the scale 1.5",
        None,
        None,
    ),
    "a count of copies": (
        "to3 = Concat<axis = 0>(a1, a1, n)  y = Tile(r, to3)",
        "the 6 in entry 2",
        lambda x: np.tile(x, x.shape[1]),
        lambda x: np.tile(x, 6),
    ),
}


@pytest.mark.parametrize("name", DOUBTS)
def test_a_number_in_doubt_is_named_and_nothing_changes(name):
    nodes, words, *_ = DOUBTS[name]
    session = onnx_inspect.open(traced(nodes))
    with pytest.raises(InspectError, match=f"{words} .*may be meant as it is.*--expected"):
        onnx_inspect.apply_passes(session, PASS)
    for match in onnx_inspect.list_passes(session, PASS)[PASS].matches:
        with pytest.raises(InspectError, match=words):
            onnx_inspect.apply_match(session, match)
    assert not session.history.done


@pytest.mark.parametrize("name", DOUBTS)
def test_the_expected_results_settle_it_either_way(name):
    nodes, _, *meanings = DOUBTS[name]
    for meant in filter(None, meanings):
        assert_computes(repaired(traced(nodes), meant), meant)


@pytest.mark.parametrize(
    "name", ["a divisor", "a root", "the last index", "the end of a Slice", "the window of a pool"]
)
def test_they_settle_it_with_nothing_else_to_tie(name):
    nodes, _, meant, _ = DOUBTS[name]
    assert_computes(repaired(traced(nodes, tied=False), meant), meant)


@pytest.mark.parametrize(("name", "length"), [("a divisor", TRACED), ("the end of a Slice", 4)])
def test_results_that_fit_both_readings_settle_nothing(name, length):
    nodes, _, meant, _ = DOUBTS[name]
    with pytest.raises(InspectError, match="larger than it was traced"):
        repaired(traced(nodes), meant, length)


def test_an_output_that_is_declared_with_the_number_does_not_settle_it():
    model = traced(SUM + "copies = Concat<axis = 0>(a1, n, a1)  y = Tile(s, copies)")
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = TRACED
    with pytest.raises(InspectError, match="the 6 in entry 1"):
        onnx_inspect.apply_passes(onnx_inspect.open(model), PASS)

    def meant(x):
        return x.sum(1, keepdims=True).repeat(x.shape[1], 1)

    assert_computes(repaired(model, meant), meant)


def test_a_quarter_of_the_length_is_settled():
    model = traced("y = Slice(r, a0, half, a1)")
    model.graph.initializer[0].int64_data[1] = 12

    def meant(x):
        return x[:, : x.shape[1] // 4]

    assert_computes(repaired(model, meant, 17), meant)


def test_results_show_up_a_number_that_cannot_be_rebuilt():
    with pytest.raises(InspectError, match="no reading of its sizes reproduces"):
        repaired(traced(DOUBTS["a logarithm"][0]), lambda x: x * np.log(x.shape[1]))


def test_the_factor_of_a_gemm_is_in_doubt():
    nodes = "s = ReduceSum<keepdims = 0>(r, a1)  y = Gemm<alpha = 0.16666667, transB = 1>(s, s)"
    with pytest.raises(InspectError, match=r"the alpha 0\.166667"):
        onnx_inspect.apply_passes(onnx_inspect.open(traced(nodes, rank=2)), PASS)


def test_results_that_fit_no_reading_are_refused():
    with pytest.raises(InspectError, match="no reading of its sizes reproduces"):
        repaired(traced(DOUBTS["a divisor"][0]), lambda x: x.max(1, keepdims=True))


def test_an_adaptive_pool_is_never_kept_on_results_that_cannot_tell():
    nodes = "t = Transpose<perm = [0, 2, 1]>(r)  y = MaxPool<kernel_shape = [3], strides = [3]>(t)"

    def plain(x):
        return x[:, : x.shape[1] // 3 * 3].reshape(2, -1, 3, 4).max(2).transpose(0, 2, 1)

    with pytest.raises(InspectError, match=r"the window 3 .*larger than it was traced"):
        repaired(traced(nodes), plain, TRACED)
    assert_computes(repaired(traced(nodes), plain), plain)


@pytest.mark.parametrize(
    "nodes",
    [
        SUM + "eight = Constant<value_float = 8.0>()  y = Div(s, eight)",
        "y = Gather<axis = 1>(r, a0)",
        "y = Slice(r, a1, a2, a2)",
        "y = HardSigmoid<alpha = 0.16666667>(r)",
        "y = Trilu(r, a1)",
        "pads = Constant<value_ints = [0, 1, 0, 0, 1, 0]>()  y = Pad(r, pads)",
        "by = Constant<value_floats = [1.0, 2.0, 1.0]>()  y = Resize(r, , by)",
        "learned = Constant<value_float = 14.2857>()  y = Mul(r, learned)",
    ],
)
def test_other_numbers_raise_no_question(nodes):
    report = onnx_inspect.apply_passes(onnx_inspect.open(traced(nodes)), PASS)
    assert (report.end.counts, report.findings) == ({PASS: 1}, ())


def test_a_batch_that_a_minus_one_hides_is_found_by_the_results():
    model = parse("""g (float[b,seq,4] x) => (float[?,?] y) <int64[2] to = {2, -1}>
        { y = Reshape(x, to) }""")
    x = np.ones((3, 5, 4), np.float32)
    session = onnx_inspect.open(model, {"x": x})
    onnx_inspect.apply_passes(session, PASS, expected={"y": x.reshape(3, -1)})
    assert run_onnxruntime(to_proto(session.revision), {"x": x[:1]})[0].shape == (1, 20)


def test_an_ambiguous_shape_is_chosen():
    graph = "g (float[n,4] x) => (float[a,b,4] y) <int64[3] t = {1, 1, 4}> { y = Reshape(x, t) }"
    for reading, shape in ("entry 0 is n", (3, 1, 4)), ("entry 1 is n", (1, 3, 4)):
        session = onnx_inspect.open(parse(graph))
        question = onnx_inspect.open_question(session, PASS)
        assert reading in question.readings
        assert not onnx_inspect.apply_passes(session, PASS, readings={question.key: reading}).faults
        [y] = run_onnxruntime(to_proto(session.revision), {"x": np.ones((3, 4), np.float32)})
        assert y.shape == shape


def test_the_command_declines_then_settles_and_its_recipe_replays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nodes, _, meant, _ = DOUBTS["a divisor"]
    onnx.save(traced(nodes), "m.onnx")
    np.savez("in.npz", x=sample(9))
    np.savez("want.npz", meant(sample(9)))

    def rewrite(arguments):
        return main(["rewrite", "m.onnx", *arguments.split()])

    assert rewrite(f"--passes {PASS} -o a.onnx") == 2
    assert rewrite(f"--passes {PASS} -o a.onnx --expected want.npz") == 2
    assert not (tmp_path / "a.onnx").exists()
    saved = "--inputs in.npz --expected want.npz"
    assert rewrite(f"--passes {PASS},simplify -o a.onnx {saved} --save-recipe r.json") == 0
    step = json.loads((tmp_path / "r.json").read_text())["steps"][0]
    assert step == {"pass": PASS, "readings": {"-> y: the number 6": "seq"}}
    assert rewrite("--recipe r.json -o b.onnx") == 0
    assert_computes(onnx_inspect.open("b.onnx"), meant)


def test_another_repair_must_give_the_expected_results_too():
    model = parse("g (float[2] x) => (float[2] y) <double[2] w = {1, 2}> { y = Mul(x, w) }")
    for answer, is_right in ([1, 2], True), ([1, 3], False):
        session = onnx_inspect.open(model, {"x": np.ones(2, np.float32)})
        report = onnx_inspect.apply_passes(
            session, "repair-types", expected={"y": np.float32(answer)}
        )
        assert (not report.failures, report.unchecked) == (is_right, None)


def test_freeing_a_dimension_frees_an_output_that_inference_cannot_follow():
    model = parse("""g (float[1,4] x, int64[?] to) => (float[1,4] y) { y = Reshape(x, to) }""")
    session = onnx_inspect.open(model, {"x": np.ones((1, 4), np.float32), "to": np.int64([-1, 4])})
    onnx_inspect.set_dimension(session, "x", 0, "n")
    assert session.revision.graph.declared_type("y").shape == (None, 4)


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        (DOUBTS["a root"][0], "the number 2.44949"),
        (DOUBTS["the end of a Slice"][0], "the end 6"),
        (
            "box = Constant<value_floats = [6.0, 9.0, 6.0, 9.0]>()  y = Div(r, box)",
            "the 6 in 'box'",
        ),
        ("all = Constant<value_floats = [6.0, 6.0, 6.0, 6.0]>()  y = Div(r, all)", "the number 6"),
    ],
)
def test_the_size_that_an_edit_freed_counts_as_traced(nodes, words):
    model = traced(nodes, tied=False)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = TRACED
    session = onnx_inspect.open(model)
    onnx_inspect.set_dimension(session, "x", 1, "seq")
    with pytest.raises(InspectError, match=words):
        onnx_inspect.apply_passes(session, PASS)


def test_the_half_in_a_gelu_is_no_batch_of_two_unless_it_is_summed_over():
    graph = """g (float[b,4] x) => (float[?,4] y) <int64[2] to = {2, 4}, float half = {0.5},
        int64[1] axis = {0}> { r = Reshape(x, to)  e = Erf(r)  h = Mul(e, half)  %s }"""
    alone = onnx_inspect.open(parse(graph % "y = Mul(h, r)"))
    assert onnx_inspect.open_question(alone, PASS) is None
    summed = onnx_inspect.open(parse(graph % "y = ReduceSum(h, axis)"))
    assert onnx_inspect.open_question(summed, PASS).readings == ("as it is", "1/b")


@pytest.mark.parametrize("name", ["the last index", "the middle", "a divisor"])
@pytest.mark.parametrize("kept", [0, 1])
def test_a_node_that_lacks_inputs_ends_in_a_message(name, kept):
    model = traced(DOUBTS[name][0])
    del model.graph.node[-1].input[kept:]
    with pytest.raises(InspectError, match="declined"):
        onnx_inspect.apply_passes(onnx_inspect.open(model), PASS, check=False)


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("k = Constant<value_float = 48.0>()  y = Mul(r, k)", "the factor 48"),
        ("k = Constant<value_floats = [48.0, 32.0, 48.0, 32.0]>()  y = Mul(r, k)", "the 32 in 'k'"),
        ("y = Slice(r, a1, n, a1)", "the end 6 on axis 1"),
        ("k = Constant<value_ints = [5, 4, 3, 2, 1, 0]>()  y = Gather<axis = 1>(r, k)", "up to 5"),
        ("k = Constant<value_ints = [12]>()  y = Resize<axes = [1]>(r, , , k)", "12 of axis 1"),
    ],
)
def test_a_frozen_batch_casts_doubt_on_a_length_that_nothing_tells(nodes, words):
    model = parse(f"""g (float[b,seq,2,2] x) => (float[?,?,?] y) <int64[3] to = {{3, 0, 4}},
        int64[1] a1 = {{1}}, int64[1] n = {{6}}> {{ r = Reshape(x, to)  {nodes} }}""")
    with pytest.raises(InspectError, match=f"{words} may be meant as it is"):
        onnx_inspect.apply_passes(onnx_inspect.open(model), PASS)


def assert_settled(graph, meant, saved, other):
    x, z = (np.random.default_rng(0).normal(size=s).astype(np.float32) for s in (saved, other))
    session = onnx_inspect.open(parse(graph), {"x": x})
    onnx_inspect.apply_passes(session, PASS, expected={"y": meant(x)})
    assert_same(run_onnxruntime(to_proto(session.revision), {"x": z}), [meant(z)], 1e-5)


def test_the_divisor_of_a_gram_matrix_counts_an_area_whose_sides_are_unknown():
    graph = """g (float[1,2,h,w] x) => (float[1,2,2] y) <int64[3] to = {1, 2, 35}, float n = {70}> {
        f = Reshape(x, to)  t = Transpose<perm = [0, 2, 1]>(f)  g = MatMul(f, t)  y = Div(g, n) }"""
    with pytest.raises(InspectError, match=r"the number 70 .* h\*w\*2;"):
        onnx_inspect.apply_passes(onnx_inspect.open(parse(graph)), PASS)

    def gram(x):
        return np.einsum("bchw,bdhw->bcd", x, x) / x.size

    assert_settled(graph, gram, (1, 2, 8, 9), (1, 2, 3, 4))


def test_a_resize_may_go_back_to_the_size_before_a_stride():
    graph = """g (float[1,1,n] x) => (float[1,1,?] y) <int64[3] to = {1, 1, 64}> {
        p = MaxPool<kernel_shape = [1], strides = [8]>(x)  m = GlobalMaxPool(p)
        z = Sub(p, p)  s = Add(z, m)  y = Resize(s, , , to) }"""
    assert_settled(graph, lambda x: np.full_like(x, x[..., ::8].max()), (1, 1, 75), (1, 1, 21))


def test_a_mean_over_the_frames_of_a_long_window():
    graph = """g (float[1,1,n] x) => (float[1,1,1] y) <int64[1] last = {2}, float frames = {8}> {
        p = MaxPool<kernel_shape = [400], strides = [160]>(x)
        s = ReduceSum(p, last)  y = Div(s, frames) }"""

    def mean(x):
        frames = np.lib.stride_tricks.sliding_window_view(x, 400, 2)[:, :, ::160]
        return frames.max(3).mean(2, keepdims=True)

    assert_settled(graph, mean, (1, 1, 2400), (1, 1, 900))


def test_a_mask_from_stored_rows_and_columns():
    graph = """g (float[seq,seq] x) => (float[?,?] y) <int64[1,3] keys = {0, 1, 2},
        int64[3,1] queries = {0, 1, 2}, float zero = {0}> {
        seen = LessOrEqual(keys, queries)  y = Where(seen, x, zero) }"""
    assert_settled(graph, np.tril, (5, 5), (2, 2))


def test_positions_behind_a_cache_are_not_kept_at_its_traced_length():
    model = parse("""g (float[past,1] cache, float[new,1] x) => (float[?,1] y)
        <float[8,1] table = {3, 1, 4, 1, 5, 9, 2, 6}, int64[3] places = {4, 5, 6}> {
        p = Gather(table, places)  e = Add(x, p)  y = Concat<axis = 0>(cache, e) }""")
    with pytest.raises(InspectError, match="the first position 4 may be meant"):
        onnx_inspect.apply_passes(onnx_inspect.open(model), PASS)


def test_no_results_are_asked_for_where_no_answer_would_help():
    nodes = "s = Div(r, six)  table = Constant<value = float[6,1] {3, 1, 4, 1, 5, 9}>()"
    with pytest.raises(InspectError, match="no constant that can be tied"):
        onnx_inspect.apply_passes(onnx_inspect.open(traced(nodes + "  y = Add(s, table)")), PASS)


def test_a_zero_is_no_reciprocal_of_a_long_length():
    model = parse("""g (float[n,4] x, float[2,2] w) => (float[?,2] y) <int64[2] to = {2000, 2}> {
        r = Reshape(x, to)  y = Gemm<beta = 0.0>(r, w) }""")
    assert onnx_inspect.open_question(onnx_inspect.open(model), PASS) is None
