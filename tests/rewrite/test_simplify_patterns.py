"""Small patterns from x to y. A constant stands in place: 2.0, [1, 2] or float[2,1]{1, 2}."""

import re

import pytest

from rewriting import assert_declines, assert_rewrites, assert_untouched

END = 2**63 - 1
SIZES = "s = Shape(x)  n = Gather(s, [0])  m = Gather(s, [1])"
CONV = "Conv(x, float[2,2,1]{1, 2, 3, 4}, float[2]{1, 2})"
# It multiplies by 2 and 3, and adds 0 and -2.
NORM = "BatchNormalization<epsilon = 1.0>(a, float[2]{4, 3}, float[2]{2, 1}, float[2]{1, 1}, V)"
NORM = NORM.replace("V", "float[2]{3, 0}")


def graph(inputs, rank, body):
    """The text of a graph whose constants are stored and whose output is Sin(y), of some rank."""
    stored = []

    def store(match):
        text = match[0]
        if text.startswith("["):
            text = f"int64[{len(text[1:-1].split())}]{{{text[1:-1]}}}"
        elif "{" not in text:
            text = f"{'float' if '.' in text else 'int64'}{{{text}}}"
        stored.append(text.replace("{", f" c{len(stored)} = {{"))
        return f"c{len(stored) - 1}"

    constant = r"(\w+(\[[\d,]*\])?\{.*?\}|\[.*?\]|(?<!\w)-?\d[\d.e-]*)"
    body = re.sub(r"\(.*?\)", lambda call: re.sub(constant, store, call[0]), body)
    inputs = inputs if " " in inputs else f"{inputs} x"
    shape = f"[{','.join('?' * rank)}]" if rank else ""
    return f"g ({inputs}) => (float{shape} out) <{', '.join(stored)}> {{ {body}  out = Sin(y) }}"


