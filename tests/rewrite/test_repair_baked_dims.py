import numpy as np
import pytest
from onnx import numpy_helper

import onnx_inspect
from onnx_inspect.rewrite.rules.repairs.baked import search
from oracle import assert_same, parse, run_onnxruntime
from rewriting import (
    assert_declines,
    assert_rewrites,
    assert_untouched,
    random_feed,
    rewritten,
)

PASS = "unbake-dims"
SIZES = [(1, 1), (3, 7), (2, 4)]
AXES = "int64[1] a0 = {0}, int64[1] a1 = {1}, int64[1] a2 = {2}"
HEAD = "g (float[batch,seq,8] x) => (float[batch,seq,8] y)"


def with_sizes(nodes, **sizes):
    """A graph in which b and s are vectors of one size: these numbers, or else those of x."""
    axes = {"b": "a0", "s": "a1"}
    found = (
        f"{name} = Constant<value = int64[1] {{{sizes[name]}}}>()"
        if name in sizes
        else f"dims_{name} = Shape(x)  {name} = Gather(dims_{name}, {axis})"
        for name, axis in axes.items()
    )
    table = ", ".join(str(i % 7 / 4) for i in range(64))
    return f"""{HEAD} <{AXES}, int64[1] n1 = {{1}}, int64[1] n2 = {{2}}, int64[1] n4 = {{4}},
        int64[1] n8 = {{8}}, int64[1] rest = {{-1}}, int64 zero = {{0}}, int64 one = {{1}},
        float[8,8] table = {{{table}}}> {{ {" ".join(found)} {nodes} }}"""


def shaped(result, op, data, *entries):
    return (
        f"{result}_to = Concat<axis = 0>({', '.join(entries)})  {result} = {op}({data}{result}_to) "
    )


ATTENTION = (
    "heads = Mul(b, n2)  rows = Mul(b, s) "
    + shaped("split", "Reshape", "x, ", "b", "s", "n2", "n4")
    + "turned = Transpose<perm = [0, 2, 1, 3]>(split) "
    + shaped("q", "Reshape", "turned, ", "heads", "s", "n4")
    + "k = Transpose<perm = [0, 2, 1]>(q)  p = MatMul(q, k)  w = Softmax<axis = 2>(p) "
    + "v = MatMul(w, q) "
    + shaped("apart", "Reshape", "v, ", "b", "n2", "s", "n4")
    + "back = Transpose<perm = [0, 2, 1, 3]>(apart) "
    + shaped("flat", "Reshape", "back, ", "rows", "n8")
    + "out = MatMul(flat, table) "
    + shaped("y", "Reshape", "out, ", "b", "s", "n8")
)
MODELS = {
    "attention": ATTENTION,
    "attention with -1": shaped("split", "Reshape", "x, ", "b", "rest", "n2", "n4")
    + "w = Softmax<axis = 1>(split) "
    + shaped("joined", "Reshape", "w, ", "b", "rest", "n8")
    + "y = Add(joined, x)",
    "a table of positions": "part = Slice(table, a0, s, a0)  y = Add(x, part)",
    "a Range of positions": "n = Squeeze(s, a0)  at = Range(zero, n, one) "
    "part = Gather(table, at)  y = Add(x, part)",
    "a class token": "row = Slice(table, a0, a1, a0) "
    + shaped("token", "Expand", "row, ", "b", "n1", "n8")
    + "all = Concat<axis = 1>(token, x)  y = Slice(all, a0, rest, a1)",
    "padding": shaped("zeros", "ConstantOfShape", "", "b", "s", "n8")
    + "all = Concat<axis = 2>(zeros, x)  y = Slice(all, a0, n8, a2)",
    "a branch": f"""c = Constant<value = bool {{1}}>()  y = If(c) <
        then_branch = t () => (float[batch,seq,8] r) {{ {ATTENTION.replace(" y = ", " r = ")} }},
        else_branch = e () => (float[batch,seq,8] u) {{ u = Neg(x) }}>""",
    "a Loop": f"""y = Loop(one, , x) <body = l (int64 i, bool c, float[batch,seq,8] z)
        => (bool go, float[batch,seq,8] r) {{ go = Identity(c)
        {ATTENTION.replace(" y = ", " r = ").replace("(x, ", "(z, ")} }}>""",
}


