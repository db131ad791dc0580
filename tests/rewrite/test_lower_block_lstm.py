import numpy as np
import pytest
from onnx import numpy_helper

import onnx_inspect
from onnx_inspect import backend
from onnx_inspect.model.export import to_proto
from onnx_inspect.model.load import load
from onnx_inspect.rewrite.rules.whole_model.versions import convert_opset
from oracle import assert_same, parse, run_onnxruntime
from rewriting import assert_declines, assert_rewrites, rewritten

PASS = "lower-block-lstm"
OPERANDS = "(length, x, cs_prev, h_prev, w, wci, wcf, wco, b)"
INPUTS = """int64 length, float[time,batch,features] x, float[batch,2] cs_prev,
    float[batch,2] h_prev, float[rows,8] w, float[2] wci, float[2] wcf, float[2] wco, float[8] b"""
CONSTANTS = """int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1},
    int64[1] minus = {-1}, int64[1] two = {2}, int64 last = {-1}, int64[1] end = {2147483647}"""
HISTORY = "before = Unsqueeze(cs_prev, first)  cells = Concat<axis = 0>(before, cs) "
PICKS = {
    "at seq_len_max": HISTORY + "at = Unsqueeze(length, first)  c = GatherND(cells, at)",
    "at the length of x": HISTORY + "s = Shape(x)  at = Gather(s, first)  c = GatherND(cells, at)",
    "at the length of cs": HISTORY + "s = Shape(cs)  n = Gather(s, first)  c = GatherND(cells, n)",
    "for each of the batch of h": HISTORY
    + """s = Shape(h)  n = Gather(s, one)  each = Range(zero, n, one)  row = Unsqueeze(each, second)
    size = Shape(row)  step = Expand(length, size)  at = Concat<axis = 1>(step, row)
    c = GatherND(cells, at)""",
    "by indices of no known type": """d = Identity(h)  s = Shape(d)  size = Size(s)
    ones = Div(size, size)  n = Unsqueeze(ones, first)  at = Expand(last, n)
    picked = Gather(cs, at)  c = Squeeze(picked, first)""",
    "from the end": HISTORY + "c = GatherND(cells, minus)",
    "through a pack of int32": HISTORY
    + """narrow = Cast<to = 6>(length)  one_step = Unsqueeze(narrow, first)
    packed = Concat<axis = 0>(one_step)  at = Cast<to = 7>(packed)  c = GatherND(cells, at)""",
    "at the length of the history": HISTORY
    + "s = Shape(cells)  n = Gather(s, first)  at = Add(n, minus)  c = GatherND(cells, at)",
    "through copies": HISTORY.replace(", cs)", ", copy)").replace(
        "cells", "copy = Identity(cs) all"
    )
    + "cells = Identity(all)  c = GatherND(cells, minus)",
    "by Slice": "tail = Slice(cs, minus, end, first)  c = Squeeze(tail, first)",
    "by Gather": "c = Gather(cs, last)",
    "for each of the batch": HISTORY
    + """s = Shape(x)  n = Gather(s, one)  each = Range(zero, n, one)  row = Unsqueeze(each, second)
    size = Shape(row)  narrow = Cast<to = 6>(length)  steps = Expand(narrow, size)
    step = Cast<to = 7>(steps)  at = Concat<axis = 1>(step, row)  c = GatherND(cells, at)""",
}


def model(tail="c = Identity(cs_prev)", attributes="cell_clip = -1.0", opset=18):
    return parse(
        f"""g ({INPUTS}) => (float[time,batch,2] h, float[batch,2] c) <{CONSTANTS}> {{
        i, cs, f, o, ci, co, h = BlockLSTM<{attributes}>{OPERANDS}  {tail} }}""",
        opset,
    )


def random_values(rng, **shapes):
    return {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}


def assert_agrees_with_kernel(before, seed):
    rng = np.random.default_rng(seed)
    features = int(rng.integers(1, 5))
    weights = random_values(rng, w=(features + 2, 8), wci=2, wcf=2, wco=2, b=8)
    for info in list(before.graph.input):
        if info.name in weights and rng.random() < 0.5:
            before.graph.initializer.append(
                numpy_helper.from_array(weights.pop(info.name), info.name)
            )
            before.graph.input.remove(info)
    after = rewritten(PASS, before)
    for time, batch, length in [(1, 1, 1), (5, 3, 5), (5, 2, 3), (2, 2, 0)]:
        feed = random_values(rng, x=(time, batch, features), cs_prev=(batch, 2), h_prev=(batch, 2))
        feed |= weights | {"length": np.array(length)}
        assert_same(run_onnxruntime(after, feed), backend.prepare(before).run(feed))


