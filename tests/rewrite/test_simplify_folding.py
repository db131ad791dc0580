"""Folding, sharing, and removing what is unused."""

import numpy as np
import pytest
from onnx import numpy_helper

from oracle import parse
from rewriting import assert_declines, assert_rewrites, assert_untouched, rewritten


def test_an_identity_before_an_output_hands_its_name_to_the_producer():
    assert_rewrites(
        "remove-identity",
        "g (float[n] x) => (float[n] y) { a = Identity(x) b = Relu(a) y = Identity(b) }",
        "g (float[n] x) => (float[n] y) { y = Relu(x) }",
    )


def test_an_identity_from_an_input_to_an_output_stays():
    model = "g (float[n] x) => (float[n] y) { y = Identity(x) }"
    assert_declines("remove-identity", model, "'y' is an output")


def test_constants_fold():
    assert_rewrites(
        "fold-constants",
        """g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> {
            two = Constant<value_float = 2.0>()  a = Mul(w, two)  b = Neg(a)  y = Add(x, b) }""",
        "g (float[2] x) => (float[2] y) <float[2] b = {-2, -4}> { y = Add(x, b) }",
    )


def test_folding_is_bounded():
    model = """g () => (float[100000,100000] y) <int64[2] s = {100000, 100000}> {
        y = ConstantOfShape(s) }"""
    assert_declines("fold-constants", model, "would grow by 40 GB")


def test_an_initializer_that_can_be_overridden_is_no_constant():
    model = "g (float[2] w) => (float[2] y) <float[2] w = {1, 2}> { y = Neg(w) }"
    assert_declines("fold-constants", model, "only a default")


def test_many_small_folds_are_bounded_together():
    fills = " ".join(f"c{i} = ConstantOfShape(s)" for i in range(20))
    model = f"""g (float x) => (float[500,500] y) <int64[2] s = {{500, 500}}> {{
        {fills}  y = Sum(x, {", ".join(f"c{i}" for i in range(20))}) }}"""
    assert len(rewritten("fold-constants", model).graph.node) == 5


def test_dead_nodes_go_with_their_weights():
    result = assert_rewrites(
        "remove-dead-nodes",
        """g (float[2] x) => (float[2] y) <float w = {1}, float spare = {2}> {
            a = Add(x, w)  b = Neg(a)  y = Relu(x) }""",
        "g (float[2] x) => (float[2] y) { y = Relu(x) }",
    )
    assert not result.graph.initializer


def test_a_value_that_only_a_branch_reads_is_alive():
    model = """g (float[2] x, bool c) => (float[2] y) { a = Relu(x)
        y = If(c) <then_branch = t () => (float[2] p) { p = Neg(a) },
                   else_branch = e () => (float[2] q) { q = Abs(x) }> }"""
    assert_untouched("remove-dead-nodes", model)


@pytest.mark.parametrize(
    ("stored", "node", "reason"),
    [
        ("float[2] w = {1, 2}", "RandomUniformLike(w)", "random"),
        ("float[2] w = {1, 2}, float r = {0.5}, bool t = {1}", "Dropout(w, r, t)", "random"),
        ("int8[2] w = {1, 2}, float s = {0.5}", "DequantizeLinear(w, s)", "quantized"),
        ("float[2] w = {1, 2}, int64[2] i = {0, 2}", "Gather(w, i)", "cannot execute"),
        ("int32[2] w = {1, 2000000000}", "Add(w, w)", "would hide"),
        ("float[2] w = {1, 1e9}", "Cast<to = 10>(w)", "would hide"),
        ("float[2] w = {0, 1}", "Div(w, w)", "would hide"),
        ("float[2] w = {1, 2}", "com.example.Secret(w)", "no kernel"),
        ("float[2] w = {1, 2}", "SequenceConstruct(w)", "only tensors"),
        ("float a = {0}, float b = {1e11}, float c = {1}", "Range(a, b, c)", "would grow"),
    ],
)
def test_folds_that_are_declined(stored, node, reason):
    model = f"g () => (float[2] y) <{stored}> {{ y = {node} }}"
    assert_declines("fold-constants", model, reason)