def assert_same_at_all_sizes(repaired, sound):
    for batch, seq in SIZES:
        feed = random_feed(sound, batch=batch, seq=seq)
        assert_same(run_onnxruntime(repaired, feed), run_onnxruntime(sound, feed))


def test_the_batch_is_read_from_the_data_and_a_head_count_of_the_same_size_stays():
    head = "g (float[batch,6] x) => (float[batch,2,3] y)"
    before = "<int64[3] to = {2, 2, 3}> { y = Reshape(x, to) }"
    after = f"""<{AXES}, int64[2] heads = {{2, 3}}> {{ dims = Shape(x)  b = Gather(dims, a0)
        to = Concat<axis = 0>(b, heads)  y = Reshape(x, to) }}"""
    assert_rewrites(
        PASS, head + before, head + after, feed=random_feed(parse(head + before), batch=2)
    )


def test_a_shared_target_stays_for_the_reader_that_needs_it():
    head = f"""g (float[batch,2,2] x, float[4] w) => (float[batch,4] y)
        <{AXES}, int64[2] to = {{1, -1}}, int64[1] rest = {{-1}}>"""
    tail = "row = Reshape(w, to)  y = Add(flat, row) }"
    after = "dims = Shape(x)  b = Gather(dims, a0)  new = Concat<axis = 0>(b, rest) "
    assert_rewrites(
        PASS,
        head + "{ flat = Reshape(x, to) " + tail,
        head + "{" + after + "flat = Reshape(x, new) " + tail,
        same_results=False,
    )


@pytest.mark.parametrize("name", MODELS)
def test_a_traced_model_gives_the_sound_results_at_every_size(name):
    sound, rng = parse(with_sizes(MODELS[name])), np.random.default_rng(len(name))
    assert_untouched(PASS, sound)
    # These sizes are also the head count and the head size.
    for sizes in ({"b": 1}, {"s": rng.choice([2, 4, 5])}, {"b": 2, "s": rng.choice([2, 4])}):
        assert_same_at_all_sizes(rewritten(PASS, with_sizes(MODELS[name], **sizes)), sound)


@pytest.mark.parametrize("opset", [9, 11, 13])
def test_old_opsets(opset):
    repaired = rewritten(PASS, with_sizes(ATTENTION, b=1, s=5), opset)
    assert_same_at_all_sizes(repaired, parse(with_sizes(ATTENTION), opset))


def test_stored_zeros_and_positions_grow():
    def model(zeros, positions):
        nodes = f"""{zeros} {positions}  all = Concat<axis = 2>(zeros, x)
            part = Gather(table, at)  moved = Slice(all, a0, n8, a2)  y = Add(moved, part)"""
        return parse(with_sizes(nodes))

    traced = model(
        "zeros = Constant<value = float[1,3,1] {0, 0, 0}>()",
        "at = Constant<value = int64[1,3] {0, 1, 2}>()",
    )
    sound = model(
        shaped("zeros", "ConstantOfShape", "", "b", "s", "n1"),
        "n = Squeeze(s, a0)  at = Range(zero, n, one)",
    )
    assert_same_at_all_sizes(rewritten(PASS, traced), sound)


def test_positions_that_are_stored_as_value_ints():
    nodes = "{}  part = Gather(table, at)  y = Add(x, part)"
    traced = with_sizes(nodes.format("at = Constant<value_ints = [0, 1, 2]>()"))
    sound = with_sizes(nodes.format("n = Squeeze(s, a0)  at = Range(zero, n, one)"))
    assert_same_at_all_sizes(rewritten(PASS, traced), parse(sound))


