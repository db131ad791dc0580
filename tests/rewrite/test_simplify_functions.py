"""`simplify` inside the bodies of functions."""

import onnx_inspect as oi
from oracle import parse
from rewriting import assert_same_results, rewritten

HEADER = '<ir_version: 10, opset_import: ["" : 18, "my" : 1]>\n'
FUNCTION = '<domain: "my", opset_import: ["" : 18, "my" : 1]>\n'
WIDTH = f"""{FUNCTION} Scaled (a) => (b) {{
    s = Shape<start = -1>(a)  f = Cast<to = 1>(s)  same = Identity(a)  b = Div(same, f) }}"""


def simplified(text):
    before = parse(HEADER + text)
    after = rewritten("simplify", before)
    assert_same_results(before, after)
    return {f.name: [n.op_type for n in f.node if n.op_type != "Constant"] for f in after.functions}


def test_a_size_that_all_calls_share_is_folded():
    main = "g (float[n,4] x, float[m,4] z) => (float[n,4] y, float[m,4] w)"
    assert simplified(f"{main} {{ y = my.Scaled(x)  w = my.Scaled(z) }} {WIDTH}") == {
        "Scaled": ["Div"]
    }


def test_a_size_that_differs_between_calls_stays_even_if_one_is_nested():
    text = f"""g (float[n,4] x, float[m,5] z) => (float[n,4] y, float[m,5] w) {{
        y = my.Scaled(x)  w = my.Outer(z) }} {WIDTH}
        {FUNCTION} Outer (a) => (b) {{ r = Relu(a)  b = my.Scaled(r) }}"""
    assert simplified(text)["Scaled"] == ["Shape", "Cast", "Div"]


def test_a_node_with_the_callers_attribute_is_left_alone():
    text = f"""g (float[3,3] x) => (float[3,3] y) {{ y = my.Turn<order = [0, 1], k = 2.0>(x) }}
        {FUNCTION} Turn <order, k> (a) => (b) {{
            t = Transpose<perm: ints = @order>(a)  u = Transpose(t)  i = Identity(u)
            c = Constant<value_float: float = @k>()  b = Mul(i, c) }}"""
    assert simplified(text) == {"Turn": ["Transpose", "Transpose", "Mul"]}


def test_the_step_is_checked():
    model = parse(f"{HEADER} g (float[n,4] x) => (float[n,4] y) {{ y = my.Scaled(x) }} {WIDTH}")
    (step,) = oi.apply_passes(oi.open(model)).to_json()["steps"]
    assert step["check"]["verdict"] == "equal"


def test_a_size_that_becomes_a_list_is_not_tied_to_itself():
    simplified("""g (float[batch,8] x) => (float[?,2] y)
        <int64 four = {4}, int64[1] flat = {-1}, int64[1] two = {2}> {
        sizes = Shape<end = 1>(x)  batch = Squeeze(sizes)  rows = Mul(four, batch)
        listed = Reshape(rows, flat)  shape = Concat<axis = 0>(listed, two)
        y = Reshape(x, shape) }""")


def test_an_if_on_a_fixed_channel_count_behind_a_resize_goes():
    before = parse("""g (float[n,1,h,w] x, int64[2] size) => (float[n,?,?] y) <int64 one = {1}> {
        lead = Shape<end = 2>(x)  sizes = Concat<axis = 0>(lead, size)  r = Resize(x, , , sizes)
        s = Shape(r)  channels = Gather(s, one)  c = Equal(channels, one)
        y = If(c) <then_branch = t () => (float[] a) {
                       axes = Constant<value_ints = [1]>()  a = Squeeze(r, axes) },
                   else_branch = e () => (float[] b) { b = Identity(r) }> }""")
    assert "If" not in [node.op_type for node in rewritten("simplify", before).graph.node]


def test_a_body_that_loses_its_last_call_is_kept_simplified():
    text = f"""g (float[n,4] x) => (float[n,4] y) {{ y = my.Outer(x) }} {WIDTH}
        {FUNCTION} Outer (a) => (b) {{ unused = my.Scaled(a)  b = Relu(a) }}"""
    assert simplified(text)["Outer"] == ["Relu"]
