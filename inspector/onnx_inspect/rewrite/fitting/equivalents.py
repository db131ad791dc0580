"""Standard operators in terms of others, where their schemas have no body or a clumsy one."""

from collections import defaultdict
from collections.abc import Callable
from functools import reduce

import numpy as np

from onnx_inspect.ops.call import Unsupported
from onnx_inspect.ops.fused.body import Body, Term
from onnx_inspect.ops.fused.definitions import activations, normalization
from onnx_inspect.ops.fused.registry import Definition, F
from onnx_inspect.ops.traits import END
from onnx_inspect.tensors.values import INT64, is_float

# For each operator, the best first. They are written in the model's opset.
EQUIVALENTS: defaultdict[str, list[Definition]] = defaultdict(list)


def _equals(op: str) -> Callable[[F], F]:
    def register(formula: F) -> F:
        EQUIVALENTS[op].append(Definition(formula))
        return formula

    return register


def _need_float(x: Term) -> None:
    if not is_float(x.dtype):
        raise Unsupported("it takes only floats")


def _need_no_nan(x: Term) -> None:
    if is_float(x.dtype):
        raise Unsupported("a comparison would lose a NaN")


_equals("LayerNormalization")(normalization.layer_normalization)
_equals("RMSNormalization")(normalization.simplified_layer_normalization)


@_equals("Gelu")
def _gelu(g: Body, x: Term, *, approximate: str = "none") -> Term:
    return {"none": activations.gelu, "tanh": activations.fast_gelu}[approximate](g, x)


