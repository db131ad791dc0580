"""Arithmetic, matrix products and the layers whose weights fix a size."""

from onnx_inspect.ops.traits import BROADCASTING, MATMULS, RECURRENT, role_of, slot_of
from onnx_inspect.shapes.constraints import Batch
from onnx_inspect.shapes.operands import Operands, Unproved
from onnx_inspect.shapes.rules import shape_rule
from onnx_inspect.shapes.size import Shape, symbols_of


@shape_rule(*BROADCASTING)
def elementwise(x: Operands) -> Shape:
    if "broadcast" in x.node.attributes:  # Before opset 7 it meant something else.
        raise Unproved
    shapes = [facts.shape for facts in x.inputs if facts.shape is not None]
    if len(shapes) < len(x.inputs):
        x.assume()  # An operand of which nothing is known is taken to fit the others.
        if not any(symbols_of(size) for shape in shapes for size in shape):
            raise Unproved
    elif x.node.op == "Add" and x.likely:
        _add_positions(x, *shapes)
    return x.broadcast(*shapes)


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
    x.fits(left[-1], slot, right[-2:][0])
    columns = right[-1:] if len(right) > 1 else ()
    return (*x.broadcast(left[:-2], right[:-2]), *left[-2:-1], *columns)


@shape_rule("Gemm", "FusedGemm")
def gemm(x: Operands) -> Shape:
    if len(x.shape(0)) != 2 or len(x.shape(1)) != 2:
        raise Unproved
    rows, inner = x.shape(0)[:: -1 if x.attribute("transA") else 1]
    wanted, columns = x.shape(1)[:: -1 if x.attribute("transB") else 1]
    x.fits(inner, 1, wanted)
    return rows, columns


@shape_rule("BatchNormalization", "InstanceNormalization")
def channel_normalization(x: Operands) -> Shape:
    if len(x.shape(0)) > 1 and len(x.shape(1)) == 1:
        x.fits(x.shape(0)[1], 1, x.shape(1)[0])
    return x.shape(0)


@shape_rule(*RECURRENT)
def recurrent(x: Operands) -> Shape:
    batch_axis = 1 - x.attribute("layout", 0)
    batch = x.shape(0)[batch_axis]
    x.constraints.append(Batch(batch))
    x.fits(x.shape(0)[-1], 1, x.shape(1)[-1])
    for slot, state in enumerate(x.inputs):
        if role_of(x.node.op, slot) == "state" and state.shape:
            x.equal(batch, state.shape[batch_axis])
    raise Unproved  # onnx knows the shapes.


@shape_rule("Det")
def determinant(x: Operands) -> Shape:
    *batch, rows, columns = x.shape(0)
    x.equal(rows, columns)
    return tuple(batch)
