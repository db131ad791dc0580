"""Converting between opsets, with onnxruntime or NumPy as the judge."""

import numpy as np
import onnx
import pytest

import onnx_inspect
from onnx_inspect import InspectError, backend
from onnx_inspect.model.export import to_proto
from onnx_inspect.model.load import load
from onnx_inspect.rewrite.rules.whole_model.versions import convert_opset
from oracle import assert_same, parse, run_onnxruntime
from rewriting import assert_same_results, random_feed


def converted(model, opset):
    result = to_proto(convert_opset(load(model), opset).revision)
    assert result.opset_import[0].version == opset
    onnx.checker.check_model(result, full_check=True)
    return result


def on_cube(body, constants="", result="float[?,?,?] y"):
    return f"g (float[n,5,4] x) => ({result}) <{constants}> {{ {body} }}".replace("<>", "")


DOWN = {
    "layer norm": on_cube("y = LayerNormalization<axis=2>(x, s, s)", "float[4] s = {1,2,3,4}"),
    "rms norm": on_cube("y = RMSNormalization(x, s)", "float[4] s = {1,2,3,4}"),
    "group norm": on_cube(
        "y = GroupNormalization<num_groups=1>(x, s, s)", "float[5] s = {1,2,3,4,5}"
    ),
    "activations": on_cube(
        'a = Gelu(x) b = Gelu<approximate="tanh">(a) c = Mish(b) y = HardSwish(c)'
    ),
    "inner softmax": on_cube("a = Softmax<axis=1>(x) b = LogSoftmax(a) y = Hardmax<axis=0>(b)"),
    "axes": on_cube("a = ReduceMean<keepdims=0>(x, k) y = Unsqueeze(a, k)", "int64[1] k = {1}"),
    "no axes": on_cube("y = ReduceSum<noop_with_empty_axes=1>(x)"),
    "uneven split": on_cube("a, y = Split<axis=1, num_outputs=2>(x)"),
    "dynamic split": on_cube("a, y = Split<num_outputs=2>(x)"),
    "part of a shape": on_cube("y = Shape<end=-1>(x)", result="int64[2] y"),
    "triangle": on_cube("y = Trilu<upper=0>(x, k)", "int64 k = {-1}"),
    "pad axes": on_cube("y = Pad(x, p, , k)", "int64[2] p = {1,2}, int64[1] k = {-2}"),
    "resize axes": on_cube("y = Resize<axes=[2]>(x, , s)", "float[1] s = {2}"),
    "last maximum": on_cube(
        "a = Sign(x) y = ArgMax<axis=1, select_last_index=1>(a)", result="int64[?,?,?] y"
    ),
    "dropped window": on_cube("y = MaxPool<kernel_shape=[1], strides=[2], ceil_mode=1>(x)"),
    "integers": "g (int64[n] a, int64[n] b) => (bool[n] y) { m = Max(a, b) y = LessOrEqual(m, a) }",
    "power": on_cube("k = Constant<value_int=3>() y = Pow(x, k)"),
}


@pytest.mark.parametrize("opset", [13, 11])
@pytest.mark.parametrize("text", DOWN.values(), ids=DOWN)
def test_going_down_keeps_the_results(text, opset):
    model = parse(text, 23)
    result = converted(model, opset)
    assert result.ir_version <= 7
    assert_same_results(model, result)


@pytest.mark.parametrize("sizes", [(2, 3), (0, 3), (2, 0)])
def test_a_size_of_zero_stays_zero(sizes):
    text = """g (float[a,b] x, int64[3] s) => (float[?,?,?] y) { y = Reshape<allowzero=1>(x, s) }"""
    feed = {"x": np.ones(sizes, np.float32), "s": np.array([sizes[1], sizes[0], 1])}
    assert_same_results(parse(text), converted(parse(text), 11), feed)


def test_axes_count_from_the_front_below_opset_11():
    text = on_cube("a = ReduceSum<keepdims=0>(x, k) y = Unsqueeze(a, k)", "int64[1] k = {-1}")
    result = converted(parse(text), 10)
    axes = [a.ints for node in result.graph.node for a in node.attribute if a.name == "axes"]
    assert axes == [[2], [2]]
    assert_same_results(parse(text), result)