def test_a_range_folds_where_its_bounds_are_vectors_of_one():
    assert_rewrites(
        "simplify",
        """g (int64[3] x) => (int64[3] y) <int64 zero = {0}, int64 one = {1}> {
            n = Shape(x)  r = Range(zero, n, one)  y = Add(x, r) }""",
        "g (int64[3] x) => (int64[3] y) <int64[3] r = {0, 1, 2}> { y = Add(x, r) }",
        same_results=False,  # onnxruntime refuses the original, as it sees the rank of n.
    )


def test_a_static_size_folds_beside_a_dynamic_one():
    head = "g (float[n,4] x) => (int64 rows, int64 columns) <int64 zero = {0}, int64 one = {1}"
    shared = "s = Shape(x)  rows = Gather(s, zero)"
    assert_rewrites(
        "fold-shapes",
        f"{head}> {{ {shared}  columns = Gather(s, one) }}",
        f"{head}> {{ {shared}  columns = Constant<value_int = 4>() }}",
    )


def test_sizes_are_followed_through_a_filled_vector():
    assert_rewrites(
        "fold-shapes",
        """g (float[n,4] x) => (int64 y) <int64[1] two = {2}, int64 one = {1}> {
            s = Shape(x)  f = ConstantOfShape<value = int64[1] {3}>(two)
            m = Mul(s, f)  y = Gather(m, one) }""",
        "g (float[n,4] x) => (int64 y) { y = Constant<value_int = 12>() }",
    )


def test_a_size_that_is_only_declared_does_not_fold():
    model = "g (float[n] x) => (int64[1] y) <float[5] a> { a = Relu(x)  y = Shape(a) }"
    assert_declines("fold-shapes", model, "can differ from run to run")


def test_a_size_that_onnx_infers_unlike_a_run_does_not_fold():
    model = """g (float[1,1,10] x) => (int64[3] y) <float[3] s = {1, 1, SCALE}> {
        a = Resize(x, "", s)  y = Shape(a) }"""
    assert_declines("fold-shapes", model.replace("SCALE", "0.7"), "can differ from run to run")
    halved = "g (float[1,1,10] x) => (int64[3] y) { y = Constant<value_ints = [1, 1, 5]>() }"
    assert_rewrites("fold-shapes", model.replace("SCALE", "0.5"), halved)


def test_a_size_that_changes_in_a_loop_does_not_fold():
    model = """g (float[1] x, int64 n) => (float[?] y, int64[?,1] sizes) {
        y, sizes = Loop(n, "", x) <body = b (int64 i, bool c, float[1] v)
            => (bool go, float[?] w, int64[1] s) {
            go = Identity(c)  w = Concat<axis = 0>(v, v)  s = Shape(v) }> }"""
    assert_declines("fold-shapes", model, "can differ from run to run")


BRANCHES = """If(c) <then_branch = t () => (float[n] p) { a = Relu(x)  p = Neg(a) },
                     else_branch = e () => (float[n] q) { q = Abs(x) }>"""


@pytest.mark.parametrize(("c", "taken"), [(1, "a = Relu(x)  y = Neg(a)"), (0, "y = Abs(x)")])
def test_a_constant_if_becomes_its_branch(c, taken):
    assert_rewrites(
        "inline-constant-if",
        f"g (float[n] x) => (float[n] y) <bool c = {{{c}}}> {{ y = {BRANCHES} }}",
        f"g (float[n] x) => (float[n] y) {{ {taken} }}",
    )


def test_an_if_whose_condition_is_only_a_default_stays():
    model = f"g (float[n] x, bool c) => (float[n] y) <bool c = {{1}}> {{ y = {BRANCHES} }}"
    assert_declines("inline-constant-if", model, "not one constant")


def test_equal_nodes_merge_whatever_their_constants_are_called():
    head = "g (float[n] x) => (float[n] y) <float p = {2}, float q = {2}>"
    assert_rewrites(
        "merge-equal-nodes",
        head + "{ a = Add(x, p)  b = Add(q, x)  c = Relu(a)  d = Relu(b)  y = Mul(c, d) }",
        head + "{ a = Add(x, p)  c = Relu(a)  y = Mul(c, c) }",
    )