SCORES = "t = Transpose<perm = [0, 2, 1]>(x)  p = MatMul(x, t) "
STORED = {
    "a causal mask": (
        SCORES + "q = Where(stored, low, p)  w = Softmax(q)  y = MatMul(w, x)",
        lambda batch, seq: ~np.tri(seq, dtype=bool),
    ),
    "an added mask for each of the batch, behind a Cast": (
        SCORES + "m = Cast<to = 1>(stored)  q = Add(p, m)  w = Softmax(q)  y = MatMul(w, x)",
        lambda batch, seq: np.triu(np.full((batch, seq, seq), -np.inf), 1),
    ),
    "positions from 1 for each of the batch": (
        "part = Gather(table, stored)  y = Add(x, part)",
        lambda batch, seq: np.tile(np.arange(1, seq + 1), (batch, 1)),
    ),
    "rotary angles": (
        "row = Slice(table, a0, a1, a0)  angle = Mul(stored, row)  c = Cos(angle)  y = Mul(x, c)",
        lambda batch, seq: np.arange(seq, dtype=np.float32)[:, None],
    ),
    "a causal mask over a prefix and the sequence": (
        """row = Slice(table, a0, a2, a0)  dims = Shape(x)  n = Gather(dims, a0)
        to = Concat<axis = 0>(n, n2, n8)  prefix = Expand(row, to)  k = Concat<axis = 1>(prefix, x)
        t = Transpose<perm = [0, 2, 1]>(k)  p = MatMul(x, t)  q = Where(stored, low, p)
        w = Softmax(q)  y = MatMul(w, k)""",
        lambda batch, seq: ~np.tri(seq, seq + 2, 2, dtype=bool),
    ),
    "a causal mask from the first corner": (
        """row = Slice(x, a0, a1, a1)  k = Concat<axis = 1>(x, row)
        t = Transpose<perm = [0, 2, 1]>(k)  p = MatMul(x, t)  q = Where(stored, low, p)
        w = Softmax(q)  y = MatMul(w, k)""",
        lambda batch, seq: ~np.tri(seq, seq + 1, dtype=bool),
    ),
    "the state of a Scan": (
        """last, y = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [1],
        body = s (float[] h, float[] v) => (float[] next, float[] out)
        { next = Add(h, v)  out = Neg(next) }>(stored, x)""",
        lambda batch, seq: np.zeros((batch, 8), np.float32),
    ),
    "the initial states of two layers": (
        "h = Gather(stored, one)  state = Unsqueeze(h, a1)  y = Add(x, state)",
        lambda batch, seq: np.ones((2, batch, 8), np.float32),
    ),
}


@pytest.mark.parametrize("name", STORED)
def test_a_regular_stored_tensor_is_built_again(name):
    nodes, make = STORED[name]

    def traced(batch, seq):
        model = parse(with_sizes("low = Constant<value = float {-1e9}>() " + nodes))
        model.graph.initializer.append(numpy_helper.from_array(make(batch, seq), "stored"))
        return model

    repaired = rewritten(PASS, traced(2, 5))
    for batch, seq in SIZES:
        feed = random_feed(repaired, batch=batch, seq=seq)
        assert_same(run_onnxruntime(repaired, feed), run_onnxruntime(traced(batch, seq), feed))


def test_a_size_that_a_strided_layer_made_is_read_from_that_layer():
    graph = """g (float[1,4,t] x) => (float[1,2,2,u] y) <int64[4] to = {1, 2, 2, %d}> {
        p = MaxPool<kernel_shape = [3], strides = [2]>(x)  y = Reshape(p, to) }"""
    repaired, sound = rewritten(PASS, graph % 10), parse(graph % -1)
    for length in (3, 8, 21):
        feed = random_feed(sound, t=length)
        assert_same(run_onnxruntime(repaired, feed), run_onnxruntime(sound, feed))


