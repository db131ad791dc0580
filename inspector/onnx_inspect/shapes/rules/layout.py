"""Operators that reshape, join, repeat or pad."""

import math
from collections.abc import Sequence

from onnx_inspect.shapes.facts import FOLLOWED
from onnx_inspect.shapes.operands import Operands, Unproved
from onnx_inspect.shapes.rules import shape_rule
from onnx_inspect.shapes.size import (
    Shape,
    Size,
    floor,
    floor_divide,
    quotient,
    symbols_of,
    unknown,
)


@shape_rule("Reshape")
def reshape(x: Operands) -> Shape | None:
    target, source = x.sizes("shape", 1), x.inputs[0].shape
    if x.keeps_formulas and source and _flattens_features(source, target):
        return source[0], x.equal(math.prod(source[1:]), target[1])
    sizes = [_stated_size(x, axis, size) for axis, size in enumerate(target)]
    known = [size for size in sizes if size is not None]
    if source is not None and len(known) == len(sizes):
        if isinstance(surplus := math.prod(source) - math.prod(known), int) and surplus:
            x.equal(math.prod(known), math.prod(source))
            return None
    elif source is not None and len(known) == len(sizes) - 1:
        axis = sizes.index(None)
        if target[axis] == -1 or isinstance(math.prod(known), int):
            sizes[axis] = _remaining_size(x, source, known, axis)
    return tuple(unknown() if size is None else size for size in sizes)


def _flattens_features(source: Shape, target: Sequence[Size]) -> bool:
    """As `view(-1, 320)` does with [batch, channels, height, width]."""
    match source, target:
        case [batch, int(channels), *sizes], [rows, int(count)] if count > channels > 0:
            is_free = bool(sizes) and all(map(symbols_of, sizes))
            return is_free and rows in (batch, 0, -1) and not count % channels
    return False


def _stated_size(x: Operands, axis: int, size: Size) -> Size | None:
    source = x.inputs[0].shape
    if not x.is_natural(size):
        return None
    if x.attribute("allowzero") or (size != 0 and (x.likely or isinstance(size, int))):
        return size
    if source is None or axis >= len(source):
        return None if source is None or size == 0 else size
    if size == 0:
        return source[axis]
    # Where a computed size is 0 it copies the input's, so that must be 0 as well.
    return size if size == source[axis] or quotient(source[axis], size) is not None else None


def _remaining_size(x: Operands, source: Shape, known: list[Size], axis: int) -> Size | None:
    """The size that a -1 stands for."""
    above, below = list(source), []
    for size in known:
        if size in above and not isinstance(size, int):
            above.remove(size)
        else:
            below.append(size)
    total, rest = math.prod(above), math.prod(below)
    if (exact := quotient(total, rest)) is not None or not x.likely or rest == 0:
        return exact
    if isinstance(total, int) and isinstance(rest, int):
        x.equal(total % rest, 0)
        return None
    # After an axis that changed, the -1 may be making up for a size that tracing froze.
    is_in_step = tuple(known[:axis]) == source[:axis] if axis else not isinstance(source[0], int)
    return floor_divide(total, rest) if is_in_step else None


@shape_rule("Squeeze")
def squeeze(x: Operands) -> Shape | None:
    for axis in x.integers("axes", 1):
        x.needs(x.shape(0)[axis], 1, "squeeze")
    if x.integers("axes", 1) or not x.has(1):
        raise Unproved
    return None  # To some runtimes an empty list is no axis, and to others it is every axis.


@shape_rule("Flatten")
def flatten(x: Operands) -> Shape:
    shape, axis = x.shape(0), x.attribute("axis", 1)
    return math.prod(shape[:axis]), math.prod(shape[axis:])


@shape_rule("Concat")
def concat(x: Operands) -> Shape:
    shapes = [x.shape(slot) for slot in range(len(x.inputs))]
    joined = x.attribute("axis", 1) % len(shapes[0])
    columns = enumerate(zip(*shapes, strict=True))
    return tuple(sum(sizes) if axis == joined else x.equal(*sizes) for axis, sizes in columns)


@shape_rule("Pad")
def pad(x: Operands) -> Shape:
    shape, pads = list(x.shape(0)), x.sizes("pads", 1)
    axes = x.integers("axes", 3, range(len(shape)))
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        if x.attribute("mode") == "reflect":
            x.at_least(shape[axis], before + 1)
            x.at_least(shape[axis], after + 1)
        shape[axis] += before + after
    return tuple(shape)


@shape_rule("Tile")
def tile(x: Operands) -> Shape:
    return tuple(size * count for size, count in zip(x.shape(0), x.elements(1), strict=True))


@shape_rule("Expand")
def expand(x: Operands) -> Shape:
    return x.broadcast(x.shape(0), x.elements(1))


@shape_rule("ConstantOfShape")
def constant_of_shape(x: Operands) -> Shape:
    return x.elements(0)


@shape_rule("Range")
def range_(x: Operands) -> Shape:
    (start,), (limit,), (delta,) = map(x.elements, range(3))
    if not symbols_of(limit - start) and x.inputs[0].dtype not in FOLLOWED:
        raise Unproved  # Constant floats are for onnx to count.
    if isinstance(start, int) and isinstance(limit, int) and isinstance(delta, int):
        return (len(range(start, limit, delta)),)
    if not isinstance(delta, int) or delta < 1 or not x.is_natural(limit - start):
        return (unknown(),)
    return (floor_divide(floor(limit - start, upward=True) + delta - 1, delta),)


@shape_rule("SpaceToDepth")
def space_to_depth(x: Operands) -> Shape:
    (batch, channels, height, width), block = x.shape(0), x.attribute("blocksize")
    return batch, channels * block**2, floor_divide(height, block), floor_divide(width, block)


@shape_rule("DepthToSpace")
def depth_to_space(x: Operands) -> Shape:
    (batch, channels, height, width), block = x.shape(0), x.attribute("blocksize")
    return batch, floor_divide(channels, block**2), height * block, width * block
