"""Arithmetic, matrix products and the layers whose weights fix a size."""

from onnx_inspect.ops.traits import BROADCASTING, MATMULS, RECURRENT, role_of, slot_of
from onnx_inspect.shapes.constraints import Batch, Fixer, Time
from onnx_inspect.shapes.operands import Operands, Unproved
from onnx_inspect.shapes.rules import shape_rule
from onnx_inspect.shapes.size import Shape, Size, symbols_of
from onnx_inspect.tensors.values import is_float


@shape_rule(*BROADCASTING)
def elementwise(x: Operands) -> Shape:
    if "broadcast" in x.node.attributes:  # Before opset 7 it meant something else.
        raise Unproved
    shapes = [facts.shape for facts in x.inputs if facts.shape is not None]
    if len(shapes) < len(x.inputs):
        x.assume()  # An operand of which nothing is known is taken to fit the others.
        if not any(symbols_of(size) for shape in shapes for size in shape):
            raise Unproved
    elif len(shapes) == 2 and x.likely:
        _fit_features(x, *shapes)
        if x.node.op == "Add":
            _add_positions(x, *shapes)
    return x.broadcast(*shapes)


def _fit_features(x: Operands, first: Shape, second: Shape) -> None:
    """A stored number for each feature, such as a mean or a scale."""
    fixer: Fixer = "statistic" if x.node.op in ("Sub", "Div") else "vector"
    for slot, data, stored in ((1, first, second), (0, second, first)):
        dtype = x.inputs[slot].dtype
        is_square = len(data) > 1 and data[-1] == data[-2]  # As the scores of attention are.
        if not x.inputs[slot].is_weight or dtype is None or not is_float(dtype) or is_square:
            continue
        for axis in range(-min(len(data), len(stored)), 0):
            is_channels = axis == 1 - len(data) and (len(data) > 3 or stored[-1] == 1)
            is_features = fixer == "statistic" or axis == -1 or is_channels
            if is_features and stored[axis] != 1 and symbols_of(data[axis]):
                x.fits(data[axis], slot, stored[axis], fixer)


def _add_positions(x: Operands, first: Shape, second: Shape) -> None:
    """A stored table with a row for each patch, and as many columns as the patches have."""
    for slot, data, table in ((1, first, second), (0, second, first)):
        is_table = x.inputs[slot].is_weight and min(len(data), len(table)) > 1 and table[-2] != 1
        if is_table and data[-1] == table[-1] and symbols_of(data[-2]):
            x.fits(data[-2], slot, table[-2], "table")


@shape_rule(*MATMULS)
def matmul(x: Operands) -> Shape:
    slot = slot_of(x.node.op, "weight") or 1
    left, right = x.shape(0), x.shape(slot)
    _fit_inner(x, left[-1], slot, right[-2:][0])
    columns = right[-1:] if len(right) > 1 else ()
    return (*x.broadcast(left[:-2], right[:-2]), *left[-2:-1], *columns)


@shape_rule("Gemm")
def gemm(x: Operands) -> Shape:
    if len(x.shape(0)) != 2 or len(x.shape(1)) != 2:
        raise Unproved
    rows, inner = x.shape(0)[:: -1 if x.attribute("transA") else 1]
    wanted, columns = x.shape(1)[:: -1 if x.attribute("transB") else 1]
    _fit_inner(x, inner, 1, wanted)
    return rows, columns


def _fit_inner(x: Operands, left: Size, slot: int, right: Size) -> None:
    """The weight of a product may stand on either side."""
    if x.inputs[0].is_weight:
        x.fits(right, 0, left)
    else:
        x.fits(left, slot, right)


@shape_rule("Einsum")
def einsum(x: Operands) -> Shape:
    x.assume()
    terms = x.attribute("equation").replace(" ", "").split("->")[0].split(",")
    first: dict[str, tuple[int, Size]] = {}
    for slot in sorted(range(len(terms)), key=lambda slot: not x.inputs[slot].is_weight):
        front, _, back = terms[slot].partition("...")
        shape = x.shape(slot)
        sizes = (*shape[: len(front)], *shape[len(shape) - len(back) :])
        for letter, size in zip(front + back, sizes, strict=True):
            if size != 1:  # That would be broadcast.
                x.fits(size, *first.setdefault(letter, (slot, size)))
    raise Unproved


@shape_rule("LayerNormalization", "PRelu", "RMSNormalization")
def scaled_rows(x: Operands) -> Shape:
    x.assume()
    if x.node.op == "PRelu" and x.opset < 7:  # Then a slope went with the channels.
        raise Unproved
    for size, wanted in zip(reversed(x.shape(0)), reversed(x.shape(1)), strict=False):
        if wanted != 1:
            x.fits(size, 1, wanted)
    return x.shape(0)


@shape_rule("Scaler", "Imputer")
def per_feature(x: Operands) -> Shape:
    for name in ("offset", "scale", "imputed_value_floats", "imputed_value_int64s"):
        if (count := len(x.attribute(name, ()))) > 1:
            x.needs(x.shape(0)[-1], count)
    raise Unproved


@shape_rule("LinearClassifier", "LinearRegressor")
def linear_model(x: Operands) -> Shape:
    if rows := len(x.attribute("intercepts", ())) or x.attribute("targets"):
        x.needs(x.shape(0)[-1], len(x.attribute("coefficients", ())) // rows)
    raise Unproved


@shape_rule("BatchNormalization", "InstanceNormalization")
def channel_normalization(x: Operands) -> Shape:
    if len(x.shape(0)) > 1 and len(x.shape(1)) == 1:
        x.fits(x.shape(0)[1], 1, x.shape(1)[0])
    return x.shape(0)


@shape_rule(*RECURRENT)
def recurrent(x: Operands) -> Shape:
    batch_axis = 1 - x.attribute("layout", 0)
    batch = x.shape(0)[batch_axis]
    x.constraints.extend((Batch(batch), Time(x.shape(0)[1 - batch_axis])))
    x.fits(x.shape(0)[-1], 1, x.shape(1)[-1])
    for slot, state in enumerate(x.inputs):
        if role_of(x.node.op, slot) == "state" and state.shape:
            x.equal(batch, state.shape[batch_axis])
            x.fits(state.shape[1 - batch_axis], 2, x.shape(2)[0])
            x.fits(state.shape[-1], 2, x.shape(2)[-1])
        elif role_of(x.node.op, slot) == "lengths" and state.shape:
            x.equal(batch, state.shape[0])
    raise Unproved  # onnx knows the shapes.


@shape_rule("Det")
def determinant(x: Operands) -> Shape:
    *batch, rows, columns = x.shape(0)
    x.equal(rows, columns)
    return tuple(batch)