def test_gates_are_reordered_and_the_weights_split():
    head = """g (float[3,1,1] x) => (float[3,1,1] h, float[1,1] c) <int64 length = {3},
        float[1,1] cs_prev = {0.25}, float[1,1] h_prev = {0.75}, """
    before = f"""float[2,4] w = {{1, 2, 3, 4, 5, 6, 7, 8}}, float[4] b = {{10, 20, 30, 40}},
        float[1] wci = {{1}}, float[1] wcf = {{2}}, float[1] wco = {{3}},
        float[1,1,1] none = {{0}}, int64[1] end = {{3}}> {{
        i, cs, f, o, ci, co, h = BlockLSTM<forget_bias = 0.5, cell_clip = 0.0, use_peephole = 1>
        {OPERANDS}  cells = Concat<axis = 0>(none, cs)  c = GatherND(cells, end) }}"""
    after = """float[1,4,1] W = {1, 4, 3, 2}, float[1,4,1] R = {5, 8, 7, 6},
        float[1,8] B = {10, 40, 30.5, 20, 0, 0, 0, 0}, float[1,3] P = {1, 3, 2}, int32 n = {3},
        float[1,1,1] h0 = {0.75}, float[1,1,1] c0 = {0.25}, int64[1] one = {1}, int64[1] zero = {0}>
        { lengths = Expand(n, one)
        Y, Y_h, Y_c = LSTM<hidden_size = 1>(x, W, R, B, lengths, h0, c0, P)
        h = Squeeze(Y, one)  c = Squeeze(Y_c, zero) }"""
    assert_rewrites(PASS, head + before, head + after, same_results=False)


@pytest.mark.parametrize("opset", [9, 10, 12, 14, 22])
@pytest.mark.parametrize("peephole", [0, 1])
def test_results_are_those_of_the_kernel(opset, peephole):
    attributes = f"cell_clip = -1.0, use_peephole = {peephole}" + ", forget_bias = 2.5" * peephole
    assert_agrees_with_kernel(model(attributes=attributes, opset=opset), opset + peephole)


def test_an_opset_that_is_too_old_can_be_converted_first():
    assert_declines(PASS, model(opset=7), "use convert-opset")
    converted = to_proto(convert_opset(load(model(opset=7)), 13).revision)
    assert [(entry.domain, entry.version) for entry in converted.opset_import] == [("", 13)]
    assert_agrees_with_kernel(converted, 0)


def test_the_domain_of_tf2onnx_is_taken_too():
    plain, custom = model(), model()
    custom.graph.node[0].domain = domain = "ai.onnx.converters.tensorflow"
    custom.opset_import.add(domain=domain, version=1)
    assert rewritten(PASS, custom).graph == rewritten(PASS, plain).graph
    ours, theirs = (onnx_inspect.open(m, dims={"features": 3, "rows": 5}) for m in (plain, custom))
    assert np.array_equal(ours.value("h"), theirs.value("h"))


@pytest.mark.parametrize("pick", PICKS)
def test_the_last_cell_state_comes_from_y_c(pick):
    assert_agrees_with_kernel(model(PICKS[pick]), len(pick))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"attributes": "cell_clip = 0.25"}, "cell_clip is 0.25"),
        ({"attributes": "forget_bias = 1.0"}, "cell_clip is 3"),
        ({"tail": "c = Gather(co, last)"}, "its output co ('co') is used"),
        ({"tail": "c = ReduceMax<keepdims = 0>(cs, first)"}, "LSTM gives only the last"),
        ({"tail": HISTORY + "c = GatherND(cells, two)"}, "not known to read the cell state at"),
        ({"tail": "t = Slice(cs, minus, end, second)  c = Squeeze(t)"}, "gives only the last"),
        ({"tail": "c = Gather(cs, length)"}, "not known to read the cell state at"),
    ],
)
def test_near_misses(changes, reason):
    assert_declines(PASS, model(**changes), reason)