@_equals("GroupNormalization")
def _group_normalization(
    g: Body,
    x: Term,
    scale: Term,
    bias: Term,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Term:
    """The scale is for each group until opset 21, and for each channel from then on."""
    if stash_type != 1:
        raise Unsupported("it takes only a stash_type of float32")
    z = x.wide()
    ones = np.ones(num_groups, z.dtype)
    sizes = (x.size(axis) for axis in range(2, x.rank))
    length = reduce(lambda a, b: a * b, sizes, x.size(1) // num_groups)
    groups = z.reshape(0, num_groups, length)
    y = g.op("InstanceNormalization", groups, ones, ones * 0, epsilon=epsilon)
    if g.opset < 21:
        y = y * scale.wide().reshape(-1, 1) + bias.wide().reshape(-1, 1)
        return g.op("Reshape", y, g.op("Shape", x)).to(x.dtype)
    column = (-1, *[1] * (x.rank - 2))
    y = g.op("Reshape", y, g.op("Shape", x))
    return (y * scale.wide().reshape(*column) + bias.wide().reshape(*column)).to(x.dtype)


@_equals("BatchNormalization")
def _batch_normalization(
    g: Body,
    x: Term,
    scale: Term,
    bias: Term,
    mean: Term,
    variance: Term,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Term:
    if training_mode:
        raise Unsupported("it is in training mode")
    z = x.wide()
    scale, bias, mean, variance = (
        each.to(z.dtype).reshape(-1, *[1] * (x.rank - 2)) for each in (scale, bias, mean, variance)
    )
    return ((z - mean) * (scale / g.op("Sqrt", variance + epsilon)) + bias).to(x.dtype)


@_equals("Shape")
def _shape(g: Body, x: Term, *, start: int = 0, end: int = END) -> Term:
    if (start, end) == (0, END):
        raise Unsupported("it gives the whole shape")
    return g.op("Shape", x).cut(0, start, end)


@_equals("Reshape")
def _reshape(g: Body, x: Term, shape: Term, *, allowzero: int) -> Term:
    return reshape_with_zeros(g, x, shape)


def reshape_with_zeros(g: Body, x: Term, shape: Term) -> Term:
    """A Reshape copies the input's size for a 0, so an empty input first gets only sizes of 0."""
    ones_or_zeros = shape * 0 + g.op("Sign", g.op("Size", x))
    return g.op("Reshape", g.op("Expand", x.reshape(-1), ones_or_zeros), shape)


@_equals("Split")
def _split(
    g: Body, x: Term, sizes: Term | None = None, *, axis: int = 0, num_outputs: int = 0
) -> tuple[Term, ...]:
    if sizes:
        ends: list[int | Term] = [0]
        for part in range(g.output_count):
            ends.append(g.op("Gather", sizes, np.array(part, INT64)) + ends[-1])
    else:
        step = (x.size(axis) + (g.output_count - 1)) // g.output_count
        ends = [step * part if part else 0 for part in range(g.output_count + 1)]
    return tuple(x.cut(axis, ends[part], ends[part + 1]) for part in range(g.output_count))


@_equals("Trilu")
def _trilu(g: Body, x: Term, k: Term | None = None, *, upper: int = 1) -> Term:
    offsets = g.range(x.size(-1)) - g.range(x.size(-2)).unsqueeze(1)
    diagonal = k.reshape() if k else 0
    is_outside = offsets < diagonal if upper else offsets > diagonal
    if x.dtype == bool:  # onnxruntime has no Where for these.
        return g.op("And", g.op("Not", is_outside), x)
    return g.op("Where", is_outside, 0, x)


def _on_one_axis(op: str) -> None:
    @_equals(op)
    def on_last_axis(g: Body, x: Term, *, axis: int) -> Term:
        order = list(range(x.rank))
        order[axis], order[-1] = order[-1], order[axis]
        if g.opset < 13 or order == sorted(order):
            raise Unsupported("its axis is the last one")
        return g.op(op, x.transpose(*order), axis=-1).transpose(*order)


def _last_extreme(op: str) -> None:
    @_equals(op)
    def from_end(
        g: Body, x: Term, *, select_last_index: int, axis: int = 0, keepdims: int = 1
    ) -> Term:
        if not select_last_index:
            raise Unsupported("it selects the first index")
        return (x.size(axis) - 1) - g.op(
            op, x.cut(axis, -1, -END, -1), axis=axis, keepdims=keepdims
        )


for _op in ("Softmax", "LogSoftmax", "Hardmax"):
    _on_one_axis(_op)
for _op in ("ArgMax", "ArgMin"):
    _last_extreme(_op)


@_equals("Max")
def _max(g: Body, *operands: Term) -> Term:
    _need_no_nan(operands[0])
    return reduce(lambda a, b: g.op("Where", a > b, a, b), operands)


@_equals("Min")
def _min(g: Body, *operands: Term) -> Term:
    _need_no_nan(operands[0])
    return reduce(lambda a, b: g.op("Where", a < b, a, b), operands)


@_equals("Sum")
def _sum(g: Body, *operands: Term) -> Term:
    return reduce(Term.__add__, (x.wide() for x in operands)).to(operands[0].dtype)


@_equals("Mean")
def _mean(g: Body, *operands: Term) -> Term:
    total = reduce(Term.__add__, (x.wide() for x in operands))
    return g.op("Div", total, len(operands)).to(operands[0].dtype)


@_equals("Relu")
def _relu_by_clip(g: Body, x: Term) -> Term:
    return g.op("Clip", x, 0, np.inf) if is_float(x.dtype) else g.op("Clip", x, 0)


@_equals("Relu")
def _relu_by_max(g: Body, x: Term) -> Term:
    return g.op("Max", x, 0)


@_equals("Clip")
def _clip(g: Body, x: Term, low: Term | None = None, high: Term | None = None) -> Term:
    x = g.op("Max", x, low) if low else x
    return g.op("Min", x, high) if high else x


@_equals("HardSigmoid")
def _hard_sigmoid(g: Body, x: Term, *, alpha: float = 0.2, beta: float = 0.5) -> Term:
    return g.op("Clip", x * alpha + beta, 0, 1)


@_equals("LeakyRelu")
def _leaky_relu(g: Body, x: Term, *, alpha: float = 0.01) -> Term:
    return g.op("PRelu", x, np.array([alpha], x.dtype).reshape([1][: x.rank]))


@_equals("LeakyRelu")
def _leaky_relu_by_relu(g: Body, x: Term, *, alpha: float = 0.01) -> Term:
    return _prelu(g, x, g.term(alpha, x.dtype))


@_equals("PRelu")
def _prelu(g: Body, x: Term, slope: Term) -> Term:
    _need_float(x)
    return g.op("Relu", x) - g.op("Relu", -x) * slope


@_equals("Sigmoid")
def _sigmoid(g: Body, x: Term) -> Term:
    return g.op("Div", 1, g.op("Exp", -x.wide()) + 1).to(x.dtype)


@_equals("Neg")
def _neg(g: Body, x: Term) -> Term:
    return x * -1


@_equals("Sub")
def _sub(g: Body, a: Term, b: Term) -> Term:
    return a + -b


@_equals("Reciprocal")
def _reciprocal(g: Body, x: Term) -> Term:
    return 1 / x


@_equals("Less")
def _less(g: Body, a: Term, b: Term) -> Term:
    return b > a


@_equals("Greater")
def _greater(g: Body, a: Term, b: Term) -> Term:
    return b < a


@_equals("IsNaN")
def _is_nan(g: Body, x: Term) -> Term:
    return g.op("Not", g.op("Equal", x, x))


@_equals("Where")
def _where(g: Body, condition: Term, x: Term, y: Term) -> Term:
    if x.dtype != bool:
        raise Unsupported("it takes only booleans")
    return g.op("Or", g.op("And", condition, x), g.op("And", g.op("Not", condition), y))


@_equals("Pow")
def _pow(g: Body, x: Term, exponent: Term) -> Term:
    """The two used to have one type."""
    _need_float(x)
    if exponent.dtype == x.dtype:
        raise Unsupported("they have one type")
    is_exact = is_float(exponent.dtype) and exponent.dtype.itemsize <= x.wide().dtype.itemsize
    dtype = x.wide().dtype if is_exact else np.dtype(np.float64)
    return g.op("Pow", x.to(dtype), exponent.to(dtype)).to(x.dtype)


@_equals("GlobalAveragePool")
def _global_average_pool(g: Body, x: Term) -> Term:
    return g.along("ReduceMean", x, range(2, max(x.rank, 3)))


@_equals("GlobalMaxPool")
def _global_max_pool(g: Body, x: Term) -> Term:
    return g.along("ReduceMax", x, range(2, max(x.rank, 3)))


@_equals("Flatten")
def _flatten(g: Body, x: Term, *, axis: int = 1) -> Term:
    sizes = [x.size(each) for each in range(x.rank)]
    rows, columns = (
        reduce(lambda a, b: a * b, part or [1]) for part in (sizes[:axis], sizes[axis:])
    )
    if axis == 1 and isinstance(columns, int) and columns:
        return x.reshape(0, columns)
    if isinstance(rows, int) and isinstance(columns, int) and rows * columns:
        return x.reshape(rows, columns)
    return reshape_with_zeros(g, x, g.vector(rows, columns))


@_equals("Gemm")
def _gemm(
    g: Body,
    a: Term,
    b: Term,
    c: Term | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Term:
    if (alpha, beta) != (1, 1):
        _need_float(a)
    if transA and a.rank > 1:
        a = a.transpose(*range(a.rank - 2), a.rank - 1, a.rank - 2)
    y = a.wide() @ (b.transpose(1, 0) if transB else b).wide()
    y = y if alpha == 1 else y * alpha
    if c and beta:
        y += c.wide() if beta == 1 else c.wide() * beta
    return y.to(a.dtype)


@_equals("MatMul")
def _mat_mul(g: Body, a: Term, b: Term) -> Term:
    if (a.rank, b.rank) != (2, 2):
        raise Unsupported("it takes only matrices")
    return g.op("Gemm", a, b)