def test_an_output_that_is_declared_with_the_traced_size_is_freed():
    graph = "g (float[batch,6] x) => (float[%s,2,3] y) <int64[3] t = {1,2,3}> { y = Reshape(x, t) }"
    assert rewritten(PASS, graph % 1).graph.output == parse(graph % "batch").graph.output


# PyTorch declares the traced sizes for an output that is not among the dynamic axes.
TRACED_OUTPUTS = {
    "a channel shuffle": (
        "float[batch,4,seq,w]",
        "split = Reshape(x, a)  t = Transpose<perm = [0, 2, 1, 3, 4]>(split)  y = Reshape(t, b)",
        lambda batch, seq, w: ([batch, 2, 2, seq, w], [batch, 4, seq, w]),
    ),
    "rows for a dense layer": (
        "float[batch,seq,w,6]",
        "rows = Reshape(x, a)  r = Softmax(rows)  y = Reshape(r, b)",
        lambda batch, seq, w: ([batch * seq * w, 6], [batch, seq, w, 6]),
    ),
    "the same, in another order": (
        "float[batch,seq,w,6]",
        "t = Transpose<perm = [2, 0, 1, 3]>(x)  rows = Reshape(t, a)  y = Reshape(rows, b)",
        lambda batch, seq, w: ([w, batch * seq, 6], [w, batch, seq, 6]),
    ),
    "the patches of an image": (
        "float[batch,3,seq,w]",
        "patches = Reshape(x, a)  r = Softmax(patches)  y = Reshape(r, b)",
        lambda batch, seq, w: ([batch, 3, seq * w], [batch, 3, seq, w]),
    ),
}


@pytest.mark.parametrize("sizes", [(1, 5, 5), (2, 5, 7)])
@pytest.mark.parametrize("name", TRACED_OUTPUTS)
def test_an_output_declared_with_traced_sizes_merges_no_axes(name, sizes):
    kind, nodes, targets = TRACED_OUTPUTS[name]

    def traced(*sizes):
        first, last = targets(*sizes)
        model = parse(f"g ({kind} x) => (float{last} y) {{ {nodes} }}")
        stored = (numpy_helper.from_array(np.array(t), n) for t, n in [(first, "a"), (last, "b")])
        model.graph.initializer.extend(stored)
        return model

    repaired = rewritten(PASS, traced(*sizes))
    feed = random_feed(repaired, batch=3, seq=4, w=2)
    assert_same(run_onnxruntime(repaired, feed), run_onnxruntime(traced(3, 4, 2), feed))


@pytest.mark.parametrize("first", [1, -1])
def test_stale_inner_declarations_are_corrected_with_or_without_a_tie(first):
    graph = """g (float[n,6] x) => (float[%s,2,3] y) <int64[3] to = {%d, 2, 3}, float[%s,6] h>
        { h = Relu(x)  y = Reshape(h, to) }"""
    repaired, sound = rewritten(PASS, graph % (1, first, 1)), parse(graph % ("n", -1, "n"))
    assert repaired.graph.value_info == sound.graph.value_info
    assert repaired.graph.output == sound.graph.output


def test_stale_declarations_in_a_body_are_corrected():
    graph = """g (float[n,6] x, int64 count) => (float[n,6] y) { y = Loop(count, , x)
        <body = l (int64 i, bool c, float[N,6] z) => (bool go, float[N,6] r) <float[N,6] h>
        { go = Identity(c)  h = Relu(z)  r = Neg(h) }> }"""
    [body], [sound] = (
        model.graph.node[0].attribute
        for model in (rewritten(PASS, graph.replace("[N", "[1")), parse(graph.replace("[N", "[n")))
    )
    assert body.g == sound.g


def test_a_search_with_too_many_readings_ends_and_says_so(monkeypatch):
    monkeypatch.setattr(search, "_MOST_TRIES", 100)
    monkeypatch.setattr(search, "_TRIES_PER_NODE", 0)
    assert_declines(PASS, with_sizes(ATTENTION, b=2, s=4), "the search gave up")


