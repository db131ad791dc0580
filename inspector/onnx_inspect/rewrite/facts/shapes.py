"""The shapes that onnx's inference loses, because they depend on symbolic sizes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from onnx_inspect.ops.traits import BROADCASTING
from onnx_inspect.rewrite.facts.known import Site, Unproved
from onnx_inspect.rewrite.facts.sizes import (
    LONGEST,
    Shape,
    Size,
    broadcast,
    is_natural,
    quotient,
    unknown,
)


@dataclass(frozen=True)
class Cut:
    """What a Slice takes from one axis."""

    start: Size
    end: Size
    step: Size

    def is_whole(self, size: Size) -> bool:
        return self.step == 1 and self.length(size) == size

    def length(self, size: Size) -> Size:
        start, end, step = self.start, self.end, self.step
        if (start, end, step) == (0, size, 1):
            return size
        if not (isinstance(start, int) and isinstance(end, int) and isinstance(step, int)):
            return unknown()
        if step == 0 or (step < 0 and end >= LONGEST):  # Runtimes disagree on the latter.
            return unknown()
        if isinstance(size, int):
            first = max(start, -size)  # Backwards too, a start before the axis is its first index.
            return len(range(size)[first:end:step])
        forwards = (start, step) == (0, 1) and end >= LONGEST
        backwards = (start, step) == (-1, -1) and end < -LONGEST
        return size if forwards or backwards else unknown()


def cuts(site: Site) -> dict[int, Cut]:
    """A Slice's cuts, by their axes counted from the front."""
    rank = len(site.shape(0))
    starts, ends = site.sizes("starts", 1), site.sizes("ends", 2)
    axes = site.integers("axes", 3, range(len(starts)))
    steps = site.sizes("steps", 4, [1] * len(starts))
    found = {a % rank: Cut(*c) for a, *c in zip(axes, starts, ends, steps, strict=False) if rank}
    is_sound = {len(starts), len(ends), len(steps), len(axes)} == {len(found)}
    if not is_sound or not all(-rank <= axis < rank for axis in axes):
        raise Unproved
    return found


def product(sizes: Shape) -> Size:
    return math.prod(sizes)


def _slice(site: Site) -> Shape:
    taken = cuts(site)
    return tuple(taken[i].length(n) if i in taken else n for i, n in enumerate(site.shape(0)))


def _reshape(site: Site) -> Shape | None:
    target, source = site.sizes("shape", 1), site.inputs[0].shape
    copies_zeros = not site.node.attributes.get("allowzero")

    def proved(axis: int, size: Size) -> Size | None:
        if not is_natural(size):
            return None
        if not copies_zeros or (isinstance(size, int) and size):
            return size
        if source is None or axis >= len(source):
            return None if source is None or size == 0 else size
        if size == 0:
            return source[axis]
        # Where a computed size is 0 it copies the input's, so that must be 0 as well.
        return size if size == source[axis] or quotient(source[axis], size) is not None else None

    sizes = [proved(axis, size) for axis, size in enumerate(target)]
    rest = product(tuple(size for size in sizes if size is not None))
    if source is not None and sizes.count(None) == 1:
        axis = sizes.index(None)
        if isinstance(rest, int) or target[axis] == -1:
            sizes[axis] = quotient(product(source), rest)
    elif source is not None and None not in sizes:
        surplus = product(source) - rest
        if isinstance(surplus, int) and surplus:
            return None
    return tuple(unknown() if size is None else size for size in sizes)


def _squeeze(site: Site) -> Shape | None:
    if site.integers("axes", 1) or not any(site.node.inputs[1:]):
        raise Unproved  # So onnx's shape stands.
    return None  # To some runtimes an empty list is no axis, and to others it is every axis.


def _flatten(site: Site) -> Shape:
    shape, axis = site.shape(0), site.node.attributes.get("axis", 1)
    return product(shape[:axis]), product(shape[axis:])


def _concat(site: Site) -> Shape:
    shapes = [site.shape(position) for position in range(len(site.inputs))]
    joined = site.node.attributes.get("axis", 1) % len(shapes[0])
    return tuple(
        sum(sizes) if axis == joined else min(sizes, key=lambda size: not isinstance(size, int))
        for axis, sizes in enumerate(zip(*shapes, strict=True))
    )


def _pad(site: Site) -> Shape:
    shape, pads = list(site.shape(0)), site.sizes("pads", 1)
    axes = site.integers("axes", 3, range(len(shape)))
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        shape[axis] += before + after
    return tuple(shape)


def _range(site: Site) -> Shape:
    (start,), (limit,), (delta,) = map(site.elements, range(3))
    if isinstance(start, int) and isinstance(limit, int) and isinstance(delta, int):
        return (len(range(start, limit, delta)),)
    return (limit - start if delta == 1 and is_natural(limit - start) else unknown(),)


def _matmul(site: Site) -> Shape:
    left, right = site.shape(0), site.shape(1)
    columns = right[-1:] if len(right) > 1 else ()
    return (*broadcast(left[:-2], right[:-2]), *left[-2:-1], *columns)


def _conv(site: Site) -> Shape:
    (batch, _, *sizes), (channels, _, *window) = site.shape(0), site.shape(1)
    given, rank = site.node.attributes, len(sizes)
    if set(given.get("strides", ())) - {1} or given.get("auto_pad", "NOTSET") != "NOTSET":
        raise Unproved
    pads, dilations = given.get("pads", [0] * 2 * rank), given.get("dilations", [1] * rank)
    spans = zip(sizes, window, dilations, pads[:rank], pads[rank:], strict=True)
    return (
        batch,
        channels,
        *(n + before + after - (k - 1) * d for n, k, d, before, after in spans),
    )


def _elementwise(site: Site) -> Shape:
    if "broadcast" in site.node.attributes:  # Before opset 7 it meant something else.
        raise Unproved
    return broadcast(*map(site.shape, range(len(site.inputs))))


# The shape of an operator's only output, or None where not even onnx's can be trusted.
SHAPES: dict[str, Callable[[Site], Shape | None]] = {
    **dict.fromkeys(BROADCASTING, _elementwise),
    "Concat": _concat,
    "ConstantOfShape": lambda site: site.elements(0),
    "Conv": _conv,
    "Expand": lambda site: broadcast(site.shape(0), site.elements(1)),
    "Flatten": _flatten,
    "MatMul": _matmul,
    "MatMulInteger": _matmul,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Slice": _slice,
    "Squeeze": _squeeze,
    "Tile": lambda site: tuple(a * b for a, b in zip(site.shape(0), site.elements(1), strict=True)),
}
