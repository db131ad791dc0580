"""Formulas give what the same arithmetic gives on numbers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnx_inspect.shapes.parse import parse_size
from onnx_inspect.shapes.size import evaluate, floor_divide, period, symbol

leaves = st.sampled_from(["a", "b"]) | st.integers(0, 9).map(str)
texts = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner),
        st.builds("({} {} {})".format, inner, st.sampled_from(["//", "%"]), st.integers(1, 8)),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner),
    ),
    max_leaves=5,
)


@given(texts, st.integers(0, 50), st.integers(0, 50))
def test_a_formula_is_its_arithmetic_and_reads_back(text, a, b):
    sizes = {"a": a, "b": b}
    size = parse_size(f"0 + {text}", sizes)
    assert evaluate(size, sizes) == eval(text, dict(sizes)) == eval(str(size), dict(sizes))


def test_equal_chains_of_strides_are_equal():
    n = symbol("n")
    assert floor_divide(floor_divide(n + 1, 2) + 1, 2) == floor_divide(n + 3, 4)
    assert parse_size("floor(floor(n/2 - 1/2)/2) + 1", "n") == floor_divide(n + 3, 4)


@pytest.mark.parametrize(
    ("text", "multiple"), [("n + 1", 1), ("(n + 1)//2//16", 32), ("2*(n//8)//3", 24)]
)
def test_the_period_of_a_size(text, multiple):
    assert period(parse_size(text, "n")) == multiple