def test_no_size_is_hidden_in_an_axis_that_is_summed_away():
    graph = """g (float[batch,seq,8] x) => (float[%s,4] y) <int64[4] to = {%s, 4, 2},
        int64[1] last = {3}> { pairs = Reshape(x, to)  y = ReduceSum<keepdims = 0>(pairs, last) }"""
    assert_same_at_all_sizes(
        rewritten(PASS, graph % ("1,1", "1,1")), parse(graph % ("batch,seq", "0,0"))
    )


def test_no_size_is_hidden_in_the_features_of_a_recurrent_layer():
    graph = """g (float[seq,2] x) => (float[t,1,1,1] y) <int64[3] to = {%d, 1, 2},
        float[1,1,2] w = {1, 2}, float[1,1,1] r = {3}>
        { steps = Reshape(x, to)  y = RNN<hidden_size = 1>(steps, w, r) }"""
    repaired = rewritten(PASS, graph.replace("%d, 1, 2", "4, 1, -1"))
    assert_same_at_all_sizes(repaired, parse(graph % -1))


def test_the_tile_of_a_repeat_is_tied_and_its_expand_stays():
    nodes = (
        "row = Slice(table, a0, a1, a0) "
        + shaped("same", "Expand", "row, ", "n1", "n1", "n1")
        + shaped("token", "Tile", "same, ", "b", "n1", "n1")
        + "all = Concat<axis = 1>(token, x)  y = Slice(all, a0, rest, a1)"
    )
    assert_same_at_all_sizes(rewritten(PASS, with_sizes(nodes, b=1)), parse(with_sizes(nodes)))


@pytest.mark.parametrize(
    ("nodes", "stored", "doubt"),
    [
        (STORED["a causal mask"][0], ~np.tri(5, dtype=bool), "a sliding window of 5 or more"),
        ("y = Mul(x, stored)", np.float32([[0], [1]]), "only 0 and 1"),
        ("y = Mul(x, stored)", np.ones((5, 1), "f"), None),
    ],
)
def test_a_guess_is_reported(nodes, stored, doubt):
    model = parse(with_sizes("low = Constant<value = float {-1e9}>() " + nodes, s=5))
    model.graph.initializer.append(numpy_helper.from_array(np.asarray(stored), "stored"))
    report = onnx_inspect.apply_passes(onnx_inspect.open(model), PASS)
    assert report.end.applied
    assert [doubt in found.message for found in report.findings] == [True] * bool(doubt)


def test_a_reshape_that_merges_the_batch_on_purpose_stays():
    assert_untouched(
        PASS, "g (float[batch,4] x) => (float[1,n] y) <int64[2] t = {1, -1}> { y = Reshape(x, t) }"
    )


@pytest.mark.parametrize(
    ("graph", "reason"),
    [
        (
            "(float[n,4] x) => (float[a,b,4] y) <int64[3] t = {1, 1, 4}> { y = Reshape(x, t) }",
            "it is ambiguous: the shapes agree if entry 0 is n, and if entry 1 is n",
        ),
        (
            "(float[b,n] x) => (float[f,w] y) <int64[2] t = {-1, 160}> { y = Reshape(x, t) }",
            "also works at multiples of this size",
        ),
        (
            "(float[n] x) => (float[n] y) <float[3] w = {1, 5, 2}> { y = Add(x, w) }",
            "no constant that can be tied explains that",
        ),
        (
            """(float[n,n] x) => (float[n,n] y) <float[3,3] band = {1, 0, 0, 1, 1, 0, 0, 1, 1}>
            { y = Mul(x, band) }""",
            "no constant that can be tied explains that",
        ),
        (
            """(float[b,2,h,w] x, float[32,3] k) => (float[b,3] y) <int64[2] t = {0, 32}>
            { flat = Reshape(x, t)  y = MatMul(flat, k) }""",
            "would only move the clash",
        ),
    ],
)
def test_near_misses(graph, reason):
    assert_declines(PASS, "g " + graph, reason)