@pytest.mark.parametrize(
    ("first", "second"),
    [("Sub(x, z)", "Sub(z, x)"), ("Elu<alpha = 1.0>(x)", "Elu<alpha = 2.0>(x)")],
)
def test_nodes_that_differ_do_not_merge(first, second):
    model = (
        f"g (float[n] x, float[n] z) => (float[n] y) {{ a = {first} b = {second} y = Mul(a, b) }}"
    )
    assert_untouched("merge-equal-nodes", model)


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        ("RandomNormalLike(x)", "random values"),
        ("Bernoulli(x)", "random values"),
        ("Dropout(x, x, t)", "random values"),
        ("local.Noise(x)", "random values"),
        ("com.example.Secret(x)", "not a standard operator"),
    ],
)
def test_draws_do_not_merge(node, reason):
    model = f"""<ir_version: 10, opset_import: ["" : 18, "local" : 1, "com.example" : 1]>
        g (float x, bool t) => (float y) {{ a = {node}  b = {node}  y = Sub(a, b) }}
        <domain: "local", opset_import: ["" : 18]>
        Noise (p) => (q) {{ q = RandomUniformLike(p) }}"""
    assert_declines("merge-equal-nodes", model, reason)


def test_a_node_is_not_merged_with_one_that_reads_an_outer_value_of_the_same_name():
    model = """g (float[2] x, int64 n) => (float[2] y) { a = Sin(x)
        y = Loop(n, "", a) <body = b (int64 i, bool c, float[2] x) => (bool go, float[2] v) {
            go = Identity(c)  s = Sin(x)  v = Neg(s) }> }"""
    assert_untouched("merge-equal-nodes", model)


def test_a_node_is_not_merged_with_what_its_twin_was_fused_into():
    head = "g (float[1,1,2] x) => (float[1,1,2] y) <float[1,1,1] w = {2}, float c = {3}"
    assert_rewrites(
        "simplify",
        head + "> { a = Conv(x, w)  b = Mul(a, c)  d = Conv(x, w)  y = Sub(b, d) }",
        head + ", float[1,1,1] v = {6}> { b = Conv(x, v)  d = Conv(x, w)  y = Sub(b, d) }",
    )


def test_equal_sizes_are_computed_once():
    head = "g (float[n,4] x) => (int64[2] y)"
    assert_rewrites(
        "merge-equal-sizes",
        head + "{ s = Shape(x)  a = Relu(x)  t = Shape(a)  y = Add(s, t) }",
        head + "{ s = Shape(x)  y = Add(s, s) }",
    )


def test_sizes_that_only_share_a_name_stay_apart():
    model = """g (float[n] x, float[n] z) => (int64[1] y) {
        s = Shape(x)  t = Shape(z)  y = Add(s, t) }"""
    assert_untouched("merge-equal-sizes", model)


def test_equal_constants_merge():
    result = rewritten(
        "merge-equal-constants",
        """g (float x) => (float y) <float p = {2}, float q = {2}, float r = {0}, float s = {-0}> {
            c = Constant<value_float = 2.0>()  y = Sum(x, p, q, c, r, s) }""",
    )
    assert [list(node.input) for node in result.graph.node] == [["x", "p", "p", "p", "r", "s"]]


def test_large_weights_that_differ_in_one_element_stay_apart():
    model = parse("g (float[1000] x) => (float[1000] y) { y = Sum(x, p, q, r, s) }")
    zeros, other = np.zeros((2, 1000), np.float32)
    other[1] = 1
    model.graph.initializer.extend(map(numpy_helper.from_array, [zeros, other] * 2, "pqrs"))
    (node,) = rewritten("merge-equal-constants", model).graph.node
    assert list(node.input) == ["x", "p", "q", "p", "q"]


def test_a_constant_that_is_an_output_stays():
    model = """g () => (float y, float z) {
        y = Constant<value_float = 2.0>()  z = Constant<value_float = 2.0>() }"""
    assert_declines("merge-equal-constants", model, "'z' is an output")