# Pass, inputs, rank of y, before, after, and the opset where it matters. "y = x" is no node.
# fmt: off
REWRITES = [
    ("remove-dropout", "float[n]", 1, "y, mask = Dropout(x)", "y = x"),
    ("remove-dropout", "float[n]", 1, "y = Dropout(x, 0.5, bool{0})", "y = x"),
    ("remove-neutral-operands", "float[n,2]", 2,
     "a = Add(0.0, x)  b = Mul(a, float[2]{1, 1})  c = Pow(b, 1.0)  y = Div(c, 1.0)", "y = x"),
    ("remove-constant-where", "float[n,2]", 2, "y = Where(bool[2]{0, 0}, 3.0, x)", "y = x"),
    ("remove-idle-layout", "float[n,4]", 2, "y = Reshape(x, [-1, 4])", "y = x"),
    ("remove-idle-layout", "float[n,m]", 2, "s = Shape(x)  y = Expand(x, s)", "y = x"),
    ("remove-idle-layout", "float[n,4]", 2,
     f"a = Slice(x, [0, -4], [{END}, 9])  b = Pad(a, [0, 0, 0, 0])  c = Tile(b, [1, 1]) "
     "d = Concat<axis = 0>(c)  e = Split<num_outputs = 1>(d)  y = Flatten(e)", "y = x"),
    ("remove-idle-expand", "float[n,2] x, float[1,2] z", 2,
     "s = Shape(x)  e = Expand(z, s)  y = Sub(e, x)", "y = Sub(z, x)"),
    ("remove-repeats", "float[n]", 1,
     "a = Neg(x)  b = Neg(a)  c = Relu(b)  y = Relu(c)", "y = Relu(x)"),
    ("remove-repeats", "float[n] x, bool[n] c", 1,
     "d = Not(c)  y = Where(d, x, 2.0)", "y = Where(c, 2.0, x)"),
    ("remove-idle-casts", "float[n]", 1, "y = Cast<to = 1>(x)", "y = x"),
    ("resolve-cast-like", "int64[n]", 1, "y = CastLike(x, 1.0)", "y = Cast<to = 1>(x)"),
    ("merge-casts", "float[n]", 1, "a = Cast<to = 11>(x)  y = Cast<to = 1>(a)", "y = x"),
    ("merge-casts", "bool[n]", 1, "a = Cast<to = 7>(x)  y = Cast<to = 1>(a)",
     "y = Cast<to = 1>(x)"),
    ("fold-reshape-targets", "float[n,m,6]", 4,
     f"{SIZES}  t = Concat<axis = 0>(n, m, [-1, 2])  y = Reshape<allowzero = 1>(x, t)",
     "y = Reshape(x, [0, 0, 3, 2])"),
    ("fold-reshape-targets", "float[n,m,6]", 2,
     f"{SIZES}  p = Mul(n, m)  t = Concat<axis = 0>(p, [6])  y = Reshape(x, t)",
     "y = Reshape(x, [-1, 6])"),
    ("merge-reshapes", "float[n,6]", 2,
     "a = Reshape(x, [0, 2, 3])  y = Reshape(a, [-1, 2])", "y = Reshape(x, [-1, 2])"),
    ("merge-reshapes", "float[n,6]", 3,
     "a = Reshape(x, [0, 2, 3])  y = Reshape(a, [0, 0, -1])", "y = Reshape(x, [0, 2, 3])"),
    ("merge-reshapes", "float[n,m]", 2, "a = Unsqueeze(x, [0])  y = Squeeze(a, [0])", "y = x"),
    ("merge-reshapes", "float[n,6]", 1,
     "a = Reshape(x, [0, 2, 3])  b = Tanh(a)  c = Add(b, 1.0)  d = Mul(a, c)  y = Reshape(d, [-1])",
     "b = Tanh(x)  c = Add(b, 1.0)  d = Mul(x, c)  y = Reshape(d, [-1])"),
    ("merge-squeezes", "float[1,3,1,1]", 2,
     "a = Squeeze(x, [-1])  y = Squeeze(a, [-1])", "y = Squeeze(x, [2, 3])"),
    ("merge-squeezes", "float[n,m]", 5,
     "a = Unsqueeze<axes = [1]>(x)  y = Unsqueeze<axes = [-1, 0]>(a)",
     "y = Unsqueeze<axes = [0, 2, 4]>(x)", 11),
    ("fuse-keepdims", "float[n,m]", 2,
     "a = ReduceSum<keepdims = 0>(x, [-1])  y = Unsqueeze(a, [1])",
     "y = ReduceSum<keepdims = 1>(x, [-1])"),
    ("merge-transposes", "float[2,3,4]", 3,
     "a = Transpose<perm = [1, 0, 2]>(x)  y = Transpose(a)", "y = Transpose<perm = [2, 0, 1]>(x)"),
    ("merge-transposes", "float[2,3,4]", 3,
     "a = Transpose<perm = [1, 2, 0]>(x)  b = Relu(a)  y = Transpose<perm = [2, 0, 1]>(b)",
     "y = Relu(x)"),
    ("merge-slices", "float[n,8]", 2,
     "a = Slice(x, [1], [6], [1])  y = Slice(a, [-1, 2], [-9, 7], [0, -1], [-1, 2])",
     "y = Slice(x, [-1, 3], [-9, 6], [0, 1], [-1, 2])"),
    ("merge-slices", "float[n]", 1,
     f"a = Slice<starts = [1], ends = [{END}]>(x)  y = Slice<starts = [1], ends = [{END}]>(a)",
     f"y = Slice<starts = [2], ends = [{END}], axes = [0]>(x)", 9),
    ("merge-concats", "float[n] x, float[0] z", 1,
     "a = Concat<axis = -1>(x, float[1]{1})  y = Concat<axis = 0>(a, z, float[1]{2})",
     "y = Concat<axis = 0>(x, float[2]{1, 2})"),
    ("merge-concats", "float[n] x, float[m] z", 1,
     "a = Concat<axis = 0>(x, z)  b = Concat<axis = 0>(z, a)  c = Concat<axis = 0>(b, x) "
     "y = Concat<axis = 0>(c, c)", "c = Concat<axis = 0>(z, x, z, x)  y = Concat<axis = 0>(c, c)"),
    ("shorten-sizes", "float[n,m,6]", 1,
     f"{SIZES}  t = Concat<axis = 0>(n, m, [7])  y = Cast<to = 1>(t)",
     "s = Shape<start = 0, end = 2>(x)  t = Concat<axis = 0>(s, [7])  y = Cast<to = 1>(t)"),
    ("shorten-sizes", "float[n,m]", 1,
     "s = Shape(x)  m = Gather(s, 1)  t = Unsqueeze(m, [0])  y = Cast<to = 1>(t)",
     "s = Shape(x)  t = Gather(s, [1])  y = Cast<to = 1>(t)", 13),
    ("shorten-sizes", "float[2] x, int64[1] k", 1,
     "a = Concat<axis = 0>([1, 2], k, [3])  b = Reshape(a, [-1, 2])  c = Transpose(b) "
     "t = Reshape(c, [-1])  y = Cast<to = 1>(t)",
     "t = Concat<axis = 0>([1], k, [2, 3])  y = Cast<to = 1>(t)"),
    ("fuse-batchnorm", "float[n,2,m]", 3, f"a = {CONV}  y = {NORM}",
     "y = Conv(x, float[2,2,1]{2, 4, 9, 12}, float[2]{2, 4})"),
    ("fuse-batchnorm", "float[n,4,m]", 3,
     f"a = ConvTranspose<group = 2>(x, float[4,1,1]{{1, 2, 3, 4}})  y = {NORM}",
     "y = ConvTranspose<group = 2>(x, float[4,1,1]{2, 4, 9, 12}, float[2]{0, -2})"),
    ("fuse-batchnorm", "float[n,2]", 2,
     f"a = Gemm<beta = 2.0>(x, float[2,2]{{1, 2, 3, 4}}, 1.0)  y = {NORM}",
     "y = Gemm(x, float[2,2]{2, 6, 6, 12}, float[2]{4, 4})"),
    ("fuse-scale", "float[n,2,m]", 3, f"a = {CONV}  y = Div(a, float[2,1]{{1, 2}})",
     "y = Conv(x, float[2,2,1]{1, 2, 1.5, 2}, float[2]{1, 1})"),
    ("fuse-scale", "float[n,2]", 2,
     "a = Gemm<transB = 1>(x, float[2,2]{1, 2, 3, 4})  y = Mul(float[2]{1, 2}, a)",
     "y = Gemm<transB = 1>(x, float[2,2]{1, 2, 6, 8})"),
    ("fuse-bias", "float[n,2,m]", 3, f"a = {CONV}  y = Sub(a, float[1,2,1]{{3, 1}})",
     "y = Conv(x, float[2,2,1]{1, 2, 3, 4}, float[2]{-2, 1})"),
    ("fuse-pad", "float[n,1,m]", 3,
     'a = Pad(x, [1, 2], "", [-1])  y = Conv<pads = [1, 0]>(a, float[1,1,2]{1, 2})',
     "y = Conv<pads = [2, 2]>(x, float[1,1,2]{1, 2})"),
    ("fuse-pad", "float[n,1,m]", 3,
     'a = Pad<pads = [0, 0, 1, 0, 0, 2]>(x)  y = Conv<auto_pad = "VALID">(a, float[1,1,2]{1, 2})',
     "y = Conv<pads = [1, 2]>(x, float[1,1,2]{1, 2})", 10),
    ("fuse-gemm", "float[n,m] x, float[2,m] w", 2,
     "t = Transpose(w)  a = MatMul(x, t)  y = Add(float[2]{1, 2}, a)",
     "y = Gemm<transB = 1>(x, w, float[2]{1, 2})"),
]

