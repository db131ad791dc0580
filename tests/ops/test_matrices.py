"""Matrix products and Einsum."""

import itertools

import numpy as np
import pytest

from kernel_calls import assert_fails, draw, remarks
from onnx_inspect.ops.call import Dim, Element
from oracle import assert_agrees, run_op


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3,), (3,)),
        ((3,), (2, 3, 4)),
        ((2, 5, 3), (3,)),
        ((2, 5, 3), (3, 4)),
        ((2, 1, 5, 3), (6, 3, 4)),
        ((2, 0, 3), (3, 4)),
        ((2, 3, 0), (0, 4)),
        ((1, 3, 192), (192, 2800)),
    ],
)
def test_matmul_agrees(left, right, dtype):
    a, b = draw(left, dtype), draw(right, dtype, 1)
    assert_agrees("MatMul", a, b)
    assert_agrees("MatMul", np.flip(a), np.asfortranarray(b))


def test_gemm_agrees():
    for trans_a, trans_b, bias in itertools.product([0, 1], [0, 1], [None, (), (4,), (2, 1)]):
        a, b = draw((3, 2) if trans_a else (2, 3)), draw((4, 3) if trans_b else (3, 4), seed=1)
        c = None if bias is None else draw(bias)
        assert_agrees("Gemm", a, b, c, transA=trans_a, transB=trans_b, alpha=0.5, beta=2.0)


def test_gemm_by_the_spec():
    one = np.float32([[1]])
    assert run_op("Gemm", one, one, one * np.nan, beta=0.0)[0] == 1
    big = np.int64([[2**60 + 1]])
    assert run_op("Gemm", big, np.int64([[1]]), big, alpha=2.0, beta=-1.0)[0] == big


def test_gemm_takes_a_vector_as_a_row_with_a_warning():
    assert_agrees("Gemm", draw(3), draw((3, 2)))
    assert "rank 2 before opset 29" in remarks("Gemm", draw(3), draw((3, 2)))[0].message


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk", [(2, 3), (3, 4)]),
        ("ba", [(2, 3)]),
        ("...ii -> ...i", [(2, 3, 3)]),
        ("b...i,...i->...b", [(2, 1, 3), (5, 3)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("i,->i", [(3,), ()]),
        ("ij,ij->", [(2, 1), (2, 3)]),
        ("ij,jk->ik", [(2, 0), (0, 4)]),
    ],
)
def test_einsum_agrees(equation, shapes):
    operands = [draw(shape, seed=seed) for seed, shape in enumerate(shapes)]
    assert_agrees("Einsum", *operands, equation=equation)


def test_an_implicit_einsum_puts_capitals_first():
    assert run_op("Einsum", draw((2, 3)), equation="aB")[0].shape == (3, 2)


@pytest.mark.parametrize(
    ("op", "shapes", "options", "message", "suspect"),
    [
        ("MatMul", [(2, 3), (4, 5)], {}, "size 3, and axis 0 of the second has size 4", Dim(0, 1)),
        ("MatMul", [(2, 1, 1), (3, 1, 1)], {}, "batch axis -3 has sizes 2 and 3", Dim(1, 0)),
        ("MatMul", [(3,), ()], {}, "{1} is a scalar", Dim(1)),
        ("MatMul", [(10**7, 0), (0, 10**7)], {}, "needs 400 TB", Dim(0)),
        ("Gemm", [(2, 3), (3, 4)], {"transB": 1}, "axis 1 of the second has size 4", Dim(0, 1)),
        ("Gemm", [(1, 2, 3), (3, 4)], {}, "must have rank 2", Dim(0)),
        ("Gemm", [(2, 3), (3, 4), (2,)], {}, "broadcast to the product [2,4]", Dim(2, 0)),
        ("Det", [(2, 3)], {}, "two axes of equal size", Dim(0)),
        ("Einsum", [(2,)], {"equation": "i1"}, "must be terms of letters", None),
        ("Einsum", [(2,)], {"equation": "i,j"}, "2 terms for 1 input", None),
        ("Einsum", [(2,)], {"equation": "ij"}, "its term 'ij' names 2 axes", Dim(0)),
        ("Einsum", [(2,)], {"equation": "i->j"}, "has 'j' and no input does", None),
        ("Einsum", [(2,)], {"equation": "i->ii"}, "has 'i' twice", None),
        ("Einsum", [(1, 2)], {"equation": "ii"}, "'i' has size 1 on axis 0", Dim(0, 1)),
        ("Einsum", [(2,), (3,)], {"equation": "i,i"}, "size 3 on axis 0 of {1} [3]", Dim(1, 0)),
    ],
)
def test_failures(op, shapes, options, message, suspect):
    assert_fails(op, [draw(shape) for shape in shapes], options, message, suspect)


def test_a_negative_group_does_not_count_from_the_end():
    inputs = [draw((2, 3)), draw((4, 3, 5)), [[0], [-1]]]
    message = "{2} is -1 at [1,0], and {1} has 4 groups (valid: 0 to 3)"
    assert_fails("GroupedMatMul", inputs, {"opset": 29}, message, Element(2, 1))


@pytest.mark.parametrize(
    ("op", "options"), [("MatMul", {}), ("Gemm", {}), ("Einsum", {"equation": "ij,jk"})]
)
@pytest.mark.parametrize(("dtype", "root"), [("int32", 46340), ("int64", 3037000499)])
def test_a_product_of_integers_that_wraps_is_an_overflow(op, options, dtype, root):
    fits, wraps = (np.array([[value]], dtype) for value in (root, root + 1))
    assert not remarks(op, fits, fits, **options)
    [remark] = remarks(op, wraps, wraps, **options)
    assert remark.kind == "overflow"
    assert f"does not fit {dtype}" in remark.message