def test_functions_and_branches_go_down_too():
    model = parse("""<ir_version: 10, opset_import: ["" : 20, "own" : 1]>
        g (float[n,4] x, bool c) => (float[n,4] y) { y = If(c) <
            then_branch = t () => (float[n,4] p) { p = own.F<how="tanh">(x) },
            else_branch = e () => (float[n,4] q) { q = Mish(x) }> }
        <domain: "own", opset_import: ["" : 20]>
        F <how> (a) => (b) { b = Gelu<approximate: string = @how>(a) }""")
    session = onnx_inspect.open(model)
    report = onnx_inspect.apply_passes(session, "convert-opset=11")
    assert (report.findings, report.unchecked) == ((), None)
    for flag in (True, False):
        assert_same_results(model, to_proto(session.revision), {"c": np.array(flag)})


def test_every_node_in_the_way_is_named():
    chain = " ".join(f'[e{i}] v{i + 1} = Einsum<equation="ij->ji">(v{i})' for i in range(12))
    text = f"""g (float[2,2] v0, int64[1] k) => (float[?,?] y) <int64[4] p = {{1,0,0,0}}> {{
        {chain} [wrap] w = Pad<mode="wrap">(v12, p) u = Gelu(w) [sum] y = ReduceSum(u, k) }}"""
    with pytest.raises(InspectError, match="14 nodes have no equal form") as refusal:
        converted(parse(text, 20), 11)
    for words in ("e0, e1", "e11 (Einsum", "wrap (", "sum (it takes its axes from 'k'"):
        assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("opset", "inputs", "node"),
    [
        (16, "float[1,1,4,4] x, float[1,4] r, int64[1] i", "RoiAlign(x, r, i)"),
        (29, "int64 n", "HammingWindow(n)"),
        (29, "float[2,3,4] a, float[4,2] b", "Gemm(a, b)"),
        (28, "float[2] a, float[2] b", "Mod(a, b)"),
    ],
)
def test_a_changed_meaning_is_never_relabelled(opset, inputs, node):
    model = parse(f"g ({inputs}) => (y) {{ y = {node} }}", opset)
    try:
        result = convert_opset(load(model), opset - 1).revision
    except InspectError as refusal:
        assert "no equal form" in str(refusal)  # noqa: PT017
    else:
        assert model.graph.node[0].op_type not in {node.op for node in result.nodes()}


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize(("declared", "axis"), [("n,3,4", 1), ("n,m,k", 1), ("n,m,k", 2)])
def test_an_old_softmax_goes_up_for_a_branch_and_for_empty_inputs(op, declared, axis):
    text = f"""g (float[{declared}] x, bool c) => (float[{declared}] y) {{
        s = {op}<axis={axis}>(x) y = If(c) <
            then_branch = t () => (float[{declared}] a) {{ a = Tanh(s) }},
            else_branch = e () => (float[{declared}] b) {{ b = Relu(x) }}> }}"""
    model = parse(text, 12)
    result = converted(model, 13)
    for dims in ({}, {"n": 0}, {"m": 0}):
        assert_same_results(model, result, random_feed(model, **dims) | {"c": np.array(True)})


@pytest.mark.parametrize(
    ("node", "formula"),
    [
        ("PRelu(x, b)", lambda x, b: np.where(x < 0, x * b[:, None], x)),
        ("Sub<broadcast=1, axis=1>(x, b)", lambda x, b: x - b[:, None]),
        ("Div<broadcast=1, axis=0>(x, b)", lambda x, b: x / b[:, None, None]),
        ("Mul<broadcast=1>(x, b)", lambda x, b: x * b),
    ],
)
def test_opset_6_broadcasts_from_its_axis(node, formula):
    model = parse(f"g (float[n,3,3] x, float[3] b) => (float[n,3,3] y) {{ y = {node} }}", 6)
    feed = random_feed(model)
    assert_same(list(backend.prepare(model).run(feed)), [formula(**feed)])
    assert_same(run_onnxruntime(converted(model, 13), feed), [formula(**feed)])


def test_opset_6_broadcasts_only_on_request():
    model = parse("g (float[2,3] x, float[3] b) => (float[2,3] y) { y = Add(x, b) }", 6)
    with pytest.raises(InspectError, match="unless broadcast=1"):
        backend.prepare(model).run(random_feed(model))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("scale", [0.6, 1.7])
def test_the_first_resize_goes_up(mode, scale):
    text = f"""g (float[1,1,5,5] x) => (float[1,1,?,?] y) <float[4] s = {{1,1,{scale},{scale}}}> {{
        y = Resize<mode="{mode}">(x, s) }}"""
    assert_same_results(parse(text, 10), converted(parse(text, 10), 13))