# Pass, inputs, the pattern, and words of the reason, or None where it is not even a near miss.
REFUSALS = [
    ("remove-dropout", "float[n]", "y = Dropout(x, 0.5, bool{1})", "training mode"),
    ("remove-dropout", "float[n] x, bool t", "y = Dropout(x, 0.5, t)", "training mode"),
    ("remove-dropout", "float[n]", "a, mask = Dropout(x)  y = Where(mask, a, x)", "mask is used"),
    ("remove-neutral-operands", "float[n]", "y = Add(x, 1.0e-12)", None),
    ("remove-neutral-operands", "float[n]", "a = Sub(0.0, x)  y = Div(1.0, a)", None),
    ("remove-neutral-operands", "float[n]", "y = Add(x, float[2]{0, 0})", "can broadcast"),
    ("remove-neutral-operands", "float[n]", "y = Mul(x, float[1,1]{1})", "can broadcast"),
    ("remove-neutral-operands", "float[n]", "a = Add(x, 0.0)  y = Div(1.0, a)", "-0"),
    ("remove-neutral-operands", "float[n]",
     "a = Add(x, 0.0)  b = Transpose(a)  c = Neg(b)  y = Reciprocal(c)", "-0"),
    ("remove-constant-where", "float[n] x, float[n] z", "y = Where(bool{1}, x, z)", "broadcast"),
    ("remove-idle-layout", "float[n] x, float[n] z", "s = Shape(z)  y = Expand(x, s)", None),
    ("remove-idle-layout", "float[n]", "y = Slice(x, [0], [512])", None),
    ("remove-idle-layout", "float[n]", f"y = Slice(x, [-1], [-{END}], [0], [-1])", None),
    ("remove-idle-layout", "float[n]", "y = Pad(x, [1, -1])", None),
    ("remove-idle-layout", "float[n] x, int64[2] p", "y = Pad(x, p)", "cannot be known"),
    ("remove-idle-expand", "float[n] x, float[m] z",
     "s = Shape(z)  e = Expand(1.0, s)  y = Add(x, e)", None),
    ("remove-repeats", "float[n]", "a = Neg(x)  y = Relu(a)", None),
    ("remove-idle-casts", "float[n]", "a = my.Secret(x)  y = Cast<to = 1>(a)", "not known"),
    ("resolve-cast-like", "float[n]", "a = my.Secret(x)  y = CastLike(x, a)", "not known"),
    ("merge-casts", "float[n]", "a = Cast<to = 10>(x)  y = Cast<to = 1>(a)", "can change"),
    ("merge-casts", "float[n]", "a = Cast<to = 7>(x)  y = Cast<to = 1>(a)", "can change"),
    ("merge-casts", "int64[n]", "a = Cast<to = 11>(x)  y = Cast<to = 7>(a)", "can change"),
    ("merge-casts", "int8[n]", "a = Cast<to = 2>(x)  y = Cast<to = 1>(a)", "can change"),
    ("merge-casts", "int16[n]", "a = Cast<to = 1>(x)  y = Cast<to = 2>(a)", "can change"),
    ("fold-reshape-targets", "float[n,m,6]",
     f"{SIZES}  t = Concat<axis = 0>(m, n, [6])  y = Reshape(x, t)", "at every size"),
    ("fold-reshape-targets", "float[n,m,6]",  # [0, -1] would fail where n is 0.
     f"{SIZES}  p = Mul(m, 6)  t = Concat<axis = 0>(n, p)  y = Reshape(x, t)", "at every size"),
    ("merge-reshapes", "float[n,m]",
     "a = Unsqueeze(x, [0])  y = Reshape(a, [0, 0, 0, 1])", "depends on the first"),
    ("merge-reshapes", "float[n,6]",
     "a = Reshape(x, [-1, 2])  b = Add(a, float[2]{1, 2})  y = Reshape(b, [-1, 6])", None),
    ("merge-squeezes", "float[n,1,1]", "a = Squeeze(x, [1])  y = Squeeze(a)", "cannot be known"),
    ("fuse-keepdims", "float[n,m]",
     "a = ReduceSum<keepdims = 0>(x, [1])  y = Unsqueeze(a, [0])", "other axes"),
    ("merge-transposes", "float[] x", "a = Transpose(x)  y = Transpose(a)", "cannot be known"),
    ("merge-transposes", "float[n,m]",
     "a = Transpose(x)  b = Softmax(a)  y = Transpose(b)", None),
    ("merge-slices", "float[n]", "a = Slice(x, [1], [-1])  y = Slice(a, [0], [2])", "from its end"),
    ("merge-slices", "float[n,m] x, int64[1] k",
     "a = Slice(x, [1], k)  y = Slice(a, [0], [2], [1])", "cannot be known"),
    ("merge-concats", "float[n,m]", "a = Concat<axis = 0>(x, x)  y = Concat<axis = 1>(a, a)", None),
    ("shorten-sizes", "float[n,m]",
     "s = Shape(x)  a = Mul(s, s)  t = Gather(a, [1])  y = Cast<to = 1>(t)", None),
    ("fuse-batchnorm", "float[n,2,m]", f"a = {CONV}  b = {NORM}  y = Add(a, b)", "used elsewhere"),
    ("fuse-batchnorm", "float[n,2,m]",
     f"a = {CONV}  y, p, q = {NORM.replace('<', '<training_mode = 1, ')}", "training mode"),
    ("fuse-batchnorm", "float[n,2,m] x, float[2,2,1] w",
     f"a = Conv(x, w)  y = {NORM}", "not constant"),
    ("fuse-scale", "float[n,2,2]", f"a = {CONV}  y = Mul(a, float[2]{{1, 2}})", "each channel"),
    ("fuse-scale", "float[n,2,m]", f"a = {CONV}  y = Mul(a, 3.0e38)", "out of the range"),
    ("fuse-scale", "float[n,2,m]", f"a = {CONV}  y = Div(2.0, a)", None),
    ("fuse-bias", "float[n,2,m]", f"a = {CONV}  y = Add(a, float[1,1,1,1]{{1}})", "each channel"),
    ("fuse-bias", "float[n,2,m]", f"a = {CONV}  y = Add(a, 1.0e-12)", "would vanish"),
    ("fuse-bias", "float[n,2,m]",
     "a = Conv(x, float[2,2,1]{1, 2, 3, 4}, float[2]{1, 0})  y = Add(a, 1.0e-7)", "would vanish"),
    ("fuse-bias", "float[n,1]",
     "a = Gemm(x, float[1,1]{1}, 12582912.0)  y = Sub(a, 12582912.0)", "cancels"),
    ("fuse-scale", "float16[n,1]",  # The bits of 1 and of 1e-4.
     "a = Gemm(x, float16[1,2]{15360, 1678})  y = Mul(a, float16[2]{15360, 1678})", "of the range"),
    ("fuse-pad", "float[n,1,m]",
     "a = Pad(x, [0, 0, 1, 0, 0, 1])  y = MaxPool<kernel_shape = [2]>(a)", None),
    *(
        ("fuse-pad", "float[n,1,m]", f"a = {pad}  y = Conv{how}(a, float[1,1,1]{{2}})", reason)
        for pad, how, reason in [
            ("Pad(x, [0, 0, 1, 0, 0, 1], 1.0)", "", "other than zeros"),
            ('Pad<mode = "edge">(x, [0, 0, 1, 0, 0, 1])', "", "other than zeros"),
            ("Pad(x, [1, 0, 0, 0, 0, 0])", "", "the batch"),
            ("Pad(x, [0, 0, -1, 0, 0, 0])", "", "crops"),
            ("Pad(x, [0, 0, 1, 0, 0, 1])", '<auto_pad = "SAME_UPPER">', "its own padding"),
        ]
    ),
    ("fuse-gemm", "float[n,m,2] x, float[2,2] w",
     "a = MatMul(x, w)  y = Add(a, 1.0)", "only matrices"),
    ("fuse-gemm", "float[n,2] x, float[2,2] w",
     "a = MatMul(x, w)  y = Add(a, float[2,1]{1, 2})", "can broadcast"),
    ("fuse-gemm", "int64[2,2]", "a = MatMul(x, x)  y = Add(a, 1)", "no Gemm for int64"),
]
# fmt: on


@pytest.mark.parametrize("case", REWRITES, ids=[case[0] for case in REWRITES])
def test_the_expected_graph(case):
    name, inputs, rank, before, after, opset = (*case, 18)[:6]
    expected = graph(inputs, rank, after).replace("y = x  out = Sin(y)", "out = Sin(x)")
    assert_rewrites(name, graph(inputs, rank, before), expected, opset=opset)


@pytest.mark.parametrize(("name", "inputs", "body", "reason"), REFUSALS)
def test_where_it_must_not_apply(name, inputs, body, reason):
    if reason:
        assert_declines(name, graph(inputs, 1, body), reason)
    else:
        assert_untouched(name, graph(inputs, 1, body))
