"""What is proved of a value must hold when the value is computed."""

from onnx_inspect.model.load import load
from onnx_inspect.rewrite.engine.draft import Draft
from onnx_inspect.rewrite.engine.proof import facts_of
from onnx_inspect.shapes.size import broadcast, is_natural, quotient, unknown
from oracle import parse


def prover(text):
    root = Draft(load(parse(text))).root
    return lambda name: facts_of(root, name)


def test_formulas_are_equal_however_they_are_computed():
    a, b = unknown(), unknown()
    assert (a + b) * (a - b) == a * a - b * b
    assert (a + 3) - a == 3
    assert quotient(6 * a * b, 2 * b) == 3 * a
    assert quotient(3 * a, 2) is None
    assert quotient(a, b) is None
    assert is_natural(a * b + 1)
    assert not is_natural(a - 1)
    assert not is_natural(unknown(signed=True))


def test_a_formula_that_grows_too_large_is_given_up():
    size = unknown() + unknown()
    for _ in range(40):
        size = size * size + 1
    assert len(size.terms) <= 8


def test_either_of_two_broadcast_sizes_may_be_one():
    a, b = unknown(), unknown()
    (both,) = broadcast((a,), (b,))
    assert both not in (a, b)
    assert broadcast((both,), (a,)) == (both,)
    assert broadcast((a, b, a), (1, 4)) == (a, b, 4)


def test_sizes_of_one_name_are_not_taken_to_be_equal():
    facts = prover("g (float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }")
    assert len({facts(name).shape for name in "aby"}) == 3


def test_declared_shapes_are_no_proof():
    facts = prover("g (float[n] x) => (float[5] y) <float[5] a> { a = Relu(x)  y = Neg(a) }")
    assert facts("y").shape == facts("x").shape


def test_a_slice_can_be_clamped():
    facts = prover("""g (float[n] x, float[512] table) => (float[?] y) <int64[1] zero = {0}> {
        n = Shape(x)  y = Slice(table, zero, n) }""")
    assert facts("y").shape != facts("x").shape


def test_an_if_has_the_sizes_that_its_branches_share():
    facts = prover("""g (float[n,2] x, float[m,2] z, bool c) => (float[?,?] y) {
        y = If(c) <then_branch = a () => (float[3,2] t) { t = Relu(x) },
                   else_branch = b () => (float[3,2] e) { e = Relu(z) }> }""")
    rows, columns = facts("y").shape
    assert columns == 2
    assert rows not in (3, facts("x").shape[0], facts("z").shape[0])


def test_a_long_chain_needs_no_recursion():
    chain = " ".join(f"v{i + 1} = Relu(v{i})" for i in range(1500))
    facts = prover(f"g (float[n] v0) => (float[n] v1500) {{ {chain} }}")
    assert facts("v1500").shape == facts("v0").shape
