"""Following sizes through the small integer tensors in which models compute their shapes."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from onnx_inspect.ops.call import Call
from onnx_inspect.ops.operation import Operation
from onnx_inspect.ops.registry import built_in_kernel
from onnx_inspect.ops.schema import find_schema
from onnx_inspect.ops.traits import ARRANGING, SHAPE_READERS, VIEWS, role_of
from onnx_inspect.shapes.facts import FOLLOWED, Facts
from onnx_inspect.shapes.operands import Operands, Unproved
from onnx_inspect.shapes.size import (
    Shape,
    Size,
    divided,
    fits_32_bits,
    floor,
    floor_divide,
    is_natural,
    maximum,
    minimum,
    unknown,
)
from onnx_inspect.tensors.values import DTYPES, Value, is_float


def _equal(x: Operands, a: Size, b: Size) -> Size | None:
    if a == b:
        return 1
    is_apart = is_natural(a - b - 1) or is_natural(b - a - 1)
    # PyTorch asks whether a size is the -1 of `expand`.
    return 0 if is_apart or (b == -1 and x.is_natural(a)) else None


def _divide(x: Operands, a: Size, b: Size) -> Size | None:
    if x.inputs[0].dtype not in FOLLOWED:
        return divided(a, b)
    if b == 0 or not x.is_natural(a) or not x.is_natural(b):  # Integers round toward zero.
        return None
    return floor_divide(a, b) if x.likely or isinstance(b, int) else None


def _remainder(x: Operands, a: Size, b: Size) -> Size | None:
    x.assume()
    whole = _divide(x, a, b)
    return None if whole is None else a - b * floor(whole)


def _cast(x: Operands, a: Size) -> Size:
    return a if is_float(DTYPES[x.attribute("to")]) else floor(a)


_ARITHMETIC: dict[str, Callable[..., Size | None]] = {
    "Add": lambda x, a, b: a + b,
    "Cast": _cast,
    "Div": _divide,
    "Equal": _equal,
    "Mul": lambda x, a, b: a * b,
    "Neg": lambda x, a: 0 - a,
    "Sub": lambda x, a, b: a - b,
    "Where": lambda x, choice, a, b: (a if choice else b) if isinstance(choice, int) else None,
}
# Proofs leave these alone, and all arithmetic on floats.
_LIKELY_ARITHMETIC: dict[str, Callable[..., Size | None]] = {
    "Ceil": lambda x, *a: floor(*a, upward=True),
    "Floor": lambda x, *a: floor(*a),
    "Max": lambda x, *sizes: reduce(maximum, sizes),
    "Min": lambda x, *sizes: reduce(minimum, sizes),
    "Mod": _remainder,
}
SIZE_OPS = SHAPE_READERS.union(ARRANGING, _ARITHMETIC)


def elements_of(x: Operands, output: int, facts: Facts) -> Shape:
    """The elements of an output whose type and static shape are known. Raises Unproved."""
    node = x.node
    if node.op == "Shape":
        return x.shape(0)[x.attribute("start") : x.attribute("end")]
    if node.op == "Size" or (node.op == "ReduceProd" and x.likely and x.inputs[0].rank == 1):
        return (math.prod(x.shape(0) if node.op == "Size" else x.elements(0)),)
    if node.op == "ConstantOfShape" and facts.dtype in FOLLOWED:
        return (int(x.attribute("value").array.item()),) * math.prod(facts.static_shape or ())
    if node.op in ARRANGING:
        return _arranged(x, output)
    compute = _ARITHMETIC.get(node.op) or (x.likely and _LIKELY_ARITHMETIC.get(node.op))
    if not compute or "broadcast" in node.attributes:
        raise Unproved
    operands = [_grid(x, slot) for slot in range(len(x.inputs))]
    results = (compute(x, *row) for row in np.broadcast(*operands))
    return tuple(_fitted(x, result, facts) for result in results)


def _grid(x: Operands, slot: int) -> np.typing.NDArray[np.object_]:
    return np.array(x.elements(slot), object).reshape(x.inputs[slot].static_shape)


def _fitted(x: Operands, size: Size | None, facts: Facts) -> Size:
    """The result, unless it may not fit in its type."""
    if facts.dtype == np.bool_:
        fits = size in (0, 1)
    elif isinstance(size, int):
        limits = np.iinfo(np.int32 if facts.dtype == np.int32 else np.int64)
        fits = limits.min <= size <= limits.max
    else:
        fits = x.likely or facts.dtype == np.int64 or (size is not None and fits_32_bits(size))
    return size if fits and size is not None else unknown(signed=True)


def _arranged(x: Operands, output: int) -> tuple[Size, ...]:
    """Run the kernel on the places of the elements, to see where each one goes."""
    node = x.node
    pool: list[Size] = []
    arguments: list[Value] = []
    for slot, facts in enumerate(x.inputs):
        if role_of(node.op, slot) == "data":
            places = np.arange(len(x.elements(slot))) + len(pool)
            arguments.append(places.reshape(facts.static_shape))
            pool += x.elements(slot)
        elif facts.array is None and node.inputs[slot]:
            raise Unproved
        else:
            arguments.append(facts.array)
    if node.op in VIEWS or node.op == "Identity" or (node.op == "Concat" and x.inputs[0].rank == 1):
        return tuple(pool)
    if not (kernel := built_in_kernel("", node.op, x.opset)):
        raise Unproved
    operation = Operation(node, kernel, find_schema("", node.op, x.opset))
    moved = operation.unchecked(arguments, Call(node.outputs, x.opset))[output]
    return tuple(pool[place] for place in np.asarray(moved).flat)
