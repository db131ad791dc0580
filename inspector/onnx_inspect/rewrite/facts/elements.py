"""Following sizes through the small integer tensors in which models compute their shapes."""

import math
import operator
from collections.abc import Callable

import numpy as np

from onnx_inspect.ops.call import Call
from onnx_inspect.ops.operation import Operation
from onnx_inspect.ops.registry import built_in_kernel
from onnx_inspect.ops.schema import find_schema
from onnx_inspect.ops.traits import ARRANGING, SHAPE_READERS, role_of
from onnx_inspect.rewrite.facts.known import Facts, Site, Unproved
from onnx_inspect.rewrite.facts.shapes import product
from onnx_inspect.rewrite.facts.sizes import Size, is_natural, is_plain, quotient, unknown
from onnx_inspect.tensors.values import Value


def _equal(a: Size, b: Size) -> Size | None:
    if a == b:
        return 1
    return 0 if is_natural(a - b - 1) or is_natural(b - a - 1) else None


def _divide(a: Size, b: Size) -> Size | None:
    return quotient(a, b) if isinstance(b, int) and is_natural(a) else None


def _choose(condition: Size, a: Size, b: Size) -> Size | None:
    return (a if condition else b) if isinstance(condition, int) else None


_ARITHMETIC: dict[str, Callable[..., Size | None]] = {
    "Add": operator.add,
    "Cast": lambda a: a,
    "Div": _divide,
    "Equal": _equal,
    "Mul": operator.mul,
    "Neg": lambda a: 0 - a,
    "Sub": operator.sub,
    "Where": _choose,
}
SIZE_OPS = SHAPE_READERS.union(ARRANGING, _ARITHMETIC)


def elements_of(site: Site, output: int, facts: Facts) -> tuple[Size, ...]:
    """The elements of an output whose type and static shape are known. Raises Unproved."""
    node = site.node
    if node.op == "Shape":
        return site.shape(0)[node.attributes.get("start") : node.attributes.get("end")]
    if node.op == "Size":
        return (product(site.shape(0)),)
    if node.op == "ConstantOfShape":
        return (int(node.attributes["value"].array.item()),) * math.prod(facts.static_shape or ())
    if node.op in ARRANGING:
        return _arranged(site, output)
    if node.op not in _ARITHMETIC or "broadcast" in node.attributes:
        raise Unproved
    operands = [_grid(site, position) for position in range(len(site.inputs))]
    results = (_ARITHMETIC[node.op](*row) for row in np.broadcast(*operands))
    return tuple(_fitted(result, facts) for result in results)


def _grid(site: Site, position: int) -> np.typing.NDArray[np.object_]:
    return np.array(site.elements(position), object).reshape(site.inputs[position].static_shape)


def _fitted(size: Size | None, facts: Facts) -> Size:
    """The result, unless it may not fit in its type."""
    if facts.dtype == np.bool_:
        fits = size in (0, 1)
    elif isinstance(size, int):
        limits = np.iinfo(np.int64 if facts.dtype == np.int64 else np.int32)
        fits = limits.min <= size <= limits.max
    else:
        fits = facts.dtype == np.int64 or (size is not None and is_plain(size))
    return size if fits and size is not None else unknown(signed=True)


def _arranged(site: Site, output: int) -> tuple[Size, ...]:
    """Run the kernel on the places of the elements, to see where each one goes."""
    node = site.node
    pool: list[Size] = []
    arguments: list[Value] = []
    for position, facts in enumerate(site.inputs):
        if role_of(node.op, position) == "data":
            places = np.arange(len(site.elements(position))) + len(pool)
            arguments.append(places.reshape(facts.static_shape))
            pool += site.elements(position)
        elif facts.array is None and node.inputs[position]:
            raise Unproved
        else:
            arguments.append(facts.array)
    if not (kernel := built_in_kernel("", node.op, site.opset)):
        raise Unproved
    operation = Operation(node, kernel, find_schema("", node.op, site.opset))
    moved = operation.unchecked(arguments, Call(node.outputs, site.opset))[output]
    return tuple(pool[place] for place in np.asarray(moved).flat)
